#include "log_stream.h"

#include <stdlib.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

/* JSON text never has the first of these bytes, which is a control character. */
#define GZIP_MAGIC TEXT("\x1f\x8b\x08")

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

enum log_stream_part {
    PART_PLAIN,
    PART_GZIP,
    PART_AFTER_GZIP, /* a gzip member has just ended, and the next may go on with its line */
};

struct log_stream {
    int fd;
    off_t offset;
    bool at_end_of_file;
    bool is_mid_line;
    enum log_stream_part part;
    z_stream inflater;
    struct text unread; /* within `input` */
    char input[LOG_STREAM_READ_BYTES];
};

struct log_stream *log_stream_new(int fd)
{
    struct log_stream *stream = calloc(1, sizeof(*stream));
    if (!stream)
        return NULL;
    stream->fd = fd;
    stream->unread.data = stream->input;
    if (inflateInit2(&stream->inflater, GZIP_WINDOW_BITS) == Z_OK)
        return stream;
    free(stream);
    return NULL;
}

void log_stream_free(struct log_stream *stream)
{
    if (stream)
        inflateEnd(&stream->inflater);
    free(stream);
}

off_t log_stream_offset(const struct log_stream *stream)
{
    return stream->offset;
}

/* Reads until it is clear whether gzip data comes next. False with errno. */
static bool fill_input(struct log_stream *stream)
{
    struct text *unread = &stream->unread;
    while (unread->len < GZIP_MAGIC.len && !stream->at_end_of_file) {
        unread->data = memmove(stream->input, unread->data, unread->len);
        ssize_t got =
            read(stream->fd, stream->input + unread->len, sizeof(stream->input) - unread->len);
        if (got < 0)
            return false;
        unread->len += (size_t)got;
        stream->offset += got;
        stream->at_end_of_file = got == 0;
    }
    return true;
}

/* Stops before the next byte that may start gzip data. */
static void copy_plain(struct log_stream *stream, struct buf *out)
{
    struct text plain = stream->unread;
    const char *stop = memchr(plain.data + 1, GZIP_MAGIC.data[0], plain.len - 1);
    if (stop)
        plain.len = (size_t)(stop - plain.data);
    buf_add(out, plain);
    stream->unread = text_after(stream->unread, plain.len);
}

static enum log_stream_status inflate_some(struct log_stream *stream, struct buf *out)
{
    z_stream *inflater = &stream->inflater;
    inflater->next_in = (const Bytef *)stream->unread.data;
    inflater->avail_in = (uInt)stream->unread.len;
    inflater->next_out = (Bytef *)out->data + out->len;
    inflater->avail_out = LOG_STREAM_READ_BYTES;
    int result = inflate(inflater, Z_NO_FLUSH);
    stream->unread = text_after(stream->unread, stream->unread.len - inflater->avail_in);
    out->len += LOG_STREAM_READ_BYTES - inflater->avail_out;
    switch (result) {
    case Z_STREAM_END:
        inflateReset(inflater);
        stream->part = PART_AFTER_GZIP;
        return LOG_STREAM_MORE;
    case Z_OK:
        return LOG_STREAM_MORE;
    case Z_BUF_ERROR: /* it has room for output, so it needs more input, and there is none */
        return LOG_STREAM_CUT_SHORT;
    case Z_MEM_ERROR:
        return LOG_STREAM_NO_MEMORY;
    default:
        return LOG_STREAM_DAMAGED;
    }
}

static enum log_stream_status read_part(struct log_stream *stream, struct buf *out)
{
    if (stream->part == PART_GZIP)
        return inflate_some(stream, out);
    if (!stream->unread.len)
        return LOG_STREAM_END;

    bool was_plain = stream->part == PART_PLAIN;
    bool is_plain = !text_starts_with(stream->unread, GZIP_MAGIC);
    stream->part = is_plain ? PART_PLAIN : PART_GZIP;
    if (is_plain != was_plain && stream->is_mid_line)
        buf_putc(out, '\n');
    else if (is_plain)
        copy_plain(stream, out);
    return LOG_STREAM_MORE;
}

enum log_stream_status log_stream_read(struct log_stream *stream, struct buf *out)
{
    if (!buf_reserve(out, LOG_STREAM_READ_BYTES))
        return LOG_STREAM_NO_MEMORY;
    if (!fill_input(stream))
        return LOG_STREAM_UNREADABLE;
    size_t len_before = out->len;
    enum log_stream_status status = read_part(stream, out);
    if (out->len > len_before)
        stream->is_mid_line = out->data[out->len - 1] != '\n';
    return status;
}
