/* The text of a file that is plain, gzipped, or any sequence of the two, as `cat log.1.gz log`
 * makes. zlib's gzread cannot do this: it silently drops whatever follows the gzip data. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

enum log_stream_status {
    LOG_STREAM_MORE,
    LOG_STREAM_END,
    LOG_STREAM_CUT_SHORT, /* it ended inside gzip data */
    LOG_STREAM_DAMAGED,
    LOG_STREAM_UNREADABLE, /* errno says why */
    LOG_STREAM_NO_MEMORY,
};

#define LOG_STREAM_READ_BYTES (256 * KIB)

/* Borrows `fd`. NULL if memory ran out. */
struct log_stream *log_stream_new(int fd);
/* Accepts NULL. */
void log_stream_free(struct log_stream *stream);

/* Appends up to LOG_STREAM_READ_BYTES, and perhaps nothing. It may do so with any status. A line
 * always ends where plain text and gzip data meet. */
enum log_stream_status log_stream_read(struct log_stream *stream, struct buf *out);
/* How much of the file has been read. */
off_t log_stream_offset(const struct log_stream *stream);
