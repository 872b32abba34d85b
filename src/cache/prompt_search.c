#include "prompt_search.h"

enum {
    MAX_LEADS = 8,
    MAX_CANDIDATES = 12,
    MAX_CANDIDATES_PER_LEAD = 4,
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

struct prompt_search {
    struct prompt_comparer comparer;
    int64_t sent_ns;
    const struct prompt *tried[MAX_CANDIDATES + 1];
    size_t tried_count;
    struct prompt_match best;
};

/* Of two that are equally close, the newer is better. */
static bool beats(struct prompt_match candidate, const struct prompt_match *best)
{
    if (!best->prompt || prompt_overlap_is_closer(&candidate.overlap, &best->overlap))
        return true;
    return !prompt_overlap_is_closer(&best->overlap, &candidate.overlap) &&
           candidate.prompt->computed_ns > best->prompt->computed_ns;
}

/* False if it was tried before. */
static bool try_candidate(struct prompt_search *search, struct prompt *candidate)
{
    for (size_t i = 0; i < search->tried_count; i++) {
        if (search->tried[i] == candidate)
            return false;
    }
    search->tried[search->tried_count++] = candidate;
    struct prompt_match match = {
        candidate, prompt_comparer_overlap(&search->comparer, &candidate->fingerprint)};
    if (beats(match, &search->best))
        search->best = match;
    return true;
}

/* The usual case: the prompt adds only new parts to the best so far, which no other can beat. */
static bool is_settled(const struct prompt_search *search, const struct leads *leads)
{
    const struct prompt_overlap *overlap = &search->best.overlap;
    return search->tried_count == MAX_CANDIDATES ||
           (overlap->extends && overlap->same_parts >= leads->known_parts);
}

static void try_holders(struct prompt_search *search, const struct leads *leads,
                        const struct part *part)
{
    uint64_t model = prompt_model(search->comparer.prompt);
    /* Prompts for other models have a smaller allowance of their own, so that they cannot use up
     * the allowance of this model's. */
    size_t same_model_left = MAX_CANDIDATES_PER_LEAD;
    size_t other_model_left = MAX_CANDIDATES_PER_LEAD / 2;
    const struct holding *holding = LIST_FIRST(&part->holdings);
    for (size_t step = 0; holding && step < MAX_STEPS_PER_LEAD; step++) {
        if (!same_model_left || is_settled(search, leads))
            return;
        struct prompt *holder = holding->prompt;
        size_t *left =
            prompt_model(&holder->fingerprint) == model ? &same_model_left : &other_model_left;
        if (*left && holder->computed_ns <= search->sent_ns && try_candidate(search, holder))
            (*left)--;
        holding = LIST_NEXT(holding, link);
    }
}

/* Before a part is reported as changed, tries the prompt that has that very part and shares the
 * longest start with this one. */
static void try_longest_start(struct prompt_search *search, const struct prompt *prompt)
{
    const struct part *part = prompt_part(prompt, search->best.overlap.same_parts);
    struct prompt *longest = NULL;
    uint32_t most = search->best.overlap.same_parts;
    size_t steps = 0;
    for (const struct holding *holding = LIST_FIRST(&part->holdings);
         holding && steps++ < MAX_STEPS_PER_LEAD; holding = LIST_NEXT(holding, link)) {
        uint32_t same = prompt_same_parts(&prompt->fingerprint, &holding->prompt->fingerprint);
        if (same > most && holding->prompt->computed_ns <= search->sent_ns) {
            longest = holding->prompt;
            most = same;
        }
    }
    if (longest)
        try_candidate(search, longest);
}

/* The number of parts before the prompt's last reply, which is how many the previous request had.
 * It is 0 if there is no reply. */
static uint32_t parts_before_reply(const struct prompt_fingerprint *prompt)
{
    uint32_t first = prompt->starts[PROMPT_MESSAGES], end = prompt_part_count(prompt);
    while (end > first && prompt->parts[end - 1]->speaker != SPEAKER_ASSISTANT)
        end--;
    while (end > first && prompt->parts[end - 1]->speaker == SPEAKER_ASSISTANT)
        end--;
    return end > first ? end : 0;
}

/* Whether a prompt that is not in the table may be closer than the best match. That is so if an
 * evicted prompt had the message that the last reply answered, if the match lacks that message, or
 * if the match lacks text that is known to have been evicted. */
static bool closer_may_be_missing(struct prompt_search *search, const struct part_table *table,
                                  const struct prompt *own)
{
    const struct prompt_fingerprint *prompt = &own->fingerprint;
    uint32_t history = parts_before_reply(prompt);
    uint32_t end = history ? history : prompt_part_count(prompt);
    struct prompt_overlap overlap = search->best.overlap;
    if (overlap.same_parts >= end)
        return false;
    if (prompt_part(own, end - 1)->lost_a_holder)
        return true;
    prompt_comparer_overlap(&search->comparer, &search->best.prompt->fingerprint);
    bool has_question = false;
    for (uint32_t i = overlap.same_parts; i < end; i++) {
        for (uint32_t j = 0; j < prompt->parts[i]->chunk_count; j++) {
            const struct text_chunk *chunk = &prompt->parts[i]->chunks[j];
            bool is_shared = prompt_comparer_shares(&search->comparer, chunk);
            if (chunk->bytes && !is_shared && part_table_has_lost(table, chunk))
                return true;
            has_question |= i + 1 == end && chunk->bytes && is_shared;
        }
    }
    return history && !has_question;
}

struct prompt_match prompt_search(const struct part_table *table, const struct prompt *prompt,
                                  int64_t sent_ns, bool has_gaps)
{
    struct leads leads = {0};
    for (uint32_t i = 0; i < prompt_part_count(&prompt->fingerprint); i++) {
        const struct part *part = prompt_part(prompt, i);
        add_lead(&leads, (struct lead){part, part->fingerprint.bytes});
        if (part->holding_count || add_leads_by_chunk(&leads, table, &part->fingerprint,
                                                      prompt_model(&prompt->fingerprint)))
            leads.known_parts = i + 1;
    }

    struct prompt_search search = {.comparer.prompt = &prompt->fingerprint, .sent_ns = sent_ns};
    for (size_t i = 0; i < leads.count; i++)
        try_holders(&search, &leads, leads.best[i].part);
    if (search.best.overlap.later_bytes >= MIN_SHARED_BYTES)
        try_longest_start(&search, prompt);
    bool is_sure =
        search.best.prompt && prompt_overlap_bytes(&search.best.overlap) >= MIN_SHARED_BYTES;
    if (is_sure && has_gaps)
        is_sure = !closer_may_be_missing(&search, table, prompt);
    if (search.comparer.failed)
        is_sure = false;
    prompt_comparer_fini(&search.comparer);
    return is_sure ? search.best : (struct prompt_match){0};
}
