#include "table.h"

#include <stdio.h>

#include "terminal.h"

/* A percentile's title ends in a space, which lies above the place for a cell's star. */
static const struct {
    const char *title;
    int width;
    enum measure measure;
    enum statistic percentile;
} specs[] = {
    [COLUMN_REQUESTS] = {.title = "requests", .width = 8},
    [COLUMN_FAILED] = {.title = "failed", .width = 6},
    [COLUMN_SHARE] = {.title = "share", .width = 7},
    [COLUMN_INPUT] = {.title = "input tokens", .width = 13},
    [COLUMN_OUTPUT] = {.title = "output tokens", .width = 14},
    [COLUMN_REQUEST_RATE] = {.title = "req/s", .width = 7},
    [COLUMN_TOKEN_RATE] = {.title = "tokens/s", .width = 9},
    [COLUMN_GENERATED_RATE] = {.title = "tokens/s", .width = 9},
    [COLUMN_IN_FLIGHT] = {.title = "in flight", .width = 10},
    [COLUMN_QUEUE_P50] = {"queue p50 ", 11, MEASURE_QUEUE, STAT_P50},
    [COLUMN_TTFT_P50] = {"TTFT p50 ", 10, MEASURE_TTFT, STAT_P50},
    [COLUMN_TTFT_P99] = {"TTFT p99 ", 9, MEASURE_TTFT, STAT_P99},
    [COLUMN_TPOT_P50] = {"TPOT p50 ", 9, MEASURE_TPOT, STAT_P50},
    [COLUMN_LATENCY_P50] = {"latency p50 ", 12, MEASURE_LATENCY, STAT_P50},
    [COLUMN_LATENCY_P99] = {"latency p99 ", 12, MEASURE_LATENCY, STAT_P99},
    [COLUMN_CACHED] = {.title = "cached", .width = 6},
    [COLUMN_SLO] = {.title = "SLO met", .width = 8},
};

static struct cell cell_of(struct table *table, enum table_column column, struct table_line line)
{
    const struct summary *summary = line.summary;
    switch (column) {
    case COLUMN_REQUESTS:
        return cell_count((double)summary->requests);
    case COLUMN_FAILED:
        return cell_count((double)summary->errors);
    case COLUMN_SHARE:
        return cell_percent((double)summary->requests / (double)table->requests);
    case COLUMN_INPUT:
        return cell_count(summary->input_tokens);
    case COLUMN_OUTPUT:
        return cell_count(summary->output_tokens);
    case COLUMN_REQUEST_RATE:
        return cell_rate(summary_rates(summary, summary_duration_s(summary)).requests_per_s);
    case COLUMN_TOKEN_RATE:
        return cell_rate(summary_rates(summary, summary_duration_s(summary)).output_tokens_per_s);
    case COLUMN_GENERATED_RATE:
        return cell_rate(line.period->generated_tokens_per_s);
    case COLUMN_IN_FLIGHT:
        return cell_rate(line.period->mean_in_flight);
    case COLUMN_CACHED:
        return cell_percent(summary->hit_ratio);
    case COLUMN_SLO:
        return cell_percent(summary_met_ratio(summary));
    default:
        return cell_statistic(summary, specs[column].measure, specs[column].percentile,
                              &table->needs_note);
    }
}

static bool is_shown(const struct table *table, enum table_column column)
{
    return !(table->hidden & 1U << column) && (column != COLUMN_SLO || table->has_slo);
}

static int width_of(const struct table *table)
{
    int width = 0;
    for (const enum table_column *column = table->columns; *column; column++)
        width += is_shown(table, *column) ? 1 + specs[*column].width : 0;
    return width;
}

void table_fit(struct table *table, int other_width, enum table_column kept)
{
    static const enum table_column first_to_go[] = {
        COLUMN_LATENCY_P99, COLUMN_REQUEST_RATE,   COLUMN_CACHED,     COLUMN_TTFT_P99,
        COLUMN_TPOT_P50,    COLUMN_GENERATED_RATE, COLUMN_TOKEN_RATE, COLUMN_QUEUE_P50,
        COLUMN_LATENCY_P50, COLUMN_TTFT_P50,       COLUMN_IN_FLIGHT,  COLUMN_SHARE,
        COLUMN_INPUT};
    int room = terminal_columns() - other_width;
    table->hidden = 0;
    for (size_t i = 0; i < ARRAY_COUNT(first_to_go) && !table->shows_all; i++) {
        if (width_of(table) > room && first_to_go[i] != kept)
            table->hidden |= 1U << first_to_go[i];
    }
}

void table_add_heading(const struct table *table, struct buf *out)
{
    for (const enum table_column *column = table->columns; *column; column++) {
        if (is_shown(table, *column))
            buf_printf(out, " %*s", specs[*column].width, specs[*column].title);
    }
}

void table_add_line(struct table *table, struct table_line line, struct buf *out)
{
    for (const enum table_column *column = table->columns; *column; column++) {
        if (!is_shown(table, *column))
            continue;
        struct cell cell = cell_of(table, *column, line);
        buf_putc(out, ' ');
        for (int width = (int)strlen(cell.text); width < specs[*column].width; width++)
            buf_putc(out, ' ');
        buf_puts(out, cell.text);
    }
}

void table_print_note(const struct table *table)
{
    if (table->needs_note)
        puts(TOO_FEW_NOTE);
    struct buf words = BUF(KIB);
    for (const enum table_column *column = table->columns; *column; column++) {
        if (!(table->hidden & 1U << *column))
            continue;
        buf_puts(&words, words.len ? ", " : "--all adds ");
        buf_add(&words, text_trim(text_of(specs[*column].title)));
    }
    buf_puts(&words, words.len ? "." : "");
    if (words.len)
        terminal_print_styled(buf_text(&words), STYLE_DIM);
    buf_fini(&words);
}
