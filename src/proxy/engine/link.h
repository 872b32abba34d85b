/* What the files behind upstream.h share: link.c runs one call, and upstream.c chooses its link. */
#pragma once

#include "curl_driver.h"
#include "keep_alive.h"
#include "upstream.h"

enum link_state {
    LINK_CALLING,
    LINK_CONNECTING,
    LINK_RAW,
    LINK_IN_COOLDOWN, /* it carried a stream, and may be about to be closed */
    LINK_READY,
};

struct link {
    struct upstream *upstream;
    struct transfer transfer;
    /* A connection cache of its own, so that we choose the connection and libcurl does not.
     * NULL if the link is for a single use. */
    CURLSH *cache;
    enum link_state state;
    int64_t idle_since_ns; /* 0 until its first call has ended */
    bool carried_stream;   /* in its last call */
    TAILQ_ENTRY(link) idle;
    struct task *raw_task;

    /* Of the current call. */
    struct call_handler *handler;
    struct buf header_list;
    struct response_head head;
    size_t body_len;
    char error_text[CURL_ERROR_SIZE];
};

TAILQ_HEAD(link_list, link);

struct upstream {
    struct driver driver;
    const struct upstream_config *config;
    CURLU *url;                   /* the origin, parsed once */
    struct link_list in_cooldown; /* both oldest first */
    struct link_list ready;
    size_t link_count;
    struct timer expiry;
    struct keep_alive keep_alive;
    bool is_plaintext; /* without TLS */
};

/* For the driver. */
bool link_on_ready(struct transfer *transfer);
void link_on_transfer_end(struct transfer *transfer, CURLcode result);

/* Those that can fail leave the cause in errno. */
MUST_CHECK struct link *link_new(struct upstream *upstream, bool is_single_use);
/* Without a `request`, it only connects. */
MUST_CHECK bool link_start(struct link *link, const struct upstream_request *request,
                           struct call_handler *handler);
int64_t link_idle_ns(const struct link *link);
/* Takes it off the list of idle links, if it is on one. */
void link_unpark(struct link *link);
void link_schedule_expiry(struct upstream *upstream);
