/* Collects one JSON document of any size in bounded memory.
 *
 * A document is kept as it is until it passes CONDENSE_ABOVE_BYTES. From then on long strings
 * and arrays are shortened and deep containers emptied, which leaves well-formed JSON with the
 * fields that dialects read. */
#pragma once

#include "base/buf.h"

enum {
    CONDENSE_ABOVE_BYTES = 128 * 1024,
    CONDENSED_DEPTH = 7,
    CONDENSER_RETAINED_BYTES = 4096, /* at most, between documents */
};

struct condenser {
    struct buf kept;
    size_t max_string_bytes;
    bool condensing;
    bool delivered;  /* the document was handed on, so reset before adding more */
    bool lost_items; /* an array in the top two levels was shortened */

    size_t depth;
    size_t skipped_depth; /* output resumes when this container closes; else 0 */
    uint16_t commas[CONDENSED_DEPTH + 1];
    bool is_array[CONDENSED_DEPTH + 1];
    bool in_string;
    bool string_cut;
    bool after_backslash;
    uint8_t escape_digits_left;
    uint16_t escaped_unit; /* the value of the last character, if it was a \u escape */
    size_t string_bytes;
};

/* A string keeps at least its first `max_string_bytes` bytes, counted before unescaping. */
void condenser_init(struct condenser *condenser, size_t max_string_bytes);
void condenser_fini(struct condenser *condenser);
void condenser_add(struct condenser *condenser, struct text bytes);
/* The document, or absent if even condensed it did not fit. */
struct text condenser_text(const struct condenser *condenser);
void condenser_reset(struct condenser *condenser);
