/* Writes JSON. emit_key and emit_item write the comma before a value where one is needed. They are
 * inline, so that a literal key becomes a copy of constant length. */
#pragma once

#include "base/buf.h"

#define EMIT_INLINE static inline __attribute__((always_inline))

/* Quoted and escaped; bytes that are not UTF-8 become U+FFFD. Absent text is null. */
void emit_string(struct buf *out, struct text text);
/* Enough digits to read back as the same number; null if not finite. */
void emit_double(struct buf *out, double value);
/* These two write null for UNKNOWN. */
void emit_count(struct buf *out, int64_t count);
void emit_seconds(struct buf *out, int64_t ns);
/* Both are quoted. */
void emit_base64(struct buf *out, struct text bytes);
void emit_hex(struct buf *out, const void *bytes, size_t count);

EMIT_INLINE void emit_bool(struct buf *out, bool value)
{
    buf_add(out, value ? TEXT("true") : TEXT("false"));
}

/* Comes before each element of an array. Like emit_key, it returns `out` for the value. */
EMIT_INLINE struct buf *emit_item(struct buf *out)
{
    if (out->len && out->data[out->len - 1] != '{' && out->data[out->len - 1] != '[')
        buf_putc(out, ',');
    return out;
}

/* `key` needs no escaping. */
EMIT_INLINE struct buf *emit_key(struct buf *out, const char *key)
{
    size_t len = strlen(key);
    if (buf_reserve(emit_item(out), len + 3)) {
        char *at = mempcpy(out->data + out->len, "\"", 1);
        at = mempcpy(at, key, len);
        at = mempcpy(at, "\":", 2);
        out->len = (size_t)(at - out->data);
    }
    return out;
}
