/* Listening addresses: parsing, printing and binding. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

enum {
    ADDRESS_TEXT_BYTES = INET6_ADDRSTRLEN + sizeof("[]:65535"),
    MAX_OWN_ADDRESSES = 64,
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* HOST:PORT, [IPV6]:PORT, or :PORT for every interface. */
bool address_parse(union address *address, const char *text);
void address_format(const union address *address, char text[ADDRESS_TEXT_BYTES]);
/* The same, but one that listens on every interface is given as loopback. */
void address_format_reachable(union address address, char text[ADDRESS_TEXT_BYTES]);
void address_format_host(const struct sockaddr *address, char host[INET6_ADDRSTRLEN]);
/* A socket that takes both families shows IPv4 addresses as ::ffff:A.B.C.D. This undoes that. */
union address address_unmapped(const union address *address);
bool address_is_loopback(const union address *address);
bool address_same_host(const union address *a, const union address *b);

/* Returns a non-blocking listening socket, or -1 with errno set. Port 0 in `address` is replaced
 * by the one chosen. With `shared`, sibling sockets may listen on the same port. */
int address_listen(union address *address, bool shared);

/* This host's addresses, other than loopback and IPv6's link-local ones. Returns how many. */
size_t address_list_own(union address *addresses, size_t max_count);
/* Binds a socket that has yet to connect to one of those. `last` is tried first, and gets the one
 * that worked; it may be zeroed. False with errno. */
bool address_bind_own(int fd, int family, union address *last);
