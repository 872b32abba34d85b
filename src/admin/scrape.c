/* /metrics: chooses the format, and collects the metrics of every module and of the process. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/version.h"
#include "io/clock.h"
#include "join/joiner.h"
#include "router.h"

enum {
    LEAST_BOUND = 1024
};

static size_t upper_bound(size_t figure)
{
    size_t bound = figure ? LEAST_BOUND : 0;
    while (bound < figure)
        bound *= 2;
    return bound;
}

/* Prompts share their fingerprints, so by how much the exact figures grow tells a caller whether
 * another has sent the same text. These bounds only ever double, so no caller can keep one at its
 * threshold to try text after text. */
static struct prompts_stats bounds_of(struct prompts_stats exact)
{
    return (struct prompts_stats){.bytes = upper_bound(exact.most_bytes),
                                  .conversations = upper_bound(exact.most_conversations),
                                  .evicted = upper_bound(exact.evicted)};
}

static void expose_traffic(const struct query *query, struct exposition *exposition)
{
    const struct services *services = query->services;
    struct proxy_stats proxy = proxy_stats(services->proxy);
    if (!query->may_read_records)
        proxy.prompts = bounds_of(proxy.prompts);
    struct stash_stats stash = stash_stats(services->stash);
    exposition_gauge(exposition, "tracecar_requests_in_flight",
                     "Inference requests under way, queued ones included.",
                     (double)stash.in_flight);
    exposition_gauge(exposition, "tracecar_requests_queued",
                     "Requests waiting for an engine slot here.", (double)proxy.queued);
    exposition_gauge(exposition, "tracecar_connections", "Open client connections.",
                     (double)proxy.connections);
    exposition_gauge(exposition, "tracecar_buffered_body_bytes", "Request bodies in memory.",
                     (double)proxy.buffered_bytes);
    exposition_counter(exposition, "tracecar_connections_refused_total",
                       "Connections turned away for lack of room.",
                       (double)proxy.refused_connections);
    exposition_counter(exposition, "tracecar_requests_unparsed_total",
                       "Requests whose headers never arrived whole, or could not be parsed.",
                       (double)proxy.unparsed_requests);
    exposition_gauge(exposition, "tracecar_fingerprint_bytes",
                     "Memory that prompt fingerprints hold.", (double)proxy.prompts.bytes);
    exposition_gauge(exposition, "tracecar_fingerprint_prompts",
                     "Prompts remembered, not counting those that a later one extends.",
                     (double)proxy.prompts.conversations);
    exposition_counter(exposition, "tracecar_fingerprint_evicted_total",
                       "Prompts forgotten to stay within --max-fingerprint-size.",
                       (double)proxy.prompts.evicted);
    exposition_counter(exposition, "tracecar_fingerprint_skipped_total",
                       "Prompts not diagnosed, because the diagnosis was too far behind.",
                       (double)proxy.skipped_prompts);
    exposition_gauge(exposition, "tracecar_stash_entries",
                     "Request ids kept for joining the engine's spans.", (double)stash.entries);
    exposition_counter(exposition, "tracecar_stash_evicted_total",
                       "Request ids forgotten early, to stay within --max-stash-entries.",
                       (double)stash.evicted);
}

static void expose_allowances(const struct services *services, struct exposition *exposition)
{
    const struct allowance *content = services->config->observer->content_allowance;
    const struct allowance *reading = services->config->observer->reading_allowance;
    exposition_gauge(exposition, "tracecar_content_in_flight_bytes",
                     "Memory that the captured content of requests in flight holds.",
                     (double)content->used_bytes);
    exposition_counter(exposition, "tracecar_content_left_out_total",
                       "Prompts left out and output texts cut, to stay within --max-observed-size.",
                       (double)content->refusals);
    exposition_gauge(exposition, "tracecar_reading_bytes",
                     "Memory that replies and WebSocket messages hold while they are read.",
                     (double)reading->used_bytes);
    exposition_counter(exposition, "tracecar_unread_messages_total",
                       "Replies, events and WebSocket messages relayed unread, to stay within "
                       "--max-observed-size.",
                       (double)reading->refusals);

    size_t bytes = 0, refusals = 0;
    for (size_t i = 0; i < LANE_COUNT; i++) {
        bytes += services->answers[i].used_bytes;
        refusals += services->answers[i].refusals;
    }
    exposition_gauge(exposition, "tracecar_admin_answer_bytes",
                     "Memory that large answers hold until they are read.", (double)bytes);
    exposition_counter(exposition, "tracecar_admin_refused_answers_total",
                       "Answers refused because others were still being read.", (double)refusals);
}

/* These two return UNKNOWN without /proc. */
static int64_t resident_bytes(void)
{
    char line[128];
    FILE *file = fopen("/proc/self/statm", "re");
    struct text fields = text_of(file ? fgets(line, sizeof(line), file) : NULL);
    if (file)
        fclose(file);
    int64_t pages;
    text_split(&fields, ' ');
    return text_to_int(text_split(&fields, ' '), &pages) ? pages * sysconf(_SC_PAGESIZE) : UNKNOWN;
}

static int64_t open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return UNKNOWN;
    int64_t count = -3; /* ".", ".." and the directory's own */
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void expose_if_known(struct exposition *exposition, const char *name, const char *help,
                            int64_t value)
{
    exposition_family(exposition, name, "gauge", help);
    if (value != UNKNOWN)
        exposition_sample(exposition, name, "", (double)value);
}

static void expose_process(struct exposition *exposition)
{
    struct rlimit files;
    exposition_counter(exposition, "process_cpu_seconds_total", "CPU time of all threads.",
                       seconds_of(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)));
    expose_if_known(exposition, "process_resident_memory_bytes", "Resident memory.",
                    resident_bytes());
    expose_if_known(exposition, "process_open_fds", "Open file descriptors.", open_descriptors());
    expose_if_known(exposition, "process_max_fds", "The limit on open file descriptors.",
                    getrlimit(RLIMIT_NOFILE, &files) == 0 ? (int64_t)files.rlim_cur : UNKNOWN);
}

/* Prometheus has a label `instance` of its own, for the address that it scraped. */
static void expose_build(struct exposition *exposition, struct text instance)
{
    struct buf labels = BUF(4 * MAX_LABEL_BYTES);
    exposition_add_label(&labels, "instance_name", instance);
    exposition_add_label(&labels, "version", TEXT(TRACECAR_VERSION));
    exposition_family(exposition, "tracecar_build_info", "gauge",
                      "Always 1; the labels are --instance-name and the version.");
    const char *written = buf_string(&labels);
    if (written)
        exposition_sample(exposition, "tracecar_build_info", written, 1);
    buf_fini(&labels);
}

/* The weight that an Accept header gives to exactly this type. */
static double accept_weight(struct text accept, const char *type)
{
    double best = 0;
    while (accept.data) {
        struct text parameters = text_split(&accept, ',');
        if (!text_is_nocase(text_trim(text_split(&parameters, ';')), type))
            continue;
        double weight = 1;
        while (parameters.data) {
            struct text parameter = text_trim(text_split(&parameters, ';'));
            if (text_starts_with(parameter, TEXT("q=")))
                weight = strtod(parameter.data + strlen("q="), NULL);
        }
        best = weight > best ? weight : best;
    }
    return best;
}

void scrape_serve(const struct query *query, struct answer *answer)
{
    struct text accept = query_header(query, MHD_HTTP_HEADER_ACCEPT);
    double weight = accept_weight(accept, "application/openmetrics-text");
    struct exposition exposition = {
        .out = &answer->body,
        .is_for_stranger = !query->may_read_records,
        .openmetrics = weight > 0 && weight >= accept_weight(accept, "text/plain"),
    };
    answer->content_type = exposition.openmetrics
                               ? "application/openmetrics-text; version=1.0.0; charset=utf-8"
                               : "text/plain; version=0.0.4; charset=utf-8";
    if (!pipeline_expose(query->services->pipeline, &exposition)) {
        answer_no_memory(answer);
        return;
    }
    expose_traffic(query, &exposition);
    expose_allowances(query->services, &exposition);
    monitor_expose(query->services->monitor, &exposition);
    joiner_expose(query->services->joiner, &exposition);
    expose_process(&exposition);
    expose_build(&exposition, query->services->resource->instance);
    exposition_end(&exposition);
}
