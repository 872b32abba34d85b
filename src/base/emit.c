#include "base/emit.h"

#include <math.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>

static inline bool is_plain(char c)
{
    return (signed char)c >= ' ' && c != '"' && c != '\\';
}

/* Whether any of eight bytes is not plain. A subtraction can borrow from the next byte and flag it
 * wrongly, but only if its own byte is flagged rightly, so the answer is exact. */
static inline bool has_special(const char *at)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t word;
    memcpy(&word, at, sizeof(word));
    return (word | (word - ' ' * ones) | ((word ^ '"' * ones) - ones) |
            ((word ^ '\\' * ones) - ones)) &
           0x80 * ones;
}

static inline size_t plain_len(struct text text)
{
    const size_t step = sizeof(uint64_t);
    size_t len = 0;
    while (len + step <= text.len && !has_special(text.data + len))
        len += step;
    if (text.len >= step && len + step > text.len && !has_special(text.data + text.len - step))
        return text.len;
    while (len < text.len && is_plain(text.data[len]))
        len++;
    return len;
}

/* Writes the character that starts `text`; returns the bytes it used. */
static size_t emit_special(struct buf *out, struct text text)
{
    uint8_t first = (uint8_t)text.data[0];
    size_t len = text_char_len(text);
    if (len == 0) {
        buf_puts(out, "\xef\xbf\xbd");
        return 1;
    }
    if (len > 1) {
        buf_add(out, (struct text){text.data, len});
    } else if (first == '\n') {
        buf_puts(out, "\\n");
    } else if (first < ' ') {
        buf_puts(out, "\\u00");
        buf_add_hex(out, &first, 1);
    } else {
        buf_putc(out, '\\');
        buf_putc(out, (char)first);
    }
    return len;
}

void emit_string(struct buf *out, struct text text)
{
    if (!text.data) {
        buf_puts(out, "null");
        return;
    }
    if (plain_len(text) == text.len && buf_reserve(out, text.len + 2)) {
        char *at = out->data + out->len;
        at[0] = at[text.len + 1] = '"';
        out->len += text.len + 2;
        memcpy(at + 1, text.data, text.len);
        return;
    }
    buf_putc(out, '"');
    while (text.len) {
        size_t plain = plain_len(text);
        buf_add(out, (struct text){text.data, plain});
        text = text_after(text, plain);
        if (text.len)
            text = text_after(text, emit_special(out, text));
    }
    buf_putc(out, '"');
}

/* True for most measured times, which fifteen digits cannot hold. That takes printf and strtod far
 * longer to find. Within this range the scale is exact, so the quotient is what strtod gives. */
static bool needs_all_digits(double value)
{
    if (!(value >= 1e-8 && value < 1e6))
        return false;
    double scale = 1e9;
    while (value * scale < 1e14)
        scale *= 10;
    return rint(value * scale) / scale != value;
}

void emit_double(struct buf *out, double value)
{
    /* Most are whole numbers or whole nanoseconds, which can be written without printf. */
    int64_t whole = value > 0 && value < 1e15 ? (int64_t)value : -1;
    int64_t ns = value >= 1e-4 && value < 1e6 ? (int64_t)(value * 1e9 + 0.5) : -1;
    if (whole > 0 && (double)whole == value) {
        buf_add_int(out, whole);
        return;
    }
    if (ns > 0 && seconds_of(ns) == value) {
        buf_add_seconds(out, ns);
        return;
    }
    char digits[32] = "null";
    if (needs_all_digits(value)) {
        snprintf(digits, sizeof(digits), "%.17g", value);
    } else if (isfinite(value)) {
        snprintf(digits, sizeof(digits), "%.15g", value);
        if (strtod(digits, NULL) != value)
            snprintf(digits, sizeof(digits), "%.17g", value);
    }
    buf_puts(out, digits);
}

void emit_count(struct buf *out, int64_t count)
{
    if (count == UNKNOWN)
        buf_puts(out, "null");
    else
        buf_add_int(out, count);
}

void emit_seconds(struct buf *out, int64_t ns)
{
    if (ns == UNKNOWN)
        buf_puts(out, "null");
    else
        buf_add_seconds(out, ns);
}

void emit_hex(struct buf *out, const void *bytes, size_t count)
{
    buf_putc(out, '"');
    buf_add_hex(out, bytes, count);
    buf_putc(out, '"');
}

void emit_base64(struct buf *out, struct text bytes)
{
    size_t len = (bytes.len + 2) / 3 * 4;
    buf_putc(out, '"');
    if (buf_reserve(out, len) &&
        b64_ntop((const unsigned char *)bytes.data, bytes.len, out->data + out->len, len + 1) > 0)
        out->len += len;
    buf_putc(out, '"');
}
