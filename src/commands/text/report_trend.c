#include "cells.h"
#include "report.h"
#include "terminal.h"

void report_write_kind(struct buf *out, const struct kinds *kinds, size_t kind)
{
    static const enum label labels[] = {LABEL_INSTANCE, LABEL_MODEL, LABEL_ROUTE};
    size_t printed = 0;
    for (size_t i = 0; i < ARRAY_COUNT(labels); i++) {
        struct text value = kinds_distinct_label(kinds, kind, labels[i]);
        if (!value.len)
            continue;
        buf_printf(out, "%s%s ", printed++ ? ", " : "", grouping_names[labels[i]]);
        terminal_add_name(out, value);
    }
    if (!printed)
        buf_puts(out, "an unnamed instance, model or route");
}

void report_write_peak(struct buf *out, const struct rise *rise)
{
    buf_printf(out, "%s, against %s %s", cell_seconds(rise->shown.times[rise->figure].p50).text,
               rise->is_most ? "a best of" : "a usual",
               cell_seconds(rise->usual.times[rise->figure].p50).text);
}

void report_write_compared(struct buf *out, const struct kinds *kinds, const struct trend *trend)
{
    if (trend->rise.found && kinds->count > 1) {
        buf_puts(out, "That is of the requests for ");
        report_write_kind(out, kinds, trend->kind);
        if (trend->judged_kinds > 1)
            buf_printf(out, "; %zu of the %zu kinds of request that could be compared were slower",
                       trend->rising_kinds, trend->judged_kinds);
        buf_puts(out, ".\n");
    }
    if (kinds->has_more)
        buf_printf(
            out,
            "Only the first %d kinds of request, by instance, model and route, were compared.\n",
            MAX_KINDS);
}

void report_write_doubt(struct buf *out, const struct trend *trend)
{
    buf_printf(out, "%s\n",
               trend->judged_kinds
                   ? ", but longer requests, or another mix of instances, models or "
                     "routes, may explain that."
                   : ", but the mix of instances, models or routes may explain that.");
}
