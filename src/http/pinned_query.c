#include "http/pinned_query.h"

#include <ctype.h>

#include "http/fields.h"
#include "http/request_head.h"

/* Whether the engine is sure to refuse the query: it has no digit, or sets one negative number. */
static bool is_refused(struct text query)
{
    bool has_digit = false;
    for (size_t i = 0; i < query.len; i++)
        has_digit |= isdigit((unsigned char)query.data[i]) != 0;
    struct text name = text_split(&query, '=');
    int64_t number;
    return !has_digit ||
           (text_to_int(query, &number) && number < 0 && !memchr(name.data, '&', name.len));
}

bool pinned_query_applies(const struct pinned_query *pinned, struct text target)
{
    if (!pinned->path)
        return false;
    struct buf decoded = BUF(MAX_HEAD_BYTES);
    bool is_route =
        text_ends_with(request_head_routed_path(target, &decoded), text_of(pinned->path));
    buf_fini(&decoded);
    text_split(&target, '?');
    return is_route && !is_refused(target);
}

void pinned_query_write(const struct pinned_query *pinned, struct text target, struct buf *out)
{
    buf_add(out, text_split(&target, '?'));
    buf_printf(out, "?%s=", pinned->name);
    buf_add_int(out, pinned->value);
}
