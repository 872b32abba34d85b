#include "export/exporter.h"

#include <stdlib.h>

#include "collector.h"
#include "io/condition.h"
#include "io/log.h"
#include "io/random.h"
#include "otlp/document.h"

/* The last group of a batch can be far larger than the batch's limit, with the most content that
 * can be captured. */
static const size_t max_document_bytes = 512 * MIB;
static const int64_t first_backoff_ns = 250 * MILLISECOND_NS;
static const int64_t max_backoff_ns = 10 * SECOND_NS;

struct exporter {
    const struct exporter_config *config;
    const struct resource *resource;
    struct backlog *backlog;
    struct collector *collector;
    pthread_t thread;
    /* Both are 0 until it is told to stop. */
    _Atomic int64_t deadline_ns;
    _Atomic int64_t halfway_ns;
    atomic_size_t failed_attempts;
    atomic_bool is_failing;

    struct buf document;
    struct buf packed;
    int64_t backoff_ns; /* 0 unless a batch is being tried again */
    enum delivery_result last_result;
    bool warned;
};

/* What is safe in the spool gets only half of the time, since a batch that the deadline cuts off
 * may arrive twice. */
static bool is_time_to_stop(struct exporter *exporter)
{
    int64_t deadline_ns = exporter->deadline_ns, now_ns = clock_now_ns();
    return deadline_ns && (now_ns >= deadline_ns || (now_ns >= exporter->halfway_ns &&
                                                     backlog_is_all_spooled(exporter->backlog)));
}

/* Absent if memory ran out. */
static struct text encode(struct exporter *exporter, struct span_batch *batch)
{
    const struct exporter_config *config = exporter->config;
    struct otlp_writer writer = {
        .out = &exporter->document,
        .encoding = config->protocol == EXPORT_HTTP_JSON ? ENCODING_JSON : ENCODING_PROTOBUF,
        .resource = exporter->resource,
        .limits = config->limits};
    size_t first = batch->skipped_spans, left = batch->span_count;
    buf_clear(&exporter->document);
    buf_clear(&exporter->packed);
    otlp_begin(&writer);
    for (size_t i = 0; i < batch->group_count; i++, first = 0) {
        const struct span_group *group = batch->groups[i];
        size_t count = group->span_count - first;
        count = count < left ? count : left;
        /* Any part of an engine's span may be content. */
        if (group->engine_span && span_group_is_deleted(group))
            batch->deleted_spans += count;
        else
            otlp_add(&writer, group, first, count);
        left -= count;
    }
    otlp_end(&writer);

    if (exporter->document.error)
        return NO_TEXT;
    return collector_pack(exporter->collector, buf_text(&exporter->document), &exporter->packed);
}

static void report(struct exporter *exporter, const struct delivery *delivery)
{
    bool failed = delivery->result != DELIVERY_ACCEPTED;
    exporter->is_failing = failed;
    exporter->failed_attempts += failed;

    const char *url = exporter->config->shown_url;
    bool changed = delivery->result != exporter->last_result;
    exporter->last_result = delivery->result;
    if (changed && failed)
        log_line("export to %s is failing (%s): %s", url,
                 delivery->result == DELIVERY_RETRY ? "retrying" : "spans are dropped",
                 delivery->cause);
    else if (changed)
        log_line("export to %s has recovered", url);
    if (!failed && delivery->cause[0] && !exporter->warned) {
        log_line("%s", delivery->cause);
        exporter->warned = true;
    }
}

/* Being told to stop cuts a backoff short, but not a wait that the collector asked for. */
static void pause_before_retry(struct exporter *exporter, int64_t asked_ns)
{
    uint32_t draw;
    random_fill(&draw, sizeof(draw));
    int64_t backoff_ns = exporter->backoff_ns ? 2 * exporter->backoff_ns : first_backoff_ns;
    backoff_ns = exporter->backoff_ns = backoff_ns < max_backoff_ns ? backoff_ns : max_backoff_ns;
    int64_t jittered_ns = backoff_ns / 2 + (int64_t)((double)backoff_ns / 2 * draw / UINT32_MAX);
    int64_t began_ns = clock_now_ns();
    int64_t until_ns = began_ns + (asked_ns > first_backoff_ns ? asked_ns : first_backoff_ns);
    backlog_sleep_until(exporter->backlog, asked_ns ? until_ns : began_ns + jittered_ns);

    const struct timespec step = clock_timespec(10 * MILLISECOND_NS);
    while (exporter->deadline_ns && clock_now_ns() < until_ns && !is_time_to_stop(exporter))
        nanosleep(&step, NULL);
}

/* False, after a pause, if it must be tried again. */
static bool export_batch(struct exporter *exporter, struct span_batch *batch)
{
    struct text body = encode(exporter, batch);
    size_t dropped = batch->span_count - batch->deleted_spans;
    if (body.data && dropped) {
        struct delivery delivery =
            collector_send(exporter->collector, body, &exporter->deadline_ns);
        report(exporter, &delivery);
        if (delivery.result == DELIVERY_RETRY) {
            pause_before_retry(exporter, delivery.retry_after_ns);
            return false;
        }
        if (delivery.result == DELIVERY_ACCEPTED && delivery.rejected_spans < (int64_t)dropped)
            dropped = delivery.rejected_spans > 0 ? (size_t)delivery.rejected_spans : 0;
    }
    exporter->backoff_ns = 0;
    backlog_settle(exporter->backlog, batch, dropped, body.data ? DROP_REJECTED : DROP_NO_MEMORY);
    return true;
}

/* A batch is put together anew for each attempt, since the spool may have lost some of it. */
static bool serve_lane(struct exporter *exporter, enum span_lane_kind kind)
{
    struct span_batch batch;
    bool is_done = backlog_peek(exporter->backlog, kind, &batch);
    if (!is_done)
        pause_before_retry(exporter, 0);
    else if (batch.group_count)
        is_done = export_batch(exporter, &batch);
    else if (batch.span_count)
        backlog_settle(exporter->backlog, &batch, batch.span_count, batch.loss);
    span_batch_release(&batch);
    return is_done;
}

static void *run(void *argument)
{
    struct exporter *exporter = argument;
    int64_t delay_ns = exporter->config->delay_ns;
    pthread_setname_np(pthread_self(), "exporter");
    while (!is_time_to_stop(exporter) && backlog_await_batch(exporter->backlog, delay_ns)) {
        delay_ns = exporter->config->delay_ns;
        for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT && !is_time_to_stop(exporter);
             kind++) {
            if (!serve_lane(exporter, kind))
                delay_ns = 0;
        }
    }
    return NULL;
}

struct exporter *exporter_start(const struct exporter_config *config,
                                const struct resource *resource, struct backlog *backlog)
{
    struct exporter *exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return NULL;
    *exporter = (struct exporter){
        .config = config,
        .resource = resource,
        .backlog = backlog,
        .document = BUF(max_document_bytes),
        .packed = BUF(max_document_bytes),
        .collector = collector_new(config),
    };
    if (exporter->collector && pthread_create(&exporter->thread, NULL, run, exporter) == 0)
        return exporter;
    collector_free(exporter->collector);
    free(exporter);
    return NULL;
}

void exporter_begin_stop(struct exporter *exporter, int64_t deadline_ns)
{
    if (!exporter)
        return;
    exporter->halfway_ns = (clock_now_ns() + deadline_ns) / 2;
    exporter->deadline_ns = deadline_ns;
}

bool exporter_free(struct exporter *exporter, int64_t deadline_ns)
{
    if (!exporter)
        return true;
    if (!thread_join_until(exporter->thread, deadline_ns))
        return false;
    collector_free(exporter->collector);
    buf_fini(&exporter->document);
    buf_fini(&exporter->packed);
    free(exporter);
    return true;
}

void exporter_expose(struct exporter *exporter, struct exposition *exposition)
{
    exposition_counter(exposition, "tracecar_export_failures_total",
                       "Export attempts that were not accepted.",
                       exporter ? (double)exporter->failed_attempts : 0);
    exposition_gauge(exposition, "tracecar_export_failing",
                     "1 if the last export attempt was not accepted.",
                     exporter && exporter->is_failing);
}
