#include "replies.h"

#include "net.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#define HEAD "HTTP/1.1 200 OK\r\ndate: Thu, 01 Jan 2026 00:00:00 GMT\r\nserver: bench\r\n"

#define ENVELOPE(object)                                                               \
    "{\"id\":\"chatcmpl-5f1c0e7ab2d94c6e8a3b7d90c4e1f268\",\"object\":\"" object "\"," \
    "\"created\":1767225600,\"model\":\"bench-8b-instruct\","

#define EVENT(delta, finish_reason)                                                     \
    "data: " ENVELOPE(                                                                  \
        "chat.completion.chunk") "\"choices\":[{\"index\":0,\"delta\":{" delta          \
                                 "},\"logprobs\":null,\"finish_reason\":" finish_reason \
                                 ",\"token_ids\":null}]}\n\n"

#define USAGE                                                                        \
    "\"usage\":{\"prompt_tokens\":96,\"total_tokens\":120,\"completion_tokens\":24," \
    "\"prompt_tokens_details\":{\"cached_tokens\":64}}"

#define HISTOGRAM_LINES 500 /* about as many as vLLM has */

static const char timings[] =
    ",\"metrics\":{\"queue_time_ms\":0.001,\"time_to_first_token_ms\":0.002,"
    "\"generation_time_ms\":0.0046,\"mean_itl_ms\":0.0002}";

static const char completion[] =
    ENVELOPE("chat.completion") "\"choices\":[{\"index\":0,\"message\":{\"role\":\"assistant\","
                                "\"content\":\"Start with the "
                                "payment dashboard: its p99 doubled at noon, when the new fraud "
                                "check went out.\","
                                "\"refusal\":null,\"tool_calls\":[]},\"logprobs\":null,\"finish_"
                                "reason\":\"stop\"}]," USAGE;

static const char first_event[] = EVENT("\"role\":\"assistant\",\"content\":\"Start\"", "null");

static const char last_events[] = EVENT("\"content\":\".\"", "\"stop\"") "data: " ENVELOPE(
    "chat.completion.chunk") "\"choices\":[]," USAGE;

static __attribute__((format(printf, 1, 2))) struct bytes format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = must(vasprintf(&text, pattern, arguments), "vasprintf");
    va_end(arguments);
    return (struct bytes){text, (size_t)length};
}

static struct bytes json_response(const char *body, size_t length)
{
    return format(HEAD "content-type: application/json\r\ncontent-length: %zu\r\n\r\n%s", length,
                  body);
}

struct bytes replies_stamp(void)
{
    static char chunk[512];
    char event[400];
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int length = snprintf(event, sizeof(event), EVENT("\"content\":\"@%ld%09ld\"", "null"),
                          now.tv_sec, now.tv_nsec);
    length = snprintf(chunk, sizeof(chunk), "%x\r\n%s\r\n", (unsigned)length, event);
    return (struct bytes){chunk, (size_t)length};
}

static struct bytes metrics_response(void)
{
    char *body;
    size_t length;
    FILE *file = open_memstream(&body, &length);
    const char *labels = "engine=\"0\",model_name=\"bench-8b-instruct\"";
    fprintf(file, "vllm:num_requests_running{%s} 1.0\n", labels);
    fprintf(file, "vllm:num_requests_waiting{%s} 0.0\n", labels);
    fprintf(file, "vllm:kv_cache_usage_perc{%s} 0.1\n", labels);
    for (int i = 0; i < HISTOGRAM_LINES; i++)
        fprintf(file, "vllm:request_prefill_time_seconds_bucket{%s,le=\"%d\"} 1.0\n", labels, i);
    fclose(file);
    return format(HEAD "content-type: text/plain\r\ncontent-length: %zu\r\n\r\n%s", length, body);
}

void replies_init(struct replies *replies, bool has_timings)
{
    static const char *const words[TOKEN_VARIANTS] = {
        " with", " the", " payment", " dashboard", ":\\n\\n", " \\\"", "café", " latency",
    };
    for (size_t i = 0; i < TOKEN_VARIANTS; i++) {
        char event[512];
        int length = snprintf(event, sizeof(event), EVENT("\"content\":\"%s\"", "null"), words[i]);
        replies->tokens[i] = format("%x\r\n%s\r\n", (unsigned)length, event);
    }
    struct bytes whole = format("%s%s}", completion, has_timings ? timings : "");
    struct bytes last =
        format("%s%s}\n\ndata: [DONE]\n\n", last_events, has_timings ? timings : "");
    replies->completion = json_response(whole.data, whole.length);
    replies->metrics = metrics_response();
    replies->empty_object = json_response("{}", 2);
    replies->stream_start = format(HEAD "content-type: text/event-stream; charset=utf-8\r\n"
                                        "transfer-encoding: chunked\r\n\r\n%zx\r\n%s\r\n",
                                   sizeof(first_event) - 1, first_event);
    replies->stream_end = format("%zx\r\n%s\r\n0\r\n\r\n", last.length, last.data);
}
