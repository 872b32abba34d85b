#include "handlers.h"

#include <stdarg.h>
#include <stdio.h>

#include "io/log.h"
#include "otlp/answer.h"

const char *const answer_content_types[] = {
    [ENCODING_JSON] = "application/json", [ENCODING_PROTOBUF] = "application/x-protobuf"};

struct text query_header(const struct query *query, const char *name)
{
    return text_trim(
        text_of(MHD_lookup_connection_value(query->connection, MHD_HEADER_KIND, name)));
}

bool query_has_type(const struct query *query, const char *content_type)
{
    struct text value = query_header(query, MHD_HTTP_HEADER_CONTENT_TYPE);
    return text_is_nocase(text_trim(text_split(&value, ';')), content_type);
}

void answer_log_refused_spans(unsigned status, const char *message)
{
    static atomic_bool said[600];
    if (!atomic_exchange(&said[status], true))
        log_line("refused %s of the engine's spans, and will not say so again: %s",
                 status == MHD_HTTP_OK ? "some" : "a batch", message);
}

/* The shape is OTLP's Status, so that one form serves every route. */
void answer_error(struct answer *answer, unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(answer->message, sizeof(answer->message), format, arguments);
    va_end(arguments);

    answer->status = status;
    answer->content_type = answer_content_types[answer->encoding];
    buf_fini(&answer->body);
    otlp_write_refusal(&answer->body, answer->encoding, answer->message);
    buf_puts(&answer->body, answer->encoding == ENCODING_JSON ? "\n" : "");
    if (answer->is_for_span_intake)
        answer_log_refused_spans(status, answer->message);
}

void answer_no_memory(struct answer *answer)
{
    answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "tracecar is out of memory");
}

void answer_history_problem(const struct query *query, struct answer *answer)
{
    answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE, "%s",
                 history_problem(query->services->history));
}

struct record *query_find_request(const struct query *query, struct answer *answer)
{
    struct filter filter = FILTER_ALL;
    struct queue found = {0};
    if (!hex_decode(filter.span_id.bytes, sizeof(filter.span_id), query->subject)) {
        answer_error(answer, MHD_HTTP_BAD_REQUEST,
                     "a span id is 16 hex digits, as in a record's span_id");
        return NULL;
    }
    bool is_read = true;
    if (filter_needs_record(&filter))
        is_read = history_records(query->services->history, &filter, 1, &found);

    struct record *record = NULL;
    if (!is_read)
        answer_history_problem(query, answer);
    else if (!found.count)
        answer_error(answer, MHD_HTTP_NOT_FOUND,
                     "no such request: it has not ended, or is no longer kept");
    else
        record = queue_pop(&found);
    record_release_all(&found);
    return record;
}
