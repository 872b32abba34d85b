#include "direct_write.h"

#include <errno.h>

void direct_write_add_chunk(struct buf *pending, struct text bytes)
{
    char size_line[2 * sizeof(size_t) + 2];
    char *end = size_line + sizeof(size_line), *start = end;
    if (!bytes.len)
        return;
    *--start = '\n';
    *--start = '\r';
    for (size_t rest = bytes.len; rest; rest >>= 4)
        *--start = "0123456789abcdef"[rest & 15];
    buf_add(pending, (struct text){start, (size_t)(end - start)});
    buf_add(pending, bytes);
    buf_puts(pending, "\r\n");
}

bool direct_write_flush(struct client *client, struct buf *pending, bool more_follows)
{
    if (pending->len) {
        int flags = MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
        ssize_t sent = send(client->watch.fd, pending->data, pending->len, flags);
        if (sent < 0 && errno != EAGAIN)
            return false;
        if (sent > 0)
            buf_consume(pending, (size_t)sent);
    }
    return true;
}
