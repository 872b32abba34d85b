#include "arguments.h"

#include <jansson.h>

#include "base/emit.h"
#include "base/skim.h"

/* The length of the string that starts `text`, with its quotes; all of it if it is cut short. */
static size_t string_len(struct text text, bool *is_whole)
{
    size_t len = 1;
    while (len < text.len && text.data[len] != '"')
        len += text.data[len] == '\\' ? 2 : 1;
    *is_whole = len < text.len;
    return *is_whole ? len + 1 : text.len;
}

/* Leaves off the last escape of a string that was cut, since only half of it may be there. */
static struct text without_last_escape(struct text string)
{
    const size_t longest_escape = strlen("\\ud83d\\ude00");
    for (size_t at = 1; at < string.len; at += string.data[at] == '\\' ? 2 : 1) {
        if (string.data[at] == '\\' && string.len - at < longest_escape)
            return (struct text){string.data, at};
    }
    return string;
}

static void write_string(struct buf *out, struct text string, bool is_whole)
{
    struct buf closed = BUF(string.len + 1), decoded = BUF(string.len);
    buf_add(&closed, is_whole ? string : without_last_escape(string));
    if (!is_whole)
        buf_putc(&closed, '"');
    skim_append(&decoded, buf_text(&closed), string.len);
    emit_string(out, buf_text(&decoded));
    if (!is_whole && !out->error)
        out->len--;
    buf_fail(out, closed.error);
    buf_fail(out, decoded.error);
    buf_fini(&closed);
    buf_fini(&decoded);
}

void arguments_write_readable(struct buf *out, struct text arguments)
{
    struct text rest = arguments, start = text_trim(arguments);
    bool is_json = skim_is_object(start) || skim_is_array(start);
    while (is_json && rest.len) {
        const char *quote = memchr(rest.data, '"', rest.len);
        if (!quote)
            break;
        size_t before = (size_t)(quote - rest.data);
        buf_add(out, (struct text){rest.data, before});
        rest = text_after(rest, before);
        bool is_whole;
        struct text string = {rest.data, string_len(rest, &is_whole)};
        if (memmem(string.data, string.len, "\\u", 2) || memmem(string.data, string.len, "\\/", 2))
            write_string(out, string, is_whole);
        else
            buf_add(out, string);
        rest = text_after(rest, string.len);
    }
    buf_add(out, rest);
}

char *arguments_canonical(struct text arguments)
{
    /* Some writers make 1 of 1.0, so all numbers are read as reals. */
    json_t *value = json_loadb(arguments.len ? arguments.data : "{}",
                               arguments.len ? arguments.len : strlen("{}"),
                               JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    char *canonical = value ? json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    json_decref(value);
    return canonical;
}
