#include "history/source.h"

#include <stdarg.h>
#include <stdio.h>

#include "record/spans.h"

void extent_include(struct extent *extent, double arrival_s)
{
    if (isnan(arrival_s))
        return;
    extent->first_s = extent->has_times ? fmin(extent->first_s, arrival_s) : arrival_s;
    extent->last_s = extent->has_times ? fmax(extent->last_s, arrival_s) : arrival_s;
    extent->has_times = true;
}

bool extent_count_row(void *context, const struct summary_row *row)
{
    struct extent *extent = context;
    extent->requests++;
    extent_include(extent, row->arrival_s);
    return true;
}

bool kept_trace_add_record(struct kept_trace *trace, struct record *record)
{
    struct span_group *group =
        span_group_of_record(record, &(struct content){0}, spans_count(record));
    if (group && queue_push(&trace->groups, group))
        return true;
    span_group_release(group);
    return false;
}

bool source_fail(struct source *source, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(source->problem, sizeof(source->problem), format, arguments);
    va_end(arguments);
    return false;
}
