#include "cells.h"
#include "report.h"
#include "terminal.h"

void report_print_kind(const struct kinds *kinds, size_t kind)
{
    static const enum label labels[] = {LABEL_INSTANCE, LABEL_MODEL, LABEL_ROUTE};
    size_t printed = 0;
    for (size_t i = 0; i < ARRAY_COUNT(labels); i++) {
        struct text value = kinds_distinct_label(kinds, kind, labels[i]);
        if (!value.len)
            continue;
        printf("%s%s ", printed++ ? ", " : "", grouping_names[labels[i]]);
        terminal_show_name(value, stdout);
    }
    if (!printed)
        fputs("an unnamed instance, model or route", stdout);
}

void report_print_peak(const struct rise *rise)
{
    printf("%s, against %s %s", cell_seconds(rise->shown.times[rise->figure].p50).text,
           rise->is_most ? "a best of" : "a usual",
           cell_seconds(rise->usual.times[rise->figure].p50).text);
}

void report_print_compared(const struct kinds *kinds, const struct trend *trend)
{
    if (trend->rise.found && kinds->count > 1) {
        fputs("That is of the requests for ", stdout);
        report_print_kind(kinds, trend->kind);
        if (trend->judged_kinds > 1)
            printf("; %zu of the %zu kinds of request that could be compared were slower",
                   trend->rising_kinds, trend->judged_kinds);
        puts(".");
    }
    if (kinds->has_more)
        printf("Only the first %d kinds of request, by instance, model and route, were compared.\n",
               MAX_KINDS);
}

void report_print_doubt(const struct trend *trend)
{
    puts(trend->judged_kinds ? ", but longer requests, or another mix of instances, models or "
                               "routes, may explain that."
                             : ", but the mix of instances, models or routes may explain that.");
}
