/* Reads JSON in place, without allocating or recursing. A value is its text in the input.
 *
 * Each call checks the level it walks and only steps over what is nested, so any depth costs the
 * same. It accepts what engines and clients really send and jansson refuses: \u0000, lone
 * surrogates, huge integers, cut UTF-8, NaN and Infinity. */
#pragma once

#include "base/buf.h"

struct skim_cursor {
    const char *at;
    const char *end;
    char closer;
    bool started;
    bool done;
    bool failed;
};

/* A cursor over a value of another type yields nothing and is `failed`. */
struct skim_cursor skim_object(struct text value);
struct skim_cursor skim_array(struct text value);
/* `key` keeps its quotes. */
bool skim_next_member(struct skim_cursor *cursor, struct text *key, struct text *value);
bool skim_next_element(struct skim_cursor *cursor, struct text *value);

/* The same in two steps, for a reader that can skip a value which it has seen before. The
 * skim_reach calls stop before the value. Then either take it with skim_take, or enter it with
 * skim_array(skim_rest(cursor)). */
bool skim_reach_member(struct skim_cursor *cursor, struct text *key);
bool skim_reach_element(struct skim_cursor *cursor);
bool skim_take(struct skim_cursor *cursor, struct text *value);
/* Moves `cursor` past an array that was entered in that way and has been read to its end. */
void skim_leave_array(struct skim_cursor *cursor, const struct skim_cursor *array);

static inline struct text skim_rest(const struct skim_cursor *cursor)
{
    return (struct text){cursor->at, (size_t)(cursor->end - cursor->at)};
}

struct skim_field {
    struct text name;
    struct text *value;
};

/* Sets each field to the object's member of that name; null and missing members are absent.
 * If `object` is no well-formed object, returns false with every field absent. */
bool skim_fields(struct text object, const struct skim_field *fields, size_t count);

/* The keys of the last object that was read, in their order. Zeroed, it knows none. */
struct skim_order {
    struct skim_known_key {
        char spelling[30]; /* from the end of the value before it to the start of its own */
        uint8_t len;
        uint8_t field; /* its index, or the number of fields if it is not wanted */
    } keys[80];
};

/* skim_fields for many objects that mostly have the same keys in the same order, such as the lines
 * of a log. An `order` serves one list of fewer than 256 distinct names. */
bool skim_fields_in_order(struct text object, const struct skim_field *fields, size_t count,
                          struct skim_order *order);

#define SKIM_AS(name, variable)               \
    {                                         \
        {name, sizeof(name) - 1}, &(variable) \
    }
/* For a variable that has the member's name. */
#define SKIM(variable) SKIM_AS(#variable, variable)
#define SKIM_FIELDS(object, ...)                                  \
    skim_fields(object, (const struct skim_field[]){__VA_ARGS__}, \
                ARRAY_COUNT(((const struct skim_field[]){__VA_ARGS__})))

/* One member, or absent if it is null or missing. */
struct text skim_member(struct text object, const char *name);
/* The first element, or absent. */
struct text skim_first(struct text array);
size_t skim_length(struct text array);

static inline bool skim_is_object(struct text value)
{
    return value.len && value.data[0] == '{';
}

static inline bool skim_is_array(struct text value)
{
    return value.len && value.data[0] == '[';
}

static inline bool skim_is_string(struct text value)
{
    return value.len && value.data[0] == '"';
}

static inline bool skim_is_true(struct text value)
{
    return text_is(value, "true");
}

/* A string with characters, an array with elements, or an object with members. */
bool skim_has_content(struct text value);
/* Whether `value` is this string, however it is escaped. `string` is at most 63 bytes. */
bool skim_string_is(struct text value, const char *string);
/* Decodes at most `max_bytes` of a string into `out`, ending on a whole character. Lone
 * surrogates become U+FFFD. Returns the length, and 0 for values of other types. */
size_t skim_decode(struct text value, char *out, size_t max_bytes);
/* The same, appending until `out` holds `max_bytes`. False if the string had to be cut. */
bool skim_append(struct buf *out, struct text value, size_t max_bytes);

/* NaN or an infinity, as Python writes them. */
static inline bool skim_is_nonfinite(struct text value)
{
    return text_is(value, "NaN") || text_ends_with(value, TEXT("Infinity"));
}

/* False for anything but a finite number. */
bool skim_number(struct text value, double *number);
/* A whole number from 0 to 2^53, or -1. */
int64_t skim_count(struct text value);
/* Seconds, from 0 to 2^62 nanoseconds, or -1. Exact where they have at most nine decimals. */
int64_t skim_nanoseconds(struct text value);
/* False unless the value is a string of 2 * `count` hex digits. */
MUST_CHECK bool skim_hex(struct text value, void *bytes, size_t count);
