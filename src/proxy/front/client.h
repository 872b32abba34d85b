/* One client connection. A suspended connection gets no events and no timeouts from
 * libmicrohttpd, so the socket is also watched here, and all deadlines are kept here. */
#pragma once

#include <microhttpd.h>
#include <netinet/in.h>

#include "front.h"

enum awaited {
    AWAIT_NOTHING,
    AWAIT_FIRST_REQUEST,
    AWAIT_NEXT_REQUEST,
    AWAIT_REST_OF_REQUEST,
    AWAIT_READER,
};

struct client {
    struct front *front;
    struct task *daemon; /* runs libmicrohttpd, which does not wake for a resumed connection */
    struct MHD_Connection *connection;
    struct exchange *exchange;
    struct watch watch;
    bool suspended;
    bool is_uploading; /* until it ends, libmicrohttpd cannot answer */
    bool hung_up;
    bool is_broken; /* the socket has failed, so its unread input does not matter */

    enum awaited awaited;
    int64_t deadline_ns;
    struct timer timer; /* due no later than the deadline; moved only when it has to be */
    struct timer hangup_check;
    int unsent_bytes; /* in the kernel's send buffer, at the last check of a stalled reader */

    struct MHD_UpgradeResponseHandle *upgrade;
    struct buf target;
    int64_t arrival_ns;
    bool is_on_loopback;
    char address[INET6_ADDRSTRLEN];
    TAILQ_ENTRY(client) order;
};

/* NULL, with the connection broken, if memory ran out. */
struct client *client_new(struct front *front, struct task *daemon,
                          struct MHD_Connection *connection);
void client_free(struct client *client);

void client_begin_request(struct client *client, const char *target);
void client_end_request(struct client *client);
/* Starts, or starts again, the deadline for `awaited`. */
void client_await(struct client *client, enum awaited awaited);

/* Only inside one of the connection's libmicrohttpd callbacks. */
void client_suspend(struct client *client);
void client_resume(struct client *client);

/* Edge-triggered events beyond the hang-up, delivered to the handler's on_ready. */
MUST_CHECK enum error client_watch(struct client *client, uint32_t events);
/* Asks the kernel, for when this turn's events may not have said so yet. */
bool client_has_left(const struct client *client);
/* Breaks the connection; libmicrohttpd then notices and ends the request. */
void client_shut(struct client *client);
/* Sends a TCP reset, which no client takes for the end of a body. What is unsent is lost. */
void client_reset(struct client *client);
/* The same, after telling the request or the client why. */
void client_cut(struct client *client, struct failure failure);
/* Gives an upgraded socket back to libmicrohttpd, to be closed. */
void client_end_upgrade(struct client *client);
/* Keeps the socket open after libmicrohttpd closes it, so that a refusal gets through. */
void client_close_lingering(struct client *client);
