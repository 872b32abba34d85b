/* Drives libcurl from the event loop. Its costs grow with the number of transfers in a multi
 * handle, so they are spread over several multi handles, called shards. */
#pragma once

#include <curl/curl.h>

#include "base/buf.h"
#include "io/address.h"
#include "io/loop.h"
#include "opened_sockets.h"

enum {
    MAX_UNREAD_BYTES = 64 * KIB
};

/* An easy handle and its sockets. The owner sets `driver` and `easy`. */
struct transfer {
    struct driver *driver;
    CURL *easy;
    struct curl_shard *shard;
    LIST_HEAD(, curl_socket) sockets; /* connected */
    struct opened_sockets opened;
    bool request_left; /* sending has begun, so no other connection may be opened for it */
    int socket_errno;
    bool keeps_unread; /* if the connection ends, save its unread input in `unread` */
    struct buf unread;
};

struct driver {
    struct loop *loop;
    /* Of the loaded library, which need not be the one that was compiled against. */
    unsigned curl_version;
    /* Called when the transfer's connected socket is ready. Returns false to keep the event from
     * libcurl, in which case it may have freed the transfer. */
    bool (*on_ready)(struct transfer *transfer);
    void (*on_end)(struct transfer *transfer, CURLcode result);
    bool hides_loopback;  /* its connections come from another of this host's addresses */
    union address source; /* the address that was last used for that */
    TAILQ_HEAD(, curl_shard) shards; /* those with room come first */
    struct curl_socket *sockets;     /* by descriptor */
};

/* Those that can fail return false with errno set. */
MUST_CHECK bool driver_attach(struct transfer *transfer);
void driver_detach(struct transfer *transfer);
MUST_CHECK bool driver_start(struct transfer *transfer);
/* Once libcurl has a connection to use, makes it the transfer's own. */
MUST_CHECK bool driver_adopt_connection(struct transfer *transfer);
void driver_stop(struct transfer *transfer);
/* Whether the transfer has a connection that nothing has arrived on. Costs a system call. */
bool driver_is_quiet(const struct transfer *transfer);
/* Whether libcurl is waiting for bytes from it. */
bool driver_is_reading(const struct transfer *transfer);
MUST_CHECK bool driver_watch_raw(struct transfer *transfer);
void driver_free_shards(struct driver *driver, bool keep_one);
