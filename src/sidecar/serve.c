/* Starts the sidecar and any engine, waits for a signal, and stops them in order. */
#include "sidecar/serve.h"

#include <curl/curl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/version.h"
#include "io/clock.h"
#include "io/curl_memory.h"
#include "io/log.h"
#include "io/signals.h"
#include "io/tuning.h"
#include "join/amender.h"
#include "own_intake.h"
#include "present/notices.h"
#include "settings/settings.h"

static void raise_descriptor_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static void announce_history(const struct data_dir_config *data)
{
    log_line("keeping history in %s%s", data->path,
             data->is_default ? " (--data-dir off keeps none)" : "");
    if (data->is_default && data->captures_content)
        log_line("captured content stays in memory; to keep it, name a directory with --data-dir");
}

static void announce(const struct settings *settings)
{
    const struct pipeline_config *pipeline = &settings->pipeline;
    const struct admin_config *admin = &settings->admin;
    char address[ADDRESS_TEXT_BYTES];

    address_format(&settings->proxy.listen, address);
    log_line("version " TRACECAR_VERSION ", listening on http://%s", address);
    log_line("forwarding to %s", settings->monitor.address);
    if (admin->enabled) {
        address_format(&admin->listen, address);
        log_line("viewer, API and metrics on http://%s", address);
        access_announce(&admin->access, &admin->listen);
    }
    if (admin->takes_grpc) {
        address_format(&admin->grpc_listen, address);
        log_line("taking the engine's spans over gRPC on %s", address);
        access_announce(&admin->access, &admin->grpc_listen);
    }
    if (admin->data_dir)
        announce_history(&pipeline->data);
    const struct exporter_config *exporter = &pipeline->exporter;
    if (exporter->url && exporter->protocol == EXPORT_HTTP_JSON)
        log_line("exporting spans to %s", exporter->shown_url);
    else if (exporter->url)
        log_line("exporting spans to %s as %s", exporter->shown_url,
                 export_protocol_names[exporter->protocol]);
    else if (!settings->tracing)
        log_line("exporting no spans (tracing is off)");
    else if (!settings->otlp_export)
        log_line("exporting no spans (export is off)");
    else
        log_line("exporting no spans (no --otlp-endpoint)");
}

struct sidecar {
    struct settings *settings;
    struct signals signals;
    struct stash *stash;
    struct pipeline *pipeline;
    struct amender *amender; /* this and the joiner are NULL unless spans may be joined */
    struct joiner *joiner;
    struct monitor *monitor;
    struct proxy *proxy;
    struct admin *admin;
    struct grpc_server *grpc;
    struct own_intake own_intake;
    struct notices *notices; /* or NULL */
};

static void pass_to_pipeline(void *pipeline, struct span_group *group)
{
    pipeline_add_spans(pipeline, group);
}

static bool start_joiner(struct sidecar *sidecar)
{
    const struct join_config *config = &sidecar->settings->admin.join;
    struct span_sink sink = {pass_to_pipeline, sidecar->pipeline};
    if (!config->enabled && !sidecar->settings->plan.may_send_spans)
        return true;
    sidecar->amender = amender_new(config, sidecar->stash, sidecar->pipeline);
    if (sidecar->amender)
        sidecar->joiner = joiner_new(config, sidecar->stash, sink, sidecar->amender);
    if (!sidecar->joiner)
        return false;
    return joiner_start(sidecar->joiner);
}

static void publish(void *context, struct record *record, struct content *content)
{
    struct sidecar *sidecar = context;
    if (sidecar->settings->proxy.join_engine_spans)
        amender_publish(sidecar->amender, record, content);
    else
        pipeline_publish(sidecar->pipeline, record, content);
}

static void pass_to_monitor(void *monitor, struct record *record, struct content *content)
{
    monitor_publish(monitor, record, content);
}

static void wake_monitor(void *monitor)
{
    monitor_note_arrival(monitor);
}

/* Records go from the proxy to the monitor, and from there to `publish`. */
static bool start_proxy(struct sidecar *sidecar)
{
    struct settings *settings = sidecar->settings;
    settings->monitor.instance = settings->pipeline.resource.instance;
    sidecar->monitor = monitor_start(&settings->monitor, sidecar->stash,
                                     pipeline_engine_history(sidecar->pipeline),
                                     (struct record_sink){.publish = publish, .context = sidecar});
    if (!sidecar->monitor) {
        log_line("cannot start: out of memory or threads");
        return false;
    }
    struct record_sink sink = {pass_to_monitor, sidecar->monitor, wake_monitor};
    sidecar->proxy = proxy_start(&settings->proxy, sidecar->stash, sink);
    return sidecar->proxy != NULL;
}

/* The caller calls `stop` whether or not this succeeds. */
static bool start(struct sidecar *sidecar)
{
    struct settings *settings = sidecar->settings;
    struct admin_config *admin = &settings->admin;
    sidecar->stash = stash_new(&settings->stash);
    if (!sidecar->stash)
        return false;
    sidecar->pipeline = pipeline_start(&settings->pipeline, sidecar->stash);
    if (!sidecar->pipeline)
        return false;
    if (!start_joiner(sidecar))
        return false;
    if (!start_proxy(sidecar))
        return false;
    admin->data_dir = pipeline_data_dir(sidecar->pipeline);
    if (admin->enabled) {
        sidecar->admin =
            admin_start(admin, (struct services){.proxy = sidecar->proxy,
                                                 .monitor = sidecar->monitor,
                                                 .stash = sidecar->stash,
                                                 .pipeline = sidecar->pipeline,
                                                 .joiner = sidecar->joiner,
                                                 .history = pipeline_history(sidecar->pipeline),
                                                 .resource = &settings->pipeline.resource});
        if (!sidecar->admin)
            return false;
        pipeline_note_admin(sidecar->pipeline, &admin->listen);
    }
    if (admin->takes_grpc)
        sidecar->grpc = grpc_server_start(admin, &admin->grpc_listen, sidecar->joiner);
    return sidecar->grpc || !admin->takes_grpc;
}

static void stop(struct sidecar *sidecar)
{
    own_intake_stop(&sidecar->own_intake);
    grpc_server_stop(sidecar->grpc);
    admin_stop(sidecar->admin);
    proxy_free(sidecar->proxy);
    notices_leave_monitor(sidecar->notices);
    monitor_stop(sidecar->monitor);
    joiner_free(sidecar->joiner);
    amender_free(sidecar->amender);
    notices_judge_run(sidecar->notices);
    pipeline_stop(sidecar->pipeline);
    notices_finish(sidecar->notices);
    stash_free(sidecar->stash);
}

/* Waits for up to `ns`, or until a signal comes. Returns false once tracecar is to stop. */
static bool wait_unless_stopped(void *context, int64_t ns)
{
    struct sidecar *sidecar = context;
    int received = signals_wait(&sidecar->signals, ns);
    if (received == SIGHUP)
        pipeline_reopen_log(sidecar->pipeline);
    pipeline_expire(sidecar->pipeline);
    /* A signal may be the engine's exit, which explains more than the failures that it causes. */
    if (received < 0 && !sidecar->signals.stopping)
        notices_check(sidecar->notices);
    return !sidecar->signals.stopping;
}

static bool take_engine_spans(struct sidecar *sidecar)
{
    struct settings *settings = sidecar->settings;
    struct own_intake *intake = &sidecar->own_intake;
    if (!own_intake_start(intake, &settings->admin, settings->plan.sends_grpc, sidecar->joiner)) {
        log_line("going on without the engine's spans");
        return false;
    }
    stash_note_traceparent(sidecar->stash, true);
    settings->admin.join.engine_samples_all = true;
    settings->proxy.join_engine_spans = true;
    return true;
}

/* Until the engine ends, or tracecar is told to stop. Returns the status to exit with. */
static int run_engine(struct sidecar *sidecar)
{
    struct launch *launch = sidecar->settings->launch;
    struct waiter waiter = {wait_unless_stopped, sidecar};
    bool can_send_spans;
    if (!launch_probe(launch, &waiter, &can_send_spans))
        return EXIT_SUCCESS;
    bool takes_spans = can_send_spans && take_engine_spans(sidecar);
    struct span_intake intake = {sidecar->own_intake.address, sidecar->own_intake.token};
    struct launch_additions additions;
    if (!launch_start(launch, takes_spans ? &intake : NULL, &additions))
        return EXIT_FAILURE;
    sidecar->settings->proxy.observer.undo = additions.undo;
    sidecar->settings->proxy.pinned_query = additions.pinned_query;
    sidecar->settings->proxy.replaced_route = additions.replaced_route;
    struct engine_start started = launch_describe(launch);
    monitor_note_start(sidecar->monitor, &started);
    if (launch_await_answer(launch, &sidecar->settings->proxy.upstream, &waiter)) {
        monitor_note_ready(sidecar->monitor);
        proxy_admit(sidecar->proxy);
        log_line("ready: the engine answers");
    }
    int status;
    while (!launch_has_ended(launch, &status)) {
        if (!wait_unless_stopped(sidecar, SECOND_NS))
            return EXIT_SUCCESS;
    }
    monitor_note_end(sidecar->monitor, RUN_EXITED, status);
    log_line("the engine exited with status %d", status);
    return status;
}

/* Without the memory for them, traffic is still served. */
static void start_notices(struct sidecar *sidecar)
{
    const struct settings *settings = sidecar->settings;
    struct notices_config config = {
        .sources = {sidecar->monitor, pipeline_recent(sidecar->pipeline), &settings->pipeline.slo},
        .stash = sidecar->stash,
        .slo = settings->slo,
        .history = pipeline_data_dir(sidecar->pipeline),
        .admin = sidecar->admin ? &settings->admin.listen : NULL,
    };
    const char *log = settings->pipeline.request_log.path;
    if (!config.history && log && strcmp(log, "-") != 0 && strncmp(log, "/dev/", 5) != 0)
        config.history = log;
    sidecar->notices = notices_new(&config);
}

static int run(struct sidecar *sidecar)
{
    struct settings *settings = sidecar->settings;
    int status = EXIT_SUCCESS;
    if (settings->notices)
        start_notices(sidecar);
    announce(settings);
    if (settings->launch)
        status = run_engine(sidecar);
    while (!settings->launch && wait_unless_stopped(sidecar, SECOND_NS))
        continue;

    signals_exit_on_next();
    proxy_drain(sidecar->proxy);
    log_line("stopping: requests in flight (%zu) have %g s; a second signal exits at once",
             stash_stats(sidecar->stash).in_flight, seconds_of(settings->proxy.drain_timeout_ns));
    proxy_wait(sidecar->proxy);
    if (settings->launch) {
        launch_stop(settings->launch);
        monitor_note_end(sidecar->monitor, RUN_STOPPED, UNKNOWN);
    }
    return status;
}

static int serve(struct settings *settings)
{
    struct sidecar sidecar = {.settings = settings};
    signals_block(&sidecar.signals, settings->launch != NULL);
    raise_descriptor_limit();
    tuning_malloc();
    int status = EXIT_FAILURE;
    if (start(&sidecar))
        status = run(&sidecar);
    stop(&sidecar);
    return status;
}

int serve_main(int argc, char **argv)
{
    static struct settings settings;
    if (!curl_memory_init()) {
        log_line("cannot start libcurl");
        return EXIT_FAILURE;
    }
    log_start_writer();
    enum settings_result result = settings_load(&settings, argc, argv);
    int status = EXIT_SUCCESS;
    if (result == SETTINGS_READY)
        status = serve(&settings);
    else if (result == SETTINGS_WRONG)
        status = settings.failure_status;
    launch_free(settings.launch);
    curl_global_cleanup();
    log_flush();
    return status;
}
