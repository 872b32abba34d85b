/* tracecar report */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/causes/cause_words.h"
#include "analysis/report/report_words.h"
#include "answer.h"
#include "arguments.h"
#include "base/shell.h"
#include "base/skim.h"
#include "base/version.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/terminal.h"
#include "files.h"
#include "history/reporting.h"
#include "io/log.h"

enum {
    INDENT = 4
};

static const char usage[] =
    "Usage: tracecar report [--since T] [--until T] [--slo SPEC] [--json] [FILE...]\n"
    "\n"
    "Says what went wrong, why, and what to change.\n" ARGUMENTS_FILE_HELP "\n" ARGUMENTS_TIME_HELP
    "  --slo SPEC      count time as lost only by requests that missed any of\n"
    "                  " SLO_EXAMPLE "\n" ARGUMENTS_JSON_HELP "\n"
    "Examples:\n"
    "  tracecar report --since yesterday\n"
    "  tracecar report http://127.0.0.1:8711\n";

/* Prints each of the lines in `words` as a paragraph, and empties it. */
static void print_paragraphs(struct buf *words, const char *first_prefix)
{
    for (struct text rest = buf_text(words); rest.len; first_prefix = "") {
        printf("%s%-*s", first_prefix[0] ? terminal_style(STYLE_BOLD) : "", INDENT, first_prefix);
        terminal_print_wrapped(text_split(&rest, '\n'), INDENT);
        fputs(first_prefix[0] ? terminal_style(STYLE_PLAIN) : "", stdout);
    }
    words->len = 0;
}

/* The command is on one line, however long, so that it can be pasted. */
static void print_example(const struct span_id *id, const struct arguments *arguments)
{
    struct buf line = BUF(GIB);
    bool can_be_pasted = true;
    buf_printf(&line, "%*sSee: ", INDENT, "");
    size_t start = line.len;
    shell_add_word(&line, program_invocation_name);
    buf_puts(&line, " explain ");
    buf_add_hex(&line, id->bytes, sizeof(*id));
    for (size_t i = 0; i < arguments->count && !arguments->defaults.count; i++) {
        can_be_pasted &= files_can_be_read_again(arguments->paths[i]);
        buf_puts(&line, arguments->paths[i][0] == '-' ? " ./" : " ");
        shell_add_word(&line, arguments->paths[i]);
    }
    if (!can_be_pasted) {
        line.len = start;
        buf_puts(&line, "request ");
        buf_add_hex(&line, id->bytes, sizeof(*id));
        buf_puts(&line, ", by piping the same input to explain");
    }
    terminal_print_line(&line);
}

static void print_entry(struct buf *words, const struct report *report, size_t index,
                        const struct arguments *arguments)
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
    char number[24];
    snprintf(number, sizeof(number), "%zu.", index + 1);
    putchar('\n');
    print_paragraphs(words, number);
    if (entry->example_count && !span_id_is_zero(&entry->examples[0].span_id))
        print_example(&entry->examples[0].span_id, arguments);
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
static bool print_text(const struct report *report, const struct arguments *arguments)
{
    static const enum style verdict_styles[] = {
        [REPORT_OK] = STYLE_GOOD, [REPORT_TROUBLE] = STYLE_BAD, [REPORT_UNKNOWN] = STYLE_WARNING};
    struct buf words = BUF(GIB);
    bool is_ok = report_verdict(report) == REPORT_OK;
    report_write_headline(&words, report);
    terminal_print_styled(buf_text(&words), verdict_styles[report_verdict(report)]);
    words.len = 0;
    for (size_t i = 0; i < report->entry_count; i++)
        print_entry(&words, report, i, arguments);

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

static int run(const struct arguments *arguments)
{
    struct history *history = files_open(arguments->paths, arguments->count, FILES_READ_AGAIN);
    if (!history)
        return EXIT_FAILURE;
    struct buf json = BUF(GIB);
    struct reported reported = {0};
    const char *problem = history_report(history, &arguments->filter, &arguments->slo, &reported);
    if (history_engines(history)->gap[0])
        log_line("%s", history_engines(history)->gap);
    if (!problem && arguments->wants_json) {
        buf_putc(&json, '{');
        report_write_members(&json, reported.report);
        buf_putc(&json, '}');
    } else if (!problem && !print_text(reported.report, arguments)) {
        problem = "out of memory";
    }
    int status = answer_finish(&json, problem);
    reported_fini(&reported);
    history_free(history);
    return status;
}

int report_main(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, ARGUMENT_JSON},
                                          {"since", required_argument, NULL, ARGUMENT_SINCE},
                                          {"until", required_argument, NULL, ARGUMENT_UNTIL},
                                          {"slo", required_argument, NULL, ARGUMENT_SLO},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    static const struct command_syntax syntax = {usage, flags, NULL};
    struct arguments arguments;
    int status;
    if (!arguments_read(&arguments, &syntax, NULL, argc, argv, &status))
        return status;
    if (arguments_default_paths(&arguments, false))
        status = run(&arguments);
    arguments_fini(&arguments);
    return status;
}
