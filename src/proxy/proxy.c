/* The workers: each is one thread and one loop, which joins a client side to an engine side. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "exchange.h"
#include "io/log.h"
#include "io/tuning.h"
#include "proxy/front/listener.h"
#include "sessions.h"

struct worker {
    struct proxy *proxy;
    pthread_t thread;
    bool running;
    struct loop loop;
    struct wakeup wakeup;
    struct listener listener;
    struct front front;
    struct exchange_host host;
    struct timer drain_deadline;
};

struct proxy {
    struct traffic traffic;
    struct front_counts counts;
    atomic_bool draining;
    atomic_bool cutting; /* the drain timed out, so a freed slot starts no queued request */
    size_t worker_count;
    struct worker workers[];
};

static void on_drain_deadline(struct timer *timer)
{
    struct worker *worker = OWNER_OF(timer, struct worker, drain_deadline);
    worker->proxy->cutting = true;
    frontend_cut_all(&worker->front,
                     failure_of(FAILURE_SHUTDOWN,
                                "tracecar was stopped, and the request outlasted --drain-timeout"));
}

static void on_wake(struct wakeup *wakeup)
{
    struct worker *worker = OWNER_OF(wakeup, struct worker, wakeup);
    struct proxy *proxy = worker->proxy;
    struct slots *slots = proxy->traffic.slots;
    while (slots && !proxy->cutting) {
        struct ticket *ticket = slots_collect(slots, &worker->host.mailbox);
        if (!ticket)
            break;
        dispatch_on_slot_granted(ticket);
    }
    if (proxy->draining && !worker->front.draining) {
        frontend_drain(&worker->front);
        listener_close(&worker->listener);
        timers_arm(&worker->loop.timers, &worker->drain_deadline,
                   worker->loop.now_ns + worker->host.config->drain_timeout_ns);
    }
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "worker");
    tuning_for_latency();
    while (!worker->front.draining || !TAILQ_EMPTY(&worker->front.clients))
        loop_turn(&worker->loop);
    return NULL;
}

/* Returns false with errno set. It goes on after a failure, because the caller calls worker_fini
 * either way, and that needs every member initialised. */
static bool worker_init(struct worker *worker, struct proxy *proxy, struct proxy_config *config)
{
    struct loop *loop = &worker->loop;
    *worker = (struct worker){
        .proxy = proxy,
        .front = {.loop = loop,
                  .config = &config->front,
                  .counts = &proxy->counts,
                  .handler = &arrival_handler,
                  .host = &worker->host},
        .host = {config, &proxy->traffic, loop, upstream_new(loop, &config->upstream, false),
                 .mailbox.wakeup = &worker->wakeup},
        .drain_deadline.on_due = on_drain_deadline,
    };
    TAILQ_INIT(&worker->host.mailbox.granted);
    frontend_init(&worker->front);
    worker->host.remote_upstream = config->upstream.shows_remote_callers
                                       ? upstream_new(loop, &config->upstream, true)
                                       : worker->host.upstream;
    bool ok = loop_init(loop) && worker->host.upstream && worker->host.remote_upstream;
    heap_trim_init(&worker->host.heap_trim, loop, &worker->host.jobs);
    body_pool_init(&worker->host.body_pool, loop, &worker->host.jobs);
    ok &= jobs_init(&worker->host.jobs, loop, "jobs");
    ok &= wakeup_init(&worker->wakeup, loop, on_wake);
    ok &= listener_open(&worker->listener, &worker->front, &config->listen, config->workers > 1);
    return ok;
}

static void worker_fini(struct worker *worker)
{
    listener_fini(&worker->listener);
    frontend_fini(&worker->front);
    if (worker->host.remote_upstream != worker->host.upstream)
        upstream_free(worker->host.remote_upstream);
    upstream_free(worker->host.upstream);
    body_pool_fini(&worker->host.body_pool);
    jobs_fini(&worker->host.jobs);
    wakeup_fini(&worker->wakeup);
    loop_fini(&worker->loop);
}

/* Workers share the port through SO_REUSEPORT, which would also silently share it with another
 * process. Binding once without that option detects such a process. */
static bool port_is_free(union address *address)
{
    int fd = address_listen(address, false);
    return fd >= 0 && close(fd) == 0;
}

static bool start_workers(struct proxy *proxy, struct proxy_config *config)
{
    if (config->workers > 1 && !port_is_free(&config->listen))
        return false;
    while (proxy->worker_count < config->workers) {
        if (!worker_init(&proxy->workers[proxy->worker_count++], proxy, config))
            return false;
    }
    for (size_t i = 0; i < proxy->worker_count; i++) {
        struct worker *worker = &proxy->workers[i];
        errno = pthread_create(&worker->thread, NULL, run_worker, worker);
        if (errno)
            return false;
        worker->running = true;
    }
    return true;
}

/* Returns false with errno set. proxy_free releases whatever was made. */
static bool traffic_init(struct traffic *traffic, const struct proxy_config *config,
                         struct stash *stash, struct record_sink sink)
{
    struct recorder *recorder = &traffic->recorder;
    *recorder = (struct recorder){.config = config, .sink = sink, .stash = stash};
    traffic->engine_starting = config->awaits_engine;
    recorder->sessions = sessions_new(config->max_sessions);
    if (!recorder->sessions)
        return false;
    if (config->explain_cache) {
        recorder->diagnoser = diagnoser_start(config->max_fingerprint_bytes, sink);
        if (!recorder->diagnoser)
            return false;
    }
    if (config->engine_slots) {
        traffic->slots = slots_new(config->engine_slots, config->max_queued);
        if (!traffic->slots)
            return false;
    }
    return true;
}

struct proxy *proxy_start(struct proxy_config *config, struct stash *stash, struct record_sink sink)
{
    struct proxy *proxy = calloc(1, sizeof(*proxy) + config->workers * sizeof(struct worker));
    if (proxy && traffic_init(&proxy->traffic, config, stash, sink) && start_workers(proxy, config))
        return proxy;

    char address[ADDRESS_TEXT_BYTES];
    const char *cause = strerror(errno);
    address_format(&config->listen, address);
    log_line("cannot listen on %s (--listen): %s", address, cause);
    proxy_free(proxy);
    return NULL;
}

void proxy_admit(struct proxy *proxy)
{
    proxy->traffic.engine_starting = false;
}

void proxy_drain(struct proxy *proxy)
{
    proxy->draining = true;
    for (size_t i = 0; i < proxy->worker_count; i++)
        wakeup_send(&proxy->workers[i].wakeup);
}

void proxy_wait(struct proxy *proxy)
{
    for (size_t i = 0; i < proxy->worker_count; i++) {
        if (proxy->workers[i].running)
            pthread_join(proxy->workers[i].thread, NULL);
        proxy->workers[i].running = false;
    }
}

void proxy_free(struct proxy *proxy)
{
    if (!proxy)
        return;
    proxy_drain(proxy);
    proxy_wait(proxy);
    diagnoser_stop(proxy->traffic.recorder.diagnoser);
    for (size_t i = 0; i < proxy->worker_count; i++)
        worker_fini(&proxy->workers[i]);
    slots_free(proxy->traffic.slots);
    sessions_free(proxy->traffic.recorder.sessions);
    free(proxy);
}

bool proxy_is_starting(const struct proxy *proxy)
{
    return proxy->traffic.engine_starting;
}

bool proxy_is_draining(const struct proxy *proxy)
{
    return proxy->draining;
}

void proxy_await_records(struct proxy *proxy)
{
    if (proxy->traffic.recorder.diagnoser)
        diagnoser_catch_up(proxy->traffic.recorder.diagnoser);
}

struct proxy_stats proxy_stats(struct proxy *proxy)
{
    struct diagnoser *diagnoser = proxy->traffic.recorder.diagnoser;
    struct diagnoser_stats diagnosed =
        diagnoser ? diagnoser_stats(diagnoser) : (struct diagnoser_stats){0};
    return (struct proxy_stats){
        .connections = proxy->counts.connections,
        .queued = proxy->traffic.slots ? slots_queued(proxy->traffic.slots) : 0,
        .buffered_bytes = proxy->traffic.buffered_bytes,
        .refused_connections = proxy->counts.refused_connections,
        .unparsed_requests = proxy->counts.unparsed_requests,
        .prompts = diagnosed.prompts,
        .skipped_prompts = diagnosed.skipped,
    };
}
