#include "prompt_search.h"

enum {
    MAX_LEADS = 8,
    MAX_CANDIDATES = 12,
    MAX_CANDIDATES_PER_LEAD = 4,
    MIN_REPLY_BYTES = 32,
    MAX_STEPS_PER_LEAD = 64, /* including the prompts that are skipped */
};

/* A lead is a remembered part that the prompt shares, so that its holders are candidates for the
 * previous prompt. The best leads have the most shared bytes for each holder. */
struct leads {
    struct lead {
        const struct part *part;
        size_t bytes; /* that the prompt has of it */
    } best[MAX_LEADS];
    size_t count;
    uint32_t known_parts; /* from the front, up to the last part that has anything remembered */
};

static bool is_better(struct lead a, struct lead b)
{
    return a.bytes * b.part->holding_count >= b.bytes * a.part->holding_count;
}

static void add_lead(struct leads *leads, struct lead lead)
{
    if (!lead.part || !lead.part->holding_count)
        return;
    for (size_t i = 0; i < leads->count; i++) {
        if (leads->best[i].part == lead.part)
            return;
    }
    size_t at = leads->count;
    if (leads->count < MAX_LEADS)
        leads->count++;
    for (; at && is_better(lead, leads->best[at - 1]); at--) {
        if (at < MAX_LEADS)
            leads->best[at] = leads->best[at - 1];
    }
    if (at < MAX_LEADS)
        leads->best[at] = lead;
}

/* For a part that no remembered prompt has whole. Returns whether any of its text is remembered. */
static bool add_leads_by_chunk(struct leads *leads, const struct part_table *table,
                               const struct part_fingerprint *fingerprint, uint64_t model)
{
    struct lead start = {0}, run = {0};
    start.part = part_table_find_by_start(table, fingerprint, model, &start.bytes);
    add_lead(leads, start);
    for (uint32_t i = 0; i < fingerprint->chunk_count; i++) {
        const struct part *part = part_table_find(table, fingerprint->chunks[i].hash);
        if (part && part != run.part) {
            add_lead(leads, run);
            run = (struct lead){part, 0};
        }
        if (part)
            run.bytes += fingerprint->chunks[i].bytes;
    }
    add_lead(leads, run);
    return start.part || run.part;
}

static struct leads find_leads(const struct part_table *table, const struct prompt *prompt,
                               uint32_t start, uint32_t end)
{
    struct leads leads = {0};
    for (uint32_t i = start; i < end; i++) {
        const struct part *part = prompt_part(prompt, i);
        add_lead(&leads, (struct lead){part, part->fingerprint.bytes});
        if (part->holding_count || add_leads_by_chunk(&leads, table, &part->fingerprint,
                                                      prompt_model(&prompt->fingerprint)))
            leads.known_parts = i + 1;
    }
    return leads;
}

const struct reply_digest *prompt_query_reply(struct prompt_query *query,
                                              const struct prompt *earlier)
{
    struct last_reply *reply = &query->reply;
    if (!reply->items.data || reply_digest_bytes(&earlier->reply) < MIN_REPLY_BYTES)
        return NULL;
    struct skim_cursor cursor = {
        .at = reply->items.data, .end = reply->items.data + reply->items.len, .closer = ']'};
    struct text item;
    while (!reply->is_digested && cursor.at < cursor.end && skim_next_element(&cursor, &item))
        reply_digest_add_message(&reply->digest, item);
    reply->is_digested = true;
    return &reply->digest;
}

/* Reasoning is left out, since many clients drop it. */
static bool got_the_reply(struct prompt_query *query, const struct prompt *earlier)
{
    const struct reply_digest *returned = prompt_query_reply(query, earlier),
                              *got = &earlier->reply;
    return returned && got->bytes[REPLY_TEXT] + got->bytes[REPLY_ARGUMENTS] >= MIN_REPLY_BYTES &&
           returned->hashes[REPLY_TEXT] == got->hashes[REPLY_TEXT] &&
           returned->hashes[REPLY_ARGUMENTS] == got->hashes[REPLY_ARGUMENTS];
}

static bool is_same_agent(const struct prompt *a, const struct prompt *b)
{
    return a->session && a->session == b->session && a->agent == b->agent;
}

struct prompt_search {
    struct prompt_query *query;
    const struct prompt *tried[2 * MAX_CANDIDATES];
    size_t tried_count, max_tried;
    struct prompt_match best;
};

/* Of two that are equally likely, the newer is better. */
static bool beats(const struct relatedness *related, const struct prompt *candidate,
                  const struct prompt_match *best)
{
    if (!best->prompt)
        return true;
    int order = relation_compare(related, &best->related);
    return order ? order > 0 : candidate->computed_ns > best->prompt->computed_ns;
}

/* False if it was tried before, or came too late. */
static bool try_candidate(struct prompt_search *search, struct prompt *candidate)
{
    struct prompt_query *query = search->query;
    const struct prompt *prompt = query->prompt;
    if (candidate->computed_ns > query->sent_ns ||
        search->tried_count == ARRAY_COUNT(search->tried))
        return false;
    for (size_t i = 0; i < search->tried_count; i++) {
        if (search->tried[i] == candidate)
            return false;
    }
    search->tried[search->tried_count++] = candidate;
    struct relation_hints hints = {
        .is_same_agent = is_same_agent(prompt, candidate),
        .is_other_agent = prompt->session && prompt->session == candidate->session &&
                          prompt->agent != candidate->agent,
        .is_subagent = prompt->agent,
        .is_known_client = query->is_known_client,
        .has_its_reply = got_the_reply(query, candidate),
    };
    struct relatedness related = relation_find(&query->comparer, &candidate->fingerprint, hints);
    struct prompt_match *best = &search->best;
    if (related.overlap.prefix_bytes > best->known_start_bytes)
        best->known_start_bytes = related.overlap.prefix_bytes;
    if (related.relation && beats(&related, candidate, best)) {
        best->prompt = candidate;
        best->related = related;
    }
    return true;
}

/* The usual case: the prompt only appends to the best so far, which no holder of these leads can
 * beat. */
static bool is_settled(const struct prompt_search *search, const struct leads *leads)
{
    const struct relatedness *best = &search->best.related;
    if (search->tried_count >= search->max_tried)
        return true;
    return best->relation >= RELATION_CHANGED_HISTORY && best->overlap.extends &&
           best->overlap.same_parts >= leads->known_parts;
}

static void try_holders(struct prompt_search *search, const struct leads *leads,
                        const struct part *part)
{
    const struct prompt *prompt = search->query->prompt;
    uint64_t model = prompt_model(&prompt->fingerprint);
    /* Prompts for other models, and those of the same agent, have allowances of their own, so that
     * the others cannot use them up. */
    size_t same_model_left = MAX_CANDIDATES_PER_LEAD;
    size_t other_model_left = MAX_CANDIDATES_PER_LEAD / 2;
    size_t same_agent_left = prompt->session ? 1 : 0;
    const struct holding *holding = LIST_FIRST(&part->holdings);
    for (size_t step = 0; holding && step < MAX_STEPS_PER_LEAD; step++) {
        if ((!same_model_left && !same_agent_left) || is_settled(search, leads))
            return;
        struct prompt *holder = holding->prompt;
        size_t *left =
            prompt_model(&holder->fingerprint) == model ? &same_model_left : &other_model_left;
        if (same_agent_left && is_same_agent(prompt, holder))
            left = &same_agent_left;
        if (*left && try_candidate(search, holder))
            (*left)--;
        holding = LIST_NEXT(holding, link);
    }
}

static void try_leads(struct prompt_search *search, const struct leads *leads, size_t allowance)
{
    search->max_tried = search->tried_count + allowance;
    for (size_t i = 0; i < leads->count; i++)
        try_holders(search, leads, leads->best[i].part);
}

/* Before a part is reported as changed, tries the prompt that has that very part and shares the
 * longest start with this one. */
static void try_longest_start(struct prompt_search *search)
{
    const struct prompt *prompt = search->query->prompt;
    uint32_t most = search->best.related.overlap.same_parts;
    struct prompt *longest = NULL;
    size_t steps = 0;
    for (const struct holding *holding = LIST_FIRST(&prompt_part(prompt, most)->holdings);
         holding && steps++ < MAX_STEPS_PER_LEAD; holding = LIST_NEXT(holding, link)) {
        uint32_t same = prompt_same_parts(&prompt->fingerprint, &holding->prompt->fingerprint);
        if (same > most && holding->prompt->computed_ns <= search->query->sent_ns) {
            longest = holding->prompt;
            most = same;
        }
    }
    if (longest)
        try_candidate(search, longest);
}

/* A prompt that was sent several times got a different reply each time. The one that is continued
 * is the one whose reply came back. */
static void choose_by_reply(struct prompt_search *search)
{
    struct prompt_query *query = search->query;
    struct prompt *best = search->best.prompt;
    uint32_t count = prompt_part_count(&best->fingerprint);
    if (count != query->prompt->fingerprint.reply_start || !prompt_query_reply(query, best) ||
        got_the_reply(query, best))
        return;
    size_t steps = 0;
    for (const struct holding *holding = LIST_FIRST(&prompt_part(best, count - 1)->holdings);
         holding && steps++ < MAX_STEPS_PER_LEAD; holding = LIST_NEXT(holding, link)) {
        struct prompt *holder = holding->prompt;
        bool is_twin = prompt_part_count(&holder->fingerprint) == count &&
                       holder->computed_ns <= query->sent_ns;
        if (is_twin && got_the_reply(query, holder) &&
            prompt_same_parts(&best->fingerprint, &holder->fingerprint) == count) {
            search->best.prompt = holder;
            return;
        }
    }
}

/* Whether a prompt that is not in the table may be closer than the best match. That is so if an
 * evicted prompt had the message that the last reply answered, if the match lacks that message, or
 * if the match lacks text that is known to have been evicted. */
static bool closer_may_be_missing(struct prompt_search *search, const struct part_table *table)
{
    struct prompt_query *query = search->query;
    const struct prompt_fingerprint *prompt = &query->prompt->fingerprint;
    const struct prompt_fingerprint *best = &search->best.prompt->fingerprint;
    uint32_t end = prompt->reply_start ? prompt->reply_start : prompt_part_count(prompt);
    uint32_t same_parts = search->best.related.overlap.same_parts;
    if (same_parts >= end)
        return false;
    if (prompt_part(query->prompt, end - 1)->lost_a_holder)
        return true;
    for (uint32_t i = same_parts; i < end; i++) {
        for (uint32_t j = 0; j < prompt->parts[i]->chunk_count; j++) {
            const struct text_chunk *chunk = &prompt->parts[i]->chunks[j];
            if (chunk->bytes && part_table_has_lost(table, chunk) &&
                !prompt_comparer_shares(&query->comparer, best, chunk->hash))
                return true;
        }
    }
    return prompt->reply_start &&
           !prompt_comparer_shared_bytes(&query->comparer, best, end - 1, end);
}

static bool is_sure(struct prompt_search *search, const struct part_table *table)
{
    const struct prompt_match *best = &search->best;
    struct prompt_query *query = search->query;
    if (!best->prompt)
        return false;
    size_t bytes = prompt_overlap_bytes(&best->related.overlap);
    if (best->related.relation == RELATION_SAME_HISTORY)
        bytes += reply_digest_bytes(&best->prompt->reply);
    if (bytes < MIN_SHARED_BYTES || (query->has_gaps && closer_may_be_missing(search, table)))
        return false;
    return !query->comparer.failed;
}

/* What the previous request sent comes first: the history, or for a first turn the preamble. What
 * follows leads only to an earlier try at this same turn, or to a longer common start. */
struct prompt_match prompt_search(const struct part_table *table, struct prompt_query *query)
{
    const struct prompt *prompt = query->prompt;
    const struct prompt_fingerprint *fingerprint = &prompt->fingerprint;
    uint32_t count = prompt_part_count(fingerprint), split = fingerprint->reply_start;
    if (!split)
        split = fingerprint->is_bare ? count : fingerprint->dialogue_start;
    struct prompt_search search = {.query = query};
    struct leads leads = find_leads(table, prompt, 0, split);
    try_leads(&search, &leads, MAX_CANDIDATES);
    leads = find_leads(table, prompt, split, count);
    try_leads(&search, &leads, MAX_CANDIDATES / 2);

    if (search.best.related.overlap.later_bytes >= MIN_SHARED_BYTES)
        try_longest_start(&search);
    if (search.best.related.relation == RELATION_SAME_HISTORY)
        choose_by_reply(&search);
    if (!is_sure(&search, table))
        search.best.prompt = NULL;
    return search.best;
}
