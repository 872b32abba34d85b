/* A growing byte buffer with a ceiling. The first append that does not fit, or finds no memory,
 * sets `error`, which stays set. So a writer appends freely, and checks once at the end. */
#pragma once

#include "base/allowance.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

struct buf {
    char *data;
    size_t len;
    size_t capacity;
    size_t max_bytes;
    struct allowance *allowance; /* which its capacity counts against, or NULL */
    enum error error;
};

/* Every buffer starts as this. A zeroed one may be read or given to buf_fini, but not written. */
#define BUF(ceiling) ((struct buf){.max_bytes = (ceiling)})
#define BUF_WITHIN(ceiling, shared) ((struct buf){.max_bytes = (ceiling), .allowance = (shared)})

/* Frees the contents. The buffer keeps its limits, and can be used again. */
void buf_fini(struct buf *buf);
MUST_CHECK bool buf_grow(struct buf *buf, size_t extra);

/* Makes room for `extra` more bytes and a NUL, or sets the error. */
MUST_CHECK static inline bool buf_reserve(struct buf *buf, size_t extra)
{
    return extra < buf->capacity - buf->len || buf_grow(buf, extra);
}

/* Sets the error, for a writer that failed elsewhere. The first error stays, and NO_ERROR does
 * nothing. */
static inline void buf_fail(struct buf *buf, enum error error)
{
    if (!buf->error)
        buf->error = error;
}

static inline void buf_add(struct buf *buf, struct text text)
{
    if (text.len && buf_reserve(buf, text.len)) {
        memcpy(buf->data + buf->len, text.data, text.len);
        buf->len += text.len;
    }
}

static inline void buf_puts(struct buf *buf, const char *string)
{
    buf_add(buf, text_of(string));
}

static inline void buf_putc(struct buf *buf, char c)
{
    if (buf_reserve(buf, 1))
        buf->data[buf->len++] = c;
}

static inline struct text buf_text(const struct buf *buf)
{
    return (struct text){buf->data ? buf->data : "", buf->len};
}

static inline void buf_clear(struct buf *buf)
{
    buf->len = 0;
    buf->error = NO_ERROR;
}

void buf_add_int(struct buf *buf, int64_t value);
void buf_add_hex(struct buf *buf, const uint8_t *bytes, size_t count);
/* Nanoseconds as an exact decimal number of seconds. */
void buf_add_seconds(struct buf *buf, int64_t ns);
void buf_printf(struct buf *buf, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `old` lies inside the buffer, and `new` does not. */
void buf_replace(struct buf *buf, struct text old, struct text new);
/* Removes the first `count` bytes. */
void buf_consume(struct buf *buf, size_t count);
/* The contents with a NUL after them, still owned by `buf`; NULL if it failed. */
MUST_CHECK char *buf_string(struct buf *buf);
/* The same, but the caller frees them, and `buf` is left empty. */
MUST_CHECK char *buf_take(struct buf *buf);
