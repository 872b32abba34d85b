#include "cells.h"

#include <stdio.h>

struct cell cell_seconds(double seconds)
{
    struct cell cell = {"-"};
    if (fabs(seconds) >= 0.99995)
        snprintf(cell.text, sizeof(cell.text), fabs(seconds) < 1e9 ? "%.2f s" : "%.3g s", seconds);
    else if (!isnan(seconds))
        snprintf(cell.text, sizeof(cell.text), fabs(seconds) < 0.01 ? "%.2f ms" : "%.1f ms",
                 seconds * 1000);
    return cell;
}

struct cell cell_count(double count)
{
    struct cell cell = {"-"};
    if (!isnan(count))
        snprintf(cell.text, sizeof(cell.text), count == floor(count) ? "%.15g" : "%.1f", count);
    return cell;
}

struct cell cell_percent(double ratio)
{
    struct cell cell = {"-"};
    if (!isnan(ratio))
        snprintf(cell.text, sizeof(cell.text), "%.1f%%",
                 ratio > 0 && ratio < 1 ? fmin(fmax(100 * ratio, 0.1), 99.9) : 100 * ratio);
    return cell;
}

/* For three significant digits. */
static int rate_decimals(double rate)
{
    if (rate >= 99.95 || rate == 0)
        return 0;
    return rate >= 9.995 ? 1 : 2;
}

struct cell cell_rate(double rate)
{
    struct cell cell = {"-"};
    if (rate > 0 && (rate < 0.1 || rate > 1e9))
        snprintf(cell.text, sizeof(cell.text), "%.2g", rate);
    else if (!isnan(rate))
        snprintf(cell.text, sizeof(cell.text), "%.*f", rate_decimals(rate), rate);
    return cell;
}

struct cell cell_long_duration(double seconds)
{
    struct cell cell;
    if (!(seconds >= 120))
        return cell_seconds(seconds);
    if (seconds < 7200)
        snprintf(cell.text, sizeof(cell.text), "%.1f min", seconds / 60);
    else if (seconds < 3 * 86400)
        snprintf(cell.text, sizeof(cell.text), "%.1f h", seconds / 3600);
    else
        snprintf(cell.text, sizeof(cell.text), "%.3g days", seconds / 86400);
    return cell;
}

struct cell cell_local_time(double unix_s)
{
    struct cell cell;
    local_time_format(unix_s, cell.text);
    return cell;
}

struct cell cell_statistic(const struct summary *summary, enum measure measure,
                           enum statistic statistic, bool *needs_note)
{
    const struct stats *stats = &summary->stats[measure];
    bool has_too_few = stats->count && !stats_has_enough(stats, statistic);
    double value = stats->of[statistic];
    struct cell cell = measure_is_time(measure) ? cell_seconds(value) : cell_count(value);
    size_t len = strlen(cell.text);
    snprintf(cell.text + len, sizeof(cell.text) - len, has_too_few ? "*" : " ");
    *needs_note |= has_too_few;
    return cell;
}
