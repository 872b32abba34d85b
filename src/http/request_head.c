#include "http/request_head.h"

#include "base/percent.h"
#include "http/fields.h"
#include "record/trace_context.h"

void request_head_init(struct request_head *head, const char *method, struct text target,
                       const char *version, const char *client_address)
{
    head->client_address = text_of(client_address);
    head->method = text_of(method);
    head->target = target;
    head->version = text_of(version);
    head->header_count = 0;
    head->is_too_large = false;
    head->defect = NULL;
}

void request_head_add(struct request_head *head, struct text name, struct text value)
{
    if (!field_name_is_valid(name) || !field_value_is_valid(value))
        head->defect = "a header has a character that HTTP forbids there";
    if (head->header_count < MAX_HEADER_COUNT)
        head->headers[head->header_count++] = (struct request_header){name, text_trim(value)};
    else
        head->is_too_large = true;
}

static void read_framing(struct request_head *head)
{
    size_t lengths, encodings, hosts;
    struct text length = request_head_find(head, TEXT("content-length"), &lengths);
    struct text encoding = request_head_find(head, TEXT("transfer-encoding"), &encodings);
    request_head_find(head, TEXT("host"), &hosts);

    head->content_length = UNKNOWN;
    head->chunked = encodings > 0;
    if (lengths + encodings > 1)
        head->defect = "more than one Content-Length or Transfer-Encoding makes the body ambiguous";
    else if (lengths && (!text_to_int(length, &head->content_length) || length.data[0] == '-'))
        head->defect = "Content-Length is not a number";
    /* Compared untrimmed, as libmicrohttpd does. */
    else if (encodings &&
             (strcasecmp(encoding.data, "chunked") != 0 || text_is(head->version, "HTTP/1.0")))
        head->defect = "Transfer-Encoding can only be \"chunked\", over HTTP/1.1";
    else if (hosts > 1)
        head->defect = "there is more than one Host";
    else if (!hosts && !text_is(head->version, "HTTP/1.0"))
        head->defect = "HTTP/1.1 needs a Host header";
}

static bool target_is_valid(struct text target)
{
    return target.len && field_value_is_valid(target) && !memchr(target.data, ' ', target.len) &&
           !memchr(target.data, '\t', target.len);
}

void request_head_finish(struct request_head *head)
{
    if (!field_name_is_valid(head->method) || !target_is_valid(head->target))
        head->defect = "the request line has a character that HTTP forbids there";
    read_framing(head);
    head->wants_websocket =
        text_is(head->method, "GET") && !text_is(head->version, "HTTP/1.0") && !head->chunked &&
        head->content_length <= 0 &&
        text_list_has(request_head_find(head, TEXT("upgrade"), NULL), TEXT("websocket"));
}

bool request_head_check(const struct request_head *head, size_t max_header_bytes,
                        struct failure *refusal)
{
    if (head->is_too_large)
        *refusal = failure_of(FAILURE_HEADERS_TOO_LARGE,
                              "the request's headers need more than --max-header-size (%zu bytes), "
                              "or number more than %d",
                              max_header_bytes, MAX_HEADER_COUNT);
    else if (head->defect)
        *refusal = failure_of(FAILURE_MALFORMED, "malformed request: %s", head->defect);
    else if (text_is(head->method, "CONNECT"))
        *refusal = failure_of(FAILURE_UNSUPPORTED, "a reverse proxy does not take CONNECT");
    else
        return true;
    return false;
}

struct text request_head_find(const struct request_head *head, struct text name, size_t *count)
{
    struct text first = NO_TEXT;
    size_t found = 0;
    for (size_t i = 0; i < head->header_count; i++) {
        if (!text_equals_nocase(head->headers[i].name, name))
            continue;
        if (!found)
            first = head->headers[i].value;
        found++;
    }
    if (count)
        *count = found;
    return first;
}

void request_head_join(const struct request_head *head, struct text name, struct buf *out)
{
    for (size_t i = 0; i < head->header_count; i++) {
        if (!text_equals_nocase(head->headers[i].name, name))
            continue;
        if (out->len)
            buf_putc(out, ',');
        buf_add(out, head->headers[i].value);
    }
}

struct text request_head_origin_form(struct text target)
{
    struct text query = target;
    struct text path = text_split(&query, '?');
    if (text_starts_with(path, TEXT("/")) || text_is(path, "*"))
        return target;
    for (int i = 0; i < 3; i++) /* past "scheme://authority/" */
        text_split(&path, '/');
    return path.data ? text_after(target, (size_t)(path.data - 1 - target.data)) : TEXT("/");
}

struct text request_head_routed_path(struct text target, struct buf *room)
{
    target = request_head_origin_form(target);
    struct text path = text_split(&target, '?');
    path = text_split(&path, '#');
    if (!memchr(path.data, '%', path.len))
        return path;
    percent_decode(room, path);
    path = buf_text(room);
    if (text_ends_with(path, TEXT("\n")))
        path.len--;
    return path;
}

bool request_head_routes_to(struct text target, const char *path)
{
    struct buf decoded = BUF(MAX_HEAD_BYTES);
    bool is_route = text_ends_with(request_head_routed_path(target, &decoded), text_of(path));
    buf_fini(&decoded);
    return is_route;
}

static bool is_replaced(struct text name, struct request_forwarding how)
{
    /* Expect has been answered here. */
    const struct text replaced[] = {
        TEXT("host"),       TEXT("content-length"), TEXT("expect"),         TEXT("traceparent"),
        TEXT("tracestate"), TEXT("x-request-id"),   TEXT("x-forwarded-for")};
    for (size_t i = 0; i < ARRAY_COUNT(replaced); i++) {
        if (text_equals_nocase(name, replaced[i]))
            return true;
    }
    return (how.is_inference && text_equals_nocase(name, TEXT("accept-encoding"))) ||
           (how.drops_scheme && text_equals_nocase(name, TEXT("x-forwarded-proto")));
}

static bool is_own_origin(const struct request_header *header, struct text host)
{
    if (!host.len || !text_equals_nocase(header->name, TEXT("origin")) ||
        !text_ends_with(header->value, host))
        return false;
    struct text scheme = {header->value.data, header->value.len - host.len};
    return text_is(scheme, "http://") || text_is(scheme, "https://");
}

static void add_forwarded_for(const struct request_head *head, struct buf *fields)
{
    struct text name = TEXT("X-Forwarded-For");
    struct buf chain = BUF(MAX_HEAD_BYTES);
    request_head_join(head, name, &chain);
    if (chain.len) {
        buf_puts(&chain, ", ");
        buf_add(&chain, head->client_address);
    }
    fields_add(fields, name, chain.len ? buf_text(&chain) : head->client_address);
    buf_fail(fields, chain.error);
    buf_fini(&chain);
}

void request_head_forward(const struct request_head *head, struct request_forwarding how,
                          struct buf *fields)
{
    struct text host =
        how.host_policy == HOST_REPLACED ? NO_TEXT : request_head_find(head, TEXT("host"), NULL);
    if (how.host_policy == HOST_PRESERVED && host.data)
        fields_add(fields, TEXT("Host"), host);
    struct buf connection = BUF(MAX_HEAD_BYTES);
    request_head_join(head, TEXT("connection"), &connection);
    for (size_t i = 0; i < head->header_count; i++) {
        const struct request_header *header = &head->headers[i];
        if (!is_replaced(header->name, how) &&
            !(how.host_policy == HOST_HIDDEN && is_own_origin(header, host)) &&
            !field_is_hop_by_hop(header->name, buf_text(&connection)))
            fields_add(fields, header->name, header->value);
    }
    if (how.is_inference)
        fields_add(fields, TEXT("Accept-Encoding"), TEXT("identity"));
    add_forwarded_for(head, fields);
    buf_fail(fields, connection.error);
    buf_fini(&connection);
}
