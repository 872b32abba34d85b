/* tracecar report */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/causes/cause_words.h"
#include "analysis/report/report_words.h"
#include "answer.h"
#include "base/skim.h"
#include "base/version.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/terminal.h"
#include "files.h"
#include "flags.h"
#include "history/reporting.h"
#include "io/log.h"
#include "settings/usage.h"

enum {
    INDENT = 4
};

static const char usage[] =
    "Usage: tracecar report [--since T] [--until T] [--slo SPEC] [--json] FILE...\n"
    "\n"
    "Says what went wrong, why, and what to change. A FILE is a data directory, or a request\n"
    "log, plain or gzipped; - is standard input.\n"
    "\n"
    "  --since T    only those that arrived from then on: \"2026-12-26 03:00\", or an age, 2h\n"
    "  --until T    only those that arrived before then\n"
    "  --slo SPEC   count time as lost only by those that missed " SLO_EXAMPLE "\n"
    "  --json       print JSON for scripts\n"
    "\n"
    "Example:\n"
    "  tracecar report --since 2h ./tracecar-data\n";

struct report_arguments {
    bool json;
    struct filter filter;
    struct slo slo;
};

/* Prints each of the lines in `words` as a paragraph, and empties it. */
static void print_paragraphs(struct buf *words, const char *first_prefix)
{
    for (struct text rest = buf_text(words); rest.len; first_prefix = "") {
        printf("%-*s", INDENT, first_prefix);
        terminal_print_wrapped(text_split(&rest, '\n'), INDENT);
    }
    words->len = 0;
}

static void print_entry(struct buf *words, const struct report *report, size_t index)
{
    const struct report_entry *entry = &report->entries[index];
    struct cure cure;
    report_find_cure(&cure, report, entry);
    report_describe_entry(words, report, entry);
    buf_printf(words, " [%s%s]\n", cause_names[entry->worst.trouble.cause],
               entry->is_inferred ? ", inferred" : "");
    if (floor(entry->start_s) == floor(entry->end_s))
        buf_printf(words, "At %s.\n", cell_local_time(entry->start_s).text);
    else if (!isnan(entry->start_s))
        buf_printf(words, "From %s to %s.\n", cell_local_time(entry->start_s).text,
                   cell_local_time(entry->end_s).text);
    report_list_evidence(words, report, entry);
    if (cure.place) {
        buf_puts(words, "Try: ");
        cure_describe(words, &cure);
        buf_putc(words, '\n');
    }
    if (entry->example_count && !span_id_is_zero(&entry->examples[0].span_id)) {
        buf_puts(words, "See: tracecar explain ");
        buf_add_hex(words, (const uint8_t *)&entry->examples[0].span_id, sizeof(struct span_id));
        buf_puts(words, " FILE");
    }
    char number[24];
    snprintf(number, sizeof(number), "%zu.", index + 1);
    putchar('\n');
    print_paragraphs(words, number);
}

static void add_engine(struct buf *words, const struct report *report,
                       const struct report_engine *engine)
{
    const struct engine_run *run = survey_run(report->survey, engine->run_id);
    buf_printf(words, "%s%s%s", engine->kind ? engine->kind : "An unknown engine",
               engine->version[0] ? " " : "", engine->version);
    if (report->engine_count > 1)
        buf_printf(words, " on %s", engine->instance);
    struct skim_cursor cursor = skim_object(run ? run->settings : NO_TEXT);
    const char *separator = ": ";
    for (struct text key, value; skim_next_member(&cursor, &key, &value); separator = " ") {
        buf_puts(words, separator);
        skim_append(words, key, MAX_LABEL_BYTES);
        if (skim_is_true(value))
            continue;
        buf_puts(words, skim_is_string(value) ? "=" : "=***");
        skim_append(words, value, MAX_LABEL_BYTES);
    }
    buf_putc(words, '\n');
}

/* False if memory ran out. */
static bool print_text(const struct report *report)
{
    struct buf words = BUF(GIB);
    bool is_ok = report_verdict(report) == REPORT_OK;
    report_write_headline(&words, report);
    terminal_print_wrapped(buf_text(&words), 0);
    words.len = 0;
    for (size_t i = 0; i < report->entry_count; i++)
        print_entry(&words, report, i);

    report_list_gaps(&words, report, !is_ok);
    if (words.len)
        puts("\nWhat this cannot tell:");
    print_paragraphs(&words, "");
    if (!is_ok && report->engine_count) {
        puts("\nReported by tracecar " TRACECAR_VERSION ", for:");
        for (size_t i = 0; i < report->engine_count; i++)
            add_engine(&words, report, &report->engines[i]);
        print_paragraphs(&words, "");
    }
    bool ok = !words.error;
    buf_fini(&words);
    return ok;
}

static int run(const struct report_arguments *arguments, char **paths, size_t count)
{
    struct history *history = files_open(paths, count, FILES_READ_AGAIN);
    if (!history)
        return EXIT_FAILURE;
    struct buf json = BUF(GIB);
    struct reported reported = {0};
    const char *problem = history_report(history, &arguments->filter, &arguments->slo, &reported);
    if (history_engines(history)->gap[0])
        log_line("%s", history_engines(history)->gap);
    if (!problem && arguments->json) {
        buf_putc(&json, '{');
        report_write_members(&json, reported.report);
        buf_putc(&json, '}');
    } else if (!problem && !print_text(reported.report)) {
        problem = "out of memory";
    }
    int status = answer_finish(&json, problem);
    reported_fini(&reported);
    history_free(history);
    return status;
}

static bool read_flag(struct report_arguments *arguments, int code, char **argv)
{
    switch (code) {
    case 'j':
        arguments->json = true;
        return true;
    default:
        return flags_read_shared(&arguments->filter, &arguments->slo, code, argv,
                                 "tracecar report --help");
    }
}

int report_main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'},        {"since", required_argument, NULL, 's'},
        {"until", required_argument, NULL, 'u'}, {"slo", required_argument, NULL, 'o'},
        {"help", no_argument, NULL, 'h'},        {0}};
    struct report_arguments arguments = {.filter = FILTER_ALL};
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_flag(&arguments, code, argv))
            return EXIT_USAGE;
    }
    if (!flags_check_range(&arguments.filter))
        return EXIT_USAGE;
    if (optind == argc) {
        log_line("report needs a data directory or a request log to read, or - for standard input");
        return EXIT_USAGE;
    }
    return run(&arguments, argv + optind, (size_t)(argc - optind));
}
