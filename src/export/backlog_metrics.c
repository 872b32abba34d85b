/* The backlog's counts, as metrics. */
#include "backlog_state.h"
#include "spool.h"

void backlog_expose(struct backlog *backlog, struct exposition *exposition)
{
    static const char *const reasons[DROP_COUNT] = {
        [DROP_QUEUE_FULL] = "reason=\"queue_full\"",   [DROP_REJECTED] = "reason=\"rejected\"",
        [DROP_NO_MEMORY] = "reason=\"out_of_memory\"", [DROP_EXPIRED] = "reason=\"expired\"",
        [DROP_DELETED] = "reason=\"deleted\"",         [DROP_UNREADABLE] = "reason=\"unreadable\"",
    };
    const struct spool *spool = backlog->spool;
    pthread_mutex_lock(&backlog->lock);
    struct span_counts counts = backlog->counts;
    size_t memory_bytes = backlog_memory_bytes(backlog);
    size_t spooled = backlog_spans_in_spool(backlog);
    size_t erasures = backlog->erasures.count;
    pthread_mutex_unlock(&backlog->lock);
    exposition_counter(exposition, "tracecar_spans_made_total",
                       "Spans handed to the exporter, or found in the spool at the start.",
                       (double)(counts.made + counts.expected));
    exposition_counter(exposition, "tracecar_spans_exported_total",
                       "Spans that the collector accepted.", (double)counts.exported);
    exposition_family(exposition, "tracecar_spans_dropped_total", "counter",
                      "Spans that will never be exported.");
    for (enum drop_reason reason = 0; reason < DROP_COUNT; reason++)
        exposition_sample(exposition, "tracecar_spans_dropped_total", reasons[reason],
                          (double)counts.dropped[reason]);
    exposition_gauge(exposition, "tracecar_spans_queued", "Spans waiting, or on their way.",
                     (double)(counts.queued + counts.expected));
    exposition_gauge(exposition, "tracecar_export_queue_bytes",
                     "Memory that the queued spans hold.", (double)memory_bytes);
    exposition_gauge(exposition, "tracecar_spool_spans", "Queued spans that are in the spool.",
                     (double)spooled);
    exposition_gauge(exposition, "tracecar_spool_bytes", "The size of the spool on the disk.",
                     spool ? (double)spool_bytes(spool) : 0);
    exposition_gauge(exposition, "tracecar_spool_queued_deletions",
                     "Deleted traces that may still be in the spool.", (double)erasures);
    exposition_gauge(exposition, "tracecar_spool_failing",
                     "1 while the spool is full, or cannot be written.",
                     spool ? spool_is_failing(spool) : backlog->lacks_spool);
}
