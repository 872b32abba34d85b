/* The cache diagnosis. The input is request bodies with NULs between them, which go through a table
 * that is soon full. Each '@' stands for a long text, so that short inputs share enough. */
#include "cache/miss_detail.h"
#include "cache/miss_words.h"
#include "cache/prompts.h"
#include "target.h"

enum {
    TABLE_BYTES = 8 * KIB,
    FILLER_WORDS = 200
};

static void expand(struct buf *body, struct text rest)
{
    for (int text = 0; rest.data && !body->error; text++) {
        buf_add(body, text_split(&rest, '@'));
        for (int word = 0; rest.data && word < FILLER_WORDS; word++)
            buf_printf(body, "%d ", 7919 * word + (rest.len ? rest.data[0] : text));
    }
}

static void diagnose(struct prompts *prompts, struct cache_uses *uses, struct text body,
                     int64_t now_ns)
{
    struct record *record = record_new();
    struct buf words = BUF(KIB);
    record->type = REQUEST_CHAT;
    record->engine_status = 200;
    record->dispatch_ns = record->end_ns = now_ns;
    record->tokens.output = (int64_t)body.len % 512;
    record->tokens.input = (int64_t)body.len;
    record->tokens.cached = (int64_t)body.len / now_ns;
    struct tracked_prompt *tracked = prompts_open(prompts, record, body);
    if (tracked) {
        const struct predecessor *predecessor = &tracked->predecessor;
        REQUIRE(prompt_overlap_bytes(&predecessor->overlap) <= predecessor->bytes);
        REQUIRE(prompt_overlap_bytes(&predecessor->overlap) <= predecessor->overlap.earlier_bytes);
        cache_verdict_settle(record, &tracked->predecessor);
        if (body.len % 4)
            prompts_remember(prompts, tracked, now_ns);
        prompts_close(prompts, tracked, record,
                      (struct reply_digest){.bytes[REPLY_TEXT] = (uint32_t)body.len % 2048});
    }
    const struct engine *engine = body.len % 3 ? engine_list[body.len % 4] : &engine_unknown;
    miss_detail_settle(uses, (struct cache_engine){.engine = engine, .version = "0.24.0"}, record);
    if (miss_reason_is_miss(record->cache_miss.reason)) {
        REQUIRE(record->cache_miss.missed_tokens > 0);
        cache_miss_describe(&words, &record->cache_miss, cache_miss_record_seconds(record), ' ');
    }
    REQUIRE(prompts_stats(prompts).bytes <= TABLE_BYTES);
    buf_fini(&words);
    record_release(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct prompts *prompts = prompts_new(TABLE_BYTES);
    static struct cache_uses uses;
    uses.added = 0;
    uses.cached_divisor = 0;
    struct text rest = input_of(data, size);
    for (int64_t now_ns = 1; rest.data; now_ns++) {
        struct buf body = BUF(64 * (size_t)KIB);
        expand(&body, text_split(&rest, '\0'));
        diagnose(prompts, &uses, buf_text(&body), now_ns);
        buf_fini(&body);
    }
    prompts_free(prompts);
    return 0;
}
