#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Loopback sockets and epoll. A failure would spoil the measurement, so it ends the program. */

_Noreturn void fail(const char *why);

/* Returns `result`, unless it is negative: then it reports errno and exits. */
int must(int result, const char *what);

void *must_allocate(uint64_t bytes);
long positive_argument(const char *text);
uint64_t now_ns(void);

/* Listens on that port, or if it is 0 on a free one, and stores its number. */
int net_listen(unsigned *port);
int net_accept(int listen_fd);
int net_connect(unsigned port);

/* Reads without waiting. After net_stamp_arrivals, `arrived_ns` is when the kernel got the last of
 * the bytes, however late they are read; otherwise it is 0. */
ssize_t net_receive(int fd, void *buffer, size_t size, int64_t *arrived_ns);
void net_stamp_arrivals(int fd);

void net_watch(int epoll_fd, int operation, int fd, uint32_t events, void *owner);
