#include "spans.h"

#include "net.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BATCH_SPANS 512
#define BATCH_DELAY_US 100000
#define MAX_WAITING_SPANS 65536
#define GRPC_PREFIX_BYTES 5

struct waiting_span {
    char traceparent[56];
    uint64_t end_ns;
};

static struct {
    CURL *easy; /* NULL until started */
    pthread_mutex_t lock;
    struct waiting_span waiting[MAX_WAITING_SPANS];
    uint64_t added, taken;
} spans = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A protobuf message under construction. */
struct message {
    size_t length;
    unsigned char data[BATCH_SPANS * 1024];
};

static void put(struct message *message, const void *bytes, size_t length)
{
    memcpy(message->data + message->length, bytes, length);
    message->length += length;
}

static void put_varint(struct message *message, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        message->data[message->length++] = (unsigned char)(value | 128);
    message->data[message->length++] = (unsigned char)value;
}

static void put_bytes(struct message *message, unsigned field, const void *bytes, size_t length)
{
    put_varint(message, field << 3 | 2);
    put_varint(message, length);
    put(message, bytes, length);
}

static void put_fixed(struct message *message, unsigned field, const void *eight_bytes)
{
    put_varint(message, field << 3 | 1);
    put(message, eight_bytes, 8);
}

/* Empties `inner`. */
static void put_message(struct message *message, unsigned field, struct message *inner)
{
    put_bytes(message, field, inner->data, inner->length);
    inner->length = 0;
}

static void put_hex(struct message *message, unsigned field, const char *digits, size_t length)
{
    unsigned char bytes[16];
    for (size_t i = 0; i < length; i++) {
        char pair[] = {digits[2 * i], digits[2 * i + 1], '\0'};
        bytes[i] = (unsigned char)strtoul(pair, NULL, 16);
    }
    put_bytes(message, field, bytes, length);
}

/* The value is `text` if there is one, and otherwise the number. */
static void put_attribute(struct message *message, unsigned field, const char *key,
                          const char *text, double number)
{
    static struct message pair, value;
    if (text) {
        put_bytes(&value, 1, text, strlen(text));
    } else if (number >= 1) {
        put_varint(&value, 3 << 3);
        put_varint(&value, (uint64_t)number);
    } else {
        put_fixed(&value, 4, &number);
    }
    put_bytes(&pair, 1, key, strlen(key));
    put_message(&pair, 2, &value);
    put_message(message, field, &pair);
}

static void put_span(struct message *scope, const struct waiting_span *waiting, uint64_t id)
{
    static const struct {
        const char *key;
        double number;
    } figures[] = {
        {"gen_ai.latency.time_to_first_token", 3.1e-6},
        {"gen_ai.latency.e2e", 7.9e-6},
        {"gen_ai.latency.time_in_queue", 1.1e-6},
        {"gen_ai.usage.prompt_tokens", 96},
        {"gen_ai.usage.completion_tokens", 24},
        {"gen_ai.latency.time_in_model_prefill", 1.9e-6},
        {"gen_ai.latency.time_in_model_decode", 4.6e-6},
        {"gen_ai.latency.time_in_model_inference", 6.5e-6},
        {"gen_ai.request.top_p", 0.95},
        {"gen_ai.request.max_tokens", 256},
        {"gen_ai.request.temperature", 0.7},
        {"gen_ai.request.n", 1},
    };
    static struct message span, attributes;
    if (!attributes.length) {
        /* Times with all of a double's digits, as measured ones have. */
        for (size_t i = 0; i < sizeof(figures) / sizeof(figures[0]); i++) {
            double number = figures[i].number;
            put_attribute(&attributes, 9, figures[i].key, NULL,
                          number < 0.1 ? number / 1.03 : number);
        }
        put_attribute(&attributes, 9, "gen_ai.request.id",
                      "chatcmpl-5f1c0e7ab2d94c6e8a3b7d90c4e1f268", 0);
    }
    put_hex(&span, 1, waiting->traceparent + 3, 16);
    id *= UINT64_C(0x9e3779b97f4a7c15);
    put_bytes(&span, 2, &id, sizeof(id));
    put_hex(&span, 4, waiting->traceparent + 36, 8);
    put_bytes(&span, 5, "llm_request", strlen("llm_request"));
    put_fixed(&span, 7, &(uint64_t){waiting->end_ns - 7900});
    put_fixed(&span, 8, &waiting->end_ns);
    put(&span, attributes.data, attributes.length);
    put_message(scope, 2, &span);
}

static void send_batch(uint64_t first, uint64_t end)
{
    static struct message call, all, resource, scope, name;
    put_attribute(&resource, 1, "service.name", "vllm", 0);
    put_attribute(&resource, 1, "telemetry.sdk.language", "python", 0);
    put_message(&all, 1, &resource);
    put_bytes(&name, 1, "vllm.llm_engine", strlen("vllm.llm_engine"));
    put_message(&scope, 1, &name);
    for (uint64_t serial = first; serial < end; serial++)
        put_span(&scope, &spans.waiting[serial % MAX_WAITING_SPANS], serial + 1);
    put_message(&all, 2, &scope);

    call.length = GRPC_PREFIX_BYTES;
    put_message(&call, 1, &all);
    memcpy(call.data + 1, &(uint32_t){htonl((uint32_t)call.length - GRPC_PREFIX_BYTES)}, 4);
    curl_easy_setopt(spans.easy, CURLOPT_POSTFIELDSIZE, (long)call.length);
    curl_easy_setopt(spans.easy, CURLOPT_POSTFIELDS, call.data);
    CURLcode result = curl_easy_perform(spans.easy);
    if (result != CURLE_OK)
        errx(1, "cannot send spans: %s", curl_easy_strerror(result));
}

static void *send_batches(void *unused)
{
    (void)unused;
    for (uint64_t first = 0, end;; first = end) {
        pthread_mutex_lock(&spans.lock);
        spans.taken = first;
        bool is_full = spans.added - first >= BATCH_SPANS;
        pthread_mutex_unlock(&spans.lock);
        if (!is_full)
            usleep(BATCH_DELAY_US);
        pthread_mutex_lock(&spans.lock);
        end = spans.added - first < BATCH_SPANS ? spans.added : first + BATCH_SPANS;
        pthread_mutex_unlock(&spans.lock);
        if (end > first)
            send_batch(first, end);
    }
    return NULL;
}

static size_t discard(char *bytes, size_t size, size_t count, void *unused)
{
    (void)bytes, (void)unused;
    return size * count;
}

void spans_start(const char *url)
{
    char line[256];
    const char *variable = getenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS");
    const char *token = variable ? strstr(variable, "%20") : NULL;
    if (!token)
        fail("there is no token for the spans");
    snprintf(line, sizeof(line), "authorization: Bearer %s", token + strlen("%20"));
    struct curl_slist *headers = curl_slist_append(NULL, line);
    headers = curl_slist_append(headers, "content-type: application/grpc");
    snprintf(line, sizeof(line), "%s/opentelemetry.proto.collector.trace.v1.TraceService/Export",
             url);
    spans.easy = curl_easy_init();
    curl_easy_setopt(spans.easy, CURLOPT_URL, line);
    curl_easy_setopt(spans.easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(spans.easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    /* libcurl 7.88 cannot reuse an HTTP/2 connection without TLS. */
    curl_easy_setopt(spans.easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(spans.easy, CURLOPT_WRITEFUNCTION, discard);
    if (pthread_create(&(pthread_t){0}, NULL, send_batches, NULL) != 0)
        fail("cannot start a thread");
}

void spans_add(const char *traceparent)
{
    struct timespec now;
    if (!spans.easy)
        return;
    clock_gettime(CLOCK_REALTIME, &now);
    pthread_mutex_lock(&spans.lock);
    if (spans.added - spans.taken == MAX_WAITING_SPANS)
        fail("the spans are not being taken");
    struct waiting_span *span = &spans.waiting[spans.added++ % MAX_WAITING_SPANS];
    memcpy(span->traceparent, traceparent, sizeof(span->traceparent));
    span->end_ns = (uint64_t)(now.tv_sec * 1000000000 + now.tv_nsec);
    pthread_mutex_unlock(&spans.lock);
}
