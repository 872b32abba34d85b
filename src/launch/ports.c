#include "ports.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "io/address.h"
#include "io/random.h"

/* Below those that the kernel hands out, PyTorch's 29500 and SGLang's 30000. SGLang also derives
 * higher ports from its own. */
enum {
    FIRST_PORT = 20000,
    PORT_COUNT = 9000,
    ATTEMPTS = 100,
};

/* Reserves the port among tracecars by binding an abstract socket name, which like a port belongs
 * to the network namespace. Binding the port itself would block an engine without SO_REUSEADDR. */
static bool claim(int fd, int port)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "tracecar-port-%d", port);
    return bind(fd, (struct sockaddr *)&name, sizeof(name)) == 0;
}

static bool is_free(int port)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
    if (fd >= 0)
        close(fd);
    return bound;
}

int ports_claim(int *claim_fd)
{
    *claim_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (int i = 0; i < ATTEMPTS && *claim_fd >= 0; i++) {
        uint32_t draw;
        random_fill(&draw, sizeof(draw));
        int port = FIRST_PORT + (int)(draw % PORT_COUNT);
        if (is_free(port) && claim(*claim_fd, port))
            return port;
    }
    return -1;
}

bool ports_in_use(const char *host, int port)
{
    union address address;
    char text[NI_MAXHOST];
    snprintf(text, sizeof(text), "[%s]:%d", host, port);
    if (!address_parse(&address, text))
        return false;
    int fd = address_listen(&address, false);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno == EADDRINUSE;
}

bool ports_have_dual_stack(void)
{
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0), only_v6 = 1;
    if (fd < 0)
        return false;
    getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only_v6, &(socklen_t){sizeof(only_v6)});
    close(fd);
    return !only_v6;
}

bool ports_lack_family(int family)
{
    union address own[MAX_OWN_ADDRESSES];
    size_t count = address_list_own(own, MAX_OWN_ADDRESSES);
    for (size_t i = 0; i < count; i++) {
        if (own[i].any.sa_family == family)
            return false;
    }
    return count > 0;
}
