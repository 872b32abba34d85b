#include "io/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

enum {
    BACKLOG = 65535
};

bool address_parse(union address *address, const char *text)
{
    const char *colon = strrchr(text, ':');
    int64_t port;
    if (!colon || !text_to_int(text_of(colon + 1), &port) || port < 0 || port > UINT16_MAX)
        return false;

    struct text name = {text, (size_t)(colon - text)};
    if (name.len >= 2 && text[0] == '[' && colon[-1] == ']')
        name = (struct text){text + 1, name.len - 2};
    if (!name.len)
        name = TEXT("0.0.0.0");
    if (text_is_nocase(name, "localhost"))
        name = TEXT("127.0.0.1");
    char host[NI_MAXHOST];
    snprintf(host, sizeof(host), "%.*s", (int)name.len, name.data);

    struct addrinfo *found;
    if (getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return false;
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

void address_format_host(const struct sockaddr *address, char host[INET6_ADDRSTRLEN])
{
    const void *bytes = &((const struct sockaddr_in *)address)->sin_addr;
    if (address->sa_family == AF_INET6)
        bytes = &((const struct sockaddr_in6 *)address)->sin6_addr;
    if (!inet_ntop(address->sa_family, bytes, host, INET6_ADDRSTRLEN))
        host[0] = '\0';
}

void address_format(const union address *address, char text[ADDRESS_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN];
    address_format_host(&address->any, host);
    if (address->any.sa_family == AF_INET6)
        snprintf(text, ADDRESS_TEXT_BYTES, "[%s]:%hu", host, ntohs(address->v6.sin6_port));
    else
        snprintf(text, ADDRESS_TEXT_BYTES, "%s:%hu", host, ntohs(address->v4.sin_port));
}

bool address_same_host(const union address *a, const union address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

union address address_unmapped(const union address *address)
{
    if (address->any.sa_family != AF_INET6)
        return (union address){.v4 = address->v4};
    if (!IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
        return (union address){.v6 = address->v6};
    struct in_addr host = {address->v6.sin6_addr.s6_addr32[3]};
    return (union address){.v4 = {AF_INET, address->v6.sin6_port, host, {0}}};
}

bool address_is_loopback(const union address *address)
{
    union address plain = address_unmapped(address);
    if (plain.any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&plain.v6.sin6_addr);
    return ntohl(plain.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool enable(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

static socklen_t length_of(const union address *address)
{
    return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

int address_listen(union address *address, bool shared)
{
    socklen_t len = length_of(address);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    /* Accepted sockets inherit TCP_NODELAY and SO_KEEPALIVE. */
    if (enable(fd, SOL_SOCKET, SO_REUSEADDR) && enable(fd, IPPROTO_TCP, TCP_NODELAY) &&
        enable(fd, SOL_SOCKET, SO_KEEPALIVE) && (!shared || enable(fd, SOL_SOCKET, SO_REUSEPORT)) &&
        bind(fd, &address->any, len) == 0 && listen(fd, BACKLOG) == 0 &&
        getsockname(fd, &address->any, &len) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool is_reachable_from_outside(const union address *address)
{
    if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
        return false;
    return (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6) &&
           !address_is_loopback(address);
}

size_t address_list_own(union address *addresses, size_t max_count)
{
    struct ifaddrs *all;
    size_t count = 0;
    if (getifaddrs(&all) != 0)
        return 0;
    for (const struct ifaddrs *one = all; one && count < max_count; one = one->ifa_next) {
        const union address *address = (const void *)one->ifa_addr;
        if (address && is_reachable_from_outside(address))
            addresses[count++] = address_unmapped(address);
    }
    freeifaddrs(all);
    return count;
}

static bool bind_if_of_family(int fd, int family, const union address *address)
{
    return address->any.sa_family == family && bind(fd, &address->any, length_of(address)) == 0;
}

bool address_bind_own(int fd, int family, union address *last)
{
    /* Leaves the port to connect(), which can share one among peers. */
    enable(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT);
    if (bind_if_of_family(fd, family, last))
        return true;
    union address own[MAX_OWN_ADDRESSES];
    for (size_t i = 0, count = address_list_own(own, MAX_OWN_ADDRESSES); i < count; i++) {
        if (bind_if_of_family(fd, family, &own[i])) {
            *last = own[i];
            return true;
        }
    }
    errno = EADDRNOTAVAIL;
    return false;
}

void address_format_reachable(union address address, char text[ADDRESS_TEXT_BYTES])
{
    if (address.any.sa_family == AF_INET && address.v4.sin_addr.s_addr == INADDR_ANY)
        address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr))
        address.v6.sin6_addr = in6addr_loopback;
    address_format(&address, text);
}
