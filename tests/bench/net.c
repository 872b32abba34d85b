#include "net.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

void fail(const char *why)
{
    errx(1, "%s", why);
}

int must(int result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

void *must_allocate(uint64_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fail("out of memory");
    return memory;
}

long positive_argument(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value <= 0)
        errx(2, "\"%s\" is not a positive integer", text);
    return value;
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct sockaddr_in loopback(unsigned port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Closes with a reset: thousands of sockets in TIME_WAIT would use up the next round's ports.
 * Accepted sockets inherit both options. */
static int open_socket(void)
{
    int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct linger reset = {.l_onoff = 1};
    must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)), "SO_LINGER");
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "TCP_NODELAY");
    return fd;
}

int net_listen(unsigned *port)
{
    int fd = open_socket();
    struct sockaddr_in address = loopback(*port);
    socklen_t length = sizeof(address);
    must(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)), "SO_REUSEADDR");
    must(bind(fd, (struct sockaddr *)&address, length), "bind");
    must(listen(fd, SOMAXCONN), "listen");
    must(getsockname(fd, (struct sockaddr *)&address, &length), "getsockname");
    *port = ntohs(address.sin_port);
    return fd;
}

int net_accept(int listen_fd)
{
    return must(accept(listen_fd, NULL, NULL), "accept");
}

int net_connect(unsigned port)
{
    int fd = open_socket();
    struct sockaddr_in address = loopback(port);
    must(connect(fd, (struct sockaddr *)&address, sizeof(address)), "connect");
    return fd;
}

ssize_t net_receive(int fd, void *buffer, size_t size, int64_t *arrived_ns)
{
    struct timespec at = {0};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(at))];
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT);
    if (length > 0 && message.msg_controllen)
        memcpy(&at, CMSG_DATA((struct cmsghdr *)control), sizeof(at));
    *arrived_ns = at.tv_sec * 1000000000 + at.tv_nsec;
    return length;
}

void net_stamp_arrivals(int fd)
{
    must(setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int)), "SO_TIMESTAMPNS");
}

void net_watch(int epoll_fd, int operation, int fd, uint32_t events, void *owner)
{
    struct epoll_event event = {.events = events, .data.ptr = owner};
    must(epoll_ctl(epoll_fd, operation, fd, &event), "epoll_ctl");
}
