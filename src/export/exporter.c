#include "export/exporter.h"

#include <stdlib.h>
#include <sys/param.h>

#include "collector.h"
#include "export_log.h"
#include "io/condition.h"
#include "io/random.h"
#include "otlp/document.h"
#include "probes.h"
#include "retry.h"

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
    int64_t backoff_ns; /* 0 if the last attempt was accepted */
    struct retry retries[SPAN_LANE_COUNT];
    struct probes probes[SPAN_LANE_COUNT];
    struct export_log log;
};

/* What is safe in the spool gets only half of the time, since a batch that the deadline cuts off
 * may arrive twice. */
static bool is_time_to_stop(struct exporter *exporter)
{
    int64_t deadline_ns = exporter->deadline_ns, now_ns = clock_now_ns();
    if (!deadline_ns)
        return false;
    if (now_ns >= deadline_ns)
        return true;
    return now_ns >= exporter->halfway_ns && backlog_is_all_spooled(exporter->backlog);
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

static struct delivery send_body(struct exporter *exporter, struct text body)
{
    struct delivery delivery = collector_send(exporter->collector, body, &exporter->deadline_ns);
    bool failed = delivery.result != DELIVERY_ACCEPTED;
    exporter->is_failing = failed;
    exporter->failed_attempts += failed;
    if (!failed) {
        exporter->backoff_ns = 0;
        export_log_accepted(&exporter->log, &delivery);
    }
    return delivery;
}

static void note_spans_taken(struct exporter *exporter)
{
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++)
        retry_note_others_accepted(&exporter->retries[kind]);
}

/* Returns when to call it again, or 0. */
static int64_t log_drops(struct exporter *exporter, bool is_last)
{
    size_t dropped[DROP_COUNT];
    backlog_get_dropped(exporter->backlog, dropped);
    return export_log_drops(&exporter->log, dropped, is_last);
}

/* Being told to stop cuts a backoff short, but not a wait that the collector asked for. */
static void pause_before_retry(struct exporter *exporter, int64_t asked_ns)
{
    uint32_t draw;
    random_fill(&draw, sizeof(draw));
    int64_t backoff_ns = exporter->backoff_ns ? 2 * exporter->backoff_ns : first_backoff_ns;
    backoff_ns = MIN(backoff_ns, max_backoff_ns);
    exporter->backoff_ns = backoff_ns;
    int64_t jittered_ns = backoff_ns / 2 + (int64_t)((double)backoff_ns / 2 * draw / UINT32_MAX);
    int64_t began_ns = clock_now_ns();
    int64_t until_ns = began_ns + MAX(asked_ns, first_backoff_ns);
    backlog_sleep_until(exporter->backlog, asked_ns ? until_ns : began_ns + jittered_ns);

    const struct timespec step = clock_timespec(10 * MILLISECOND_NS);
    while (exporter->deadline_ns && clock_now_ns() < until_ns && !is_time_to_stop(exporter))
        nanosleep(&step, NULL);
}

static void pause_after_failure(struct exporter *exporter, const struct delivery *failure)
{
    export_log_paused(&exporter->log, failure);
    pause_before_retry(exporter, failure->retry_after_ns);
}

/* Offers the collector one span from behind the batch that it refused. True if it took the span.
 * Raises `*asked_ns` to any wait that it asks for. */
static bool send_probe(struct exporter *exporter, const struct span_batch *refused,
                       int64_t *asked_ns)
{
    struct probes *probes = &exporter->probes[refused->lane];
    uint64_t draw;
    random_fill(&draw, sizeof(draw));
    int64_t end = backlog_extent(exporter->backlog, refused->lane).end;
    int64_t position = probes_choose(probes, span_batch_end(refused), end, draw);
    if (position == UNKNOWN)
        return false;

    struct span_batch probe;
    span_batch_begin(&probe, refused->lane, position, 1);
    backlog_peek(exporter->backlog, &probe);
    struct text body = probe.group_count ? encode(exporter, &probe) : NO_TEXT;
    span_batch_release(&probe);
    if (!body.data || probe.deleted_spans)
        return false;

    struct delivery delivery = send_body(exporter, body);
    *asked_ns = MAX(*asked_ns, delivery.retry_after_ns);
    if (delivery.result != DELIVERY_ACCEPTED || delivery.rejected_spans > 0)
        return false;
    probes_add_accepted(probes, position);
    note_spans_taken(exporter);
    return true;
}

static void probe_or_pause(struct exporter *exporter, const struct span_batch *refused,
                           struct delivery failure)
{
    /* A wait that the collector asked for holds for the probe too. */
    if (failure.retry_after_ns)
        pause_after_failure(exporter, &failure);
    if (is_time_to_stop(exporter))
        return;
    if (!send_probe(exporter, refused, &failure.retry_after_ns))
        pause_after_failure(exporter, &failure);
}

static void handle_failure(struct exporter *exporter, const struct span_batch *batch,
                           const struct delivery *failure)
{
    enum retry_step step =
        retry_after_failure(&exporter->retries[batch->lane], failure->result, batch->span_count);
    if (step == RETRY_PROBE) {
        probe_or_pause(exporter, batch, *failure);
        return;
    }
    if (step == RETRY_SPLIT)
        export_log_split(&exporter->log, failure, batch->span_count);
    if (step == RETRY_DROP) {
        export_log_note_rejection(&exporter->log, failure);
        backlog_settle(exporter->backlog, batch, batch->span_count - batch->deleted_spans,
                       DROP_REJECTED);
    }
    if (step == RETRY_LATER || failure->retry_after_ns)
        pause_after_failure(exporter, failure);
}

static void settle_unsent(struct exporter *exporter, const struct span_batch *batch,
                          enum drop_reason reason)
{
    retry_forget_batch(&exporter->retries[batch->lane]);
    backlog_settle(exporter->backlog, batch, batch->span_count - batch->deleted_spans, reason);
}

/* False if the collector did not accept it. */
static bool export_batch(struct exporter *exporter, struct span_batch *batch)
{
    struct text body = encode(exporter, batch);
    size_t span_count = batch->span_count - batch->deleted_spans;
    if (!body.data || !span_count) {
        settle_unsent(exporter, batch, body.data ? DROP_DELETED : DROP_NO_MEMORY);
        return true;
    }
    struct delivery delivery = send_body(exporter, body);
    if (delivery.result != DELIVERY_ACCEPTED) {
        handle_failure(exporter, batch, &delivery);
        return false;
    }
    size_t rejected = MIN((size_t)MAX(delivery.rejected_spans, 0), span_count);
    retry_note_accepted(&exporter->retries[batch->lane]);
    if (rejected < span_count)
        note_spans_taken(exporter);
    backlog_settle(exporter->backlog, batch, rejected, DROP_REJECTED);
    return true;
}

/* Settles the lane's first spans while they are probes that were accepted. Returns the position of
 * the first span after them. */
static int64_t skip_accepted_probes(struct exporter *exporter, enum span_lane_kind kind)
{
    struct probes *probes = &exporter->probes[kind];
    struct span_batch batch;
    span_batch_begin(&batch, kind, backlog_extent(exporter->backlog, kind).sent, MAX_PROBES);
    while (probes_first(probes) == span_batch_end(&batch)) {
        probes_remove_first(probes);
        batch.span_count++;
    }
    if (batch.span_count)
        backlog_settle(exporter->backlog, &batch, 0, DROP_REJECTED);
    return span_batch_end(&batch);
}

/* Makes one attempt. False if the next should not wait for a batch to fill. A batch is put together
 * anew for each attempt, since the spool may have lost some of it. */
static bool serve_lane(struct exporter *exporter, enum span_lane_kind kind)
{
    int64_t start = skip_accepted_probes(exporter, kind);
    size_t before_probe = (size_t)(probes_first(&exporter->probes[kind]) - start);
    size_t max_spans = MIN(exporter->retries[kind].max_spans, before_probe);
    struct span_batch batch;
    span_batch_begin(&batch, kind, start, max_spans);
    bool is_done = backlog_peek(exporter->backlog, &batch);
    if (!is_done) {
        pause_before_retry(exporter, 0);
    } else if (batch.group_count) {
        is_done = export_batch(exporter, &batch);
    } else if (batch.span_count) {
        batch.span_count = MIN(batch.span_count, before_probe);
        settle_unsent(exporter, &batch, batch.loss);
    }
    span_batch_release(&batch);
    bool was_cut_short =
        batch.span_count == max_spans && max_spans < exporter->config->max_batch_spans;
    return is_done && !was_cut_short;
}

static void *run(void *argument)
{
    struct exporter *exporter = argument;
    int64_t delay_ns = exporter->config->delay_ns;
    pthread_setname_np(pthread_self(), "exporter");
    while (!is_time_to_stop(exporter)) {
        int64_t wake_ns = log_drops(exporter, false);
        if (!backlog_await_batch(exporter->backlog, delay_ns, wake_ns))
            break;
        delay_ns = exporter->config->delay_ns;
        for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT && !is_time_to_stop(exporter);
             kind++) {
            if (!serve_lane(exporter, kind))
                delay_ns = 0;
        }
    }
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++)
        skip_accepted_probes(exporter, kind);
    log_drops(exporter, true);
    return NULL;
}

struct exporter *exporter_start(const struct exporter_config *config,
                                const struct resource *resource, struct backlog *backlog)
{
    struct exporter *exporter = calloc(1, sizeof(*exporter));
    if (!exporter)
        return NULL;
    exporter->config = config;
    exporter->resource = resource;
    exporter->backlog = backlog;
    exporter->document = BUF(max_document_bytes);
    exporter->packed = BUF(max_document_bytes);
    exporter->log.url = config->shown_url;
    for (enum span_lane_kind kind = 0; kind < SPAN_LANE_COUNT; kind++)
        exporter->retries[kind] = retry_begin(config->max_batch_spans);
    exporter->collector = collector_new(config);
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
