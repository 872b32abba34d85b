/* Where a known engine would have listened, and how to move it from there. No I/O. */
#pragma once

#include "engines/command.h"

struct listen_place {
    char host[256]; /* without brackets */
    int port;
};

/* False, with the reason and the way out in `problem`, if the engine must be left where it is. */
MUST_CHECK bool relocation_check(const struct command *command, struct buf *problem);
/* False, with the same, if it cannot be known for sure. */
MUST_CHECK bool relocation_find(const struct command *command, struct listen_place *place,
                                struct buf *problem);
/* To this port on loopback. */
void relocation_apply(struct command *command, bool over_ipv6, int port);
