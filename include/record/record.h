/* Everything known about one HTTP attempt. Spans, log lines and metrics all derive from it.
 *
 * One worker fills it in. Once published it never changes, and threads share it by reference. */
#pragma once

#include <stdatomic.h>

#include "record/cache_miss.h"
#include "record/cause.h"
#include "record/engine_conditions.h"
#include "record/span.h"
#include "record/stall.h"
#include "record/timeline.h"

enum {
    MAX_LABEL_BYTES = 1024, /* ids, names and paths are recorded up to this length */
    MAX_QUEUE_LINKS = 32,
    MAX_TRACKED_CHOICES = 1024,
    RECORD_INLINE_TEXT_BYTES = 320,
};

enum request_type {
    REQUEST_OTHER, /* not inference: a SERVER span only */
    REQUEST_CHAT,
    REQUEST_TEXT_COMPLETION,
    REQUEST_EMBEDDINGS,
    REQUEST_INFER,
    REQUEST_RERANK,
    REQUEST_SCORE,
    REQUEST_CLASSIFY,
    REQUEST_POOLING,
    REQUEST_TRANSCRIPTION,
    REQUEST_TRANSLATION,
    REQUEST_GENERATE_CONTENT, /* speech or images */
    REQUEST_TYPE_COUNT,
};

enum output_type {
    OUTPUT_TYPE_UNSTATED,
    OUTPUT_TYPE_TEXT,
    OUTPUT_TYPE_JSON,
    OUTPUT_TYPE_IMAGE,
    OUTPUT_TYPE_SPEECH,
    OUTPUT_TYPE_COUNT,
};

enum outcome {
    OUTCOME_OK,
    OUTCOME_CANCELLED,
    OUTCOME_ERROR,
    OUTCOME_COUNT,
};

/* Why --keep kept the spans of a request that was not sampled. */
enum keep_reason {
    KEEP_NONE,
    KEEP_FAILED,
    KEEP_CANCELLED,
    KEEP_SLOW,
    KEEP_REASON_COUNT,
};

enum phase {
    PHASE_NONE,
    PHASE_UPLOAD,
    PHASE_QUEUE,
    PHASE_PREFILL,
    PHASE_COMPUTE,
    PHASE_WAITING,
    PHASE_DECODE,
    PHASE_COUNT,
};

struct token_counts {
    int64_t input; /* cached ones included */
    int64_t cached;
    int64_t cache_written;
    int64_t output;
    int64_t reasoning;
};

#define UNKNOWN_TOKENS ((struct token_counts){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN})

/* Durations as the engine gave them. */
struct reported_times {
    int64_t load_ns;
    int64_t queue_ns;
    int64_t prefill_ns;
    int64_t decode_ns;
    int64_t compute_ns; /* prefill and decode together */
};

#define UNKNOWN_TIMES ((struct reported_times){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN})

struct choice {
    int64_t first_output_ns;
    int64_t last_output_ns;
    int64_t input_tokens;
    int64_t cached_tokens;
    int64_t output_tokens;
    struct text finish_reason;
    bool seen;
    bool finished;
};

/* Which engine served the request. */
struct engine_identity {
    const char *kind; /* the name in its description, or NULL */
    const char *url;  /* with no trailing slash */
    const char *host;
    int port; /* 0 for a unix socket */
    struct span_id run_id;
};

/* What a request may ask for that is known to delay its first token. */
enum extra_work {
    EXTRA_WORK_NONE,
    EXTRA_WORK_GRAMMAR,
    EXTRA_WORK_PROMPT_LOGPROBS,
    EXTRA_WORK_COUNT,
};

/* What a request asks of the engine. It is settled with the body, so other threads may read it
 * while the request is in flight. */
struct demand {
    int64_t body_bytes;
    int64_t context_tokens; /* the size that it asks the model to be loaded with, or UNKNOWN */
    enum extra_work extra_work;
    bool wants_stream;
    bool may_resume; /* it has a header with which some engine goes on after the client has left */
    bool sets_keep_alive; /* of the model, in place of the engine's own */
};

struct key_digest {
    uint8_t bytes[6];
};

/* The state of the search for the session and the caller, between reading the head and the body. */
struct identity_search {
    bool awaits_body; /* so until the upload has ended, either may still change */
    uint8_t session_rank;
    uint8_t caller_rank;
    /* The key is not kept. It is known again by the digest of its first `key_start_len` bytes. */
    uint8_t key_start_len;
    struct key_digest key_start;
    struct key_digest key;
};

struct record {
    atomic_uint references;
    size_t bytes; /* all the memory it holds */

    struct trace_id trace_id;
    struct span_id caller_span_id; /* zero for a new trace */
    struct span_id server_span_id;
    struct span_id engine_span_id;
    /* Three separate decisions, the first two made on arrival and the last at the end. */
    bool recorded;       /* what only spans need, such as content, is gathered */
    uint8_t trace_flags; /* as propagated: see record_is_sampled */
    bool kept;           /* its spans are stored and exported */
    enum keep_reason kept_for;
    struct text tracestate;
    struct text request_id;
    struct text engine_request_id; /* only if it differs */
    struct text session_id;
    int64_t turn_id;
    struct text caller;
    struct text client;   /* the program, if it is a known one */
    struct text agent_id; /* a subagent within the session */
    struct identity_search identity;

    struct text method;
    struct text path;
    struct text query; /* values redacted */
    struct text user_agent;
    struct text client_address;
    const char *http_version;
    const char *route; /* NULL if not a known one */
    const char *provider;
    enum request_type type;
    struct engine_identity engine;
    struct text instance; /* the tracecar that saw it */

    struct text model;
    bool stream;             /* as requested, until a successful reply shows whether it is one */
    bool stream_mismatch;    /* the reply was a stream though none was requested, or the reverse */
    bool left_usage_unasked; /* it did not ask for usage, which --request-usage would have done */
    int64_t max_tokens;
    int64_t choices_per_prompt;
    double temperature; /* NAN if not given */
    double top_p;
    int64_t top_k;
    struct text seed; /* a whole number of 64 bits, which a number in JSON may not hold */
    enum output_type output_type;
    struct demand demand;
    const struct prompt_size *prompt_size; /* only where the engine may truncate the prompt */
    int64_t context_tokens;                /* the size that applied */
    enum tristate prompt_truncated;
    const struct engine_conditions *conditions; /* or NULL */

    /* Instants are monotonic nanoseconds, and 0 if they never came. */
    int64_t unix_offset_ns; /* add to an instant for Unix time */
    int64_t arrival_ns;
    int64_t received_ns;     /* the request was complete */
    int64_t dispatch_ns;     /* it left for the engine */
    int64_t head_ns;         /* the response's headers came */
    int64_t engine_start_ns; /* the engine said that it began the prompt */
    int64_t first_output_ns;
    int64_t last_output_ns; /* or the finish event, if that may have carried a token with no text */
    int64_t end_ns;
    int64_t first_output_lag_ns; /* the first token was made at most this long before the first
                                    output */

    int64_t concurrency;      /* inference requests in flight when it arrived, itself included */
    bool waited_for_slot;     /* it went through --engine-slots */
    bool slot_was_doubtful;   /* the engine may still have been busy when it got its slot */
    bool found_engine_idle;   /* no request that came through here can have been ahead of it */
    int64_t silence_start_ns; /* of its part of a silence in which the engine was silent or hung */
    int64_t queued_behind;
    struct span_link *slot_holders;
    size_t slot_holder_count;

    int status;        /* sent to the client, or 0 */
    int engine_status; /* received, or 0 */
    /* The engine that its route or its reply is typical of. The monitor decides what that shows. */
    const struct engine *resembled_engine;
    struct text response_id;
    struct text response_model;
    struct token_counts tokens;
    struct cache_miss cache_miss;
    struct reported_times reported;
    int64_t load_wait_ns;    /* the part of the reported load that was a wait for other requests, or
                                UNKNOWN */
    bool load_is_unreported; /* its model may have been loaded, and the reported times leave that
                                out */
    bool decode_is_derived; /* the reported decode ends at a time taken by the engine's front end */
    bool generated_nothing; /* it succeeded, but is no sample of a generation */
    int64_t output_chunks;
    int64_t max_stall_ns;
    int64_t max_stall_start_ns;
    struct stall *stalls; /* the longest first */
    size_t stall_count;
    int64_t client_blocked_ns;
    struct choice *choices; /* by index; `tracked_choices` of them */
    size_t tracked_choices;
    int64_t choice_count; /* tracked or not */

    enum outcome outcome;
    enum phase phase;
    struct text error;
    struct text error_type; /* from a small set, so that it can be a metric's label */
    /* The engine's message is content, so only what it showed is kept. */
    enum cause error_cause;
    int64_t refused_tokens; /* the size that it gave for a prompt that was too long */
    struct timeline timeline;

    unsigned stages_shown_by_engine; /* a bit for each stage for which the engine sent a span */

    struct record *original; /* set in a copy, which borrows the original's texts and lists */
    bool is_pooled;
    struct choice only_choice;
    struct record_block *blocks;
    size_t inline_text_used;
    char inline_text[RECORD_INLINE_TEXT_BYTES];
};

/* Holds one reference, with every measurement unknown. */
struct record *record_new(void);
/* The same, for one that is read back. A question may hold thousands, and the pool would keep their
 * memory afterwards. */
struct record *record_new_unpooled(void);
/* For amending a published record. It retains `original`; NULL if memory ran out. */
MUST_CHECK struct record *record_copy(struct record *original);
struct record *record_retain(struct record *record);
void record_release(struct record *record);

/* Memory that lives as long as the record; NULL if there is none. */
void *record_alloc(struct record *record, size_t bytes);
/* A copy that lives as long as the record, cut to MAX_LABEL_BYTES; absent if memory ran out. */
struct text record_keep(struct record *record, struct text text);

/* As requested, or else as the engine named it. */
struct text record_model(const struct record *record);
/* The engine's own finish reason for the first choice that it produced. */
struct text record_finish_reason(const struct record *record);
int64_t record_ttft_ns(const struct record *record);

/* Whether the engine is told to trace it, so that its spans are sure to be kept and others may
 * point at them. */
static inline bool record_is_sampled(const struct record *record)
{
    return record->trace_flags & TRACE_FLAG_SAMPLED;
}

/* Whether it is known not to have queued in the engine. */
static inline bool record_had_engine_to_itself(const struct record *record)
{
    return record->waited_for_slot && !record->slot_was_doubtful;
}

extern const char *const output_type_names[OUTPUT_TYPE_COUNT];
extern const char *const request_type_names[REQUEST_TYPE_COUNT];
extern const char *const outcome_names[OUTCOME_COUNT];
extern const char *const keep_reason_names[KEEP_REASON_COUNT]; /* NULL for KEEP_NONE */
extern const char *const extra_work_names[EXTRA_WORK_COUNT];   /* NULL for EXTRA_WORK_NONE */
extern const char *const phase_names[PHASE_COUNT];             /* NULL for PHASE_NONE */
