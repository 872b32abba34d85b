#include "collector.h"

#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/gzip.h"
#include "base/version.h"
#include "io/clock.h"
#include "io/curl_setup.h"
#include "io/tuning.h"
#include "otlp/grpc.h"

enum {
    DEADLINE_CHECK_MS = 100,
    UPLOAD_BUFFER_BYTES =
        TUNING_MMAP_THRESHOLD_BYTES - 4 * KIB, /* libcurl allocates it for each batch */
};

static const size_t max_answer_bytes = 4 * MIB;

const char *const export_protocol_names[] = {[EXPORT_HTTP_JSON] = "http/json",
                                             [EXPORT_HTTP_PROTOBUF] = "http/protobuf",
                                             [EXPORT_GRPC] = "grpc"};

struct collector {
    const struct exporter_config *config;
    CURLM *multi;
    CURL *easy;
    struct curl_slist *headers;
    struct buf answer;
    char error_text[CURL_ERROR_SIZE];
};

static size_t on_answer(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *answer = context;
    buf_add(answer, (struct text){bytes, size * count});
    return size * count;
}

static bool add_header(struct collector *collector, const char *line)
{
    struct curl_slist *longer = curl_slist_append(collector->headers, line);
    if (longer)
        collector->headers = longer;
    return longer != NULL;
}

static bool speak_http(struct collector *collector, const struct exporter_config *config)
{
    curl_easy_setopt(collector->easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    const char *type = config->protocol == EXPORT_HTTP_JSON
                           ? "Content-Type: application/json"
                           : "Content-Type: application/x-protobuf";
    if (!add_header(collector, type))
        return false;
    return !config->gzip || add_header(collector, "Content-Encoding: gzip");
}

static bool speak_grpc(struct collector *collector, const struct exporter_config *config)
{
    const long long max_timeout_ms = 99999999; /* the header has room for eight digits */
    long long timeout_ms = config->timeout_ns / MILLISECOND_NS;
    char timeout[48];
    snprintf(timeout, sizeof(timeout), "grpc-timeout: %lldm",
             timeout_ms && timeout_ms < max_timeout_ms ? timeout_ms : max_timeout_ms);
    curl_easy_setopt(collector->easy, CURLOPT_HTTP_VERSION,
                     (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    /* A proxy would be spoken to in HTTP/1.1. */
    curl_easy_setopt(collector->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    /* libcurl 7.88 fails every later request on such a connection without TLS: see
     * test_grpc_keeps_working_over_many_batches_and_a_restart. */
    if (curl_version_info(CURLVERSION_NOW)->version_num < 0x080100 &&
        strncasecmp(config->url, "http:", strlen("http:")) == 0)
        curl_easy_setopt(collector->easy, CURLOPT_FORBID_REUSE, 1L);
    if (!add_header(collector, "Content-Type: application/grpc"))
        return false;
    if (!add_header(collector, "TE: trailers"))
        return false;
    if (!add_header(collector, timeout))
        return false;
    return !config->gzip || add_header(collector, "grpc-encoding: gzip");
}

static bool configure(struct collector *collector, const struct exporter_config *config)
{
    bool is_grpc = config->protocol == EXPORT_GRPC;
    if (is_grpc && !speak_grpc(collector, config))
        return false;
    if (!is_grpc && !speak_http(collector, config))
        return false;
    if (!add_header(collector, "Expect:"))
        return false;
    for (size_t i = 0; i < config->headers.count; i++) {
        if (!add_header(collector, queue_at(&config->headers, i)))
            return false;
    }

    CURL *easy = collector->easy;
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, collector->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "tracecar/" TRACECAR_VERSION);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)(config->timeout_ns / MILLISECOND_NS));
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)UPLOAD_BUFFER_BYTES);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, collector->error_text);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_answer);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &collector->answer);
    if (curl_easy_setopt(easy, CURLOPT_URL, config->url) != CURLE_OK)
        return false;
    if (config->is_local && curl_easy_setopt(easy, CURLOPT_PROXY, "") != CURLE_OK)
        return false;
    if (!curl_setup_handle(easy, config->ca_file))
        return false;
    if (curl_easy_setopt(easy, CURLOPT_SSLCERT, config->client_cert_file) != CURLE_OK)
        return false;
    return curl_easy_setopt(easy, CURLOPT_SSLKEY, config->client_key_file) == CURLE_OK;
}

struct collector *collector_new(const struct exporter_config *config)
{
    struct collector *collector = calloc(1, sizeof(*collector));
    if (!collector)
        return NULL;
    collector->config = config;
    collector->answer = BUF(max_answer_bytes);
    collector->multi = curl_setup_new_multi();
    collector->easy = curl_easy_init();
    if (collector->multi && collector->easy && configure(collector, config))
        return collector;
    collector_free(collector);
    return NULL;
}

void collector_free(struct collector *collector)
{
    if (!collector)
        return;
    curl_easy_cleanup(collector->easy);
    curl_multi_cleanup(collector->multi);
    curl_slist_free_all(collector->headers);
    buf_fini(&collector->answer);
    free(collector);
}

static CURLcode transfer(struct collector *collector, const _Atomic int64_t *deadline_ns)
{
    if (curl_multi_add_handle(collector->multi, collector->easy) != CURLM_OK)
        return CURLE_OUT_OF_MEMORY;
    int running, left;
    while (curl_multi_perform(collector->multi, &running) == CURLM_OK) {
        bool is_late = *deadline_ns && clock_now_ns() >= *deadline_ns;
        if (!running || is_late)
            break;
        curl_multi_poll(collector->multi, NULL, 0, DEADLINE_CHECK_MS, NULL);
    }
    CURLMsg *message = curl_multi_info_read(collector->multi, &left);
    CURLcode result = message ? message->data.result : CURLE_OPERATION_TIMEDOUT;
    curl_multi_remove_handle(collector->multi, collector->easy);
    return result;
}

struct text collector_pack(const struct collector *collector, struct text document,
                           struct buf *packed)
{
    const struct exporter_config *config = collector->config;
    if (config->protocol != EXPORT_GRPC && !config->gzip)
        return document;
    enum error error = config->protocol == EXPORT_GRPC ? grpc_frame(packed, document, config->gzip)
                                                       : gzip_compress(packed, document);
    return error ? NO_TEXT : buf_text(packed);
}

/* From the headers or the trailers. The text lasts until the next transfer. */
static struct text header_of(CURL *easy, const char *name)
{
    struct curl_header *header;
    return curl_easy_header(easy, name, 0, CURLH_HEADER | CURLH_TRAILER, -1, &header) == CURLHE_OK
               ? text_of(header->value)
               : NO_TEXT;
}

/* A port that speaks the other kind of HTTP gives no answer that could say so. */
static const char *advice_for(CURLcode result, bool is_grpc)
{
    bool is_garbled = result == CURLE_UNSUPPORTED_PROTOCOL || result == CURLE_WEIRD_SERVER_REPLY ||
                      result == CURLE_HTTP2 || result == CURLE_HTTP2_STREAM ||
                      result == CURLE_GOT_NOTHING || result == CURLE_SEND_ERROR ||
                      result == CURLE_RECV_ERROR;
    if (!is_garbled)
        return "";
    return is_grpc ? "; if that is not a gRPC port, try --otlp-protocol http/protobuf"
                   : "; if that is a gRPC port, try --otlp-protocol grpc";
}

/* A server that refuses a large body can end the request before it has all been sent, and libcurl
 * 7.88 then loses the answer: see test_a_limit_on_size_costs_only_the_span_that_is_over_it. */
static bool was_upload_broken_off(CURL *easy, CURLcode result, size_t body_bytes)
{
    if (result != CURLE_HTTP2_STREAM && result != CURLE_SEND_ERROR && result != CURLE_RECV_ERROR)
        return false;
    curl_off_t sent_bytes = 0;
    curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent_bytes);
    return sent_bytes > 0 && (size_t)sent_bytes < body_bytes;
}

static struct delivery without_answer(const struct collector *collector, CURLcode result,
                                      size_t body_bytes)
{
    const char *error =
        collector->error_text[0] ? collector->error_text : curl_easy_strerror(result);
    struct delivery delivery = {.result = DELIVERY_UNAVAILABLE};
    if (was_upload_broken_off(collector->easy, result, body_bytes)) {
        delivery.result = DELIVERY_REFUSED;
        snprintf(
            delivery.cause, sizeof(delivery.cause),
            "the collector broke off an upload of %zu bytes, which may be too large for it (%s)",
            body_bytes, error);
    } else {
        snprintf(delivery.cause, sizeof(delivery.cause), "%s%s", error,
                 advice_for(result, collector->config->protocol == EXPORT_GRPC));
    }
    return delivery;
}

struct delivery collector_send(struct collector *collector, struct text body,
                               const _Atomic int64_t *deadline_ns)
{
    CURL *easy = collector->easy;
    buf_clear(&collector->answer);
    collector->error_text[0] = '\0';
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.data);
    CURLcode result = transfer(collector, deadline_ns);

    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after_s);
    struct collector_answer answer = {
        .content_type = header_of(easy, "content-type"),
        .location = header_of(easy, "location"),
        .retry_after_s = retry_after_s > 0 ? retry_after_s : 0,
        .grpc_status = header_of(easy, "grpc-status"),
        .grpc_message = header_of(easy, "grpc-message"),
        .grpc_details = header_of(easy, "grpc-status-details-bin"),
        .body = buf_text(&collector->answer),
    };
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &answer.status);
    /* A status that did arrive is the answer, even if the body then broke off. */
    bool is_grpc = collector->config->protocol == EXPORT_GRPC;
    bool has_status = is_grpc ? answer.grpc_status.len > 0 : answer.status >= 200;
    if (result == CURLE_OK || has_status)
        return delivery_judge(collector->config, &answer);
    return without_answer(collector, result, body.len);
}
