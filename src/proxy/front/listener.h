/* Accepts connections, and turns them away when there is no room. */
#pragma once

#include "frontend.h"
#include "io/address.h"

struct listener {
    struct front *front;
    struct watch watch;
    struct timer pause;
    int reserve_fd; /* given up to accept and refuse a client when descriptors run out */
    int64_t quiet_until_ns;
};

/* Returns false with errno set. Call listener_fini either way. `shared` is as in address_listen. */
MUST_CHECK bool listener_open(struct listener *listener, struct front *front,
                              union address *address, bool shared);
/* Takes in the connections already made, then stops listening. */
void listener_close(struct listener *listener);
void listener_fini(struct listener *listener);
