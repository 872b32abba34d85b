#include "intake.h"

#include "base/gzip.h"
#include "io/clock.h"
#include "otlp/answer.h"

bool intake_gather(struct buf *body, struct text piece, size_t *buffered_bytes,
                   struct answer *answer)
{
    bool has_room = buf_reserve(body, piece.len);
    if (body->error == ERROR_TOO_LARGE)
        answer_error(answer, MHD_HTTP_CONTENT_TOO_LARGE,
                     "the body is larger than --max-intake-size (%zu bytes)", body->max_bytes);
    else if (!has_room || *buffered_bytes + piece.len > ADMIN_BUFFERED_BODIES * body->max_bytes)
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE,
                     "too many uploads at once for --max-intake-size");
    if (answer->status != MHD_HTTP_OK)
        return false;
    buf_add(body, piece);
    *buffered_bytes += piece.len;
    return true;
}

bool intake_check_compression(struct text name, struct answer *answer)
{
    bool is_known = !name.len || text_list_has(TEXT("gzip,identity"), name);
    if (!is_known)
        answer_error(answer, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                     "set the exporter's compression to gzip or none");
    return is_known;
}

static void deliver(void *joiner, const struct engine_span *span)
{
    joiner_add(joiner, span, clock_now_ns());
}

static void take_plain(struct joiner *joiner, struct text batch, struct answer *answer)
{
    const char *why = "a span needs nonzero ids of the right length (in JSON, as hex), and must be "
                      "under 1 MiB and not nested too deep";
    struct intake_result result = otlp_read_request(answer->encoding, batch, deliver, joiner);
    joiner_end_batch(joiner, result.rejected_spans);
    if (result.problem)
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "not OTLP %s: %s",
                     answer->encoding == ENCODING_JSON ? "JSON" : "protobuf", result.problem);
    else
        otlp_write_response(&answer->body, answer->encoding, result.rejected_spans, why);
    if (result.rejected_spans)
        answer_log_refused_spans(MHD_HTTP_OK, why);
}

void intake_take(const struct services *services, struct text batch, bool is_gzipped,
                 struct answer *answer)
{
    struct buf inflated = BUF(services->config->join.max_request_bytes);
    enum error error = is_gzipped ? gzip_inflate(&inflated, batch) : NO_ERROR;
    if (!error)
        take_plain(services->joiner, is_gzipped ? buf_text(&inflated) : batch, answer);
    else if (error == ERROR_TOO_LARGE)
        answer_error(answer, MHD_HTTP_CONTENT_TOO_LARGE,
                     "inflated, the body is larger than --max-intake-size (%zu bytes)",
                     inflated.max_bytes);
    else if (error == ERROR_CORRUPT)
        answer_error(answer, MHD_HTTP_BAD_REQUEST, "the body is not valid gzip");
    else
        answer_no_memory(answer);
    buf_fini(&inflated);
}

void intake_serve(const struct query *query, struct answer *answer)
{
    struct text compression = query_header(query, MHD_HTTP_HEADER_CONTENT_ENCODING);
    if (!query->services->joiner)
        answer_error(answer, MHD_HTTP_NOT_FOUND,
                     "spans are not accepted; start tracecar with --join-engine-spans");
    else if (!query_has_type(query, answer_content_types[answer->encoding]))
        answer_error(answer, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                     "send OTLP as application/x-protobuf or application/json; gRPC goes to "
                     "--otlp-grpc-listen");
    else if (intake_check_compression(compression, answer))
        intake_take(query->services, query->body, text_is_nocase(compression, "gzip"), answer);
}
