/* Borrowed runs of bytes. They need not end in NUL, and need not be valid UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* `data` is NULL for "absent", which is not the same as empty. */
struct text {
    const char *data;
    size_t len;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
#define NO_TEXT ((struct text){NULL, 0})

static inline struct text text_of(const char *string)
{
    return (struct text){string, string ? strlen(string) : 0};
}

static inline bool text_equals(struct text a, struct text b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text_equals(text, text_of(string));
}

static inline bool text_equals_nocase(struct text a, struct text b)
{
    return a.len == b.len && (a.len == 0 || strncasecmp(a.data, b.data, a.len) == 0);
}

static inline bool text_is_nocase(struct text text, const char *string)
{
    return text_equals_nocase(text, text_of(string));
}

static inline bool text_starts_with(struct text text, struct text prefix)
{
    return text.len >= prefix.len && text_equals((struct text){text.data, prefix.len}, prefix);
}

static inline bool text_contains(struct text text, struct text part)
{
    return text.len && part.data && memmem(text.data, text.len, part.data, part.len);
}

static inline struct text text_after(struct text text, size_t count)
{
    return count ? (struct text){text.data + count, text.len - count} : text;
}

static inline bool text_ends_with(struct text text, struct text suffix)
{
    return text.len >= suffix.len && text_equals(text_after(text, text.len - suffix.len), suffix);
}

/* Without the spaces, tabs, CRs and LFs at either end. */
struct text text_trim(struct text text);

/* Returns what precedes the first `separator` and leaves the remainder in `rest`, which becomes
 * absent once there is no separator left. */
struct text text_split(struct text *rest, char separator);

/* What follows the last space, or else all of it. */
struct text text_last_word(struct text text);

/* The longest prefix within `max_bytes` that does not cut a UTF-8 character. */
struct text text_clip(struct text text, size_t max_bytes);

/* Whether a comma-separated list holds `token`, in any letter case. */
bool text_list_has(struct text list, struct text token);

/* Digits only, with an optional minus sign; false on anything else or on overflow. */
bool text_to_int(struct text text, int64_t *value);

/* The length of the well-formed UTF-8 character that starts `text`, or 0. */
size_t text_char_len(struct text text);

/* The length of the longest prefix that is well-formed UTF-8. */
size_t text_utf8_len(struct text text);

/* The digit's value, in either letter case, or -1. */
int hex_digit_value(char digit);
/* Writes 2 * `count` lowercase digits and no NUL. */
void hex_encode(char *digits, const uint8_t *bytes, size_t count);
bool hex_decode(uint8_t *bytes, size_t count, struct text digits);
