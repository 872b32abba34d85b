#include "delivery.h"

#include <resolv.h>
#include <stdio.h>

#include "base/gzip.h"
#include "base/percent.h"
#include "otlp/answer.h"
#include "otlp/grpc.h"

enum {
    MAX_REASON_BYTES = 240,
    MIN_SECRET_BYTES = 8,
    MAX_DETAILS_BYTES = 2048,
    MAX_RETRY_AFTER_S = 24 * 60 * 60,
};

/* Why the collector refused, in its own words, which may quote the credentials that it was sent. */
struct reason {
    struct buf text;
    const struct exporter_config *config;
};

static void mask_secret(struct buf *text, struct text secret)
{
    if (secret.len < MIN_SECRET_BYTES || !text->len)
        return;
    char *end = text->data + text->len;
    char *at = memmem(text->data, text->len, secret.data, secret.len);
    while (at) {
        memset(at, '*', secret.len);
        at += secret.len;
        at = memmem(at, (size_t)(end - at), secret.data, secret.len);
    }
}

static struct text without_credentials(struct reason *reason)
{
    const struct queue *headers = &reason->config->headers;
    for (size_t i = 0; i < headers->count; i++)
        mask_secret(&reason->text, text_last_word(text_of(queue_at(headers, i))));
    struct text query = text_of(reason->config->url);
    for (text_split(&query, '?'); query.data;) {
        struct text value = text_split(&query, '&');
        text_split(&value, '=');
        mask_secret(&reason->text, value);
    }
    return buf_text(&reason->text);
}

static void describe(struct delivery *delivery, const char *what, long code, struct reason *given,
                     const char *advice)
{
    struct text reason = text_clip(text_trim(without_credentials(given)), MAX_REASON_BYTES);
    snprintf(delivery->cause, sizeof(delivery->cause), "the collector %s%.0ld%s%.*s%s", what, code,
             reason.len ? ": " : "", (int)reason.len, reason.len ? reason.data : "", advice);
}

static struct delivery accepted(enum encoding encoding, struct text body, struct reason *reason)
{
    struct delivery delivery = {.rejected_spans =
                                    otlp_read_response(encoding, body, &reason->text)};
    if (delivery.rejected_spans > 0 || reason->text.len)
        describe(&delivery, delivery.rejected_spans > 0 ? "rejected some spans" : "warns", 0,
                 reason, "");
    return delivery;
}

/* A URL's credentials and query stay out of the log. */
static void add_location(struct buf *reason, struct text location)
{
    location = text_split(&location, '?');
    const char *at = memrchr(location.data, '@', location.len);
    buf_puts(reason, "it has moved to ");
    buf_add(reason, at ? text_after(location, (size_t)(at + 1 - location.data)) : location);
}

static const char *advice_for(enum export_protocol protocol, long status)
{
    if (status == 429 || status >= 500)
        return "";
    if (status / 100 == 3)
        return "; redirects are not followed, so set --otlp-endpoint";
    if (status == 401 || status == 403)
        return "; check --otlp-headers";
    if (status == 415 || protocol == EXPORT_GRPC)
        return protocol == EXPORT_HTTP_PROTOBUF ? "; try --otlp-protocol http/json or grpc"
                                                : "; try --otlp-protocol http/protobuf";
    return status == 404 || status == 405 ? "; check the path in --otlp-endpoint" : "";
}

/* These come with a status that has other meanings too. A wording that is missing here only makes
 * the split come later. */
static bool says_too_large(const struct reason *reason)
{
    static const char *const wordings[] = {
        "request body too large",  /* the OpenTelemetry Collector, with 400 */
        "larger than max",         /* gRPC's libraries, with RESOURCE_EXHAUSTED */
        "exceeds ingestion limit", /* Tempo, for more than its rate limit's burst */
    };
    for (size_t i = 0; i < ARRAY_COUNT(wordings); i++) {
        if (text_contains(buf_text(&reason->text), text_of(wordings[i])))
            return true;
    }
    return false;
}

static enum delivery_result result_of_http(long status, const struct reason *reason)
{
    if (status == 413 || says_too_large(reason))
        return DELIVERY_TOO_LARGE;
    /* 403 is not among these, since a firewall gives it for what a prompt holds. */
    static const long for_any_batch[] = {401, 402, 404, 405, 407, 408, 415,
                                         429, 501, 502, 503, 504, 507};
    for (size_t i = 0; i < ARRAY_COUNT(for_any_batch); i++) {
        if (status == for_any_batch[i])
            return DELIVERY_UNAVAILABLE;
    }
    return status < 400 ? DELIVERY_UNAVAILABLE : DELIVERY_REFUSED;
}

static struct delivery judge_http(const struct collector_answer *answer, struct reason *reason)
{
    enum export_protocol protocol = reason->config->protocol;
    long status = answer->status;
    struct text parameters = answer->content_type;
    struct text type = text_trim(text_split(&parameters, ';'));
    bool is_protobuf = text_is_nocase(type, "application/x-protobuf");
    enum encoding encoding = is_protobuf ? ENCODING_PROTOBUF : ENCODING_JSON;
    bool is_success = status / 100 == 2 && protocol != EXPORT_GRPC;
    /* A web application or a login form can answer any path with its page. */
    bool is_page =
        text_is_nocase(type, "text/html") && text_starts_with(text_trim(answer->body), TEXT("<"));
    if (is_success && !is_page)
        return accepted(encoding, answer->body, reason);

    if (is_success) {
        buf_puts(&reason->text, "a web page, which is not OTLP; check the path in --otlp-endpoint");
    } else if (status / 100 == 3 && answer->location.data) {
        add_location(&reason->text, answer->location);
    } else if (status != 401 && status != 403) { /* a refusal of credentials often quotes them */
        otlp_read_refusal(encoding, answer->body, &reason->text);
        if (!reason->text.len && !is_protobuf && !text_is(answer->body, "{}"))
            buf_add(&reason->text, answer->body);
    }
    int64_t wait_s = answer->retry_after_s;
    struct delivery delivery = {
        .result = result_of_http(status, reason),
        .status = status,
        .retry_after_ns = (wait_s < MAX_RETRY_AFTER_S ? wait_s : MAX_RETRY_AFTER_S) * SECOND_NS,
    };
    describe(&delivery, "answered HTTP ", status, reason, advice_for(protocol, status));
    return delivery;
}

/* gRPC leaves out base64's padding. */
static int64_t asked_wait_ns(struct text details)
{
    char padded[MAX_DETAILS_BYTES + 4];
    unsigned char status[MAX_DETAILS_BYTES];
    if (!details.len || details.len > MAX_DETAILS_BYTES)
        return UNKNOWN;
    snprintf(padded, sizeof(padded), "%.*s%.*s", (int)details.len, details.data,
             (int)(-details.len % 4), "===");
    int len = b64_pton(padded, status, sizeof(status));
    struct buf ignored = BUF(MAX_DETAILS_BYTES);
    int64_t wait_ns = otlp_read_refusal(
        ENCODING_PROTOBUF, (struct text){(char *)status, len > 0 ? (size_t)len : 0}, &ignored);
    buf_fini(&ignored);
    return wait_ns < MAX_RETRY_AFTER_S * SECOND_NS ? wait_ns : MAX_RETRY_AFTER_S * SECOND_NS;
}

static struct delivery grpc_accepted(struct text body, struct reason *reason)
{
    struct buf inflated = BUF(MIB);
    struct text message =
        body.len < GRPC_PREFIX_BYTES ? NO_TEXT : text_after(body, GRPC_PREFIX_BYTES);
    if (message.len && body.data[0])
        message = gzip_inflate(&inflated, message) ? NO_TEXT : buf_text(&inflated);
    struct delivery delivery = accepted(ENCODING_PROTOBUF, message, reason);
    buf_fini(&inflated);
    return delivery;
}

static enum delivery_result result_of_grpc(int64_t code, const struct reason *reason)
{
    if (says_too_large(reason))
        return DELIVERY_TOO_LARGE;
    switch (code) {
    case GRPC_CANCELLED:
    case GRPC_DEADLINE_EXCEEDED:
    case GRPC_RESOURCE_EXHAUSTED: /* Tempo 2's rate limit comes without a RetryInfo */
    case GRPC_ABORTED:
    case GRPC_OUT_OF_RANGE:
    case GRPC_UNIMPLEMENTED:
    case GRPC_UNAVAILABLE:
    case GRPC_DATA_LOSS:
    case GRPC_UNAUTHENTICATED:
        return DELIVERY_UNAVAILABLE;
    default:
        return DELIVERY_REFUSED;
    }
}

static struct delivery judge_grpc(int64_t code, const struct collector_answer *answer,
                                  struct reason *reason)
{
    if (code == GRPC_OK)
        return grpc_accepted(answer->body, reason);
    bool is_about_credentials = code == GRPC_UNAUTHENTICATED || code == GRPC_PERMISSION_DENIED;
    if (!is_about_credentials)
        percent_decode(&reason->text, answer->grpc_message);
    int64_t wait_ns = asked_wait_ns(answer->grpc_details);
    struct delivery delivery = {.result = result_of_grpc(code, reason),
                                .status = (long)code,
                                .retry_after_ns = wait_ns == UNKNOWN ? 0 : wait_ns};
    describe(&delivery, "answered gRPC status ", (long)code, reason,
             is_about_credentials ? "; check --otlp-headers" : "");
    return delivery;
}

struct delivery delivery_judge(const struct exporter_config *config,
                               const struct collector_answer *answer)
{
    struct reason reason = {BUF(16 * MIB), config};
    int64_t code;
    struct delivery delivery;
    if (config->protocol == EXPORT_GRPC && text_to_int(answer->grpc_status, &code))
        delivery = judge_grpc(code, answer, &reason);
    else
        delivery = judge_http(answer, &reason);
    buf_fini(&reason.text);
    return delivery;
}
