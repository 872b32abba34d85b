#include "http/handshake.h"

#include "http/fields.h"

enum {
    SWITCHING_PROTOCOLS = 101,
    NO_CONTENT = 204,
    NOT_MODIFIED = 304,
};

void handshake_write_request(struct buf *out, const char *target, struct text fields,
                             const char *authority)
{
    buf_printf(out, "GET %s HTTP/1.1\r\n", target);
    if (!fields_find(fields, TEXT("host")).data)
        buf_printf(out, "Host: %s\r\n", authority);
    buf_puts(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    fields_write(out, fields);
    buf_puts(out, "\r\n");
}

/* Whether the last chunk has come. */
static bool read_chunks(struct text rest, struct buf *body)
{
    for (;;) {
        struct text line = text_split(&rest, '\n');
        size_t size = 0;
        for (size_t i = 0; i < line.len && hex_digit_value(line.data[i]) >= 0 && size <= rest.len;
             i++)
            size = size * 16 + (size_t)hex_digit_value(line.data[i]);
        if (!rest.data || size > rest.len)
            return false;
        if (!size)
            return true;
        buf_add(body, (struct text){rest.data, size});
        rest = text_after(rest, size);
        text_split(&rest, '\n');
    }
}

enum handshake_progress handshake_read_answer(struct text received, bool closed,
                                              struct response_head *head, struct buf *body)
{
    *body = BUF(received.len);
    while (!head->complete) {
        struct text line = text_split(&received, '\n');
        if (!received.data)
            return HANDSHAKE_INCOMPLETE;
        response_head_add_line(head, line);
    }
    if (head->status == SWITCHING_PROTOCOLS) {
        buf_add(body, received);
        return HANDSHAKE_ACCEPTED;
    }
    if (head->status == NO_CONTENT || head->status == NOT_MODIFIED)
        return HANDSHAKE_REFUSED; /* these never have a body, whatever their fields say */
    if (head->chunked)
        return read_chunks(received, body) ? HANDSHAKE_REFUSED : HANDSHAKE_INCOMPLETE;
    if (head->content_length == UNKNOWN && !closed)
        return HANDSHAKE_INCOMPLETE;
    if (head->content_length != UNKNOWN) {
        if (received.len < (size_t)head->content_length)
            return HANDSHAKE_INCOMPLETE;
        received.len = (size_t)head->content_length;
    }
    buf_add(body, received);
    return HANDSHAKE_REFUSED;
}
