/* The admin port's thread and HTTP plumbing. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "admin/intake/intake.h"
#include "history/reporting.h"
#include "io/jobs.h"
#include "io/log.h"
#include "readers.h"
#include "router.h"

enum {
    TICK_MS = 100,
    MAX_WAITING_IN_LANE = 256,
    MAX_UNREAD_MIB = 128,
    SMALL_ANSWER_BYTES = 64 * KIB,
};

/* The requests of one kind, which have threads of their own, so that a long one holds up neither
 * health checks nor the other kinds. */
struct admin_lane {
    bool is_served;
    struct jobs jobs; /* LANE_HISTORY has the readers instead */
    size_t waiting;
    atomic_bool is_closed; /* those that still wait go unanswered */
};

struct admin {
    struct services services;
    struct MHD_Daemon *daemon;
    struct loop loop; /* on which the lanes report */
    struct admin_lane lanes[LANE_COUNT];
    struct readers readers;
    struct allowance answers[LANE_COUNT]; /* apart, so that unread traces cannot fail a scrape */
    int listen_fd;
    int stop_fd;
    pthread_t thread;
    size_t buffered_bytes;
    bool crowded;
};

struct admin_request {
    struct query query;
    const struct admin_route *route; /* NULL once refused */
    struct answer answer;
    struct buf body;
    struct job job;
    struct reader_question question;
    struct admin_lane *lane; /* once it has been put there */
    bool has_run;
};

/* Clients' idle pools must not take the last connections, which health checks need. */
static bool is_crowded(const struct admin *admin)
{
    size_t open =
        MHD_get_daemon_info(admin->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections;
    return open > admin->services.config->max_connections / 2;
}

static void refuse_if_unwritten(struct answer *answer)
{
    if (answer->body.error == ERROR_TOO_LARGE)
        answer_error(answer, MHD_HTTP_SERVICE_UNAVAILABLE,
                     "the answer is over 2 GiB; ask for less");
    else if (answer->body.error == ERROR_NO_ROOM)
        answer_error(
            answer, MHD_HTTP_SERVICE_UNAVAILABLE,
            "this answer and those still being read would hold over %d MiB; ask again later",
            MAX_UNREAD_MIB);
    else if (answer->body.error)
        answer_no_memory(answer);
}

static enum MHD_Result send_answer(struct admin *admin, struct MHD_Connection *connection,
                                   struct answer *answer)
{
    static const char *const safety_headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
        {"X-Content-Type-Options", "nosniff"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
    };
    struct MHD_Response *response = MHD_create_response_from_buffer(
        answer->body.len, answer->body.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    bool ok = MHD_add_response_header(response, "Content-Type", answer->content_type) == MHD_YES;
    for (size_t i = 0; ok && i < ARRAY_COUNT(safety_headers); i++)
        ok = MHD_add_response_header(response, safety_headers[i][0], safety_headers[i][1]) ==
             MHD_YES;
    if (admin->crowded)
        MHD_add_response_header(response, "Connection", "close");
    if (answer->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    if (answer->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = ok ? MHD_queue_response(connection, answer->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static void drop_body(struct admin *admin, struct admin_request *request)
{
    admin->buffered_bytes -= request->body.len;
    buf_fini(&request->body);
}

/* A refused body is still read and discarded, since an answer cannot be sent in mid-upload. */
static void add_body(struct admin *admin, struct admin_request *request, struct text bytes)
{
    if (request->route &&
        !intake_gather(&request->body, bytes, &admin->buffered_bytes, &request->answer)) {
        request->route = NULL;
        drop_body(admin, request);
    }
}

static void begin_answer(struct answer *answer, struct allowance *allowance)
{
    *answer = (struct answer){.status = MHD_HTTP_OK,
                              .content_type = "application/json",
                              .body = BUF_WITHIN(2 * GIB, allowance)};
}

static enum MHD_Result begin_request(struct admin *admin, struct admin_request *request,
                                     struct MHD_Connection *connection, const char *method,
                                     const char *path)
{
    request->query = (struct query){.services = &admin->services, .connection = connection};
    begin_answer(&request->answer, NULL);
    request->body = BUF(admin->services.config->join.max_request_bytes);
    request->route = router_admit(&request->query, method, path, &request->answer);
    if (request->route)
        request->answer.body.allowance = &admin->answers[request->route->lane];

    /* A body this long is refused at once, and not read to its end first. */
    int64_t length;
    if (!text_to_int(query_header(&request->query, MHD_HTTP_HEADER_CONTENT_LENGTH), &length) ||
        (size_t)length <= ADMIN_BUFFERED_BODIES * request->body.max_bytes)
        return MHD_YES;
    add_body(admin, request, (struct text){"", (size_t)length});
    return send_answer(admin, connection, &request->answer);
}

static void run_handler(struct admin_request *request)
{
    const struct services *services = request->query.services;
    if (request->lane && services->proxy)
        proxy_await_records(services->proxy);
    /* This can take as long as the engine does to answer, which a health check cannot spare. */
    if (request->lane && services->proxy && request->route->lane != LANE_LIVE)
        monitor_await_records(services->monitor);
    struct cause_filter cause_filter = {0};
    struct query query = request->query;
    query.cause_filter = &cause_filter;
    request->route->handle(&query, &request->answer);
    reported_fini(&cause_filter.reported);
    refuse_if_unwritten(&request->answer);
}

static void leave_lane(struct admin_request *request, bool is_answered)
{
    if (!is_answered)
        answer_error(&request->answer, MHD_HTTP_SERVICE_UNAVAILABLE,
                     "the request was dropped, because its client closed the connection or "
                     "tracecar is stopping");
    request->lane->waiting--;
    MHD_resume_connection(request->query.connection);
}

static void run_job(struct job *job)
{
    struct admin_request *request = OWNER_OF(job, struct admin_request, job);
    request->has_run = !request->lane->is_closed;
    if (request->has_run)
        run_handler(request);
}

static void on_job_done(struct job *job)
{
    struct admin_request *request = OWNER_OF(job, struct admin_request, job);
    leave_lane(request, request->has_run);
}

static void run_question(struct reader_question *question, const struct services *services)
{
    struct admin_request *request = OWNER_OF(question, struct admin_request, question);
    request->query.services = services;
    buf_fini(&request->answer.body);
    begin_answer(&request->answer, request->answer.body.allowance);
    run_handler(request);
}

static void on_question_done(struct reader_question *question, bool is_answered)
{
    leave_lane(OWNER_OF(question, struct admin_request, question), is_answered);
}

/* Its connection sleeps until leave_lane, after which the request comes to on_request again. */
static void enter_lane(struct admin *admin, struct admin_lane *lane, struct admin_request *request)
{
    struct MHD_Connection *connection = request->query.connection;
    request->lane = lane;
    lane->waiting++;
    MHD_suspend_connection(connection);
    if (request->route->lane != LANE_HISTORY) {
        request->job = (struct job){.run = run_job, .on_done = on_job_done};
        jobs_submit(&lane->jobs, &request->job);
        return;
    }
    request->question.run = run_question;
    request->question.on_done = on_question_done;
    readers_submit(
        &admin->readers, &request->question,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
}

/* For a request that was admitted, and has all of its body. False if its answer is yet to come. */
static bool answer_or_queue(struct admin *admin, struct admin_request *request)
{
    struct admin_lane *lane = &admin->lanes[request->route->lane];
    request->query.body = buf_text(&request->body);
    if (!lane->is_served) {
        run_handler(request);
        return true;
    }
    if (lane->waiting == MAX_WAITING_IN_LANE) {
        answer_error(&request->answer, MHD_HTTP_SERVICE_UNAVAILABLE,
                     "%d questions are already waiting; ask again later", MAX_WAITING_IN_LANE);
        return true;
    }
    enter_lane(admin, lane, request);
    return false;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_len, void **request_context)
{
    (void)version;
    struct admin *admin = context;
    struct admin_request *request = *request_context;
    if (!request) {
        *request_context = request = calloc(1, sizeof(*request));
        return request ? begin_request(admin, request, connection, method, path) : MHD_NO;
    }
    if (*upload_len) {
        add_body(admin, request, (struct text){upload, *upload_len});
        *upload_len = 0;
        return MHD_YES;
    }
    bool is_unanswered = request->route && !request->lane;
    if (is_unanswered && !answer_or_queue(admin, request))
        return MHD_YES;
    drop_body(admin, request);
    return send_answer(admin, connection, &request->answer);
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **request_context,
                           enum MHD_RequestTerminationCode code)
{
    (void)connection, (void)code;
    struct admin_request *request = *request_context;
    if (request) {
        drop_body(context, request);
        buf_fini(&request->answer.body);
    }
    free(request);
    *request_context = NULL;
}

/* Accepting is done here because libmicrohttpd spins when descriptors run out. False if the
 * listener should be left alone for a tick. */
static bool accept_one(struct admin *admin)
{
    union address peer;
    socklen_t len = sizeof(peer);
    int fd = accept4(admin->listen_fd, &peer.any, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        MHD_add_connection(admin->daemon, fd, &peer.any, len);
    return fd >= 0 || errno == EAGAIN;
}

static int wait_ms(struct admin *admin, bool accepting)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    int longest_ms = accepting ? ADMIN_IDLE_TIMEOUT_S * 1000 : TICK_MS;
    bool sooner =
        MHD_get_timeout(admin->daemon, &timeout_ms) == MHD_YES && timeout_ms < (unsigned)longest_ms;
    return sooner ? (int)timeout_ms : longest_ms;
}

static void *run(void *argument)
{
    struct admin *admin = argument;
    enum {
        STOP,
        LANES,
        DAEMON,
        LISTENER
    };
    struct pollfd ready[] = {
        [STOP] = {admin->stop_fd, POLLIN, 0},
        [LANES] = {admin->loop.epoll_fd, POLLIN, 0},
        [DAEMON] = {MHD_get_daemon_info(admin->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN,
                    0},
        [LISTENER] = {admin->listen_fd, POLLIN, 0},
    };
    pthread_setname_np(pthread_self(), "admin");
    for (bool accepting = true; !ready[STOP].revents;) {
        ready[LISTENER].revents = 0;
        poll(ready, ARRAY_COUNT(ready) - !accepting, wait_ms(admin, accepting));
        accepting = !ready[LISTENER].revents || accept_one(admin);
        if (ready[LANES].revents)
            loop_turn(&admin->loop);
        admin->crowded = is_crowded(admin);
        MHD_run(admin->daemon);
    }
    return NULL;
}

static void admin_free(struct admin *admin)
{
    readers_fini(&admin->readers);
    for (size_t i = 0; i < LANE_COUNT; i++) {
        admin->lanes[i].is_closed = true;
        if (admin->lanes[i].is_served && i != LANE_HISTORY)
            jobs_fini(&admin->lanes[i].jobs);
    }
    if (admin->daemon)
        MHD_stop_daemon(admin->daemon);
    loop_fini(&admin->loop);
    if (admin->listen_fd >= 0)
        close(admin->listen_fd);
    if (admin->stop_fd >= 0)
        close(admin->stop_fd);
    free(admin);
}

static bool start_lane(struct admin *admin, enum admin_lane_kind kind, const char *thread_name)
{
    admin->lanes[kind].is_served = true;
    return jobs_init(&admin->lanes[kind].jobs, &admin->loop, thread_name);
}

static bool start_lanes(struct admin *admin)
{
    const struct services *services = &admin->services;
    if (!loop_init(&admin->loop))
        return false;
    if (services->proxy && !start_lane(admin, LANE_LIVE, "metrics"))
        return false;
    if (services->joiner && !start_lane(admin, LANE_INTAKE, "intake"))
        return false;
    if (!services->history)
        return true;
    admin->lanes[LANE_HISTORY].is_served = true;
    return readers_init(&admin->readers, &admin->loop, services);
}

static int listen_on(struct admin_config *config)
{
    int fd = address_listen(&config->listen, false);
    if (fd >= 0 || errno != EADDRINUSE || !config->may_move)
        return fd;
    log_line("the default admin port, %d, is taken, so a free one is used; --admin-listen chooses",
             ntohs(config->listen.v4.sin_port));
    config->listen.v4.sin_port = 0;
    return address_listen(&config->listen, false);
}

struct admin *admin_start(struct admin_config *config, struct services services)
{
    struct admin *admin = calloc(1, sizeof(*admin));
    if (!admin)
        return NULL;
    admin->services = services;
    admin->services.config = config;
    admin->services.answers = admin->answers;
    for (size_t i = 0; i < LANE_COUNT; i++)
        admin->answers[i] = (struct allowance){.max_bytes = MAX_UNREAD_MIB * MIB,
                                               .small_bytes = SMALL_ANSWER_BYTES,
                                               .lets_one_exceed = true};
    bool has_lanes = start_lanes(admin);
    admin->stop_fd = eventfd(0, EFD_CLOEXEC);
    admin->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, admin, MHD_OPTION_NOTIFY_COMPLETED, on_request_end, admin,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)config->max_connections,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)ADMIN_IDLE_TIMEOUT_S, MHD_OPTION_END);
    admin->listen_fd = listen_on(config);
    if (admin->listen_fd >= 0 && admin->stop_fd >= 0 && admin->daemon && has_lanes &&
        pthread_create(&admin->thread, NULL, run, admin) == 0)
        return admin;

    char address[ADDRESS_TEXT_BYTES];
    const char *cause = strerror(errno);
    address_format(&config->listen, address);
    log_line("cannot listen on %s (--admin-listen): %s", address, cause);
    admin_free(admin);
    return NULL;
}

void admin_stop(struct admin *admin)
{
    if (!admin)
        return;
    eventfd_write(admin->stop_fd, 1);
    pthread_join(admin->thread, NULL);
    admin_free(admin);
}
