#include "exporter.h"

#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "io/condition.h"
#include "otlp/document.h"
#include "otlp/grpc.h"

#define MAX_BATCH_SPANS 16384
#define MAX_BODY_BYTES (1024 * MIB)
#define POST_TIMEOUT_MS 2000L

struct sim_exporter {
    CURL *curl;
    struct curl_slist *headers;
    bool is_grpc;
    pthread_t thread;
    bool warned;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t stop_asked;
    struct buf batch;
    size_t count;
    size_t lost;
    bool stopping;
};

static const char *grpc_status_of(CURL *curl)
{
    struct curl_header *header;
    if (curl_easy_header(curl, "grpc-status", 0, CURLH_HEADER | CURLH_TRAILER, -1, &header))
        return "-1";
    return header->value;
}

static bool post(struct sim_exporter *exporter, struct text body)
{
    curl_easy_setopt(exporter->curl, CURLOPT_POSTFIELDS, body.data);
    curl_easy_setopt(exporter->curl, CURLOPT_POSTFIELDSIZE, (long)body.len);
    CURLcode result;
    long status = client_perform(exporter->curl, &result);
    const char *grpc_status = exporter->is_grpc ? grpc_status_of(exporter->curl) : "0";
    if (status / 100 == 2 && strcmp(grpc_status, "0") == 0)
        return true;
    if (exporter->warned)
        return false;
    exporter->warned = true;
    if (status / 100 == 2)
        fprintf(stderr, "tracecar-sim: spans were refused with gRPC status %s\n", grpc_status);
    else if (status)
        fprintf(stderr, "tracecar-sim: spans were refused with HTTP status %ld\n", status);
    else
        fprintf(stderr, "tracecar-sim: cannot export spans: %s\n", curl_easy_strerror(result));
    return false;
}

static bool post_as_grpc(struct sim_exporter *exporter, struct text message)
{
    struct buf framed = BUF(MAX_BODY_BYTES);
    bool accepted = false;
    if (grpc_frame(&framed, message, false) == NO_ERROR)
        accepted = post(exporter, buf_text(&framed));
    buf_fini(&framed);
    return accepted;
}

/* Releases the lock while it sends. */
static void send_batch(struct sim_exporter *exporter)
{
    struct buf batch = exporter->batch;
    size_t count = exporter->count;
    exporter->batch = BUF(MAX_BODY_BYTES);
    exporter->count = 0;
    pthread_mutex_unlock(&exporter->lock);
    bool accepted = false;
    if (!batch.error && exporter->is_grpc)
        accepted = post_as_grpc(exporter, buf_text(&batch));
    else if (!batch.error)
        accepted = post(exporter, buf_text(&batch));
    buf_fini(&batch);
    pthread_mutex_lock(&exporter->lock);
    if (!accepted)
        exporter->lost += count;
}

static void *export_until_stopped(void *context)
{
    struct sim_exporter *exporter = context;
    pthread_mutex_lock(&exporter->lock);
    while (!exporter->stopping || exporter->count) {
        if (!exporter->stopping)
            condition_wait_until(&exporter->stop_asked, &exporter->lock,
                                 clock_now_ns() + SECOND_NS);
        if (exporter->count)
            send_batch(exporter);
    }
    pthread_mutex_unlock(&exporter->lock);
    return NULL;
}

static void release(struct sim_exporter *exporter)
{
    curl_easy_cleanup(exporter->curl);
    curl_slist_free_all(exporter->headers);
    free(exporter);
}

static bool speak_grpc(struct sim_exporter *exporter)
{
    /* libcurl 7.88 fails when it reuses a connection that began in HTTP/2. */
    curl_easy_setopt(exporter->curl, CURLOPT_FORBID_REUSE, 1L);
    if (!curl_slist_append(exporter->headers, "TE: trailers"))
        return false;
    return curl_easy_setopt(exporter->curl, CURLOPT_HTTP_VERSION,
                            (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE) == CURLE_OK;
}

static bool start(struct sim_exporter *exporter, const char *endpoint)
{
    bool is_grpc = exporter->is_grpc;
    exporter->curl = client_new(endpoint, is_grpc ? GRPC_EXPORT_PATH : "/v1/traces");
    exporter->headers = curl_slist_append(NULL, is_grpc ? "Content-Type: application/grpc"
                                                        : "Content-Type: application/x-protobuf");
    if (!exporter->curl || !exporter->headers)
        return false;
    if (is_grpc && !speak_grpc(exporter))
        return false;
    curl_easy_setopt(exporter->curl, CURLOPT_HTTPHEADER, exporter->headers);
    curl_easy_setopt(exporter->curl, CURLOPT_TIMEOUT_MS, POST_TIMEOUT_MS);
    return pthread_create(&exporter->thread, NULL, export_until_stopped, exporter) == 0;
}

struct sim_exporter *sim_exporter_new(const char *endpoint, bool is_grpc)
{
    struct sim_exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return NULL;
    *exporter = (struct sim_exporter){
        .is_grpc = is_grpc, .lock = PTHREAD_MUTEX_INITIALIZER, .batch = BUF(MAX_BODY_BYTES)};
    condition_init(&exporter->stop_asked);
    if (start(exporter, endpoint))
        return exporter;
    release(exporter);
    return NULL;
}

void sim_exporter_submit(struct sim_exporter *exporter, struct span *span)
{
    struct attribute service = {TEXT("service.name"), VALUE_TEXT, .text = TEXT("simulated-engine")};
    struct resource resource = {.attributes = &service, .attribute_count = 1};
    pthread_mutex_lock(&exporter->lock);
    if (exporter->count < MAX_BATCH_SPANS) {
        otlp_write_one_span(&exporter->batch, ENCODING_PROTOBUF, &resource, "tracecar-sim", span);
        exporter->count++;
    } else {
        exporter->lost++;
    }
    pthread_mutex_unlock(&exporter->lock);
}

void sim_exporter_free(struct sim_exporter *exporter)
{
    if (!exporter)
        return;

    pthread_mutex_lock(&exporter->lock);
    exporter->stopping = true;
    pthread_cond_signal(&exporter->stop_asked);
    pthread_mutex_unlock(&exporter->lock);
    pthread_join(exporter->thread, NULL);

    if (exporter->lost)
        fprintf(stderr, "tracecar-sim: %zu spans were not exported\n", exporter->lost);
    release(exporter);
}
