#include "delivery.h"

#include <resolv.h>
#include <stdio.h>

#include "base/gzip.h"
#include "otlp/answer.h"
#include "otlp/grpc.h"

enum {
    MAX_REASON_BYTES = 240,
    MIN_SECRET_BYTES = 8,
    MAX_DETAILS_BYTES = 2048,
    MAX_RETRY_AFTER_S = 24 * 60 * 60,
};

/* In the collector's words, which may quote what it was sent. */
struct reason {
    struct buf text;
    const struct exporter_config *config;
};

static void blot_out(struct buf *text, struct text secret)
{
    if (secret.len < MIN_SECRET_BYTES || !text->len)
        return;
    char *end = text->data + text->len;
    for (char *at = text->data; (at = memmem(at, (size_t)(end - at), secret.data, secret.len));
         at += secret.len)
        memset(at, '*', secret.len);
}

static struct text without_credentials(struct reason *reason)
{
    const struct queue *headers = &reason->config->headers;
    for (size_t i = 0; i < headers->count; i++)
        blot_out(&reason->text, text_last_word(text_of(queue_at(headers, i))));
    struct text query = text_of(reason->config->url);
    for (text_split(&query, '?'); query.data;) {
        struct text value = text_split(&query, '&');
        text_split(&value, '=');
        blot_out(&reason->text, value);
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
    if (status / 100 == 3)
        return "; redirects are not followed, so set --otlp-endpoint";
    if (status == 401 || status == 403)
        return "; check --otlp-headers";
    if (status != 415 && protocol != EXPORT_GRPC)
        return "";
    return protocol == EXPORT_HTTP_PROTOBUF ? "; try --otlp-protocol http/json or grpc"
                                            : "; try --otlp-protocol http/protobuf";
}

static struct delivery judge_http(const struct collector_answer *answer, struct reason *reason)
{
    enum export_protocol protocol = reason->config->protocol;
    long status = answer->status;
    struct text type = answer->content_type;
    bool is_protobuf = text_is_nocase(text_trim(text_split(&type, ';')), "application/x-protobuf");
    enum encoding encoding = is_protobuf ? ENCODING_PROTOBUF : ENCODING_JSON;
    if (status / 100 == 2 && protocol != EXPORT_GRPC)
        return accepted(encoding, answer->body, reason);

    bool may_pass = status == 429 || status == 502 || status == 503 || status == 504;
    int64_t wait_s = answer->retry_after_s;
    struct delivery delivery = {
        .result = may_pass ? DELIVERY_RETRY : DELIVERY_REFUSED,
        .retry_after_ns = (wait_s < MAX_RETRY_AFTER_S ? wait_s : MAX_RETRY_AFTER_S) * SECOND_NS,
    };
    /* A refusal of credentials often quotes them. */
    if (status / 100 == 3 && answer->location.data) {
        add_location(&reason->text, answer->location);
    } else if (status != 401 && status != 403) {
        otlp_read_refusal(encoding, answer->body, &reason->text);
        if (!reason->text.len && !is_protobuf && !text_is(answer->body, "{}"))
            buf_add(&reason->text, answer->body);
    }
    describe(&delivery, "answered HTTP ", status, reason,
             may_pass ? "" : advice_for(protocol, status));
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

static struct delivery judge_grpc(int64_t code, const struct collector_answer *answer,
                                  struct reason *reason)
{
    if (code == GRPC_OK)
        return grpc_accepted(answer->body, reason);
    int64_t wait_ns = asked_wait_ns(answer->grpc_details);
    bool may_pass = code == GRPC_CANCELLED || code == GRPC_DEADLINE_EXCEEDED ||
                    code == GRPC_ABORTED || code == GRPC_OUT_OF_RANGE || code == GRPC_UNAVAILABLE ||
                    code == GRPC_DATA_LOSS ||
                    (code == GRPC_RESOURCE_EXHAUSTED && wait_ns != UNKNOWN);
    bool is_about_credentials = code == GRPC_UNAUTHENTICATED || code == GRPC_PERMISSION_DENIED;
    struct delivery delivery = {.result = may_pass ? DELIVERY_RETRY : DELIVERY_REFUSED,
                                .retry_after_ns = wait_ns == UNKNOWN ? 0 : wait_ns};
    if (!is_about_credentials)
        percent_decode(&reason->text, answer->grpc_message);
    describe(&delivery, "answered gRPC status ", (long)code, reason,
             is_about_credentials ? "; check --otlp-headers" : "");
    return delivery;
}

struct delivery delivery_judge(const struct exporter_config *config,
                               const struct collector_answer *answer)
{
    struct reason reason = {BUF(16 * MIB), config};
    int64_t code;
    struct delivery delivery =
        config->protocol == EXPORT_GRPC && text_to_int(answer->grpc_status, &code)
            ? judge_grpc(code, answer, &reason)
            : judge_http(answer, &reason);
    buf_fini(&reason.text);
    return delivery;
}
