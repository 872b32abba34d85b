#include "http/response_head.h"

#include "http/fields.h"

enum {
    SWITCHING_PROTOCOLS = 101,
    BAD_GATEWAY = 502,
    ADDED_FIELDS_BYTES = 256,
};

static void read_status_line(struct response_head *head, struct text line)
{
    int64_t status;
    text_split(&line, ' ');
    bool valid = text_to_int(text_split(&line, ' '), &status) && status >= 100 && status <= 999;
    head->fields.max_bytes = MAX_HEAD_BYTES;
    head->status = valid ? (int)status : BAD_GATEWAY;
}

static void read_codings(struct response_head *head, struct text list)
{
    while (list.data) {
        struct text coding = text_trim(text_split(&list, ','));
        if (text_is_nocase(coding, "chunked"))
            head->chunked = true;
        else if (coding.len && !text_is_nocase(coding, "identity"))
            head->has_other_coding = true;
    }
}

static void complete(struct response_head *head)
{
    struct text rest = buf_text(&head->fields), name, value;
    head->complete = true;
    head->content_length = UNKNOWN;
    while (!head->fields.error && fields_next(&rest, &name, &value)) {
        if (text_equals_nocase(name, TEXT("content-length")))
            text_to_int(value, &head->content_length);
        else if (text_equals_nocase(name, TEXT("transfer-encoding")))
            read_codings(head, value);
        else if (text_equals_nocase(name, TEXT("connection")))
            head->has_connection = true;
        else if (text_equals_nocase(name, TEXT("content-type")))
            head->is_stream =
                text_is_nocase(text_trim(text_split(&value, ';')), "text/event-stream");
    }
    if (head->chunked || head->content_length < 0)
        head->content_length = UNKNOWN;
    head->is_stream |= head->content_length == UNKNOWN;
}

static void read_field(struct response_head *head, struct text line, bool is_folded)
{
    struct buf *fields = &head->fields;
    if (!field_value_is_valid(line))
        return;
    if (is_folded && fields->len) {
        fields->data[fields->len - 1] = ' ';
        buf_add(fields, line);
        buf_putc(fields, '\0');
        return;
    }
    struct text name = text_trim(text_split(&line, ':'));
    if (line.data && field_name_is_valid(name))
        fields_add(fields, name, text_trim(line));
}

void response_head_add_line(struct response_head *head, struct text line)
{
    bool is_folded = line.len && (line.data[0] == ' ' || line.data[0] == '\t');
    line = text_trim(line);
    if (head->complete)
        return;
    if (!head->status) {
        read_status_line(head, line);
    } else if (line.len) {
        read_field(head, line, is_folded);
    } else if (head->status >= 200 || head->status == SWITCHING_PROTOCOLS) {
        complete(head);
    } else {
        head->status = 0;
        buf_clear(&head->fields);
    }
}

static bool is_replaced(struct text name)
{
    return text_equals_nocase(name, TEXT("content-length")) ||
           text_equals_nocase(name, TEXT("x-request-id")) ||
           text_equals_nocase(name, TEXT("x-trace-id"));
}

static void forward_field(struct buf *fields, struct text name, struct text value,
                          const struct engine_view *engine)
{
    struct buf location = BUF(MAX_HEAD_BYTES);
    if (text_equals_nocase(name, TEXT("location")) ||
        text_equals_nocase(name, TEXT("content-location"))) {
        location_for_client(&location, value, engine);
        value = buf_text(&location);
    }
    fields_add(fields, name, value);
    buf_fail(fields, location.error);
    buf_fini(&location);
}

void response_head_forward(const struct response_head *head, const struct engine_view *engine,
                           struct buf *fields)
{
    struct text rest = buf_text(&head->fields), name, value;
    struct buf connection = BUF(MAX_HEAD_BYTES);
    bool allows_cors = false;
    buf_fail(fields, head->fields.error);
    if (fields->error || !buf_reserve(fields, rest.len + ADDED_FIELDS_BYTES))
        return;
    while (head->has_connection && fields_next(&rest, &name, &value)) {
        if (text_equals_nocase(name, TEXT("connection"))) {
            buf_add(&connection, value);
            buf_putc(&connection, ',');
        }
    }
    for (rest = buf_text(&head->fields); fields_next(&rest, &name, &value);) {
        allows_cors |= text_equals_nocase(name, TEXT("access-control-allow-origin"));
        if (!is_replaced(name) && !field_is_hop_by_hop(name, buf_text(&connection)))
            forward_field(fields, name, value, engine);
    }
    if (allows_cors)
        fields_add(fields, TEXT("Access-Control-Expose-Headers"), TEXT("X-Request-Id, X-Trace-Id"));
    buf_fail(fields, connection.error);
    buf_fini(&connection);
}
