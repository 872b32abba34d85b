#include "http/pinned_query.h"

#include <ctype.h>

#include "base/percent.h"
#include "http/fields.h"
#include "http/request_head.h"

/* Whether pydantic is sure not to read `value` as a whole number from 0 up. It takes more than
 * digits: "+1_000.00", with spaces of any script around it, is one. */
static bool is_no_count(struct text value)
{
    bool has_digit = false, is_zero = true, is_in_fraction = false;
    for (size_t i = 0; i < value.len; i++) {
        unsigned char c = (unsigned char)value.data[i];
        if (isdigit(c) && c != '0' && is_in_fraction)
            return true;
        if (isgraph(c) && !isdigit(c) && !strchr("+-._", c))
            return true;
        has_digit |= isdigit(c) != 0;
        is_zero &= !isdigit(c) || c == '0';
        is_in_fraction |= c == '.';
    }
    return !has_digit || (value.data[0] == '-' && !is_zero);
}

/* Whether the engine is sure to refuse the query. Of several values, it reads the last. */
static bool is_refused(const char *name, struct text query)
{
    /* Servers differ in whether a fragment belongs to the query. */
    if (query.len && memchr(query.data, '#', query.len))
        return false;
    bool is_refused = true;
    struct buf decoded = BUF(MAX_HEAD_BYTES);
    while (query.data) {
        struct text value = text_split(&query, '&');
        buf_clear(&decoded);
        percent_decode(&decoded, text_split(&value, '='));
        if (!decoded.error && !text_is(buf_text(&decoded), name))
            continue;
        buf_clear(&decoded);
        percent_decode(&decoded, value);
        is_refused = !decoded.error && is_no_count(buf_text(&decoded));
    }
    buf_fini(&decoded);
    return is_refused;
}

bool pinned_query_applies(const struct pinned_query *pinned, struct text target)
{
    if (!pinned->path || !request_head_routes_to(target, pinned->path))
        return false;
    text_split(&target, '?');
    return !is_refused(pinned->name, target);
}

void pinned_query_write(const struct pinned_query *pinned, struct text target, struct buf *out)
{
    buf_add(out, text_split(&target, '?'));
    buf_printf(out, "?%s=", pinned->name);
    buf_add_int(out, pinned->value);
}
