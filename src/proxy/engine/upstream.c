/* The pool of idle links. */
#include <errno.h>
#include <stdlib.h>

#include "io/curl_memory.h"
#include "link.h"

/* Being reusable costs a link 9 KB for as long as its stream lasts, and saves one plain connect.
 * Past this many, that is no longer worth it. */
static const size_t max_reusable_links = 128;

static void close_idle(struct link_list *list, int64_t for_at_least_ns)
{
    for (struct link *link = TAILQ_FIRST(list), *next;
         link && link_idle_ns(link) >= for_at_least_ns; link = next) {
        next = TAILQ_NEXT(link, idle);
        link_close(link);
    }
}

static void close_expired(struct upstream *upstream)
{
    close_idle(&upstream->in_cooldown, upstream->config->idle_timeout_ns);
    close_idle(&upstream->ready, upstream->config->idle_timeout_ns);
}

static void on_expiry(struct timer *timer)
{
    struct upstream *upstream = OWNER_OF(timer, struct upstream, expiry);
    close_expired(upstream);
    driver_free_shards(&upstream->driver, true);
    if (!TAILQ_EMPTY(&upstream->in_cooldown) || !TAILQ_EMPTY(&upstream->ready))
        link_schedule_expiry(upstream);
}

/* Picks the most recently used link, so that links beyond what the load needs expire. Links that
 * are passed over stay open, and so go on showing when the engine closes them. */
static struct link *pick_idle(struct upstream *upstream)
{
    struct keep_alive *keep_alive = &upstream->keep_alive;
    struct link *link = TAILQ_LAST(&upstream->ready, link_list);
    if (link && keep_alive->closes_after_ns)
        keep_alive_note_open(keep_alive, link_idle_ns(TAILQ_FIRST(&upstream->ready)));
    if (link && keep_alive_allows_reuse(keep_alive, link_idle_ns(link)))
        return link;
    TAILQ_FOREACH(link, &upstream->in_cooldown, idle) {
        keep_alive_note_open(keep_alive, link_idle_ns(link));
        if (link_idle_ns(link) < KEEP_ALIVE_COOLDOWN_NS)
            break;
        if (keep_alive_allows_reuse(keep_alive, link_idle_ns(link))) {
            keep_alive_note_survived_cooldown(keep_alive);
            return link;
        }
    }
    return NULL;
}

static struct link *take_link(struct upstream *upstream, bool for_stream)
{
    close_expired(upstream);
    struct link *link;
    while ((link = pick_idle(upstream))) {
        link_unpark(link);
        /* libcurl 7 polls a connection before reusing it; 8.23 skips that for one used lately. */
        if (upstream->driver.curl_version < 0x080000 || driver_is_quiet(&link->transfer))
            return link;
        link_close(link);
    }
    bool reuse_is_unlikely =
        (for_stream && upstream->is_plaintext) || !TAILQ_EMPTY(&upstream->ready);
    return link_new(upstream, reuse_is_unlikely && upstream->link_count >= max_reusable_links);
}

struct link *upstream_call(struct upstream *upstream, const struct upstream_request *request,
                           struct call_handler *handler, struct failure *failure)
{
    struct link *link = NULL;
    errno = 0;
    if (curl_memory_hold_reserve()) {
        if (request && !handler->give_body)
            link = take_link(upstream, request->expects_stream);
        else
            link = link_new(upstream, request != NULL);
    }
    if (link && link_start(link, request, handler))
        return link;
    *failure = failure_of_shortage(errno);
    link_close(link);
    return NULL;
}

struct upstream *upstream_new(struct loop *loop, const struct upstream_config *config,
                              bool hides_loopback)
{
    struct upstream *upstream = calloc(1, sizeof(*upstream));
    if (!upstream)
        return NULL;
    upstream->driver =
        (struct driver){.loop = loop,
                        .curl_version = curl_version_info(CURLVERSION_NOW)->version_num,
                        .on_ready = link_on_ready,
                        .on_end = link_on_transfer_end,
                        .hides_loopback = hides_loopback};
    upstream->config = config;
    upstream->is_plaintext = text_starts_with(text_of(config->origin), TEXT("http:"));
    upstream->expiry.on_due = on_expiry;
    TAILQ_INIT(&upstream->driver.shards);
    TAILQ_INIT(&upstream->in_cooldown);
    TAILQ_INIT(&upstream->ready);
    upstream->url = curl_url();
    if (upstream->url && !curl_url_set(upstream->url, CURLUPART_URL, config->origin, 0))
        return upstream;
    upstream_free(upstream);
    return NULL;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    close_idle(&upstream->in_cooldown, 0);
    close_idle(&upstream->ready, 0);
    driver_free_shards(&upstream->driver, false);
    timers_disarm(&upstream->driver.loop->timers, &upstream->expiry);
    curl_url_cleanup(upstream->url);
    free(upstream);
}
