#include "base/skim.h"

#include <math.h>
#include <stdlib.h>

#include "base/avx2.h"

enum {
    MAX_NAME_BYTES = 64,
    MAX_NUMBER_BYTES = 400,
    MAX_PLAIN_BYTES = 20,
    SHORT_STRING_BYTES = 32,
    BLOCK_BYTES = 128,
    SMALL_OBJECT_BYTES = 4096,
};

static const int64_t max_count = INT64_C(1) << 53;
static const double powers_of_ten[MAX_PLAIN_BYTES] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,
                                                      1e7,  1e8,  1e9,  1e10, 1e11, 1e12, 1e13,
                                                      1e14, 1e15, 1e16, 1e17, 1e18, 1e19};

static inline const char *skip_space(const char *at, const char *end)
{
    while (at < end && (unsigned char)*at <= ' ' &&
           (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* The offset of the first quote among eight bytes, or 8. */
static inline size_t quote_offset(const char *at)
{
    const uint64_t low_bits = UINT64_C(0x7f7f7f7f7f7f7f7f);
    uint64_t word;
    memcpy(&word, at, sizeof(word));
    word = le64toh(word) ^ UINT64_C(0x2222222222222222);
    uint64_t zero_bytes = ~(((word & low_bits) + low_bits) | word | low_bits);
    return zero_bytes ? (size_t)__builtin_ctzll(zero_bytes) / 8 : 8;
}

/* Most strings are keys, so short that a call to memchr would cost more. */
static inline const char *find_quote(const char *at, const char *end)
{
    for (int step = 0; step < SHORT_STRING_BYTES / 8 && end - at >= 8; step++, at += 8) {
        size_t offset = quote_offset(at);
        if (offset < 8)
            return at + offset;
    }
    return memchr(at, '"', (size_t)(end - at));
}

/* Code and JSON inside a prompt have an escaped quote every few bytes. This steps over whole blocks
 * in which every quote follows exactly one backslash; the compiler vectorises the inner loop. Two
 * bytes before `at` must be readable. */
static inline __attribute__((always_inline)) const char *skip_blocks(const char *at,
                                                                     const char *end)
{
    for (; end - at >= BLOCK_BYTES; at += BLOCK_BYTES) {
        unsigned char may_end = 0;
        for (int i = 0; i < BLOCK_BYTES; i++)
            may_end |=
                (unsigned char)((at[i] == '"') & ((at[i - 1] != '\\') | (at[i - 2] == '\\')));
        if (may_end)
            break;
    }
    return at;
}

WITH_AVX2 static const char *skip_blocks_with_avx2(const char *at, const char *end)
{
    return skip_blocks(at, end);
}

static const char *skip_escaped_quotes(const char *at, const char *end)
{
    return avx2_is_usable() ? skip_blocks_with_avx2(at, end) : skip_blocks(at, end);
}

/* Each skip_* starts on the value's first byte and returns the byte after it, or NULL. */
static inline const char *skip_string(const char *at, const char *end)
{
    for (;;) {
        at = find_quote(at + 1, end);
        if (!at)
            return NULL;
        const char *before = at;
        while (before[-1] == '\\')
            before--;
        if ((at - before) % 2 == 0)
            return at + 1;
        at = skip_escaped_quotes(at + 1, end) - 1;
    }
}

static const char *skip_container(const char *at, const char *end)
{
    size_t depth = 0;
    while (at && at < end) {
        if (*at == '"') {
            at = skip_string(at, end);
            continue;
        }
        int folded = *at++ | 0x20; /* brackets become braces */
        if (folded == '{')
            depth++;
        else if (folded == '}' && --depth == 0)
            return at;
    }
    return NULL;
}

static const char *skip_digits(const char *at, const char *end)
{
    const char *start = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return at > start ? at : NULL;
}

static const char *skip_number(const char *at, const char *end)
{
    at = skip_digits(at + (*at == '-'), end);
    if (at && at < end && *at == '.')
        at = skip_digits(at + 1, end);
    if (at && at < end && (*at == 'e' || *at == 'E')) {
        at++;
        at = skip_digits(at + (at < end && (*at == '+' || *at == '-')), end);
    }
    return at;
}

static inline const char *skip_word(const char *at, const char *end, struct text word)
{
    return text_starts_with((struct text){at, (size_t)(end - at)}, word) ? at + word.len : NULL;
}

static inline const char *skip_value(const char *at, const char *end)
{
    if (at == end)
        return NULL;
    switch (*at) {
    case '"':
        return skip_string(at, end);
    case '{':
    case '[':
        return skip_container(at, end);
    case 'n':
        return skip_word(at, end, TEXT("null"));
    case 't':
        return skip_word(at, end, TEXT("true"));
    case 'f':
        return skip_word(at, end, TEXT("false"));
    case 'N':
        return skip_word(at, end, TEXT("NaN"));
    case 'I':
        return skip_word(at, end, TEXT("Infinity"));
    default:
        if (end - at > 1 && at[1] == 'I')
            return skip_word(at, end, TEXT("-Infinity"));
        return skip_number(at, end);
    }
}

static inline struct skim_cursor open_cursor(struct text value, char opener, char closer)
{
    struct skim_cursor cursor = {.closer = closer, .done = true, .failed = true};
    if (!value.len)
        return cursor;
    cursor.end = value.data + value.len;
    cursor.at = skip_space(value.data, cursor.end);
    if (cursor.at < cursor.end && *cursor.at == opener) {
        cursor.at++;
        cursor.done = cursor.failed = false;
    }
    return cursor;
}

struct skim_cursor skim_object(struct text value)
{
    return open_cursor(value, '{', '}');
}

struct skim_cursor skim_array(struct text value)
{
    return open_cursor(value, '[', ']');
}

static inline bool fail(struct skim_cursor *cursor)
{
    cursor->done = cursor->failed = true;
    return false;
}

/* Steps over the comma to the next item, or over the closer. */
static inline bool reach_item(struct skim_cursor *cursor)
{
    if (cursor->done)
        return false;
    const char *at = skip_space(cursor->at, cursor->end);
    if (at == cursor->end)
        return fail(cursor);
    if (*at == cursor->closer) {
        cursor->done = true;
        cursor->failed = skip_space(at + 1, cursor->end) != cursor->end;
        return false;
    }
    if (cursor->started) {
        if (*at != ',')
            return fail(cursor);
        at = skip_space(at + 1, cursor->end);
    }
    cursor->started = true;
    cursor->at = at;
    return true;
}

static inline bool take_value(struct skim_cursor *cursor, struct text *value)
{
    const char *after = skip_value(cursor->at, cursor->end);
    if (!after)
        return fail(cursor);
    *value = (struct text){cursor->at, (size_t)(after - cursor->at)};
    cursor->at = after;
    return true;
}

bool skim_next_element(struct skim_cursor *cursor, struct text *value)
{
    return reach_item(cursor) && take_value(cursor, value);
}

static inline bool reach_member(struct skim_cursor *cursor, struct text *key)
{
    if (!reach_item(cursor))
        return false;
    const char *start = cursor->at;
    const char *after =
        start < cursor->end && *start == '"' ? skip_string(start, cursor->end) : NULL;
    if (!after)
        return fail(cursor);
    *key = (struct text){start, (size_t)(after - start)};
    const char *colon = skip_space(after, cursor->end);
    if (colon == cursor->end || *colon != ':')
        return fail(cursor);
    cursor->at = skip_space(colon + 1, cursor->end);
    return true;
}

static inline bool next_member(struct skim_cursor *cursor, struct text *key, struct text *value)
{
    return reach_member(cursor, key) && take_value(cursor, value);
}

bool skim_reach_member(struct skim_cursor *cursor, struct text *key)
{
    return reach_member(cursor, key);
}

bool skim_reach_element(struct skim_cursor *cursor)
{
    return reach_item(cursor);
}

bool skim_take(struct skim_cursor *cursor, struct text *value)
{
    return take_value(cursor, value);
}

void skim_leave_array(struct skim_cursor *cursor, const struct skim_cursor *array)
{
    const char *closer = skip_space(array->at, array->end);
    if (closer < array->end && *closer == ']')
        cursor->at = closer + 1;
    else
        fail(cursor);
}

bool skim_next_member(struct skim_cursor *cursor, struct text *key, struct text *value)
{
    return next_member(cursor, key, value);
}

/* `scratch` holds the result only if the string has escapes. */
static inline struct text unquote(struct text string, char scratch[MAX_NAME_BYTES + 4])
{
    struct text inside = {string.data + 1, string.len - 2};
    if (!memchr(inside.data, '\\', inside.len))
        return inside;
    return (struct text){scratch, skim_decode(string, scratch, MAX_NAME_BYTES + 4)};
}

static void clear_fields(const struct skim_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *fields[i].value = NO_TEXT;
}

bool skim_fields(struct text object, const struct skim_field *fields, size_t count)
{
    clear_fields(fields, count);
    struct skim_cursor cursor = skim_object(object);
    struct text key, value;
    char scratch[MAX_NAME_BYTES + 4];
    /* A bit for each wanted length rules out most other keys without comparing them. */
    uint64_t lengths = 0;
    for (size_t i = 0; i < count; i++)
        lengths |= UINT64_C(1) << fields[i].name.len % 64;
    bool may_escape =
        !cursor.done && (object.len > SMALL_OBJECT_BYTES || memchr(object.data, '\\', object.len));
    while (next_member(&cursor, &key, &value)) {
        struct text name =
            may_escape ? unquote(key, scratch) : (struct text){key.data + 1, key.len - 2};
        if (!(lengths & UINT64_C(1) << name.len % 64))
            continue;
        for (size_t i = 0; i < count; i++) {
            if (text_equals(name, fields[i].name))
                *fields[i].value = value.data[0] == 'n' ? NO_TEXT : value;
        }
    }
    if (cursor.failed)
        clear_fields(fields, count);
    return !cursor.failed;
}

static inline bool reach_known_key(struct skim_cursor *cursor, const struct skim_known_key *known)
{
    if (!known->len || cursor->end - cursor->at < known->len ||
        memcmp(cursor->at, known->spelling, known->len) != 0)
        return false;
    cursor->at = skip_space(cursor->at + known->len, cursor->end);
    cursor->started = true;
    return true;
}

static bool learn_key(struct skim_cursor *cursor, const struct skim_field *fields, size_t count,
                      struct skim_known_key *known)
{
    const char *start = cursor->at;
    char scratch[MAX_NAME_BYTES + 4];
    struct text key;
    if (!reach_member(cursor, &key))
        return false;
    struct text name = unquote(key, scratch);
    known->field = 0;
    while (known->field < count && !text_equals(name, fields[known->field].name))
        known->field++;
    size_t len = (size_t)(cursor->at - start);
    known->len = len <= sizeof(known->spelling) ? (uint8_t)len : 0;
    memcpy(known->spelling, start, known->len);
    return true;
}

bool skim_fields_in_order(struct text object, const struct skim_field *fields, size_t count,
                          struct skim_order *order)
{
    clear_fields(fields, count);
    struct skim_cursor cursor = skim_object(object);
    struct skim_known_key *known = order->keys, *last = known + ARRAY_COUNT(order->keys) - 1;
    while (!cursor.done) {
        if (!reach_known_key(&cursor, known) && !learn_key(&cursor, fields, count, known))
            break;
        const char *value = cursor.at;
        cursor.at = skip_value(value, cursor.end);
        if (!cursor.at)
            fail(&cursor);
        else if (known->field < count)
            *fields[known->field].value =
                *value == 'n' ? NO_TEXT : (struct text){value, (size_t)(cursor.at - value)};
        if (known < last)
            known++;
    }
    if (cursor.failed)
        clear_fields(fields, count);
    return !cursor.failed;
}

struct text skim_member(struct text object, const char *name)
{
    struct text value;
    skim_fields(object, &(struct skim_field){text_of(name), &value}, 1);
    return value;
}

struct text skim_first(struct text array)
{
    struct skim_cursor cursor = skim_array(array);
    struct text first;
    return skim_next_element(&cursor, &first) ? first : NO_TEXT;
}

size_t skim_length(struct text array)
{
    struct skim_cursor cursor = skim_array(array);
    struct text element;
    size_t length = 0;
    while (skim_next_element(&cursor, &element))
        length++;
    return length;
}

bool skim_has_content(struct text value)
{
    if (skim_is_string(value))
        return value.len > 2;
    if (!skim_is_array(value) && !skim_is_object(value))
        return false;
    const char *closer = value.data + value.len - 1;
    return skip_space(value.data + 1, closer) != closer;
}

bool skim_string_is(struct text value, const char *string)
{
    char scratch[MAX_NAME_BYTES + 4];
    return skim_is_string(value) && text_is(unquote(value, scratch), string);
}

/* Digits with at most one point among them, as `digits` ÷ 10^`decimals`. */
static inline bool read_plain_decimal(struct text value, uint64_t *digits, size_t *decimals)
{
    *digits = *decimals = 0;
    if (!value.len || value.len > MAX_PLAIN_BYTES)
        return false;
    for (size_t i = 0; i < value.len; i++) {
        unsigned digit = (unsigned)(value.data[i] - '0');
        if (digit <= 9 && *digits < UINT64_MAX / 10)
            *digits = 10 * *digits + digit;
        else if (value.data[i] == '.' && i && !*decimals && i + 1 < value.len)
            *decimals = value.len - i - 1;
        else
            return false;
    }
    return true;
}

bool skim_number(struct text value, double *number)
{
    /* The dividend and the divisor are exact doubles, so the quotient is what strtod would give. */
    uint64_t digits;
    size_t decimals;
    if (read_plain_decimal(value, &digits, &decimals) && digits <= (uint64_t)max_count) {
        *number = (double)(int64_t)digits / powers_of_ten[decimals];
        return true;
    }
    char spelling[MAX_NUMBER_BYTES];
    if (!value.len || value.len >= sizeof(spelling) ||
        skip_number(value.data, value.data + value.len) != value.data + value.len)
        return false;
    memcpy(spelling, value.data, value.len);
    spelling[value.len] = '\0';
    double parsed = strtod(spelling, NULL);
    if (!isfinite(parsed))
        return false;
    *number = parsed;
    return true;
}

int64_t skim_count(struct text value)
{
    int64_t count;
    double number;
    if (text_to_int(value, &count))
        return count >= 0 && count <= max_count ? count : -1;
    if (skim_number(value, &number) && number >= 0 && number <= (double)max_count &&
        number == floor(number))
        return (int64_t)number;
    return -1;
}

int64_t skim_nanoseconds(struct text value)
{
    /* A double cannot hold the nanoseconds of a Unix time. */
    uint64_t ns;
    size_t decimals;
    if (read_plain_decimal(value, &ns, &decimals) && decimals <= 9) {
        if (__builtin_mul_overflow(ns, (uint64_t)powers_of_ten[9 - decimals], &ns))
            return -1;
        return ns < UINT64_C(1) << 62 ? (int64_t)ns : -1;
    }
    double seconds;
    if (!skim_number(value, &seconds) || seconds < 0 || seconds * 1e9 >= 0x1p62)
        return -1;
    return llround(seconds * 1e9);
}

bool skim_hex(struct text value, void *bytes, size_t count)
{
    return skim_is_string(value) &&
           hex_decode(bytes, count, (struct text){value.data + 1, value.len - 2});
}
