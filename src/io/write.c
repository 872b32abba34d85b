#include "io/write.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

size_t write_all(int fd, struct text bytes)
{
    size_t done = 0;
    while (done < bytes.len) {
        ssize_t written = write(fd, bytes.data + done, bytes.len - done);
        if (written > 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}
