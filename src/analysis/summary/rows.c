/* A row is its size in one byte, its fields, then the path of its cache miss.
 *
 * Nearly every number is a whole count of tokens or nanoseconds. Such a field is that count shifted
 * left by three bits, which hold its length in bytes. Any other starts with one of two tags. */
#include "analysis/summary/rows.h"

#include <endian.h>
#include <stdlib.h>

enum {
    LENGTH_BITS = 3,
    LENGTH_MASK = (1 << LENGTH_BITS) - 1,
    TAG_UNKNOWN = 0,
    TAG_DOUBLE = sizeof(double), /* a tag is the number of bytes that follow it */
    MAX_ROW_BYTES = 1 + FIELD_COUNT * (1 + sizeof(double)) + MAX_MISS_PATH_BYTES,
    SLACK_BYTES = sizeof(uint64_t), /* fields are read a word at a time */

    FLAG_FAILED = 1,
    FLAG_CANCELLED = 2,
    REASON_SHIFT = 2,
};

_Static_assert(MAX_ROW_BYTES <= UINT8_MAX, "a row's size is one byte");

static double scale_of(unsigned field)
{
    bool is_time = field < SUMMARISED_COUNT
                       ? measure_is_time(field)
                       : field == FIELD_DURATION || field == FIELD_MISS_SECONDS;
    return is_time ? 1e9 : 1;
}

static uint8_t *pack(uint8_t *at, double value, double scale)
{
    double scaled = value * scale + 0.5;
    int64_t whole = scaled >= 0 && scaled < 0x1p53 ? (int64_t)scaled : 0;
    if ((double)whole / scale != value) {
        *at++ = isnan(value) ? TAG_UNKNOWN : TAG_DOUBLE;
        return isnan(value) ? at : mempcpy(at, &value, sizeof(value));
    }
    uint64_t word = (uint64_t)whole << LENGTH_BITS;
    unsigned len = (unsigned)(71 - __builtin_clzll(word | 1)) / 8;
    word = htole64(word | len);
    memcpy(at, &word, sizeof(word));
    return at + len;
}

static const uint8_t *skip(const uint8_t *at)
{
    return at + (*at & LENGTH_MASK ? *at & LENGTH_MASK : 1 + *at);
}

static double unpack(const uint8_t *at, double scale)
{
    double value = NAN;
    uint64_t word;
    if (*at == TAG_DOUBLE)
        memcpy(&value, at + 1, sizeof(value));
    if (!(*at & LENGTH_MASK))
        return value;
    memcpy(&word, at, sizeof(word));
    word = le64toh(word) & ((UINT64_C(1) << 8 * (*at & LENGTH_MASK)) - 1);
    return (double)(int64_t)(word >> LENGTH_BITS) / scale;
}

/* By a quarter, since thousands of these may grow side by side. */
static bool make_room(struct rows *rows, size_t extra)
{
    size_t needed = rows->len + extra + SLACK_BYTES;
    if (needed <= rows->capacity)
        return true;
    size_t capacity = needed + rows->len / 4;
    uint8_t *bytes = realloc(rows->bytes, capacity);
    if (!bytes)
        return false;
    rows->bytes = bytes;
    rows->capacity = capacity;
    return true;
}

bool rows_add(struct rows *rows, const struct summary_row *row)
{
    bool missed = reason_is_miss(row->miss.reason);
    double fields[FIELD_COUNT] = {
        [FIELD_INPUT_TOKENS] = row->failed ? NAN : row->input_tokens,
        [FIELD_CONCURRENCY] = row->concurrency,
        [FIELD_ARRIVAL] = row->arrival_s,
        [FIELD_DURATION] = row->duration_s,
        [FIELD_MISSED_TOKENS] = row->miss.missed_tokens,
        [FIELD_MISS_SECONDS] = missed ? row->miss.seconds : NAN,
        [FIELD_MISS_OFFSET] = missed ? (double)row->miss.offset : NAN,
        [FIELD_FLAGS] = (row->failed ? FLAG_FAILED : 0U) | (row->cancelled ? FLAG_CANCELLED : 0U) |
                        (unsigned)row->miss.reason << REASON_SHIFT,
    };
    for (enum measure measure = 0; measure < SUMMARISED_COUNT; measure++)
        fields[measure] = row->failed ? NAN : row->values[measure];

    uint8_t packed[MAX_ROW_BYTES + SLACK_BYTES] = {0}, *at = packed + 1;
#pragma GCC unroll 32 /* so that each scale is a constant */
    for (unsigned field = 0; field < FIELD_COUNT; field++)
        at = pack(at, fields[field], scale_of(field));
    if (missed)
        at = mempcpy(at, row->miss.at, strlen(row->miss.at));
    packed[0] = (uint8_t)(at - packed);
    if (!make_room(rows, packed[0]))
        return false;
    memcpy(rows->bytes + rows->len, packed, (size_t)packed[0] + SLACK_BYTES);
    rows->len += packed[0];
    rows->count++;
    return true;
}

void rows_fini(struct rows *rows)
{
    free(rows->bytes);
    *rows = (struct rows){0};
}

size_t row_set_count(struct row_set set)
{
    size_t count = 0;
    for (size_t i = 0; i < set.part_count; i++)
        count += set.parts[i]->count;
    return count;
}

bool row_set_sample(struct row_set set, unsigned field, struct sample *sample)
{
    *sample = (struct sample){reallocarray(NULL, row_set_count(set) + 1, sizeof(double)), 0};
    for (struct row_cursor cursor = {.left = set}; sample->values && row_next(&cursor);) {
        double value = row_field(&cursor, field);
        if (!isnan(value))
            sample->values[sample->count++] = value;
    }
    return sample->values != NULL;
}

bool row_next(struct row_cursor *cursor)
{
    while (cursor->next == cursor->end) {
        if (!cursor->left.part_count)
            return false;
        const struct rows *rows = *cursor->left.parts++;
        cursor->left.part_count--;
        cursor->next = rows->bytes;
        cursor->end = rows->len ? rows->bytes + rows->len : rows->bytes;
    }
    cursor->row = cursor->next;
    cursor->next += *cursor->row;
    return true;
}

double row_field(const struct row_cursor *cursor, unsigned field)
{
    const uint8_t *at = cursor->row + 1;
    for (unsigned i = 0; i < field; i++)
        at = skip(at);
    return unpack(at, scale_of(field));
}

void row_unpack(const struct row_cursor *cursor, struct summary_row *row)
{
    double fields[FIELD_COUNT];
    const uint8_t *at = cursor->row + 1;
#pragma GCC unroll 32
    for (unsigned field = 0; field < FIELD_COUNT; field++, at = skip(at))
        fields[field] = unpack(at, scale_of(field));
    unsigned flags = (unsigned)fields[FIELD_FLAGS];
    double offset = fields[FIELD_MISS_OFFSET];
    *row = (struct summary_row){
        .input_tokens = fields[FIELD_INPUT_TOKENS],
        .concurrency = fields[FIELD_CONCURRENCY],
        .arrival_s = fields[FIELD_ARRIVAL],
        .duration_s = fields[FIELD_DURATION],
        .failed = flags & FLAG_FAILED,
        .cancelled = flags & FLAG_CANCELLED,
        .miss = {.reason = flags >> REASON_SHIFT,
                 .offset = isnan(offset) ? UNKNOWN : (int64_t)offset,
                 .missed_tokens = fields[FIELD_MISSED_TOKENS],
                 .seconds = fields[FIELD_MISS_SECONDS]},
    };
    memcpy(row->values, fields, sizeof(row->values));
    memcpy(row->miss.at, at, (size_t)(cursor->next - at));
}
