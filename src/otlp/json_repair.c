#include "json_repair.h"

enum {
    ESCAPE_BYTES = 6,
    HIGH_SURROGATE = 0xd8,
    LOW_SURROGATE = 0xdc,
};

/* A character, an escape or a word of the input, and what replaces it if it is faulty. */
struct json_unit {
    size_t len;
    const char *replacement;
};

/* HIGH_SURROGATE or LOW_SURROGATE if `text` starts with the escape of one, and otherwise 0. */
static int surrogate_of(struct text text)
{
    uint8_t unit[2];
    if (text.len < ESCAPE_BYTES || !text_starts_with(text, TEXT("\\u")) ||
        !hex_decode(unit, sizeof(unit), (struct text){text.data + 2, 4}))
        return 0;
    return (unit[0] & 0xf8) == HIGH_SURROGATE ? unit[0] & 0xfc : 0;
}

static struct json_unit next_in_string(struct text rest)
{
    const char *replacement = "\xef\xbf\xbd";
    int half = surrogate_of(rest);
    if (half == HIGH_SURROGATE && surrogate_of(text_after(rest, ESCAPE_BYTES)) == LOW_SURROGATE)
        return (struct json_unit){2 * ESCAPE_BYTES, NULL};
    if (half)
        return (struct json_unit){ESCAPE_BYTES, replacement};
    size_t len = rest.data[0] == '\\' && rest.len > 1 ? 2 : text_char_len(rest);
    return len ? (struct json_unit){len, NULL} : (struct json_unit){1, replacement};
}

static struct json_unit next_outside_string(struct text rest)
{
    static const char *const quoted[] = {"\"NaN\"", "\"Infinity\"", "\"-Infinity\""};
    for (size_t i = 0; i < ARRAY_COUNT(quoted); i++) {
        struct text word = {quoted[i] + 1, strlen(quoted[i]) - 2};
        if (rest.data[0] == word.data[0] && text_starts_with(rest, word))
            return (struct json_unit){word.len, quoted[i]};
    }
    return (struct json_unit){1, NULL};
}

struct text json_repair(struct text json, struct buf *copy)
{
    size_t copied = 0;
    bool in_string = false;
    for (size_t at = 0; at < json.len;) {
        struct text rest = text_after(json, at);
        struct json_unit unit = in_string ? next_in_string(rest) : next_outside_string(rest);
        in_string ^= rest.data[0] == '"';
        if (unit.replacement) {
            buf_add(copy, (struct text){json.data + copied, at - copied});
            buf_puts(copy, unit.replacement);
            copied = at + unit.len;
        }
        at += unit.len;
    }
    if (copied)
        buf_add(copy, text_after(json, copied));
    return copied && !copy->error ? buf_text(copy) : json;
}
