/* The figures of measure_table.h, which drive the record's JSON, the summary and the metrics. */
#pragma once

#include "record/member.h"

/* The summarised ones come first. */
enum measure {
#define SUMMARISED(name, ...) MEASURE_##name,
#define MEASURE(...)
#include "measure_table.h"
#undef SUMMARISED
#undef MEASURE
    SUMMARISED_COUNT,
    LAST_SUMMARISED = SUMMARISED_COUNT - 1,
#define SUMMARISED(...)
#define MEASURE(name, ...) MEASURE_##name,
#include "measure_table.h"
#undef SUMMARISED
#undef MEASURE
    MEASURE_COUNT,
};

/* A counter over all requests, or the buckets of a histogram of the successful ones. */
enum metric_scale {
    SCALE_NONE,
    SCALE_TOTAL,
    SCALE_TOKEN,
    SCALE_WAIT,
    SCALE_LONG,
};

struct measure_spec {
    struct member member; /* with no key, it is not in the record's JSON */
    const char *summary_key;
    const char *title;
    struct {
        const char *name;
        enum metric_scale scale;
        const char *help;
    } metric;
};

extern const struct measure_spec measures[MEASURE_COUNT];

/* A count or nanoseconds, or UNKNOWN. */
static inline int64_t measure_of(const struct record *record, enum measure measure)
{
    return member_number(&measures[measure].member, record, record);
}

static inline bool measure_is_time(enum measure measure)
{
    return measures[measure].member.type != MEMBER_COUNT;
}

/* A call that generated nothing keeps its times in its record, but gives no sample of them. */
static inline bool measure_is_sampled(enum measure measure, bool generated_nothing)
{
    return !generated_nothing || !measure_is_time(measure);
}
