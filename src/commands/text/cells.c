#include "cells.h"

#include <locale.h>
#include <wchar.h>

const char *const slo_figure_titles[] = {"TTFT", "TPOT", "latency"};

struct cell seconds_cell(double seconds)
{
    struct cell cell = {"-"};
    if (fabs(seconds) >= 0.99995)
        snprintf(cell.text, sizeof(cell.text), fabs(seconds) < 1e9 ? "%.2f s" : "%.3g s", seconds);
    else if (!isnan(seconds))
        snprintf(cell.text, sizeof(cell.text), fabs(seconds) < 0.01 ? "%.2f ms" : "%.1f ms",
                 seconds * 1000);
    return cell;
}

struct cell count_cell(double count)
{
    struct cell cell = {"-"};
    if (!isnan(count))
        snprintf(cell.text, sizeof(cell.text), count == floor(count) ? "%.15g" : "%.1f", count);
    return cell;
}

struct cell percent_cell(double ratio)
{
    struct cell cell = {"-"};
    if (!isnan(ratio))
        snprintf(cell.text, sizeof(cell.text), "%.1f%%",
                 ratio > 0 && ratio < 1 ? fmin(fmax(100 * ratio, 0.1), 99.9) : 100 * ratio);
    return cell;
}

struct cell rate_cell(double rate)
{
    struct cell cell = {"-"};
    int decimals = rate >= 99.95 || rate == 0 ? 0 : rate >= 9.995 ? 1 : 2;
    if (rate > 0 && (rate < 0.1 || rate > 1e9))
        snprintf(cell.text, sizeof(cell.text), "%.2g", rate);
    else if (!isnan(rate))
        snprintf(cell.text, sizeof(cell.text), "%.*f", decimals, rate);
    return cell;
}

struct cell length_cell(double seconds)
{
    struct cell cell;
    if (!(seconds >= 120))
        return seconds_cell(seconds);
    if (seconds < 7200)
        snprintf(cell.text, sizeof(cell.text), "%.1f min", seconds / 60);
    else if (seconds < 3 * 86400)
        snprintf(cell.text, sizeof(cell.text), "%.1f h", seconds / 3600);
    else
        snprintf(cell.text, sizeof(cell.text), "%.3g days", seconds / 86400);
    return cell;
}

struct cell moment_cell(double unix_s)
{
    struct cell cell;
    local_time_format(unix_s, cell.text);
    return cell;
}

struct cell marked_cell(struct cell cell, bool has_too_few)
{
    size_t len = strlen(cell.text);
    snprintf(cell.text + len, sizeof(cell.text) - len, has_too_few ? "*" : " ");
    return cell;
}

struct cell statistic_cell(const struct summary *summary, enum measure measure,
                           enum statistic statistic, bool *needs_note)
{
    const struct stats *stats = &summary->stats[measure];
    bool has_too_few = stats->count && !stats_has_enough(stats, statistic);
    double value = stats->of[statistic];
    *needs_note |= has_too_few;
    return marked_cell(measure_is_time(measure) ? seconds_cell(value) : count_cell(value),
                       has_too_few);
}

void print_line(struct buf *line)
{
    while (line->len && line->data[line->len - 1] == ' ')
        line->len--;
    printf("%.*s\n", (int)line->len, buf_text(line).data);
    buf_fini(line);
}

void add_bar(struct buf *line, double share, int width)
{
    for (int i = 0; i < width && i < share * width; i++)
        buf_puts(line, "\u2588");
}

/* Those that set the direction of text would turn the figures after them around. */
static bool is_control(wchar_t code)
{
    return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Of a well-formed character of that length. */
static wchar_t code_of(const char *bytes, size_t len)
{
    unsigned code = (unsigned char)bytes[0] & (len > 1 ? 0x7fU >> len : 0x7fU);
    for (size_t i = 1; i < len; i++)
        code = code << 6 | ((unsigned char)bytes[i] & 0x3fU);
    return (wchar_t)code;
}

static int columns_of(wchar_t code)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    int columns = wcwidth(code);
    uselocale(previous);
    return columns < 0 ? 1 : columns;
}

int show_name(struct text name, FILE *out)
{
    int width = 0;
    while (name.len) {
        size_t len = text_char_len(name);
        wchar_t code = len ? code_of(name.data, len) : 0;
        struct text shown = is_control(code) ? TEXT("?") : (struct text){name.data, len};
        if (out)
            fwrite(shown.data, 1, shown.len, out);
        width += shown.len > 1 ? columns_of(code) : 1;
        name = text_after(name, len ? len : 1);
    }
    return width;
}
