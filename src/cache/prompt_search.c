#include "prompt_search.h"

enum {
    MAX_LEADS = 8,
    MAX_CANDIDATES = 12,
    MAX_CANDIDATES_PER_LEAD = 4,
    MAX_STEPS_PER_LEAD = 64, /* past prompts that are passed over */
};

/* The remembered parts that best point to the previous prompt: those that few prompts hold. */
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
    size_t at = leads->count < MAX_LEADS ? leads->count++ : MAX_LEADS;
    for (; at && is_better(lead, leads->best[at - 1]); at--) {
        if (at < MAX_LEADS)
            leads->best[at] = leads->best[at - 1];
    }
    if (at < MAX_LEADS)
        leads->best[at] = lead;
}

/* For a part that is new as a whole. Whether any of its text is not. */
static bool add_leads_by_chunk(struct leads *leads, const struct part_table *table,
                               const struct part_print *print, uint64_t model)
{
    struct lead start = {0}, run = {0};
    start.part = part_table_find_by_start(table, print, model, &start.bytes);
    add_lead(leads, start);
    for (uint32_t i = 0; i < print->chunk_count; i++) {
        const struct part *part = part_table_find(table, print->chunks[i].hash);
        if (part && part != run.part) {
            add_lead(leads, run);
            run = (struct lead){part, 0};
        }
        run.bytes += part ? print->chunks[i].bytes : 0;
    }
    add_lead(leads, run);
    return start.part || run.part;
}

struct search {
    struct comparer comparer;
    int64_t sent_ns;
    const struct prompt *tried[MAX_CANDIDATES + 1];
    size_t tried_count;
    struct match best;
};

static bool try_candidate(struct search *search, struct prompt *candidate)
{
    for (size_t i = 0; i < search->tried_count; i++) {
        if (search->tried[i] == candidate)
            return false;
    }
    search->tried[search->tried_count++] = candidate;
    struct match *best = &search->best;
    struct overlap overlap = comparer_overlap(&search->comparer, &candidate->print);
    if (!best->prompt || overlap_is_closer(&overlap, &best->overlap) ||
        (!overlap_is_closer(&best->overlap, &overlap) &&
         candidate->computed_ns > best->prompt->computed_ns))
        *best = (struct match){candidate, overlap};
    return true;
}

/* The usual case: the prompt adds only new parts to the best so far, which no other can beat. */
static bool is_settled(const struct search *search, const struct leads *leads)
{
    const struct overlap *overlap = &search->best.overlap;
    return search->tried_count == MAX_CANDIDATES ||
           (overlap->extends && overlap->same_parts >= leads->known_parts);
}

static void follow(struct search *search, const struct leads *leads, const struct part *part)
{
    uint64_t model = prompt_model(search->comparer.prompt);
    size_t steps = 0, tried[2] = {0}; /* apart, so that other models cannot crowd this one out */
    for (const struct holding *holding = LIST_FIRST(&part->holdings);
         holding && steps++ < MAX_STEPS_PER_LEAD && tried[true] < MAX_CANDIDATES_PER_LEAD &&
         !is_settled(search, leads);
         holding = LIST_NEXT(holding, link)) {
        bool is_alike = prompt_model(&holding->prompt->print) == model;
        if (holding->prompt->computed_ns <= search->sent_ns &&
            tried[is_alike] < MAX_CANDIDATES_PER_LEAD / (is_alike ? 1U : 2U))
            tried[is_alike] += try_candidate(search, holding->prompt);
    }
}

/* Before a part is called changed: the prompt that has it and begins most like this one. */
static void try_longest_start(struct search *search, const struct prompt *prompt)
{
    const struct part *part = prompt_part(prompt, search->best.overlap.same_parts);
    struct prompt *longest = NULL;
    uint32_t most = search->best.overlap.same_parts;
    size_t steps = 0;
    for (const struct holding *holding = LIST_FIRST(&part->holdings);
         holding && steps++ < MAX_STEPS_PER_LEAD; holding = LIST_NEXT(holding, link)) {
        uint32_t same = prompt_same_parts(&prompt->print, &holding->prompt->print);
        if (same > most && holding->prompt->computed_ns <= search->sent_ns) {
            longest = holding->prompt;
            most = same;
        }
    }
    if (longest)
        try_candidate(search, longest);
}

/* How many parts the request before this one had, going by the last reply in it; 0 with no reply.
 */
static uint32_t parts_before_reply(const struct prompt_print *prompt)
{
    uint32_t first = prompt->starts[PROMPT_MESSAGES], end = prompt_part_count(prompt);
    while (end > first && prompt->parts[end - 1]->speaker != SPEAKER_ASSISTANT)
        end--;
    while (end > first && prompt->parts[end - 1]->speaker == SPEAKER_ASSISTANT)
        end--;
    return end > first ? end : 0;
}

/* Whether a prompt that is gone may have been closer: if it had the message that the last reply
 * answered, if the match lacks that message, or if the match lacks text that is known to be lost.
 */
static bool may_be_lesser(struct search *search, const struct part_table *table,
                          const struct prompt *own)
{
    const struct prompt_print *prompt = &own->print;
    uint32_t history = parts_before_reply(prompt),
             end = history ? history : prompt_part_count(prompt);
    struct overlap overlap = search->best.overlap;
    if (overlap.same_parts >= end)
        return false;
    if (prompt_part(own, end - 1)->lost_a_holder)
        return true;
    comparer_overlap(&search->comparer, &search->best.prompt->print);
    bool has_question = false;
    for (uint32_t i = overlap.same_parts; i < end; i++) {
        for (uint32_t j = 0; j < prompt->parts[i]->chunk_count; j++) {
            const struct chunk *chunk = &prompt->parts[i]->chunks[j];
            bool is_shared = comparer_shares(&search->comparer, chunk);
            if (chunk->bytes && !is_shared && part_table_has_lost(table, chunk))
                return true;
            has_question |= i + 1 == end && chunk->bytes && is_shared;
        }
    }
    return history && !has_question;
}

struct match prompt_search(const struct part_table *table, const struct prompt *prompt,
                           int64_t sent_ns, bool has_gaps)
{
    struct leads leads = {0};
    for (uint32_t i = 0; i < prompt_part_count(&prompt->print); i++) {
        const struct part *part = prompt_part(prompt, i);
        add_lead(&leads, (struct lead){part, part->print.bytes});
        if (part->holding_count ||
            add_leads_by_chunk(&leads, table, &part->print, prompt_model(&prompt->print)))
            leads.known_parts = i + 1;
    }

    struct search search = {.comparer.prompt = &prompt->print, .sent_ns = sent_ns};
    for (size_t i = 0; i < leads.count; i++)
        follow(&search, &leads, leads.best[i].part);
    if (search.best.overlap.later_bytes >= MIN_SHARED_BYTES)
        try_longest_start(&search, prompt);
    bool is_sure = search.best.prompt && overlap_bytes(&search.best.overlap) >= MIN_SHARED_BYTES &&
                   !(has_gaps && may_be_lesser(&search, table, prompt)) && !search.comparer.failed;
    comparer_fini(&search.comparer);
    return is_sure ? search.best : (struct match){0};
}
