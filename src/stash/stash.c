#include "stash/stash.h"

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/pool.h"

enum {
    RANDOM_DIGITS = 8,
    MAX_INDEX_DIGITS = 6,
    MAX_STEMS = 2,
    MAX_POOLED_KEY_BYTES = 64, /* a prefix, a UUID and a suffix */
};

/* A registered key, less any ending of the kind that engines add, such as "-0". A new key
 * that equals a stem needs a suffix, or the engine's name for it could equal the registered key. */
struct stem {
    size_t entries;
    bool is_ambiguous; /* an engine was given the stem itself as an id */
    UT_hash_handle hh;
    char key[];
};

struct stashed_trace {
    struct trace_id id;
    size_t entries;
    int64_t latest_arrival_ns;
    bool sampled;
    UT_hash_handle hh;
};

struct stash_entry {
    struct stash_correlation correlation;
    struct stashed_trace *trace;
    struct stem *stems[MAX_STEMS];
    bool is_ambiguous; /* the engine was given a matching id for another request too */
    bool is_pooled;
    uint64_t serial;
    int64_t ended_ns;
    TAILQ_ENTRY(stash_entry) order;
    UT_hash_handle hh;
    char key[];
};

TAILQ_HEAD(entry_list, stash_entry);

static struct pool trace_pool = POOL_OF(struct stashed_trace);
static struct pool entry_pool = POOL_OF(char[sizeof(struct stash_entry) + MAX_POOLED_KEY_BYTES]);

struct stash {
    struct stash_config config;
    pthread_mutex_t lock;
    TAILQ_HEAD(, attempt) attempts;
    size_t attempt_count;

    struct stash_entry *by_key;
    struct stem *stems;
    struct stashed_trace *by_trace;
    struct entry_list live;     /* by serial */
    struct entry_list finished; /* by end */
    size_t finished_count;
    size_t evicted;
    uint64_t next_serial;
    bool has_seen_traceparent_kept;
    bool has_seen_traceparent_lost;
};

struct stash *stash_new(const struct stash_config *config)
{
    struct stash *stash = calloc(1, sizeof(*stash));
    if (!stash)
        return NULL;
    stash->config = *config;
    pthread_mutex_init(&stash->lock, NULL);
    TAILQ_INIT(&stash->attempts);
    TAILQ_INIT(&stash->live);
    TAILQ_INIT(&stash->finished);
    return stash;
}

static struct stashed_trace *retain_trace(struct stash *stash, const struct record *record)
{
    struct stashed_trace *trace;
    HASH_FIND(hh, stash->by_trace, &record->trace_id, sizeof(trace->id), trace);
    if (!trace) {
        trace = pool_take(&trace_pool);
        if (!trace)
            return NULL;
        *trace = (struct stashed_trace){.id = record->trace_id};
        HASH_ADD(hh, stash->by_trace, id, sizeof(trace->id), trace);
        if (!MAP_ADDED(trace->hh)) {
            pool_return(&trace_pool, trace);
            return NULL;
        }
    }
    trace->entries++;
    trace->sampled |= record_is_sampled(record);
    if (record->arrival_ns > trace->latest_arrival_ns)
        trace->latest_arrival_ns = record->arrival_ns;
    return trace;
}

static void release_trace(struct stash *stash, struct stashed_trace *trace)
{
    if (trace && --trace->entries == 0) {
        MAP_DELETE(stash->by_trace, trace);
        pool_return(&trace_pool, trace);
    }
}

static size_t count_last(struct text text, int (*is_wanted)(int))
{
    size_t count = 0;
    while (count < text.len && is_wanted((unsigned char)text.data[text.len - 1 - count]))
        count++;
    return count;
}

/* Finds the keys from which an engine could have made `name` by adding an index, random digits, or
 * both. Returns how many there are. */
static size_t stems_of(struct text name, struct text stems[MAX_STEMS])
{
    size_t count = 0, digits = count_last(name, isxdigit);
    struct text rest = {name.data, name.len - digits};
    if (digits == RANDOM_DIGITS && text_ends_with(rest, TEXT("-")))
        name = stems[count++] = (struct text){rest.data, rest.len - 1};
    digits = count_last(name, isdigit);
    rest.len = name.len - digits;
    if (digits && digits <= MAX_INDEX_DIGITS &&
        (text_ends_with(rest, TEXT("-")) || text_ends_with(rest, TEXT("_"))))
        stems[count++] = (struct text){rest.data, rest.len - 1};
    return count;
}

static struct stem *find_stem(struct stash *stash, struct text key)
{
    struct stem *stem;
    HASH_FIND(hh, stash->stems, key.data, (unsigned)key.len, stem);
    return stem;
}

static struct stem *retain_stem(struct stash *stash, struct text key)
{
    struct stem *stem = find_stem(stash, key);
    if (!stem) {
        stem = calloc(1, sizeof(*stem) + key.len);
        if (!stem)
            return NULL;
        memcpy(stem->key, key.data, key.len);
        HASH_ADD(hh, stash->stems, key, (unsigned)key.len, stem);
        if (!MAP_ADDED(stem->hh)) {
            free(stem);
            return NULL;
        }
    }
    stem->entries++;
    return stem;
}

static void release_stem(struct stash *stash, struct stem *stem)
{
    if (stem && --stem->entries == 0) {
        MAP_DELETE(stash->stems, stem);
        free(stem);
    }
}

static struct stash_entry *entry_new(struct text key)
{
    bool is_pooled = key.len <= MAX_POOLED_KEY_BYTES;
    struct stash_entry *entry =
        is_pooled ? pool_take(&entry_pool) : malloc(sizeof(*entry) + key.len);
    if (!entry)
        return NULL;
    *entry = (struct stash_entry){.is_pooled = is_pooled};
    memcpy(entry->key, key.data, key.len);
    return entry;
}

static void entry_free(struct stash_entry *entry)
{
    if (entry->is_pooled)
        pool_return(&entry_pool, entry);
    else
        free(entry);
}

static void remove_finished(struct stash *stash, struct stash_entry *entry)
{
    TAILQ_REMOVE(&stash->finished, entry, order);
    stash->finished_count--;
    MAP_DELETE(stash->by_key, entry);
    release_trace(stash, entry->trace);
    for (size_t i = 0; i < MAX_STEMS; i++)
        release_stem(stash, entry->stems[i]);
    entry_free(entry);
}

static void expire(struct stash *stash, int64_t now_ns)
{
    struct stash_entry *entry = TAILQ_FIRST(&stash->finished);
    while (entry && now_ns - entry->ended_ns >= stash->config.ttl_ns) {
        struct stash_entry *next = TAILQ_NEXT(entry, order);
        remove_finished(stash, entry);
        entry = next;
    }
}

void stash_expire(struct stash *stash, int64_t now_ns)
{
    pthread_mutex_lock(&stash->lock);
    expire(stash, now_ns);
    pthread_mutex_unlock(&stash->lock);
}

void stash_free(struct stash *stash)
{
    if (!stash)
        return;
    expire(stash, INT64_MAX);
    pthread_mutex_destroy(&stash->lock);
    free(stash);
}

void stash_enter(struct stash *stash, struct attempt *attempt)
{
    pthread_mutex_lock(&stash->lock);
    TAILQ_INSERT_TAIL(&stash->attempts, attempt, in_flight);
    attempt->record->concurrency = (int64_t)++stash->attempt_count;
    pthread_mutex_unlock(&stash->lock);
}

static struct stash_entry *find(struct stash *stash, struct text key)
{
    struct stash_entry *entry;
    HASH_FIND(hh, stash->by_key, key.data, (unsigned)key.len, entry);
    return entry;
}

/* Finds the entry whose key is `name` or a stem of it. There is at most one, because a key and its
 * stem are never both registered. */
static struct stash_entry *find_owner(struct stash *stash, struct text name)
{
    struct text stems[MAX_STEMS];
    struct stash_entry *entry = find(stash, name);
    for (size_t i = 0, count = stems_of(name, stems); i < count && !entry; i++)
        entry = find(stash, stems[i]);
    return entry;
}

static struct stash_entry *add_entry(struct stash *stash, struct text key,
                                     const struct record *record)
{
    struct stash_entry *entry = entry_new(key);
    if (!entry)
        return NULL;
    HASH_ADD(hh, stash->by_key, key, (unsigned)key.len, entry);
    if (!MAP_ADDED(entry->hh)) {
        entry_free(entry);
        return NULL;
    }
    entry->correlation = (struct stash_correlation){record->trace_id, record->engine_span_id,
                                                    record_is_sampled(record)};
    entry->trace = retain_trace(stash, record);
    struct text stems[MAX_STEMS];
    for (size_t i = 0, count = stems_of(key, stems); i < count; i++)
        entry->stems[i] = retain_stem(stash, stems[i]);
    entry->serial = stash->next_serial++;
    TAILQ_INSERT_TAIL(&stash->live, entry, order);
    return entry;
}

/* Sets `key` to the one that the attempt was registered under. Returns whether the engine must be
 * given any suffix that it has. */
static bool register_as(struct stash *stash, struct attempt *attempt, struct buf *key,
                        bool can_change_id, int64_t now_ns)
{
    const struct span_id *unique = &attempt->record->engine_span_id;
    pthread_mutex_lock(&stash->lock);
    expire(stash, now_ns);
    bool changes_id =
        can_change_id && (stash->has_seen_traceparent_lost || !stash->has_seen_traceparent_kept);
    struct stash_entry *owner = find_owner(stash, buf_text(key));
    struct stem *stem = find_stem(stash, buf_text(key));
    if (owner || stem) {
        buf_putc(key, '-');
        buf_add_hex(key, unique->bytes, sizeof(*unique));
    }
    if (owner && !changes_id)
        owner->is_ambiguous = true;
    if (stem && !changes_id)
        stem->is_ambiguous = true;
    if (!key->error)
        attempt->entry = add_entry(stash, buf_text(key), attempt->record);
    pthread_mutex_unlock(&stash->lock);
    return changes_id;
}

/* With room for a suffix. */
static struct buf key_of(const char *prefix, struct text engine_id)
{
    struct buf key = BUF(text_of(prefix).len + engine_id.len + 1 + 2 * sizeof(struct span_id));
    buf_puts(&key, prefix);
    buf_add(&key, engine_id);
    return key;
}

void stash_register(struct stash *stash, struct attempt *attempt, const char *prefix,
                    struct buf *engine_id, int64_t now_ns)
{
    struct buf key = key_of(prefix, buf_text(engine_id));
    size_t plain_len = key.len;
    if (register_as(stash, attempt, &key, true, now_ns))
        buf_add(engine_id, text_after(buf_text(&key), plain_len));
    buf_fail(engine_id, key.error);
    buf_fini(&key);
}

void stash_register_fixed(struct stash *stash, struct attempt *attempt, const char *prefix,
                          struct text engine_id, int64_t now_ns)
{
    struct buf key = key_of(prefix, engine_id);
    register_as(stash, attempt, &key, false, now_ns);
    buf_fini(&key);
}

void stash_leave(struct stash *stash, struct attempt *attempt, int64_t now_ns)
{
    struct stash_entry *entry = attempt->entry;
    pthread_mutex_lock(&stash->lock);
    TAILQ_REMOVE(&stash->attempts, attempt, in_flight);
    stash->attempt_count--;
    if (entry) {
        entry->ended_ns = now_ns;
        TAILQ_REMOVE(&stash->live, entry, order);
        TAILQ_INSERT_TAIL(&stash->finished, entry, order);
        stash->finished_count++;
        expire(stash, now_ns);
    }
    if (stash->finished_count > stash->config.max_finished) {
        remove_finished(stash, TAILQ_FIRST(&stash->finished));
        stash->evicted++;
    }
    pthread_mutex_unlock(&stash->lock);
    attempt->entry = NULL;
}

static struct attempt_view view_of(struct attempt *attempt)
{
    /* Load the phase first. Its start time is stored before it, so that time is then valid. */
    struct attempt_view view = {.record = record_retain(attempt->record), .phase = attempt->phase};
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
        view.entered_ns[phase] = attempt->entered_ns[phase];
    view.output_chunks = attempt->output_chunks;
    view.last_output_ns = attempt->last_output_ns;
    view.blocked_since_ns = attempt->blocked_since_ns;
    return view;
}

struct attempt_view *stash_list(struct stash *stash, size_t *count)
{
    *count = 0;
    pthread_mutex_lock(&stash->lock);
    struct attempt_view *views = malloc((stash->attempt_count + 1) * sizeof(*views));
    struct attempt *attempt;
    TAILQ_FOREACH(attempt, &stash->attempts, in_flight) {
        if (views)
            views[(*count)++] = view_of(attempt);
    }
    pthread_mutex_unlock(&stash->lock);
    return views;
}

struct stash_stats stash_stats(struct stash *stash)
{
    pthread_mutex_lock(&stash->lock);
    struct stash_stats stats = {stash->attempt_count, HASH_COUNT(stash->by_key), stash->evicted};
    pthread_mutex_unlock(&stash->lock);
    return stats;
}

static bool is_ambiguous(const struct stash_entry *entry)
{
    for (size_t i = 0; i < MAX_STEMS; i++) {
        if (entry->stems[i] && entry->stems[i]->is_ambiguous)
            return true;
    }
    return entry->is_ambiguous;
}

bool stash_find_key(struct stash *stash, struct text name, int64_t now_ns,
                    struct stash_correlation *found)
{
    pthread_mutex_lock(&stash->lock);
    expire(stash, now_ns);
    struct stash_entry *entry = find_owner(stash, name);
    bool is_found = entry && !is_ambiguous(entry);
    if (is_found)
        *found = entry->correlation;
    pthread_mutex_unlock(&stash->lock);
    return is_found;
}

void stash_note_traceparent(struct stash *stash, bool was_kept)
{
    pthread_mutex_lock(&stash->lock);
    stash->has_seen_traceparent_kept |= was_kept;
    stash->has_seen_traceparent_lost |= !was_kept;
    pthread_mutex_unlock(&stash->lock);
}

bool stash_find_trace(struct stash *stash, const struct trace_id *id, bool *sampled)
{
    struct stashed_trace *trace;
    pthread_mutex_lock(&stash->lock);
    HASH_FIND(hh, stash->by_trace, id, sizeof(*id), trace);
    *sampled = trace && trace->sampled;
    pthread_mutex_unlock(&stash->lock);
    return trace != NULL;
}

int64_t stash_latest_arrival_ns(struct stash *stash, const struct trace_id *id)
{
    struct stashed_trace *trace;
    pthread_mutex_lock(&stash->lock);
    HASH_FIND(hh, stash->by_trace, id, sizeof(*id), trace);
    int64_t arrival_ns = trace ? trace->latest_arrival_ns : 0;
    pthread_mutex_unlock(&stash->lock);
    return arrival_ns;
}

uint64_t stash_next_serial(struct stash *stash)
{
    pthread_mutex_lock(&stash->lock);
    uint64_t serial = stash->next_serial;
    pthread_mutex_unlock(&stash->lock);
    return serial;
}

uint64_t stash_oldest_live_serial(struct stash *stash)
{
    pthread_mutex_lock(&stash->lock);
    struct stash_entry *oldest = TAILQ_FIRST(&stash->live);
    uint64_t serial = oldest ? oldest->serial : stash->next_serial;
    pthread_mutex_unlock(&stash->lock);
    return serial;
}
