#include "history/log/logged_spans.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/skim.h"

#define TAIL_BYTES (8 * MIB) /* about 4,000 lines */

static void read_tail(const char *path, struct buf *tail)
{
    struct stat about;
    if (!path || strcmp(path, "-") == 0 || stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    size_t len = MIN((size_t)about.st_size, TAIL_BYTES);
    if (buf_reserve(tail, len) &&
        pread(fd, tail->data, len, about.st_size - (off_t)len) == (ssize_t)len)
        tail->len = len;
    close(fd);
}

struct logged_spans logged_spans_read(const char *path)
{
    struct logged_spans logged = {BUF(TAIL_BYTES)};
    struct buf tail = BUF(2 * TAIL_BYTES);
    read_tail(path, &tail);
    for (struct text rest = buf_text(&tail); rest.data;) {
        struct span_id id;
        if (skim_hex(skim_member(text_split(&rest, '\n'), "span_id"), &id, sizeof(id)))
            buf_add(&logged.ids, (struct text){(const char *)&id, sizeof(id)});
    }
    buf_fini(&tail);
    return logged;
}

bool logged_spans_have(const struct logged_spans *logged, const struct span_id *id)
{
    for (size_t at = 0; at < logged->ids.len; at += sizeof(*id)) {
        if (memcmp(logged->ids.data + at, id, sizeof(*id)) == 0)
            return true;
    }
    return false;
}

void logged_spans_fini(struct logged_spans *logged)
{
    buf_fini(&logged->ids);
}
