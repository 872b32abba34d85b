#include "http_reader.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static struct bytes take(struct bytes *input, size_t length)
{
    struct bytes taken = {input->data, length < input->length ? length : input->length};
    input->data += taken.length;
    input->length -= taken.length;
    return taken;
}

/* True once `reader->line` holds a whole line, with its CR still on. */
static bool gather_line(struct http_reader *reader, struct bytes *input)
{
    const char *end = memchr(input->data, '\n', input->length);
    struct bytes part = take(input, end ? (size_t)(end - input->data) : input->length);
    part = take(&part, sizeof(reader->line) - 1 - reader->line_length);
    memcpy(reader->line + reader->line_length, part.data, part.length);
    reader->line_length += part.length;
    if (!end)
        return false;

    take(input, 1);
    reader->line[reader->line_length] = '\0';
    reader->line_length = 0;
    return true;
}

static const char *header_value(const char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

static void read_header(struct http_reader *reader)
{
    const char *length = header_value(reader->line, "content-length:"), *traceparent;
    if (length)
        reader->content_left = strtoul(length, NULL, 10);
    else if (header_value(reader->line, "transfer-encoding:"))
        reader->chunked = true;
    else if (header_value(reader->line, "expect:"))
        reader->expects_continue = true;
    else if ((traceparent = header_value(reader->line, "traceparent: ")))
        memcpy(reader->traceparent, traceparent, sizeof(reader->traceparent) - 1);
}

static enum http_state state_after_line(struct http_reader *reader)
{
    bool blank = reader->line[0] == '\r';
    switch (reader->state) {
    case HTTP_START_LINE:
        memcpy(reader->start_line, reader->line, sizeof(reader->start_line));
        reader->chunked = reader->expects_continue = false;
        return HTTP_HEADERS;
    case HTTP_HEADERS:
        if (!blank) {
            read_header(reader);
            return HTTP_HEADERS;
        }
        if (reader->chunked)
            return HTTP_CHUNK_SIZE;
        return reader->content_left ? HTTP_CONTENT : HTTP_COMPLETE;
    case HTTP_CHUNK_SIZE:
        reader->content_left = strtoul(reader->line, NULL, 16);
        return reader->content_left ? HTTP_CONTENT : HTTP_TRAILERS;
    case HTTP_CHUNK_END:
        return HTTP_CHUNK_SIZE;
    default:
        return blank ? HTTP_COMPLETE : HTTP_TRAILERS;
    }
}

enum http_event http_next(struct http_reader *reader, struct bytes *input, struct bytes *body)
{
    while (reader->state != HTTP_COMPLETE) {
        if (input->length == 0)
            return HTTP_NEEDS_INPUT;
        if (reader->state == HTTP_CONTENT) {
            *body = take(input, reader->content_left);
            reader->content_left -= body->length;
            if (reader->content_left == 0)
                reader->state = reader->chunked ? HTTP_CHUNK_END : HTTP_COMPLETE;
            return HTTP_GOT_BODY;
        }
        if (gather_line(reader, input))
            reader->state = state_after_line(reader);
    }
    reader->state = HTTP_START_LINE;
    return HTTP_GOT_END;
}

size_t http_body_ahead(const struct http_reader *reader)
{
    return reader->state == HTTP_CONTENT ? reader->content_left : 0;
}
