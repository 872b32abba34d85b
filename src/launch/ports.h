/* The ports on either side of tracecar. */
#pragma once

#include <stdbool.h>

/* A free port on 127.0.0.1 that nothing will take by chance while the engine loads, or -1 with
 * errno set. Other tracecars leave it alone while `claim_fd` is open. */
int ports_claim(int *claim_fd);

/* Whether this host has addresses other than loopback, and none of them is of that family. */
bool ports_lack_family(int family);
/* Whether a listener on [::] can be had, and takes IPv4 too. */
bool ports_have_dual_stack(void);
/* Whether something listens there already. */
bool ports_in_use(const char *host, int port);
