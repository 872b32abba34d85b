#include "cache/prompts.h"

#include <stdlib.h>

#include "io/random.h"
#include "prompt_search.h"

enum {
    MAX_OUTGROWN = 256
};

struct prompts {
    struct print_key key;
    size_t max_bytes;
    struct part_table parts;
    size_t prompt_bytes;
    size_t first_lens[PROMPT_SECTION_COUNT]; /* of the spellings that last began each section */
    struct prompt_queue latest;              /* of each conversation; both oldest first */
    /* Those that a later prompt holds whole. They are kept a while for branches from them. */
    struct prompt_queue outgrown;
    size_t latest_count, outgrown_count, evicted;
    bool has_gaps;
    int64_t cached_divisor;
};

struct prompts *prompts_new(size_t max_bytes)
{
    struct prompts *prompts = calloc(1, sizeof(*prompts));
    if (!prompts)
        return NULL;
    random_fill(&prompts->key, sizeof(prompts->key));
    prompts->max_bytes = max_bytes;
    TAILQ_INIT(&prompts->latest);
    TAILQ_INIT(&prompts->outgrown);
    if (part_table_init(&prompts->parts, max_bytes))
        return prompts;
    prompts_free(prompts);
    return NULL;
}

static void release(struct prompts *prompts, struct prompt *prompt)
{
    if (!prompt || --prompt->references)
        return;
    for (uint32_t i = 0; i < prompt_part_count(&prompt->print); i++)
        part_table_release(&prompts->parts, prompt_part(prompt, i));
    prompts->prompt_bytes -= prompt->bytes;
    free(prompt);
}

/* `queue` may be NULL. */
static void move_to(struct prompts *prompts, struct prompt *prompt, struct prompt_queue *queue)
{
    if (prompt->queue) {
        TAILQ_REMOVE(prompt->queue, prompt, age);
        --*(prompt->queue == &prompts->latest ? &prompts->latest_count : &prompts->outgrown_count);
    }
    prompt->queue = queue;
    if (queue) {
        TAILQ_INSERT_TAIL(queue, prompt, age);
        ++*(queue == &prompts->latest ? &prompts->latest_count : &prompts->outgrown_count);
    }
}

/* False if none is left. */
static bool forget_one(struct prompts *prompts)
{
    struct prompt *prompt =
        TAILQ_FIRST(prompts->outgrown_count ? &prompts->outgrown : &prompts->latest);
    if (!prompt)
        return false;
    if (!prompts->outgrown_count) {
        prompts->evicted++;
        prompts->has_gaps = true;
    }
    for (uint32_t i = 0; i < prompt_part_count(&prompt->print); i++) {
        if (prompt->holdings[i].prompt) {
            LIST_REMOVE(&prompt->holdings[i], link);
            prompt_part(prompt, i)->holding_count--;
            prompt_part(prompt, i)->lost_a_holder |= prompt->queue == &prompts->latest;
        }
    }
    move_to(prompts, prompt, NULL);
    release(prompts, prompt);
    return true;
}

void prompts_free(struct prompts *prompts)
{
    if (!prompts)
        return;
    while (forget_one(prompts))
        continue;
    part_table_fini(&prompts->parts);
    free(prompts);
}

static size_t used_bytes(const struct prompts *prompts)
{
    return prompts->parts.bytes + prompts->prompt_bytes;
}

/* A prompt's parts as the body has them, each with a reference. */
struct gathered {
    struct prompt_walk walk;
    struct part *parts[MAX_PROMPT_PARTS];
    uint32_t count;
    uint32_t firsts[PROMPT_SECTION_COUNT], counts[PROMPT_SECTION_COUNT];
    size_t guessed_len; /* of the next part */
    size_t bytes_to_guess;
};

static uint64_t spelling_of(const struct prompts *prompts, const struct gathered *gathered,
                            struct text bytes)
{
    return fingerprint_bytes(&prompts->key, bytes) + 1 + gathered->walk.section;
}

static size_t *place_of_guess(struct prompts *prompts, struct gathered *gathered)
{
    enum prompt_section section = gathered->walk.section;
    return gathered->counts[section] ? &gathered->parts[gathered->count - 1]->next_len
                                     : &prompts->first_lens[section];
}

/* With no `print`, only finds a part that has been spelled so. */
static struct part *hold_part(struct prompts *prompts, struct gathered *gathered, uint64_t spelling,
                              size_t len, const struct part_print *print)
{
    struct part *part = print ? part_table_add(&prompts->parts, print, spelling)
                              : part_table_find(&prompts->parts, spelling);
    if (part) {
        part->references += !print;
        *place_of_guess(prompts, gathered) = len;
        gathered->guessed_len = part->next_len;
    }
    return part;
}

/* An agent sends the same bytes turn after turn, and hashing them is far cheaper than reading them.
 * So the first try is that the part is as long as the one that stood here last time. */
static struct part *next_part(struct prompts *prompts, struct gathered *gathered)
{
    struct prompt_walk *walk = &gathered->walk;
    if (!gathered->counts[walk->section]) {
        gathered->firsts[walk->section] = gathered->count;
        gathered->guessed_len = *place_of_guess(prompts, gathered);
    }
    struct part *part;
    struct text bytes = prompt_walk_peek(walk, gathered->guessed_len);
    if (bytes.data && bytes.len <= gathered->bytes_to_guess) {
        gathered->bytes_to_guess -= bytes.len;
        part = hold_part(prompts, gathered, spelling_of(prompts, gathered, bytes), bytes.len, NULL);
        if (part) {
            prompt_walk_pass(walk, bytes.len);
            return part;
        }
    }
    bytes = prompt_walk_take(walk);
    if (!bytes.data)
        return NULL;
    struct part_print print;
    uint64_t spelling = spelling_of(prompts, gathered, bytes);
    part = hold_part(prompts, gathered, spelling, bytes.len, NULL);
    if (!part && fingerprint_part(walk->printer, walk->section, bytes, &print))
        part = hold_part(prompts, gathered, spelling, bytes.len, &print);
    return part;
}

/* False unless it has the whole prompt. */
static bool gather(struct prompts *prompts, struct gathered *gathered, struct text body)
{
    struct printer printer = printer_of(&prompts->key, MAX_PROMPT_CHUNKS);
    struct prompt_walk *walk = &gathered->walk;
    size_t chunks = 0;
    prompt_walk_open(walk, &printer, body);
    gathered->count = 0;
    gathered->bytes_to_guess = 2 * body.len;
    memset(gathered->counts, 0, sizeof(gathered->counts));
    walk->failed = body.len > MAX_PROMPT_BODY_BYTES;
    while (prompt_walk_next(walk)) {
        struct part *part =
            gathered->count < MAX_PROMPT_PARTS ? next_part(prompts, gathered) : NULL;
        if (part) {
            gathered->parts[gathered->count++] = part;
            gathered->counts[walk->section]++;
            chunks += part->print.chunk_count;
        }
        walk->failed |= !part || chunks > MAX_PROMPT_CHUNKS;
    }
    bool is_whole = !walk->failed && !printer.chunks.error && gathered->counts[PROMPT_MESSAGES];
    printer_fini(&printer);
    walk->printer = NULL;
    return is_whole;
}

/* Takes the parts' references, unless memory ran out. */
static struct prompt *prompt_new(const struct gathered *gathered, const struct record *record)
{
    size_t bytes = sizeof(struct prompt) + record->request_id.len +
                   gathered->count * (sizeof(struct holding) + sizeof(void *));
    struct prompt *prompt = malloc(bytes);
    if (!prompt)
        return NULL;
    *prompt = (struct prompt){.holdings = (struct holding *)(prompt + 1),
                              .bytes = bytes,
                              .references = 1,
                              .input_tokens = UNKNOWN};
    struct prompt_print *print = &prompt->print;
    print->parts = (const struct part_print **)(prompt->holdings + gathered->count);
    print->settings = gathered->walk.settings;
    for (enum prompt_section section = 0; section < PROMPT_SECTION_COUNT; section++) {
        print->places[section] = gathered->walk.places[section];
        print->starts[section + 1] = print->starts[section] + gathered->counts[section];
        for (uint32_t i = 0; i < gathered->counts[section]; i++) {
            const struct part *part = gathered->parts[gathered->firsts[section] + i];
            print->parts[print->starts[section] + i] = &part->print;
            print->bytes += part->print.bytes;
        }
    }
    if (record->request_id.data)
        prompt->request_id = (struct text){
            memcpy(print->parts + gathered->count, record->request_id.data, record->request_id.len),
            record->request_id.len};
    if (record_is_sampled(record))
        prompt->span = (struct span_link){record->trace_id, record->engine_span_id};
    return prompt;
}

void prompts_match(struct prompts *prompts, struct prompt_claim *claim, const struct record *record)
{
    struct prompt *prompt = claim->prompt;
    struct match match =
        prompt_search(&prompts->parts, prompt, record->dispatch_ns, prompts->has_gaps);
    if (!match.prompt)
        return;
    struct text id = match.prompt->request_id;
    claim->predecessor = (struct predecessor){
        .request_id = id.data ? strndup(id.data, id.len) : NULL,
        .span = match.prompt->span,
        .input_tokens = match.prompt->input_tokens,
        .diff = prompt_diff_of(&prompt->print, &match.prompt->print, match.overlap),
    };
    if (match.overlap.extends && !claim->predecessor.diff.settings_changed) {
        prompt->extended = match.prompt;
        match.prompt->references++;
    }
}

static void close_claim(struct prompts *prompts, struct prompt_claim *claim)
{
    release(prompts, claim->prompt->extended);
    claim->prompt->extended = NULL;
    release(prompts, claim->prompt);
    free(claim->predecessor.request_id);
    free(claim);
}

struct prompt_claim *prompts_open(struct prompts *prompts, const struct record *record,
                                  struct text body)
{
    struct gathered gathered;
    struct prompt_claim *claim =
        gather(prompts, &gathered, body) ? calloc(1, sizeof(*claim)) : NULL;
    struct prompt *prompt = claim ? prompt_new(&gathered, record) : NULL;

    if (prompt) {
        claim->prompt = prompt;
        prompts->prompt_bytes += prompt->bytes;
        while (used_bytes(prompts) > prompts->max_bytes && forget_one(prompts))
            continue;
        if (used_bytes(prompts) > prompts->max_bytes) {
            close_claim(prompts, claim);
            claim = NULL;
        }
    } else {
        for (uint32_t i = 0; i < gathered.count; i++)
            part_table_release(&prompts->parts, gathered.parts[i]);
        free(claim);
        claim = NULL;
    }
    prompts->has_gaps |= !claim;
    return claim;
}

void prompts_note_gap(struct prompts *prompts)
{
    prompts->has_gaps = true;
}

void prompts_remember(struct prompts *prompts, struct prompt_claim *claim, int64_t now_ns)
{
    struct prompt *prompt = claim->prompt;
    if (claim->is_remembered)
        return;
    claim->is_remembered = true;
    prompt->computed_ns = now_ns;
    prompt->references++;
    for (uint32_t i = 0; i < prompt_part_count(&prompt->print); i++) {
        struct part *part = prompt_part(prompt, i);
        bool is_held = part->holding_count && LIST_FIRST(&part->holdings)->prompt == prompt;
        prompt->holdings[i].prompt = is_held ? NULL : prompt;
        if (is_held)
            continue;
        LIST_INSERT_HEAD(&part->holdings, &prompt->holdings[i], link);
        part->holding_count++;
        part_table_index(&prompts->parts, part, prompt_model(&prompt->print));
    }
    move_to(prompts, prompt, &prompts->latest);
    if (prompt->extended && prompt->extended->queue)
        move_to(prompts, prompt->extended, &prompts->outgrown);
    release(prompts, prompt->extended);
    prompt->extended = NULL;
    if (prompts->outgrown_count > MAX_OUTGROWN)
        forget_one(prompts);
}

int64_t prompts_note_cached(struct prompts *prompts, int64_t cached_tokens)
{
    int64_t divisor = prompts->cached_divisor;
    for (int64_t rest = cached_tokens; rest;) {
        int64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    prompts->cached_divisor = divisor;
    return divisor;
}

void prompts_close(struct prompts *prompts, struct prompt_claim *claim, int64_t input_tokens)
{
    claim->prompt->input_tokens = input_tokens;
    close_claim(prompts, claim);
}

struct prompts_stats prompts_stats(const struct prompts *prompts)
{
    return (struct prompts_stats){used_bytes(prompts), prompts->latest_count, prompts->evicted};
}
