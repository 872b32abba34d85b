#include "base/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW = 16 + MAX_WBITS,
    STEP_BYTES = 16 * 1024
};

/* Runs `step`, which is deflate or inflate, until the input ends. Input that is left at
 * Z_STREAM_END is the next member of a gzip file. */
static enum error run_to_end(z_stream *stream, int (*step)(z_stream *, int), int flush,
                             struct buf *out)
{
    for (;;) {
        char piece[STEP_BYTES];
        stream->next_out = (Bytef *)piece;
        stream->avail_out = sizeof(piece);
        int status = step(stream, flush);
        buf_add(out, (struct text){piece, sizeof(piece) - stream->avail_out});
        if (out->error || (status == Z_STREAM_END && !stream->avail_in))
            return out->error;
        if (status == Z_STREAM_END)
            inflateReset(stream);
        else if (status != Z_OK)
            return status == Z_MEM_ERROR ? ERROR_NO_MEMORY : ERROR_CORRUPT;
    }
}

enum error gzip_compress(struct buf *out, struct text plain)
{
    z_stream stream = {.next_in = (const Bytef *)plain.data, .avail_in = (uInt)plain.len};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return ERROR_NO_MEMORY;
    enum error error = run_to_end(&stream, deflate, Z_FINISH, out);
    deflateEnd(&stream);
    return error;
}

static enum error inflate_whole(struct buf *out, struct text packed, int window)
{
    z_stream stream = {.next_in = (const Bytef *)packed.data, .avail_in = (uInt)packed.len};
    if (inflateInit2(&stream, window) != Z_OK)
        return ERROR_NO_MEMORY;
    enum error error = run_to_end(&stream, inflate, Z_NO_FLUSH, out);
    inflateEnd(&stream);
    return error;
}

enum error gzip_inflate(struct buf *out, struct text packed)
{
    return inflate_whole(out, packed, GZIP_WINDOW);
}

enum error zlib_inflate(struct buf *out, struct text packed)
{
    return inflate_whole(out, packed, MAX_WBITS);
}
