#include "exporter.h"

#include "client.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BATCH_SPANS 16384
#define INTERVAL_S 1
#define POST_TIMEOUT_MS 2000L
#define GRPC_PREFIX_BYTES 5 /* a flag for compression, and the length */
#define GRPC_METHOD "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

struct sim_exporter {
    CURL *curl;
    struct curl_slist *headers;
    bool is_grpc;
    pthread_t thread;
    long grpc_status;
    bool warned;

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t stop_asked;
    FILE *batch; /* NULL while it is empty */
    char *bytes;
    size_t length;
    size_t count;
    size_t lost;
    bool stopping;
};

/* Trailers come this way too. */
static size_t read_header(char *line, size_t size, size_t count, void *context)
{
    static const char name[] = "grpc-status:";
    struct sim_exporter *exporter = context;
    if (size * count > strlen(name) && strncmp(line, name, strlen(name)) == 0)
        exporter->grpc_status = strtol(line + strlen(name), NULL, 10);
    return size * count;
}

/* `bytes` begins with room for gRPC's prefix. */
static bool post(struct sim_exporter *exporter, char *bytes, size_t length)
{
    size_t skipped = exporter->is_grpc ? 0 : GRPC_PREFIX_BYTES;
    uint32_t message_length = htonl((uint32_t)(length - GRPC_PREFIX_BYTES));
    memcpy(bytes + 1, &message_length, sizeof(message_length));
    curl_easy_setopt(exporter->curl, CURLOPT_POSTFIELDS, bytes + skipped);
    curl_easy_setopt(exporter->curl, CURLOPT_POSTFIELDSIZE, (long)(length - skipped));

    CURLcode result;
    exporter->grpc_status = exporter->is_grpc ? -1 : 0;
    long status = client_perform(exporter->curl, &result);
    if (status / 100 == 2 && exporter->grpc_status == 0)
        return true;
    if (!exporter->warned && status)
        fprintf(stderr, "tracecar-sim: spans were refused with %s status %ld\n",
                status / 100 == 2 ? "gRPC" : "HTTP",
                status / 100 == 2 ? exporter->grpc_status : status);
    else if (!exporter->warned)
        fprintf(stderr, "tracecar-sim: cannot export spans: %s\n", curl_easy_strerror(result));
    exporter->warned = true;
    return false;
}

/* Lets go of the lock meanwhile. */
static void send_batch(struct sim_exporter *exporter)
{
    bool is_whole = fclose(exporter->batch) == 0;
    char *bytes = exporter->bytes;
    size_t length = exporter->length, count = exporter->count;
    exporter->batch = NULL;
    exporter->count = 0;
    pthread_mutex_unlock(&exporter->lock);
    bool accepted = is_whole && bytes && post(exporter, bytes, length);
    free(bytes);
    pthread_mutex_lock(&exporter->lock);
    exporter->lost += accepted ? 0 : count;
}

static void *export_until_stopped(void *context)
{
    struct sim_exporter *exporter = context;
    pthread_mutex_lock(&exporter->lock);
    while (!exporter->stopping || exporter->batch) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += INTERVAL_S;
        if (!exporter->stopping)
            pthread_cond_timedwait(&exporter->stop_asked, &exporter->lock, &until);
        if (exporter->batch)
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
    curl_easy_setopt(exporter->curl, CURLOPT_HEADERFUNCTION, read_header);
    curl_easy_setopt(exporter->curl, CURLOPT_HEADERDATA, exporter);
    return curl_slist_append(exporter->headers, "TE: trailers") &&
           curl_easy_setopt(exporter->curl, CURLOPT_HTTP_VERSION,
                            (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE) == CURLE_OK;
}

struct sim_exporter *exporter_new(const char *endpoint, bool is_grpc)
{
    struct sim_exporter *exporter = calloc(1, sizeof(*exporter));
    if (!exporter)
        return NULL;

    pthread_mutex_init(&exporter->lock, NULL);
    pthread_cond_init(&exporter->stop_asked, NULL);
    exporter->is_grpc = is_grpc;
    exporter->curl = client_new(endpoint, is_grpc ? GRPC_METHOD : "/v1/traces");
    exporter->headers = curl_slist_append(NULL, is_grpc ? "Content-Type: application/grpc"
                                                        : "Content-Type: application/x-protobuf");
    if (exporter->curl && exporter->headers && (!is_grpc || speak_grpc(exporter))) {
        curl_easy_setopt(exporter->curl, CURLOPT_HTTPHEADER, exporter->headers);
        curl_easy_setopt(exporter->curl, CURLOPT_TIMEOUT_MS, POST_TIMEOUT_MS);
        if (pthread_create(&exporter->thread, NULL, export_until_stopped, exporter) == 0)
            return exporter;
    }
    release(exporter);
    return NULL;
}

void exporter_submit(struct sim_exporter *exporter, const struct sim_span *span)
{
    pthread_mutex_lock(&exporter->lock);
    if (!exporter->batch) {
        exporter->batch = open_memstream(&exporter->bytes, &exporter->length);
        if (exporter->batch)
            fwrite((char[GRPC_PREFIX_BYTES]){0}, GRPC_PREFIX_BYTES, 1, exporter->batch);
    }
    if (exporter->batch && exporter->count < MAX_BATCH_SPANS) {
        otlp_write(exporter->batch, span);
        exporter->count++;
    } else {
        exporter->lost++;
    }
    pthread_mutex_unlock(&exporter->lock);
}

void exporter_free(struct sim_exporter *exporter)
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
