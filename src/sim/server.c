#include "server.h"

#include "routes.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_BODY_BYTES (32 << 20)
#define MAX_CONNECTIONS 4096U

struct upload {
    FILE *stream; /* writes to `body` */
    char *body;
    size_t length;
    size_t received;
};

static void upload_free(void *context, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode why)
{
    struct upload *upload = *state;
    (void)context;
    (void)connection;
    (void)why;

    if (!upload)
        return;
    if (upload->stream)
        fclose(upload->stream);
    free(upload->body);
    free(upload);
    *state = NULL;
}

static enum MHD_Result handle(void *engine, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *data,
                              size_t *data_length, void **state)
{
    struct upload *upload = *state;
    (void)version;

    if (!upload) {
        *state = upload = calloc(1, sizeof(*upload));
        if (upload)
            upload->stream = open_memstream(&upload->body, &upload->length);
        return upload && upload->stream ? MHD_YES : MHD_NO;
    }
    if (*data_length > 0) {
        /* libmicrohttpd cannot answer in mid-upload, so the excess is read and dropped. */
        upload->received += *data_length;
        if (upload->received <= MAX_BODY_BYTES)
            fwrite(data, 1, *data_length, upload->stream);
        *data_length = 0;
        return MHD_YES;
    }
    if (upload->received > MAX_BODY_BYTES)
        return routes_refuse(connection, (struct refusal){413, "the body is over 32 MiB"});
    if (fflush(upload->stream) != 0)
        return MHD_NO;
    return routes_answer(engine,
                         &(struct call){connection, method, path, upload->body, upload->length});
}

/* The listening socket, or -1 after saying why not. */
static int listen_on(const char *host, const char *port)
{
    struct addrinfo *address;
    int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &address);
    if (failure) {
        fprintf(stderr, "tracecar-sim: --listen %s: %s\n", host, gai_strerror(failure));
        return -1;
    }
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        fprintf(stderr, "tracecar-sim: --listen %s:%s: %s\n", host, port, strerror(errno));
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(address);
    return fd;
}

static void announce(const char *host, int listen_fd)
{
    struct sockaddr_storage bound;
    socklen_t length = sizeof(bound);
    char port[NI_MAXSERV] = "";
    if (getsockname(listen_fd, (struct sockaddr *)&bound, &length) == 0)
        getnameinfo((struct sockaddr *)&bound, length, NULL, 0, port, sizeof(port), NI_NUMERICSERV);

    bool ipv6 = strchr(host, ':');
    fprintf(stderr, "tracecar-sim: simulated engine listening on http://%s%s%s:%s\n",
            ipv6 ? "[" : "", host, ipv6 ? "]" : "", port);
}

static bool serve(struct sim_engine *engine, const struct engine_options *options, int stop_fd)
{
    int listen_fd = listen_on(options->host, options->port);
    if (listen_fd < 0)
        return false;

    struct MHD_Daemon *daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        handle, engine, MHD_OPTION_LISTEN_SOCKET, listen_fd, MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_NOTIFY_COMPLETED, upload_free, NULL, MHD_OPTION_END);
    if (!daemon) {
        fputs("tracecar-sim: cannot start the HTTP server\n", stderr);
        return false;
    }
    announce(options->host, listen_fd);

    while (poll(&(struct pollfd){.fd = stop_fd, .events = POLLIN}, 1, -1) < 0 && errno == EINTR)
        continue;
    /* This shuts every socket down, which each generation takes as its client leaving. */
    MHD_stop_daemon(daemon);
    return true;
}

int server_run(const struct engine_options *options, int stop_fd)
{
    static struct sim_engine engine; /* too large for a small stack */
    engine.pacing = options->pacing;
    scheduler_init(&engine.scheduler, options->slots);
    const char *grpc = options->otlp_grpc_endpoint;
    if (grpc || options->otlp_endpoint) {
        engine.exporter = sim_exporter_new(grpc ? grpc : options->otlp_endpoint, grpc != NULL);
        if (!engine.exporter) {
            fputs("tracecar-sim: cannot start the span exporter\n", stderr);
            return 1;
        }
    }
    bool served = serve(&engine, options, stop_fd);
    sim_exporter_free(engine.exporter);
    return served ? 0 : 1;
}
