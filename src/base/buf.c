#include "base/buf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_CAPACITY = 256,
    MAX_INT_DIGITS = 20
};

void buf_fini(struct buf *buf)
{
    free(buf->data);
    allowance_shrink(buf->allowance, buf->capacity, 0);
    *buf = BUF_WITHIN(buf->max_bytes, buf->allowance);
}

bool buf_grow(struct buf *buf, size_t extra)
{
    size_t max_bytes = buf->max_bytes;
    assert(max_bytes && max_bytes < SIZE_MAX / 2);
    if (extra > max_bytes - buf->len)
        buf_fail(buf, ERROR_TOO_LARGE);
    if (buf->error)
        return false;
    size_t capacity = buf->capacity ? 2 * buf->capacity : FIRST_CAPACITY;
    if (capacity <= buf->len + extra)
        capacity = buf->len + extra + 1;
    /* buf_reserve checks only the capacity, so that must not exceed the ceiling. */
    if (capacity > max_bytes)
        capacity = max_bytes + 1;
    if (!allowance_grow(buf->allowance, buf->capacity, capacity, 0)) {
        buf_fail(buf, ERROR_NO_ROOM);
        return false;
    }
    char *data = realloc(buf->data, capacity);
    if (!data) {
        allowance_shrink(buf->allowance, capacity, buf->capacity);
        buf_fail(buf, ERROR_NO_MEMORY);
        return false;
    }
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

/* Writes backwards from `end`, two digits for each division; returns where the digits start. */
static char *write_digits(char *end, uint64_t value)
{
#define ROW(tens) \
    tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
    static const char pairs[] =
        ROW("0") ROW("1") ROW("2") ROW("3") ROW("4") ROW("5") ROW("6") ROW("7") ROW("8") ROW("9");
    for (; value >= 100; value /= 100) {
        end -= 2;
        memcpy(end, pairs + 2 * (value % 100), 2);
    }
    *--end = (char)('0' + value % 10);
    if (value >= 10)
        *--end = (char)('0' + value / 10);
    return end;
}

/* Returns the magnitude. */
static uint64_t add_sign(struct buf *buf, int64_t value)
{
    if (value >= 0)
        return (uint64_t)value;
    buf_putc(buf, '-');
    return -(uint64_t)value;
}

void buf_add_int(struct buf *buf, int64_t value)
{
    char digits[MAX_INT_DIGITS];
    char *end = digits + sizeof(digits);
    char *start = write_digits(end, add_sign(buf, value));
    buf_add(buf, (struct text){start, (size_t)(end - start)});
}

void buf_add_seconds(struct buf *buf, int64_t ns)
{
    uint64_t magnitude = add_sign(buf, ns);
    buf_add_int(buf, (int64_t)(magnitude / SECOND_NS));

    char fraction[] = ".000000000";
    size_t len = sizeof(fraction) - 1;
    write_digits(fraction + len, magnitude % SECOND_NS);
    while (len > 2 && fraction[len - 1] == '0')
        len--;
    buf_add(buf, (struct text){fraction, len});
}

void buf_add_hex(struct buf *buf, const uint8_t *bytes, size_t count)
{
    if (buf_reserve(buf, 2 * count)) {
        hex_encode(buf->data + buf->len, bytes, count);
        buf->len += 2 * count;
    }
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    char *formatted;
    va_start(arguments, format);
    int len = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (len < 0) {
        buf_fail(buf, ERROR_NO_MEMORY);
        return;
    }
    buf_add(buf, (struct text){formatted, (size_t)len});
    free(formatted);
}

void buf_replace(struct buf *buf, struct text old, struct text new)
{
    size_t at = (size_t)(old.data - buf->data);
    if (new.len > old.len && !buf_reserve(buf, new.len - old.len))
        return;
    if (new.len != old.len)
        memmove(buf->data + at + new.len, buf->data + at + old.len, buf->len - at - old.len);
    memcpy(buf->data + at, new.data, new.len);
    buf->len = buf->len - old.len + new.len;
}

void buf_consume(struct buf *buf, size_t count)
{
    buf->len -= count;
    if (buf->len && count)
        memmove(buf->data, buf->data + count, buf->len);
}

char *buf_string(struct buf *buf)
{
    if (buf->error || !buf_reserve(buf, 0))
        return NULL;
    buf->data[buf->len] = '\0';
    return buf->data;
}

char *buf_take(struct buf *buf)
{
    char *string = buf_string(buf);
    if (string) {
        /* Callers often keep the string and account for its length, so free the spare capacity. */
        char *fitted = realloc(string, buf->len + 1);
        string = fitted ? fitted : string;
        buf->data = NULL;
    }
    buf_fini(buf);
    return string;
}
