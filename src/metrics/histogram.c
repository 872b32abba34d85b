#include "histogram.h"

#include "base/emit.h"
#include "io/clock.h"

enum {
    MICROSECOND_NS = 1000
};

void histogram_add(struct histogram *histogram, const struct buckets *buckets, int64_t value_ns,
                   const struct record *record)
{
    size_t bucket = 0;
    while (bucket < buckets->count && value_ns > buckets->upper_us[bucket] * MICROSECOND_NS)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum += seconds_of(value_ns);
    if (record->kept)
        histogram->exemplars[bucket] = (struct exemplar){
            {record->trace_id, record->engine_span_id},
            value_ns,
            record->end_ns + record->unix_offset_ns,
        };
}

static void write_exemplar(struct buf *out, const struct exemplar *exemplar)
{
    buf_puts(out, " # {trace_id=\"");
    buf_add_hex(out, exemplar->span.trace_id.bytes, sizeof(struct trace_id));
    buf_puts(out, "\",span_id=\"");
    buf_add_hex(out, exemplar->span.span_id.bytes, sizeof(struct span_id));
    buf_puts(out, "\"} ");
    buf_add_seconds(out, exemplar->value_ns);
    buf_putc(out, ' ');
    buf_add_seconds(out, exemplar->unix_ns - exemplar->unix_ns % MILLISECOND_NS);
}

void histogram_expose(const struct histogram *histogram, const struct buckets *buckets,
                      struct exposition *exposition, const char *name, const char *labels)
{
    struct buf *out = exposition->out;
    int64_t total = 0;
    for (size_t i = 0; i <= buckets->count; i++) {
        total += (int64_t)histogram->counts[i];
        buf_printf(out, "%s_bucket{%s,le=\"", name, labels);
        if (i < buckets->count)
            buf_add_seconds(out, buckets->upper_us[i] * MICROSECOND_NS);
        else
            buf_puts(out, "+Inf");
        buf_puts(out, "\"} ");
        buf_add_int(out, total);
        if (exposition->openmetrics && histogram->exemplars[i].unix_ns)
            write_exemplar(out, &histogram->exemplars[i]);
        buf_putc(out, '\n');
    }
    buf_printf(out, "%s_sum{%s} ", name, labels);
    emit_double(out, histogram->sum);
    buf_printf(out, "\n%s_count{%s} ", name, labels);
    buf_add_int(out, total);
    buf_putc(out, '\n');
}
