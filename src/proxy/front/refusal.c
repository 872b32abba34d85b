#include "refusal.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include "http/fields.h"

void refusal_send(int fd, const struct failure *failure, struct text ids)
{
    struct buf fields = BUF(MAX_HEAD_BYTES), body = BUF(MAX_HEAD_BYTES), out = BUF(MAX_HEAD_BYTES);
    failure_write(failure, &fields, &body);
    buf_printf(&out, "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
               failure->status, MHD_get_reason_phrase_for((unsigned)failure->status), body.len);
    fields_write(&out, buf_text(&fields));
    fields_write(&out, ids);
    buf_puts(&out, "\r\n");
    buf_add(&out, buf_text(&body));
    if (!fields.error && !body.error && !out.error)
        send(fd, out.data, out.len, MSG_NOSIGNAL | MSG_DONTWAIT);
    buf_fini(&fields);
    buf_fini(&body);
    buf_fini(&out);
}
