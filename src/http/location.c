#include "http/location.h"

/* Takes `prefix` off `rest` if that is a whole host, or whole segments of a path. */
static bool take(struct text *rest, struct text prefix, bool (*equals)(struct text, struct text))
{
    if (rest->len < prefix.len || !equals((struct text){rest->data, prefix.len}, prefix) ||
        (rest->len > prefix.len && !strchr("/?#", rest->data[prefix.len])))
        return false;
    *rest = text_after(*rest, prefix.len);
    return true;
}

/* libcurl leaves a default port out of the Host that the engine is told. */
static struct text without_default_port(struct text host)
{
    if (text_ends_with(host, TEXT(":80")) || text_ends_with(host, TEXT(":443")))
        host.len = (size_t)((const char *)memrchr(host.data, ':', host.len) - host.data);
    return host;
}

static bool take_origin(struct text *rest, struct text host)
{
    struct text scheme = text_split(rest, '/');
    bool is_http = text_list_has(TEXT("http:,https:"), scheme) || !scheme.len;
    if (!is_http || !rest->data)
        return false;
    struct text between_slashes = text_split(rest, '/');
    if (between_slashes.len)
        return false;
    if (take(rest, host, text_equals_nocase))
        return true;
    return take(rest, without_default_port(host), text_equals_nocase);
}

/* Reduces `location` to the path that the client should use. False if it needs no change, or does
 * not lead to the engine. */
static bool reduce_to_path(struct text *location, const struct engine_view *engine)
{
    bool is_path =
        text_starts_with(*location, TEXT("/")) && !text_starts_with(*location, TEXT("//"));
    if (!engine->path_prefix.len && (is_path || engine->is_clients_host))
        return false;
    if (!is_path && !take_origin(location, engine->host))
        return false;
    return take(location, engine->path_prefix, text_equals);
}

void location_for_client(struct buf *out, struct text location, const struct engine_view *engine)
{
    struct text rest = location;
    if (!reduce_to_path(&rest, engine)) {
        buf_add(out, location);
        return;
    }
    /* A client would read what follows two slashes as another host. */
    if (text_starts_with(rest, TEXT("//")) || text_starts_with(rest, TEXT("/\\")))
        buf_puts(out, "/.");
    else if (!text_starts_with(rest, TEXT("/")))
        buf_putc(out, '/');
    buf_add(out, rest);
}
