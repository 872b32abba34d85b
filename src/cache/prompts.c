#include "cache/prompts.h"

#include <stdlib.h>

#include "base/prefetch.h"
#include "io/random.h"
#include "predecessor.h"

enum {
    MAX_SUPERSEDED = 256
};

struct prompts {
    struct fingerprint_key key;
    size_t max_bytes;
    struct part_table parts;
    size_t prompt_bytes;
    struct part_guess firsts[PROMPT_SECTION_COUNT]; /* of each section */
    struct prompt_queue latest;                     /* of each conversation, oldest first */
    /* Those that a later prompt appends to, oldest first. A few are kept, since a client may branch
     * from them. */
    struct prompt_queue superseded;
    size_t latest_count, superseded_count, evicted;
    size_t most_bytes, most_latest;
    bool has_gaps;
    uint32_t conversations_begun;
};

struct prompts *prompts_new(size_t max_bytes)
{
    struct prompts *prompts = calloc(1, sizeof(*prompts));
    if (!prompts)
        return NULL;
    random_fill(&prompts->key, sizeof(prompts->key));
    prompts->max_bytes = max_bytes;
    TAILQ_INIT(&prompts->latest);
    TAILQ_INIT(&prompts->superseded);
    if (!part_table_init(&prompts->parts, max_bytes)) {
        prompts_free(prompts);
        return NULL;
    }
    prompts->most_bytes = prompts->parts.bytes;
    return prompts;
}

static void release(struct prompts *prompts, struct prompt *prompt)
{
    if (!prompt || --prompt->references)
        return;
    for (uint32_t i = 0; i < prompt_part_count(&prompt->fingerprint); i++)
        part_table_release(&prompts->parts, prompt_part(prompt, i));
    prompts->prompt_bytes -= prompt->bytes;
    free(prompt);
}

static size_t *count_of(struct prompts *prompts, const struct prompt_queue *queue)
{
    return queue == &prompts->latest ? &prompts->latest_count : &prompts->superseded_count;
}

/* `queue` may be NULL. */
static void move_to(struct prompts *prompts, struct prompt *prompt, struct prompt_queue *queue)
{
    if (prompt->queue) {
        TAILQ_REMOVE(prompt->queue, prompt, age);
        *count_of(prompts, prompt->queue) -= 1;
    }
    prompt->queue = queue;
    if (queue) {
        TAILQ_INSERT_TAIL(queue, prompt, age);
        *count_of(prompts, queue) += 1;
    }
}

/* Forgets the oldest superseded prompt, or else evicts the oldest conversation. False if none is
 * left. */
static bool forget_one(struct prompts *prompts)
{
    struct prompt *prompt =
        TAILQ_FIRST(prompts->superseded_count ? &prompts->superseded : &prompts->latest);
    if (!prompt)
        return false;
    if (!prompts->superseded_count) {
        prompts->evicted++;
        prompts->has_gaps = true;
    }
    for (uint32_t i = 0; i < prompt_part_count(&prompt->fingerprint); i++) {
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

/* Reads a prompt's parts in the order of the body, and holds a reference to each. */
struct part_reader {
    struct prompt_walk walk;
    struct part *parts[MAX_PROMPT_PARTS];
    uint32_t count;
    struct text reply, last_reply; /* the assistant items since any other, and the last of those
                                      that another followed */
    uint32_t firsts[PROMPT_SECTION_COUNT], counts[PROMPT_SECTION_COUNT];
    struct part_guess guess; /* of the next part */
    size_t bytes_to_guess;   /* a budget that bounds the hashing spent on wrong guesses */
};

static uint64_t raw_hash_of(const struct prompts *prompts, const struct part_reader *reader,
                            struct text bytes)
{
    return fingerprint_bytes(&prompts->key, bytes) + 1 + reader->walk.section;
}

/* Where the next part is remembered from one request to the next. */
static struct part_guess *place_of_guess(struct prompts *prompts, struct part_reader *reader)
{
    enum prompt_section section = reader->walk.section;
    return reader->counts[section] ? &reader->parts[reader->count - 1]->next
                                   : &prompts->firsts[section];
}

/* Returns the part with these raw bytes, with a new reference. NULL if there is none. */
static struct part *find_part(struct prompts *prompts, uint64_t raw_hash)
{
    struct part *part = part_table_find(&prompts->parts, raw_hash);
    if (part)
        part->references++;
    return part;
}

/* An agent sends the same bytes turn after turn, and hashing them is far cheaper than parsing them.
 * So this guesses that the part is as long as the one that stood here last time. NULL if that was
 * wrong. */
static struct part *guess_part(struct prompts *prompts, struct part_reader *reader)
{
    struct text bytes = prompt_walk_peek(&reader->walk, reader->guess.raw_len);
    if (!bytes.data || bytes.len > reader->bytes_to_guess)
        return NULL;
    reader->bytes_to_guess -= bytes.len;
    part_table_prefetch(&prompts->parts, reader->guess.raw_hash);
    prefetch(reader->guess.address, sizeof(struct part));
    struct part *part = find_part(prompts, raw_hash_of(prompts, reader, bytes));
    if (part)
        prompt_walk_pass(&reader->walk, bytes.len);
    return part;
}

/* Sets `len` to the part's raw length. NULL if it cannot be fingerprinted, or memory ran out. */
static struct part *parse_part(struct prompts *prompts, struct part_reader *reader, size_t *len)
{
    struct prompt_walk *walk = &reader->walk;
    struct text bytes = prompt_walk_take(walk);
    if (!bytes.data)
        return NULL;
    *len = bytes.len;
    uint64_t raw_hash = raw_hash_of(prompts, reader, bytes);
    struct part *part = find_part(prompts, raw_hash);
    if (part)
        return part;
    struct part_fingerprint fingerprint;
    if (!fingerprint_part(walk->fingerprinter, walk->section, bytes, &fingerprint))
        return NULL;
    return part_table_add(&prompts->parts, &fingerprint, raw_hash);
}

static void note_reply(struct part_reader *reader, const struct part *part, struct text bytes)
{
    if (part->fingerprint.speaker == SPEAKER_ASSISTANT) {
        const char *start = reader->reply.data ? reader->reply.data : bytes.data;
        reader->reply = (struct text){start, (size_t)(bytes.data + bytes.len - start)};
    } else if (reader->reply.data && reader->walk.section == PROMPT_MESSAGES) {
        reader->last_reply = reader->reply;
        reader->reply = NO_TEXT;
    }
}

static struct part *next_part(struct prompts *prompts, struct part_reader *reader)
{
    enum prompt_section section = reader->walk.section;
    if (!reader->counts[section]) {
        reader->firsts[section] = reader->count;
        reader->guess = *place_of_guess(prompts, reader);
    }
    size_t len = reader->guess.raw_len;
    struct part *part = guess_part(prompts, reader);
    if (!part)
        part = parse_part(prompts, reader, &len);
    if (part) {
        *place_of_guess(prompts, reader) = (struct part_guess){len, part->by_raw_hash.hash, part};
        reader->guess = part->next;
        note_reply(reader, part, (struct text){reader->walk.cursor->at - len, len});
    }
    return part;
}

/* False unless it read the whole prompt. The reader holds references either way. */
static bool read_parts(struct prompts *prompts, struct part_reader *reader, struct text body)
{
    struct fingerprinter fingerprinter = fingerprinter_of(&prompts->key, MAX_PROMPT_CHUNKS);
    struct prompt_walk *walk = &reader->walk;
    size_t chunks = 0;
    prompt_walk_open(walk, &fingerprinter, body);
    reader->count = 0;
    reader->reply = reader->last_reply = NO_TEXT;
    reader->bytes_to_guess = 2 * body.len;
    memset(reader->counts, 0, sizeof(reader->counts));
    walk->failed = body.len > MAX_PROMPT_BODY_BYTES;
    while (prompt_walk_next(walk)) {
        struct part *part = NULL;
        if (reader->count < MAX_PROMPT_PARTS)
            part = next_part(prompts, reader);
        if (part) {
            reader->parts[reader->count++] = part;
            reader->counts[walk->section]++;
            chunks += part->fingerprint.chunk_count;
        }
        walk->failed |= !part || chunks > MAX_PROMPT_CHUNKS;
    }
    bool is_whole = !walk->failed && !fingerprinter.chunks.error && reader->counts[PROMPT_MESSAGES];
    fingerprinter_fini(&fingerprinter);
    walk->fingerprinter = NULL;
    return is_whole;
}

/* Takes the parts' references, unless memory ran out. */
static struct prompt *prompt_new(const struct part_reader *reader, const struct record *record)
{
    size_t bytes = sizeof(struct prompt) + record->request_id.len +
                   reader->count * (sizeof(struct holding) + sizeof(void *));
    struct prompt *prompt = malloc(bytes);
    if (!prompt)
        return NULL;
    *prompt = (struct prompt){.holdings = (struct holding *)(prompt + 1),
                              .bytes = bytes,
                              .references = 1,
                              .input_tokens = UNKNOWN,
                              .output_tokens = UNKNOWN};
    struct prompt_fingerprint *fingerprint = &prompt->fingerprint;
    fingerprint->parts = (const struct part_fingerprint **)(prompt->holdings + reader->count);
    fingerprint->settings = reader->walk.settings;
    for (enum prompt_section section = 0; section < PROMPT_SECTION_COUNT; section++) {
        fingerprint->places[section] = reader->walk.places[section];
        fingerprint->starts[section + 1] = fingerprint->starts[section] + reader->counts[section];
        for (uint32_t i = 0; i < reader->counts[section]; i++) {
            const struct part *part = reader->parts[reader->firsts[section] + i];
            fingerprint->parts[fingerprint->starts[section] + i] = &part->fingerprint;
        }
    }
    prompt_outline(fingerprint);
    if (record->request_id.data) {
        char *id = (char *)(fingerprint->parts + reader->count);
        memcpy(id, record->request_id.data, record->request_id.len);
        prompt->request_id = (struct text){id, record->request_id.len};
    }
    if (record_is_sampled(record))
        prompt->span = (struct span_link){record->trace_id, record->engine_span_id};
    return prompt;
}

static uint32_t hash_label(const struct prompts *prompts, struct text label)
{
    return label.len ? (uint32_t)fingerprint_bytes(&prompts->key, label) | 1 : 0;
}

/* The first prompt to follow another stays on its branch. Any other begins a branch. */
static void follow(struct prompt *prompt, struct prompt *earlier,
                   const struct predecessor *predecessor)
{
    const struct prompt_overlap *overlap = &predecessor->overlap;
    bool is_next_turn = predecessor->relation == RELATION_CHANGED_HISTORY ||
                        (overlap->extends && prompt->fingerprint.bytes > overlap->earlier_bytes);
    prompt->previous_branch = earlier->branch;
    if (!is_next_turn || earlier->has_next_turn)
        return;
    prompt->branch = earlier->branch;
    earlier->has_next_turn = true;
}

static void match(struct prompts *prompts, struct tracked_prompt *tracked,
                  const struct record *record, struct text last_reply)
{
    struct prompt *prompt = tracked->prompt;
    prompt->session = hash_label(prompts, record->session_id);
    prompt->agent = hash_label(prompts, record->agent_id);
    prompt->conversation = prompts->conversations_begun++ % UINT32_MAX + 1;
    prompt->branch = prompt->conversation;
    struct prompt_query query = {
        .prompt = prompt,
        .comparer.prompt = &prompt->fingerprint,
        .reply.items = prompt->fingerprint.reply_start ? last_reply : NO_TEXT,
        .sent_ns = record->dispatch_ns,
        .is_known_client = record->client.len,
        .has_gaps = prompts->has_gaps,
    };
    struct prompt_match found = prompt_search(&prompts->parts, &query);
    const struct predecessor *predecessor = &tracked->predecessor;
    tracked->is_all_new = !found.prompt && !prompt->fingerprint.reply_start &&
                          found.known_start_bytes < MIN_SHARED_BYTES;
    if (found.prompt)
        predecessor_describe(&tracked->predecessor, &query, &found);
    prompt_comparer_fini(&query.comparer);
    if (!found.prompt || predecessor->is_new_conversation)
        return;
    tracked->previous_conversation = found.prompt->conversation;
    follow(prompt, found.prompt, predecessor);
    prompt->was_compacted = predecessor->changes.is_compaction;
    if (predecessor->relation == RELATION_SAME_HISTORY || predecessor->overlap.extends)
        prompt->conversation = found.prompt->conversation;
    if (predecessor->overlap.extends && !predecessor->setting.effect) {
        prompt->extended = found.prompt;
        found.prompt->references++;
    }
}

/* NULL if the body does not hold one whole prompt, or memory ran out. */
static struct prompt *read_prompt(struct prompts *prompts, const struct record *record,
                                  struct text body, struct text *last_reply)
{
    struct part_reader reader;
    struct prompt *prompt = NULL;
    if (read_parts(prompts, &reader, body))
        prompt = prompt_new(&reader, record);
    if (!prompt) {
        for (uint32_t i = 0; i < reader.count; i++)
            part_table_release(&prompts->parts, reader.parts[i]);
        return NULL;
    }
    prompts->prompt_bytes += prompt->bytes;
    *last_reply = reader.last_reply;
    return prompt;
}

/* False if the prompts that are still open exceed the limit by themselves. */
static bool make_room(struct prompts *prompts)
{
    while (used_bytes(prompts) > prompts->max_bytes) {
        if (!forget_one(prompts))
            return false;
    }
    return true;
}

struct tracked_prompt *prompts_open(struct prompts *prompts, const struct record *record,
                                    struct text body)
{
    struct text last_reply = NO_TEXT;
    struct prompt *prompt = read_prompt(prompts, record, body, &last_reply);
    struct tracked_prompt *tracked = NULL;
    if (prompt && make_room(prompts))
        tracked = calloc(1, sizeof(*tracked));
    if (!tracked) {
        release(prompts, prompt);
        prompts->has_gaps = true;
        return NULL;
    }
    tracked->prompt = prompt;
    if (used_bytes(prompts) > prompts->most_bytes)
        prompts->most_bytes = used_bytes(prompts);
    match(prompts, tracked, record, last_reply);
    return tracked;
}

void prompts_note_gap(struct prompts *prompts)
{
    prompts->has_gaps = true;
}

void prompts_remember(struct prompts *prompts, struct tracked_prompt *tracked, int64_t now_ns)
{
    struct prompt *prompt = tracked->prompt;
    if (tracked->is_remembered)
        return;
    tracked->is_remembered = true;
    prompt->computed_ns = now_ns;
    prompt->references++;
    for (uint32_t i = 0; i < prompt_part_count(&prompt->fingerprint); i++) {
        struct part *part = prompt_part(prompt, i);
        bool is_held = part->holding_count && LIST_FIRST(&part->holdings)->prompt == prompt;
        prompt->holdings[i].prompt = is_held ? NULL : prompt;
        if (is_held)
            continue;
        LIST_INSERT_HEAD(&part->holdings, &prompt->holdings[i], link);
        part->holding_count++;
        part_table_index(&prompts->parts, part, prompt_model(&prompt->fingerprint));
    }
    move_to(prompts, prompt, &prompts->latest);
    if (prompt->extended && prompt->extended->queue)
        move_to(prompts, prompt->extended, &prompts->superseded);
    release(prompts, prompt->extended);
    prompt->extended = NULL;
    if (prompts->latest_count > prompts->most_latest)
        prompts->most_latest = prompts->latest_count;
    if (prompts->superseded_count > MAX_SUPERSEDED)
        forget_one(prompts);
}

static struct prompt_lineage lineage_of(const struct prompt *prompt, int64_t input_tokens)
{
    const struct prompt_fingerprint *fingerprint = &prompt->fingerprint;
    struct prompt_lineage lineage = {.conversation = prompt->conversation,
                                     .branch = prompt->branch,
                                     .previous_branch = prompt->previous_branch};
    size_t bytes = prompt_preamble_bytes(fingerprint);
    if (!bytes || input_tokens == UNKNOWN)
        return lineage;
    for (uint32_t i = 0; i < fingerprint->dialogue_start; i++)
        lineage.preamble = lineage.preamble * 31 + (uint32_t)fingerprint->parts[i]->hash;
    const struct part_fingerprint *first = fingerprint->parts[fingerprint->starts[PROMPT_TOOLS]];
    lineage.opening =
        (fingerprint->tools_bytes ? (uint32_t)first->hash : first->opening) | 1u << 31;
    double tokens = (double)input_tokens * (double)bytes / (double)fingerprint->bytes;
    lineage.preamble_bytes = (uint32_t)bytes;
    lineage.preamble_tokens = tokens < INT32_MAX ? (int32_t)tokens : INT32_MAX;
    return lineage;
}

void prompts_close(struct prompts *prompts, struct tracked_prompt *tracked, struct record *record,
                   struct reply_digest reply)
{
    struct prompt *prompt = tracked->prompt;
    const struct token_counts *tokens = &record->tokens;
    prompt->end_ns = record->end_ns;
    prompt->input_tokens = tokens->input;
    prompt->output_tokens = tokens->output;
    prompt->reply = reply;
    /* A change that the engine ignored leaves it in the same place in the cache. */
    if (tracked->previous_conversation && 2 * tokens->cached > tracked->predecessor.input_tokens &&
        record->cache_miss.reason == MISS_NONE)
        prompt->conversation = tracked->previous_conversation;
    record->cache_miss.lineage = lineage_of(prompt, tokens->input);
    record->cache_miss.lineage.is_all_new = tracked->is_all_new;
    release(prompts, tracked->prompt->extended);
    tracked->prompt->extended = NULL;
    release(prompts, tracked->prompt);
    free(tracked->predecessor.request_id);
    free(tracked);
}

struct prompts_stats prompts_stats(const struct prompts *prompts)
{
    return (struct prompts_stats){used_bytes(prompts), prompts->latest_count, prompts->evicted,
                                  prompts->most_bytes, prompts->most_latest};
}
