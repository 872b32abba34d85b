#include "histogram.h"

#include "base/emit.h"
#include "io/clock.h"

enum {
    MICROSECOND_NS = 1000
};

#define BUCKETS(...)                             \
    {                                            \
        ARRAY_COUNT(((int64_t[]){__VA_ARGS__})), \
        {                                        \
            __VA_ARGS__                          \
        }                                        \
    }

/* The GenAI conventions' boundaries in microseconds, continued upwards. */
static const struct histogram_buckets long_buckets =
    BUCKETS(10000, 20000, 40000, 80000, 160000, 320000, 640000, 1280000, 2560000, 5120000, 10240000,
            20480000, 40960000, 81920000, 163840000, 327680000, 655360000, 1310720000, 2621440000);
static const struct histogram_buckets wait_buckets = BUCKETS(
    1000, 5000, 10000, 20000, 40000, 60000, 80000, 100000, 250000, 500000, 750000, 1000000, 2500000,
    5000000, 7500000, 10000000, 20000000, 40000000, 80000000, 160000000, 320000000);
static const struct histogram_buckets token_buckets =
    BUCKETS(10000, 25000, 50000, 75000, 100000, 150000, 200000, 300000, 400000, 500000, 750000,
            1000000, 2500000, 5000000, 10000000);

const struct histogram_buckets *histogram_buckets_of(enum measure measure)
{
    static const struct histogram_buckets *const by_scale[] = {
        [SCALE_TOKEN] = &token_buckets, [SCALE_WAIT] = &wait_buckets, [SCALE_LONG] = &long_buckets};
    return by_scale[measures[measure].metric.scale];
}

void histogram_add(struct histogram *histogram, const struct histogram_buckets *buckets,
                   int64_t value_ns, const struct record *record)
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

void histogram_expose(const struct histogram *histogram, const struct histogram_buckets *buckets,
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
