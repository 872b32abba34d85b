/* Why the engine's prefix cache did not serve a prompt. Data directories hold the numbers of these
 * enums, so a value is only ever added at the end. */
#pragma once

#include "record/span.h"

enum miss_reason {
    MISS_UNKNOWN,
    MISS_NONE,
    MISS_MODEL_CHANGED, /* the first that is a miss */
    MISS_TOOLS_CHANGED,
    MISS_TOOLS_REORDERED,
    MISS_SYSTEM_CHANGED,
    MISS_MESSAGE_CHANGED,
    MISS_HISTORY_TRIMMED,
    MISS_NOT_REUSED,
    MISS_SETTING_CHANGED,
    MISS_REPLY_CHANGED,
    MISS_REASON_COUNT,
};

/* The first is for a prompt that changed, and the rest are for MISS_NOT_REUSED. */
enum miss_detail {
    DETAIL_UNKNOWN,
    DETAIL_EXPECTED,
    DETAIL_EVICTED,
    DETAIL_CACHING_OFF,
    DETAIL_ENGINE_RESTARTED,
    DETAIL_MODEL_RELOADED,
    DETAIL_TRUNCATED,
    DETAIL_REWRITTEN,
    DETAIL_NO_CHECKPOINT,
    DETAIL_COUNT,
};

/* What in the request a miss is about, where its reason and its detail do not say. */
enum miss_subject {
    SUBJECT_UNKNOWN,
    /* Why it was expected. */
    SUBJECT_SUBAGENT,
    SUBJECT_NEW_TASK,
    SUBJECT_COMPACTION,
    /* What was rewritten, or what was altered in the reply. */
    SUBJECT_REASONING,
    SUBJECT_SYSTEM_MESSAGE,
    SUBJECT_TOOLS,
    SUBJECT_TOOL_CALL,
    SUBJECT_TEXT,
    /* The request turned caching off for itself. */
    SUBJECT_SETTING,
    /* Of a system prompt, only the line with which Claude Code starts it changed. */
    SUBJECT_BILLING_LINE,
    /* It was evicted because the engine chooses a slot by how a prompt starts. */
    SUBJECT_SHARED_START,
    SUBJECT_COUNT,
};

enum {
    MAX_MISS_PATH_BYTES = 32,
    MAX_EVICTORS = 4,
};

/* What pushed a prompt out of the cache, and what would have kept it. */
struct eviction {
    int64_t requests;         /* that used the cache since the previous request, or UNKNOWN */
    int64_t needed_kv_tokens; /* one of these two is UNKNOWN, by what the engine ran out of */
    int64_t needed_slots;
    struct evictor {
        struct text request_id;
        struct span_link span; /* zero unless it was sampled */
    } evictors[MAX_EVICTORS];  /* the largest first */
    size_t evictor_count;
};

/* Tells which requests share room in the cache. Zeroed, the prompt was not fingerprinted. */
struct prompt_lineage {
    uint32_t conversation;
    /* Prompts that have one history, such as a set of examples, and then part are branches of one
     * conversation. `previous_branch` is that of the previous request. */
    uint32_t branch, previous_branch;
    /* Hashes of its model, tools and system prompt, and of only the start of those. Both are 0 if
     * it has no tools and no system prompt. */
    uint32_t preamble, opening;
    uint32_t preamble_bytes;
    int32_t preamble_tokens; /* by estimate */
    bool is_all_new;         /* it is a first turn, and no remembered prompt starts as it does */
};

struct cache_miss {
    enum miss_reason reason;
    enum miss_detail detail;
    enum miss_subject subject;
    unsigned possible; /* while MISS_NOT_REUSED has no detail, a bit for each that it may have */
    struct text previous_request_id;
    struct span_link previous; /* zero unless it was sampled */
    struct text at;            /* the part that changed or was rewritten, or the setting */
    int64_t offset;            /* these two are known only where a part changed */
    int64_t bytes;
    int64_t missed_tokens;
    const struct eviction *eviction; /* or NULL */

    /* These pass from the diagnosis to the monitor, and are not in the record's line. */
    struct prompt_lineage lineage;
    const struct miss_clues *clues; /* NULL if the verdict is final */
};

#define UNKNOWN_CACHE_MISS \
    ((struct cache_miss){.offset = UNKNOWN, .bytes = UNKNOWN, .missed_tokens = UNKNOWN})

/* Each has NULL for the unknown value. */
extern const char *const miss_reason_names[MISS_REASON_COUNT];
extern const char *const miss_detail_names[DETAIL_COUNT];
extern const char *const miss_subject_names[SUBJECT_COUNT];

static inline bool miss_reason_is_miss(enum miss_reason reason)
{
    return reason > MISS_NONE;
}

/* Whether it is a miss that someone could have avoided. Only those get advice, or are ranked. */
static inline bool miss_is_avoidable(enum miss_reason reason, enum miss_detail detail)
{
    return miss_reason_is_miss(reason) && detail != DETAIL_EXPECTED;
}

struct record;

/* These two are the `write` and the `read` of the record's member for the subject, the details that
 * are possible, and the eviction. */
void cache_miss_write_evidence(struct buf *out, const char *key, const struct record *record);
enum error cache_miss_read_evidence(struct record *record, struct text value);
/* The bits of the details that a JSON list names. */
unsigned cache_miss_read_possible(struct text list);
