#include "record/record.h"

#include <math.h>
#include <stdlib.h>

#include "base/pool.h"

static struct pool record_pool = POOL_OF(struct record);

struct record_block {
    struct record_block *next;
    bool is_pooled;
    max_align_t data[];
};

/* Nearly every record has one such block, for the engine's conditions. */
enum {
    POOLED_BLOCK_BYTES = 256
};

static struct pool block_pool = POOL_OF(char[POOLED_BLOCK_BYTES]);

static struct record *initialise(struct record *record, bool is_pooled)
{
    if (!record)
        return NULL;
    *record = (struct record){
        .references = 1,
        .bytes = sizeof(*record),
        .turn_id = UNKNOWN,
        .max_tokens = UNKNOWN,
        .choices_per_prompt = 1,
        .temperature = NAN,
        .top_p = NAN,
        .top_k = UNKNOWN,
        .demand.context_tokens = UNKNOWN,
        .refused_tokens = UNKNOWN,
        .context_tokens = UNKNOWN,
        .concurrency = UNKNOWN,
        .queued_behind = UNKNOWN,
        .tokens = UNKNOWN_TOKENS,
        .cache_miss = UNKNOWN_CACHE_MISS,
        .reported = UNKNOWN_TIMES,
        .output_chunks = UNKNOWN,
        .max_stall_ns = UNKNOWN,
        .client_blocked_ns = UNKNOWN,
        .timeline.tpot_ns = UNKNOWN,
        .is_pooled = is_pooled,
    };
    return record;
}

struct record *record_new(void)
{
    return initialise(pool_take(&record_pool), true);
}

struct record *record_new_unpooled(void)
{
    return initialise(malloc(sizeof(struct record)), false);
}

struct record *record_copy(struct record *original)
{
    /* The reference count is not copied, since other threads may be changing it. */
    const size_t from = offsetof(struct record, bytes), to = offsetof(struct record, original);
    struct record *copy = record_new();
    if (!copy)
        return NULL;
    memcpy((char *)copy + from, (const char *)original + from, to - from);
    copy->bytes += sizeof(*copy);
    copy->original = record_retain(original);
    return copy;
}

struct record *record_retain(struct record *record)
{
    atomic_fetch_add_explicit(&record->references, 1, memory_order_relaxed);
    return record;
}

void record_release(struct record *record)
{
    while (record && atomic_fetch_sub_explicit(&record->references, 1, memory_order_acq_rel) == 1) {
        struct record *original = record->original;
        while (record->blocks) {
            struct record_block *block = record->blocks;
            record->blocks = block->next;
            if (block->is_pooled)
                pool_return(&block_pool, block);
            else
                free(block);
        }
        if (record->is_pooled)
            pool_return(&record_pool, record);
        else
            free(record);
        record = original;
    }
}

void *record_alloc(struct record *record, size_t bytes)
{
    size_t block_bytes = sizeof(struct record_block) + bytes;
    bool is_pooled = record->is_pooled && block_bytes <= POOLED_BLOCK_BYTES;
    struct record_block *block = is_pooled ? pool_take(&block_pool) : malloc(block_bytes);
    if (!block)
        return NULL;
    *block = (struct record_block){record->blocks, is_pooled};
    record->blocks = block;
    record->bytes += is_pooled ? POOLED_BLOCK_BYTES : block_bytes;
    return block->data;
}

struct text record_keep(struct record *record, struct text text)
{
    if (!text.data)
        return NO_TEXT;
    text = text_clip(text, MAX_LABEL_BYTES);
    char *copy = record->inline_text + record->inline_text_used;
    if (text.len <= sizeof(record->inline_text) - record->inline_text_used)
        record->inline_text_used += text.len;
    else
        copy = record_alloc(record, text.len);
    if (!copy)
        return NO_TEXT;
    memcpy(copy, text.data, text.len);
    return (struct text){copy, text.len};
}

struct text record_model(const struct record *record)
{
    return record->model.data ? record->model : record->response_model;
}

struct text record_finish_reason(const struct record *record)
{
    for (size_t i = 0; i < record->tracked_choices; i++) {
        if (record->choices[i].seen)
            return record->choices[i].finish_reason;
    }
    return NO_TEXT;
}

int64_t record_ttft_ns(const struct record *record)
{
    return record->first_output_ns ? record->first_output_ns - record->arrival_ns : UNKNOWN;
}

const char *const output_type_names[OUTPUT_TYPE_COUNT] = {
    [OUTPUT_TYPE_TEXT] = "text",
    [OUTPUT_TYPE_JSON] = "json",
    [OUTPUT_TYPE_IMAGE] = "image",
    [OUTPUT_TYPE_SPEECH] = "speech",
};

const char *const request_type_names[REQUEST_TYPE_COUNT] = {
    [REQUEST_OTHER] = "other",
    [REQUEST_CHAT] = "chat",
    [REQUEST_TEXT_COMPLETION] = "text_completion",
    [REQUEST_EMBEDDINGS] = "embeddings",
    [REQUEST_INFER] = "infer",
    [REQUEST_RERANK] = "rerank",
    [REQUEST_SCORE] = "score",
    [REQUEST_CLASSIFY] = "classify",
    [REQUEST_POOLING] = "pooling",
    [REQUEST_TRANSCRIPTION] = "transcription",
    [REQUEST_TRANSLATION] = "translation",
    [REQUEST_GENERATE_CONTENT] = "generate_content",
};

const char *const keep_reason_names[] = {NULL, "failed", "cancelled", "slow"};
const char *const outcome_names[OUTCOME_COUNT] = {
    [OUTCOME_OK] = "ok", [OUTCOME_CANCELLED] = "cancelled", [OUTCOME_ERROR] = "error"};

const char *const extra_work_names[EXTRA_WORK_COUNT] = {
    [EXTRA_WORK_GRAMMAR] = "grammar",
    [EXTRA_WORK_PROMPT_LOGPROBS] = "prompt_logprobs",
};

const char *const phase_names[PHASE_COUNT] = {
    [PHASE_UPLOAD] = "upload",   [PHASE_QUEUE] = "queue",     [PHASE_PREFILL] = "prefill",
    [PHASE_COMPUTE] = "compute", [PHASE_WAITING] = "waiting", [PHASE_DECODE] = "decode",
};

const char *const stage_names[STAGE_COUNT] = {
    [STAGE_LOAD] = "load",       [STAGE_QUEUE] = "queue",
    [STAGE_PREFILL] = "prefill", [STAGE_TIME_TO_FIRST_TOKEN] = "time_to_first_token",
    [STAGE_COMPUTE] = "compute", [STAGE_DECODE] = "decode",
};

const char *const timing_source_names[TIMING_COUNT] = {
    [TIMING_ENGINE] = "engine", [TIMING_WIRE] = "wire", [TIMING_DERIVED] = "derived"};
