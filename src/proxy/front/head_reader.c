#include "head_reader.h"

enum {
    POOL_BYTES_PER_ENTRY = 64, /* libmicrohttpd indexes each header */
    MIN_RESPONSE_ROOM_BYTES = 3 * 1024,
    MAX_GUARANTEED_ROOM_BYTES =
        8 * 1024, /* 1.0 grows its read buffer until about this much is left */
    MAX_LINE_END_BYTES = 2,
};

static const char folded[] = "a header is folded over lines or holds a NUL";

struct head_reader {
    struct request_head *head;
    bool library_checks_lines;
    size_t index_bytes;
    size_t echoed_bytes;
    size_t cookie_bytes;
    bool library_copied_cookies;
    const char *end_of_last_header;
};

/* 0.9 and 1.0 have one soname, so the version that was compiled against says nothing. */
bool head_reader_library_checks_lines(void)
{
    return MHD_get_version()[0] != '0';
}

/* Parsed cookies and query arguments take the connection's memory, which is then too small for 12
 * KB of cookies or a few hundred arguments, and we use neither. Up to 1.0.1 at least, libmicrohttpd
 * parses only the first Cookie header, so an empty one is put first. Its value points into the
 * request, because 1.0 assumes that every value does. */
void head_reader_skip_cookies_and_query(struct MHD_Connection *connection, const char *target)
{
    char *query = strchr(target, '?');
    MHD_set_connection_value(connection, MHD_HEADER_KIND | MHD_COOKIE_KIND, MHD_HTTP_HEADER_COOKIE,
                             strchr(target, '\0'));
    if (query)
        query[1] = '\0';
}

/* libmicrohttpd 0.9 cuts a value at a NUL and glues a folded line onto the header's name, and
 * says nothing. It parses in place, so either shows as a gap between one field and the next.
 * Version 1.0 deals with both itself. */
static bool is_adjacent(const struct head_reader *reader, const char *start, size_t line_ends)
{
    uintptr_t gap = (uintptr_t)start - (uintptr_t)reader->end_of_last_header;
    return reader->library_checks_lines || gap <= line_ends * MAX_LINE_END_BYTES;
}

static enum MHD_Result on_field(void *context, enum MHD_ValueKind kind, const char *key,
                                size_t key_len, const char *value, size_t value_len)
{
    struct head_reader *reader = context;
    struct text name = {key, key_len};
    reader->index_bytes += POOL_BYTES_PER_ENTRY;
    reader->library_copied_cookies |= kind == MHD_COOKIE_KIND && key_len;
    if (kind != MHD_HEADER_KIND)
        return MHD_YES;

    request_head_add(reader->head, name, (struct text){value, value_len});
    if (!is_adjacent(reader, key, 1) ||
        (!reader->library_checks_lines && (uintptr_t)value <= (uintptr_t)key + key_len))
        reader->head->defect = folded;
    reader->end_of_last_header = value + value_len;
    if (text_equals_nocase(name, TEXT("x-request-id")))
        reader->echoed_bytes += value_len;
    else if (text_equals_nocase(name, TEXT("cookie")))
        reader->cookie_bytes += value_len;
    return MHD_YES;
}

static size_t bytes_left(size_t bytes, size_t taken_bytes)
{
    return bytes > taken_bytes ? bytes - taken_bytes : 0;
}

/* The read buffer starts as half of the memory and grows in steps, and requests that are pipelined
 * after this one may fill it. */
static void measure_room(const struct head_reader *reader, size_t bytes, size_t max_bytes)
{
    struct request_head *head = reader->head;
    size_t pool_bytes = max_bytes + POOL_EXTRA_BYTES;
    size_t read_bytes = bytes > pool_bytes / 2 ? bytes : pool_bytes / 2;
    size_t guaranteed_bytes = bytes_left(pool_bytes, read_bytes + reader->index_bytes) * 2 / 3;
    head->guaranteed_response_room_bytes =
        guaranteed_bytes < MAX_GUARANTEED_ROOM_BYTES ? guaranteed_bytes : MAX_GUARANTEED_ROOM_BYTES;
    head->response_room_bytes =
        bytes_left(pool_bytes, bytes + reader->index_bytes + reader->echoed_bytes);
    head->is_too_large |= bytes > max_bytes || head->response_room_bytes < MIN_RESPONSE_ROOM_BYTES;
}

void head_reader_read(struct request_head *head, const struct client *client, const char *method,
                      const char *version)
{
    size_t bytes =
        MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)
            ->header_size;
    request_head_init(head, method, buf_text(&client->target), version, client->address);
    struct head_reader reader = {.head = head,
                                 .library_checks_lines = head_reader_library_checks_lines(),
                                 .end_of_last_header = version + head->version.len};
    MHD_get_connection_values_n(client->connection, MHD_HEADER_KIND | MHD_COOKIE_KIND, on_field,
                                &reader);
    if (!is_adjacent(&reader, method + bytes, 2))
        head->defect = folded;
    if (reader.library_copied_cookies)
        reader.index_bytes += reader.cookie_bytes;
    measure_room(&reader, bytes, client->front->config->max_header_bytes);
    request_head_finish(head);
}
