#include "grpc_call.h"

enum {
    MAX_HEADER_BYTES = 8 * 1024
};

void grpc_call_init(struct grpc_call *call, const struct services *services,
                    const union address *peer, size_t *buffered_bytes)
{
    *call = (struct grpc_call){
        .services = services,
        .peer = peer,
        .buffered_bytes = buffered_bytes,
        .answer = {.status = MHD_HTTP_OK,
                   .body = BUF(MAX_HEADER_BYTES),
                   .encoding = ENCODING_PROTOBUF,
                   .is_for_span_intake = true},
        .body = BUF(services->config->join.max_request_bytes),
        .timeout_ns = UNKNOWN,
        .authorization = BUF(MAX_HEADER_BYTES),
        .authority = BUF(MAX_HEADER_BYTES),
        .compression = BUF(MAX_HEADER_BYTES),
    };
}

static void drop_body(struct grpc_call *call)
{
    *call->buffered_bytes -= call->body.len;
    buf_fini(&call->body);
}

static void drop_headers(struct grpc_call *call)
{
    buf_fini(&call->authorization);
    buf_fini(&call->authority);
    buf_fini(&call->compression);
}

void grpc_call_fini(struct grpc_call *call)
{
    drop_body(call);
    drop_headers(call);
    buf_fini(&call->answer.body);
}

void grpc_call_add_header(struct grpc_call *call, struct text name, struct text value)
{
    if (text_is(name, ":path"))
        call->is_export = text_is(value, GRPC_EXPORT_PATH);
    else if (text_is(name, "content-type"))
        call->is_grpc =
            text_list_has(TEXT("application/grpc,application/grpc+proto"), text_split(&value, ';'));
    else if (text_is(name, "grpc-timeout"))
        call->timeout_ns = grpc_timeout_ns(value);
    else if (text_is(name, "grpc-encoding"))
        buf_add(&call->compression, value);
    else if (text_is(name, "authorization"))
        buf_add(&call->authorization, value);
    else if (text_is(name, ":authority") || (text_is(name, "host") && !call->authority.len))
        buf_add(&call->authority, value);
}

static void check_headers(struct grpc_call *call)
{
    struct answer *answer = &call->answer;
    if (call->authorization.error || call->authority.error || call->compression.error) {
        answer_error(answer, MHD_HTTP_CONTENT_TOO_LARGE, "a header is larger than 8 KiB");
        return;
    }
    struct access_request request = {call->peer, buf_text(&call->authority),
                                     buf_text(&call->authorization)};
    struct access_refusal refusal =
        access_check(&call->services->config->access, ACCESS_DATA, &request);
    if (refusal.status)
        answer_error(answer, refusal.status, "%s", refusal.message);
    else if (!call->is_grpc)
        answer_error(answer, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "this port takes only gRPC");
    else if (!call->is_export)
        answer_error(answer, MHD_HTTP_NOT_FOUND, "only traces are taken, at " GRPC_EXPORT_PATH);
    else if (intake_check_compression(buf_text(&call->compression), answer))
        call->is_gzipped = text_is_nocase(buf_text(&call->compression), "gzip");
}

/* They are freed here, so that a connection holds the headers of only one call at a time. */
void grpc_call_end_headers(struct grpc_call *call)
{
    check_headers(call);
    drop_headers(call);
}

static int64_t stated_length(const struct grpc_call *call)
{
    return grpc_stated_length((struct text){call->prefix, call->prefix_len});
}

void grpc_call_add_data(struct grpc_call *call, struct text bytes)
{
    for (; bytes.len && call->prefix_len < GRPC_PREFIX_BYTES; bytes = text_after(bytes, 1))
        call->prefix[call->prefix_len++] = bytes.data[0];
    /* The stated length is enough to refuse it, so the sender need not send the rest. */
    if (stated_length(call) > (int64_t)call->body.max_bytes)
        buf_fail(&call->body, ERROR_TOO_LARGE);
    if (!intake_gather(&call->body, bytes, call->buffered_bytes, &call->answer))
        drop_body(call);
}

void grpc_call_end(struct grpc_call *call)
{
    struct answer *answer = &call->answer;
    if (stated_length(call) != (int64_t)call->body.len)
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "the call must hold exactly one whole message");
    else if (call->prefix[0] && (call->prefix[0] != 1 || !call->is_gzipped))
        answer_error(answer, MHD_HTTP_BAD_REQUEST,
                     "the message is compressed, but grpc-encoding is not gzip");
    else
        intake_take(call->services, buf_text(&call->body), call->prefix[0], answer);

    struct buf response = answer->body;
    answer->body = BUF(response.max_bytes);
    if (grpc_frame(&answer->body, buf_text(&response), false))
        answer_no_memory(answer);
    buf_fini(&response);
}

enum grpc_status grpc_call_finish(struct grpc_call *call)
{
    drop_body(call);
    switch (call->answer.status) {
    case MHD_HTTP_OK:
        return GRPC_OK;
    case MHD_HTTP_BAD_REQUEST:
        return GRPC_INVALID_ARGUMENT;
    case MHD_HTTP_UNAUTHORIZED:
        return GRPC_UNAUTHENTICATED;
    case MHD_HTTP_FORBIDDEN:
        return GRPC_PERMISSION_DENIED;
    case MHD_HTTP_REQUEST_TIMEOUT:
        return GRPC_DEADLINE_EXCEEDED;
    case MHD_HTTP_CONTENT_TOO_LARGE:
        return GRPC_RESOURCE_EXHAUSTED;
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        return GRPC_UNAVAILABLE;
    default:
        return GRPC_UNIMPLEMENTED;
    }
}
