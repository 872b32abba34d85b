#define CURL_DISABLE_DEPRECATION /* curl_multi_socket_all has no replacement */

#include "curl_driver.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "io/curl_setup.h"

enum {
    SHARD_TRANSFERS = 64
};

struct curl_shard {
    struct driver *driver;
    CURLM *multi;
    size_t transfer_count;
    struct timer timer;
    struct task task;
    struct task sweep;
    TAILQ_ENTRY(curl_shard) order;
};

/* A transfer's connected socket stays in the event loop between calls. That saves two system calls
 * for each request, and shows when the engine closes the socket. Other sockets (the resolver's, and
 * those still connecting) are tracked only while libcurl wants them watched. */
struct curl_socket {
    struct watch watch;
    struct curl_shard *shard;
    struct transfer *transfer;
    bool wanted;
    LIST_ENTRY(curl_socket) of_transfer;
    UT_hash_handle hh;
};

static void keep_unread(const struct curl_socket *socket)
{
    struct transfer *transfer = socket ? socket->transfer : NULL;
    if (!transfer || !transfer->keeps_unread || !transfer->request_left)
        return;
    transfer->keeps_unread = false;
    transfer->unread.max_bytes = MAX_UNREAD_BYTES;
    ssize_t got = 0;
    if (buf_reserve(&transfer->unread, MAX_UNREAD_BYTES))
        got = recv(socket->watch.fd, transfer->unread.data, MAX_UNREAD_BYTES, MSG_DONTWAIT);
    transfer->unread.len = got > 0 ? (size_t)got : 0;
}

static void report_endings(struct curl_shard *shard)
{
    int left;
    CURLMsg *message;
    while ((message = curl_multi_info_read(shard->multi, &left))) {
        char *pointer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &pointer);
        struct transfer *transfer = (struct transfer *)(void *)pointer;
        keep_unread(LIST_FIRST(&transfer->sockets));
        shard->driver->on_end(transfer, message->data.result);
    }
}

static void act(struct curl_shard *shard, curl_socket_t fd, int events)
{
    int running;
    curl_multi_socket_action(shard->multi, fd, events, &running);
    report_endings(shard);
}

/* Runs every transfer of the shard, because one of them has no socket or timer that would wake it.
 */
static void sweep(struct task *task)
{
    struct curl_shard *shard = OWNER_OF(task, struct curl_shard, sweep);
    int running;
    /* A transfer that starts during the sweep could make it drop another's timer. */
    act(shard, CURL_SOCKET_TIMEOUT, 0);
    curl_multi_socket_all(shard->multi, &running);
    report_endings(shard);
}

/* Having given up on one address, libcurl before 8.4 forgets to try the next. */
static void on_attempt_ended(struct curl_shard *shard)
{
    if (shard->driver->curl_version < 0x080400)
        loop_defer(shard->driver->loop, &shard->sweep);
}

static void on_socket_ready(struct watch *watch, uint32_t events)
{
    struct curl_socket *socket = OWNER_OF(watch, struct curl_socket, watch);
    struct transfer *transfer = socket->transfer;
    if (transfer && !transfer->driver->on_ready(transfer))
        return;
    if (!socket->wanted) {
        loop_unwatch(socket->shard->driver->loop, watch);
        return;
    }
    /* A broken socket is reported as ready, so that libcurl reads the bytes before the error, and
     * then the error. */
    uint32_t ready = events & WATCH_BROKEN ? watch->events : events;
    act(socket->shard, watch->fd,
        (ready & WATCH_READ ? CURL_CSELECT_IN : 0) | (ready & WATCH_WRITE ? CURL_CSELECT_OUT : 0));
}

static struct curl_socket *find_socket(struct driver *driver, int fd)
{
    struct curl_socket *socket;
    HASH_FIND(hh, driver->sockets, &fd, sizeof(fd), socket);
    return socket;
}

static struct curl_socket *add_socket(struct curl_shard *shard, int fd)
{
    struct curl_socket *socket = calloc(1, sizeof(*socket));
    if (!socket)
        return NULL;
    socket->watch = (struct watch){.on_ready = on_socket_ready, .fd = fd};
    socket->shard = shard;
    HASH_ADD(hh, shard->driver->sockets, watch.fd, sizeof(fd), socket);
    if (MAP_ADDED(socket->hh))
        return socket;
    free(socket);
    return NULL;
}

static void remove_socket(struct driver *driver, struct curl_socket *socket)
{
    if (!socket)
        return;
    loop_unwatch(driver->loop, &socket->watch);
    if (socket->transfer)
        LIST_REMOVE(socket, of_transfer);
    MAP_DELETE(driver->sockets, socket);
    free(socket);
}

/* The socket for the next address can reuse the descriptor of one that libcurl has just closed.
 * libcurl then reports no change, but epoll has dropped the descriptor, so it must be added again.
 */
static bool renew_watch(struct driver *driver, int fd)
{
    struct curl_socket *socket = find_socket(driver, fd);
    if (!socket || !socket->watch.events)
        return true;
    uint32_t events = socket->watch.events;
    loop_unwatch(driver->loop, &socket->watch);
    return !loop_watch(driver->loop, &socket->watch, events);
}

/* Returns false with errno set. */
static bool prepare_socket(struct transfer *transfer, int fd, int family)
{
    struct driver *driver = transfer->driver;
    if (driver->hides_loopback && !address_bind_own(fd, family, &driver->source))
        return false;
    if (!opened_sockets_add(&transfer->opened, fd))
        return false;
    return renew_watch(driver, fd);
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    struct transfer *transfer = context;
    if (transfer->request_left)
        return CURL_SOCKET_BAD; /* libcurl means to send the request again */
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd >= 0 && prepare_socket(transfer, fd, address->family))
        return fd;
    transfer->socket_errno = errno;
    if (fd >= 0)
        close(fd);
    return CURL_SOCKET_BAD;
}

bool driver_adopt_connection(struct transfer *transfer)
{
    int fd = opened_sockets_take_open(&transfer->opened);
    if (fd < 0)
        return true; /* a reused connection, adopted before */
    struct curl_socket *socket = find_socket(transfer->driver, fd);
    if (!socket)
        socket = add_socket(transfer->shard, fd);
    if (!socket) {
        transfer->socket_errno = ENOMEM;
        return false;
    }
    socket->transfer = transfer;
    LIST_INSERT_HEAD(&transfer->sockets, socket, of_transfer);
    return true;
}

/* libcurl 8 may call this after the transfer has gone, until the shard's cleanup. */
static int close_socket(void *context, curl_socket_t fd)
{
    struct curl_shard *shard = context;
    struct curl_socket *socket = find_socket(shard->driver, fd);
    if (!socket)
        on_attempt_ended(shard);
    keep_unread(socket);
    remove_socket(shard->driver, socket);
    return close(fd);
}

static int on_interest(CURL *easy, curl_socket_t fd, int what, void *context, void *assigned)
{
    (void)easy, (void)assigned;
    struct curl_shard *shard = context;
    struct curl_socket *socket = find_socket(shard->driver, fd);
    if (what == CURL_POLL_REMOVE) {
        if (socket && socket->transfer) {
            socket->wanted = false;
        } else if (socket) {
            remove_socket(shard->driver, socket);
            on_attempt_ended(shard);
        }
        return 0;
    }
    if (!socket)
        socket = add_socket(shard, fd);
    /* Returning an error would abort the shard's other transfers. On failure the socket is shut
     * down instead, which fails only this transfer. */
    uint32_t events =
        (what & CURL_POLL_IN ? WATCH_READ : 0) | (what & CURL_POLL_OUT ? WATCH_WRITE : 0);
    if (socket && !loop_watch(shard->driver->loop, &socket->watch, events)) {
        socket->wanted = true;
    } else {
        shutdown(fd, SHUT_RDWR);
        loop_defer(shard->driver->loop, &shard->sweep);
    }
    return 0;
}

static void run_timeouts(struct task *task)
{
    act(OWNER_OF(task, struct curl_shard, task), CURL_SOCKET_TIMEOUT, 0);
}

static void on_timer(struct timer *timer)
{
    struct curl_shard *shard = OWNER_OF(timer, struct curl_shard, timer);
    loop_defer(shard->driver->loop, &shard->task);
}

static int on_timeout_change(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct curl_shard *shard = context;
    struct loop *loop = shard->driver->loop;
    if (timeout_ms > 0)
        timers_arm(&loop->timers, &shard->timer, clock_now_ns() + timeout_ms * MILLISECOND_NS);
    else if (timeout_ms == 0)
        loop_defer(loop, &shard->task);
    else
        timers_disarm(&loop->timers, &shard->timer);
    return 0;
}

static struct curl_shard *shard_new(struct driver *driver)
{
    struct curl_shard *shard = calloc(1, sizeof(*shard));
    CURLM *multi = shard ? curl_setup_new_multi() : NULL;
    if (!multi) {
        free(shard);
        return NULL;
    }
    shard->driver = driver;
    shard->multi = multi;
    shard->timer.on_due = on_timer;
    shard->task.run = run_timeouts;
    shard->sweep.run = sweep;
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_interest);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, shard);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, on_timeout_change);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, shard);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)SHARD_TRANSFERS);
    TAILQ_INSERT_HEAD(&driver->shards, shard, order);
    return shard;
}

void driver_free_shards(struct driver *driver, bool keep_one)
{
    struct curl_shard *first = TAILQ_FIRST(&driver->shards);
    for (struct curl_shard *shard = first, *next; shard; shard = next) {
        next = TAILQ_NEXT(shard, order);
        if (shard->transfer_count || (keep_one && shard == first))
            continue;
        curl_multi_cleanup(shard->multi);
        timers_disarm(&driver->loop->timers, &shard->timer);
        loop_cancel(driver->loop, &shard->task);
        loop_cancel(driver->loop, &shard->sweep);
        TAILQ_REMOVE(&driver->shards, shard, order);
        free(shard);
    }
}

static void count_transfers(struct curl_shard *shard, size_t transfer_count)
{
    struct driver *driver = shard->driver;
    shard->transfer_count = transfer_count;
    TAILQ_REMOVE(&driver->shards, shard, order);
    if (transfer_count < SHARD_TRANSFERS)
        TAILQ_INSERT_HEAD(&driver->shards, shard, order);
    else
        TAILQ_INSERT_TAIL(&driver->shards, shard, order);
}

bool driver_attach(struct transfer *transfer)
{
    struct curl_shard *shard = TAILQ_FIRST(&transfer->driver->shards);
    if (!shard || shard->transfer_count >= SHARD_TRANSFERS)
        shard = shard_new(transfer->driver);
    if (!shard)
        return false;
    transfer->shard = shard;
    count_transfers(shard, shard->transfer_count + 1);
    curl_easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(transfer->easy, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(transfer->easy, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(transfer->easy, CURLOPT_CLOSESOCKETDATA, shard);
    return true;
}

void driver_detach(struct transfer *transfer)
{
    /* libcurl may close these sockets later, but the engine must see the disconnect now. */
    for (struct curl_socket *socket = LIST_FIRST(&transfer->sockets), *next; socket;
         socket = next) {
        next = LIST_NEXT(socket, of_transfer);
        shutdown(socket->watch.fd, SHUT_RDWR);
        remove_socket(transfer->driver, socket);
    }
    buf_fini(&transfer->unread);
    opened_sockets_fini(&transfer->opened);
    if (transfer->shard)
        count_transfers(transfer->shard, transfer->shard->transfer_count - 1);
}

bool driver_start(struct transfer *transfer)
{
    return curl_multi_add_handle(transfer->shard->multi, transfer->easy) == CURLM_OK;
}

void driver_stop(struct transfer *transfer)
{
    if (transfer->shard)
        curl_multi_remove_handle(transfer->shard->multi, transfer->easy);
    struct curl_socket *socket = LIST_FIRST(&transfer->sockets);
    /* If the socket cannot be watched, we would miss the engine closing it. Shutting it down keeps
     * it from being reused. */
    if (socket && loop_watch(transfer->driver->loop, &socket->watch, WATCH_READ))
        shutdown(socket->watch.fd, SHUT_RDWR);
}

bool driver_is_quiet(const struct transfer *transfer)
{
    const struct curl_socket *socket = LIST_FIRST(&transfer->sockets);
    return socket && poll(&(struct pollfd){.fd = socket->watch.fd, .events = POLLIN}, 1, 0) == 0;
}

bool driver_is_reading(const struct transfer *transfer)
{
    const struct curl_socket *socket = LIST_FIRST(&transfer->sockets);
    return socket && socket->wanted && socket->watch.events & WATCH_READ;
}

bool driver_watch_raw(struct transfer *transfer)
{
    struct curl_socket *socket = LIST_FIRST(&transfer->sockets);
    return socket && !loop_watch(transfer->driver->loop, &socket->watch,
                                 WATCH_READ | WATCH_WRITE | WATCH_EDGES);
}
