#include "observe/condenser.h"

enum {
    OUTER_DEPTH = 2, /* choices, or a batch of replies */
    OUTER_ITEMS = 1024,
    INNER_ITEMS = 16,
    BASE_CEILING_BYTES = 1024 * 1024,
    CEILING_STRINGS = 8,
    UNICODE_ESCAPE_BYTES = 6,
};

void condenser_init(struct condenser *condenser, size_t max_string_bytes)
{
    *condenser = (struct condenser){
        .kept = BUF(BASE_CEILING_BYTES + CEILING_STRINGS * max_string_bytes),
        .max_string_bytes = max_string_bytes,
    };
}

void condenser_fini(struct condenser *condenser)
{
    buf_fini(&condenser->kept);
}

void condenser_reset(struct condenser *condenser)
{
    struct buf kept = condenser->kept;
    buf_clear(&kept);
    if (kept.capacity > CONDENSER_RETAINED_BYTES)
        buf_fini(&kept);
    condenser_init(condenser, condenser->max_string_bytes);
    condenser->kept = kept;
}

/* Each keeps_* advances the state by one byte and says whether that byte is output. */
static bool keeps_string_byte(struct condenser *condenser, char c)
{
    if (condenser->after_backslash) {
        condenser->after_backslash = false;
        condenser->escape_digits_left = c == 'u' ? 4 : 0;
    } else if (c == '"') {
        condenser->in_string = false;
        return !condenser->skipped_depth;
    } else if (condenser->escape_digits_left && c != '\\') {
        condenser->escape_digits_left--;
        condenser->escaped_unit =
            (uint16_t)(condenser->escaped_unit << 4 | (hex_digit_value(c) & 0xf));
    } else {
        /* A character may finish past the limit: the rest of its UTF-8, or of a surrogate pair. */
        bool continues_character =
            ((unsigned char)c & 0xc0) == 0x80 || (condenser->escaped_unit & 0xfc00) == 0xd800;
        if (condenser->string_bytes >=
            condenser->max_string_bytes + (continues_character ? UNICODE_ESCAPE_BYTES : 0))
            condenser->string_cut = true;
        condenser->escaped_unit = 0;
        condenser->after_backslash = c == '\\';
    }
    condenser->string_bytes++;
    return !condenser->skipped_depth && !condenser->string_cut;
}

static bool keeps_opener(struct condenser *condenser, char c)
{
    size_t depth = ++condenser->depth;
    if (condenser->skipped_depth)
        return false;
    if (depth > CONDENSED_DEPTH) {
        condenser->skipped_depth = depth;
    } else {
        condenser->is_array[depth] = c == '[';
        condenser->commas[depth] = 0;
    }
    return true;
}

static bool keeps_comma(struct condenser *condenser)
{
    size_t depth = condenser->depth;
    if (condenser->skipped_depth)
        return false;
    if (!condenser->is_array[depth])
        return true;
    condenser->commas[depth]++;
    if (condenser->commas[depth] < (depth <= OUTER_DEPTH ? OUTER_ITEMS : INNER_ITEMS))
        return true;
    condenser->skipped_depth = depth;
    condenser->lost_items |= depth <= OUTER_DEPTH;
    return false;
}

static bool keeps_structure_byte(struct condenser *condenser, char c)
{
    switch (c) {
    case '"':
        condenser->in_string = true;
        condenser->string_cut = false;
        condenser->string_bytes = 0;
        condenser->escape_digits_left = 0;
        condenser->escaped_unit = 0;
        break;
    case '{':
    case '[':
        return keeps_opener(condenser, c);
    case '}':
    case ']':
        if (condenser->skipped_depth == condenser->depth)
            condenser->skipped_depth = 0;
        if (condenser->depth)
            condenser->depth--;
        break;
    case ',':
        return keeps_comma(condenser);
    case ' ':
    case '\t':
    case '\r':
    case '\n':
        return false;
    default:
        break;
    }
    return !condenser->skipped_depth;
}

/* How many leading bytes are dropped without changing the state: the bulk of a large document. */
static size_t count_skippable(const struct condenser *condenser, struct text bytes)
{
    static const bool ends_string_run[256] = {['"'] = true, ['\\'] = true};
    static const bool ends_skipped_run[256] = {
        ['"'] = true, ['{'] = true, ['}'] = true, ['['] = true, [']'] = true};

    bool dropping = condenser->skipped_depth || (condenser->in_string && condenser->string_cut);
    if (!dropping || condenser->after_backslash)
        return 0;
    const bool *ends_run = condenser->in_string ? ends_string_run : ends_skipped_run;
    size_t count = 0;
    while (count < bytes.len && !ends_run[(unsigned char)bytes.data[count]])
        count++;
    return count;
}

static void condense(struct condenser *condenser, struct text bytes)
{
    while (!condenser->kept.error) {
        bytes = text_after(bytes, count_skippable(condenser, bytes));
        if (!bytes.len)
            return;
        char c = bytes.data[0];
        bytes = text_after(bytes, 1);
        bool is_kept;
        if (condenser->in_string)
            is_kept = keeps_string_byte(condenser, c);
        else
            is_kept = keeps_structure_byte(condenser, c);
        if (is_kept)
            buf_putc(&condenser->kept, c);
    }
}

void condenser_add(struct condenser *condenser, struct text bytes)
{
    if (!condenser->condensing && condenser->kept.len + bytes.len <= CONDENSE_ABOVE_BYTES) {
        buf_add(&condenser->kept, bytes);
        return;
    }
    if (!condenser->condensing) {
        struct buf verbatim = condenser->kept;
        condenser->kept = BUF_WITHIN(verbatim.max_bytes, verbatim.allowance);
        buf_fail(&condenser->kept, verbatim.error);
        condenser->condensing = true;
        condense(condenser, buf_text(&verbatim));
        buf_fini(&verbatim);
    }
    condense(condenser, bytes);
}

struct text condenser_text(const struct condenser *condenser)
{
    return condenser->kept.error ? NO_TEXT : buf_text(&condenser->kept);
}
