/* The timings that TensorRT-LLM, Dynamo and LM Studio add to OpenAI replies. */
#include "dialect.h"

static int64_t difference(int64_t from_ns, int64_t to_ns)
{
    return from_ns == UNKNOWN || to_ns < from_ns ? UNKNOWN : to_ns - from_ns;
}

/* "server_queue;dur=1.25, server_ttft;dur=8.5, server_e2e;dur=24": milliseconds from arrival. */
static void read_server_timing(struct reading *reading, struct text metrics)
{
    int64_t queue_ns = UNKNOWN, ttft_ns = UNKNOWN, e2e_ns = UNKNOWN;
    while (metrics.data) {
        struct text value = text_trim(text_split(&metrics, ','));
        struct text name = text_split(&value, '=');
        if (text_is(name, "server_queue;dur"))
            reading_duration(&queue_ns, value, MILLISECOND_NS);
        else if (text_is(name, "server_ttft;dur"))
            reading_duration(&ttft_ns, value, MILLISECOND_NS);
        else if (text_is(name, "server_e2e;dur"))
            reading_duration(&e2e_ns, value, MILLISECOND_NS);
    }
    /* Other programs send this header too, with other names. For a batch it covers only one prompt.
     */
    if (ttft_ns == UNKNOWN || reading->prompt_count > 1)
        return;
    struct reported_times *reported = &reading->record->reported;
    reported->queue_ns = queue_ns;
    reported->prefill_ns = difference(queue_ns, ttft_ns);
    reported->decode_ns = difference(ttft_ns, e2e_ns);
}

void openai_read_header(struct reading *reading, struct text name, struct text value)
{
    if (text_is_nocase(name, "server-timing"))
        read_server_timing(reading, value);
    else
        tgi_read_header(reading, name, value);
}

void dynamo_read_timing(struct reading *reading, struct text nvext)
{
    struct reported_times *reported = &reading->record->reported;
    struct text prefill_wait_time_ms, prefill_time_ms, ttft_ms, total_time_ms;
    if (!SKIM_FIELDS(skim_member(nvext, "timing"), SKIM(prefill_wait_time_ms),
                     SKIM(prefill_time_ms), SKIM(ttft_ms), SKIM(total_time_ms)))
        return;
    int64_t ttft_ns = UNKNOWN, total_ns = UNKNOWN;
    reading_duration(&reported->queue_ns, prefill_wait_time_ms, MILLISECOND_NS);
    reading_duration(&reported->prefill_ns, prefill_time_ms, MILLISECOND_NS);
    reading_duration(&ttft_ns, ttft_ms, MILLISECOND_NS);
    reading_duration(&total_ns, total_time_ms, MILLISECOND_NS);
    reported->decode_ns = difference(ttft_ns, total_ns);
}

void lm_studio_read_stats(struct reading *reading, struct text stats)
{
    struct record *record = reading->record;
    struct text time_to_first_token, generation_time;
    SKIM_FIELDS(stats, SKIM(time_to_first_token), SKIM(generation_time));
    if (!generation_time.data)
        return;
    reading_duration(&record->reported.prefill_ns, time_to_first_token, SECOND_NS);
    reading_duration(&record->reported.decode_ns, generation_time, SECOND_NS);
    record->load_is_unreported = true;
}
