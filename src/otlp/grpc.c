#include "otlp/grpc.h"

#include <endian.h>

#include "base/gzip.h"

enum error grpc_frame(struct buf *out, struct text message, bool gzip)
{
    size_t start = out->len + GRPC_PREFIX_BYTES;
    buf_add(out, (struct text){(const char[GRPC_PREFIX_BYTES]){(char)gzip}, GRPC_PREFIX_BYTES});
    if (gzip)
        buf_fail(out, gzip_compress(out, message));
    else
        buf_add(out, message);
    uint32_t length = htobe32((uint32_t)(out->len - start));
    if (!out->error)
        memcpy(out->data + start - sizeof(length), &length, sizeof(length));
    return out->error;
}

int64_t grpc_stated_length(struct text body)
{
    uint32_t length;
    if (body.len < GRPC_PREFIX_BYTES)
        return UNKNOWN;
    memcpy(&length, body.data + 1, sizeof(length));
    return be32toh(length);
}

int64_t grpc_timeout_ns(struct text value)
{
    static const char units[] = {'n', 'u', 'm', 'S', 'M', 'H'};
    static const int64_t unit_ns[] = {1,         1000,           MILLISECOND_NS,
                                      SECOND_NS, 60 * SECOND_NS, 3600 * SECOND_NS};
    if (!value.len)
        return UNKNOWN;
    struct text digits = {value.data, value.len - 1};
    const char *unit = memchr(units, value.data[digits.len], sizeof(units));
    int64_t count, ns;
    if (!unit || !text_to_int(digits, &count) || count < 0)
        return UNKNOWN;
    if (__builtin_mul_overflow(count, unit_ns[unit - units], &ns))
        return UNKNOWN;
    return ns;
}
