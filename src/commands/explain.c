/* tracecar explain */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/causes/cause_words.h"
#include "analysis/causes/finding_words.h"
#include "arguments.h"
#include "base/emit.h"
#include "base/phrase.h"
#include "commands/commands.h"
#include "commands/text/cells.h"
#include "commands/text/terminal.h"
#include "files.h"
#include "history/explaining.h"
#include "io/log.h"
#include "record/record_json.h"

enum {
    MAX_LISTED = 1000,
    MAX_CULPRITS_SHOWN = 5,
    INDENT = 14, /* of a finding's text */
};

static const char usage[] =
    "Usage: tracecar explain [--since T] [--until T] [--json] slowest|last|ID\n"
    "                        [FILE...]\n"
    "\n"
    "Says why one request took as long as it did, and which requests held it up.\n"
    "ID is a request, trace or span id.\n" ARGUMENTS_FILE_HELP
    "\n" ARGUMENTS_TIME_HELP ARGUMENTS_JSON_HELP "\n"
    "Examples:\n"
    "  tracecar explain --since today slowest\n"
    "  tracecar explain 4bf92f3577b34da6a3ce929d0e0e4736 requests.jsonl\n";

static void add_id(struct buf *out, const char *label, const void *id, size_t bytes)
{
    if (memcmp(id, &(struct trace_id){0}, bytes) == 0)
        return;
    buf_puts(out, label);
    buf_add_hex(out, id, bytes);
}

static void add_label(struct buf *out, const char *label, struct text text)
{
    if (!text.len)
        return;
    buf_puts(out, label);
    terminal_add_name(out, text);
}

static void add_arrival(struct buf *out, const char *label, const struct record *record)
{
    char moment[LOCAL_TIME_TEXT_BYTES];
    if (record_has_clock_time(record))
        buf_printf(
            out, "%s%s", label,
            local_time_format(seconds_of(record->arrival_ns + record->unix_offset_ns), moment));
}

static void print_finding(const struct finding *finding)
{
    const char *source = timing_source_names[finding->source];
    bool is_first_token = finding->kind == FINDING_TIME_TO_FIRST_TOKEN;
    printf("%s%*s  %s%s", terminal_style(STYLE_BOLD), INDENT - 2,
           isnan(finding->seconds) ? "-" : phrase_duration(finding->seconds).text,
           is_first_token ? "first token" : finding_names[finding->kind],
           terminal_style(STYLE_PLAIN));
    if (source)
        printf(" (%s)", source);

    struct buf words = BUF(GIB);
    finding_describe(&words, finding);
    printf("\n%*s", INDENT, "");
    terminal_print_wrapped(buf_text(&words), INDENT);
    buf_clear(&words);
    const char *advice = finding_advice(finding);
    if (finding->cure.place)
        cure_describe(&words, &finding->cure);
    else if (advice)
        buf_puts(&words, advice);
    if (words.len) {
        printf("%*s", INDENT, "");
        terminal_print_wrapped(buf_text(&words), INDENT);
        buf_clear(&words);
    }
    for (size_t i = 0; i < finding->culprit_count && i < MAX_CULPRITS_SHOWN; i++) {
        const struct culprit *culprit = &finding->culprits[i];
        buf_printf(&words, "%s%*s", words.len ? "\n" : "", INDENT + 2, "");
        add_label(&words, "request ", culprit->request_id);
        add_id(&words, ", span ", &culprit->span.span_id, sizeof(struct span_id));
    }
    terminal_print_paragraphs(&words);
}

static void print_request(const struct record *record)
{
    struct buf words = BUF(GIB);
    buf_puts(&words, "\nRequest");
    add_label(&words, " ", record->request_id);
    add_label(&words, " to ", text_of(record->route));
    add_label(&words, ", model ", record_model(record));
    add_arrival(&words, ", at ", record);
    add_id(&words, "\nTrace ", &record->trace_id, sizeof(record->trace_id));
    add_id(&words, ", span ", &record->engine_span_id, sizeof(record->engine_span_id));
    terminal_print_paragraphs(&words);
}

static int print_explanation(const struct explanation *explanation)
{
    struct buf headline = BUF(MAX_FINDING_TEXT_BYTES);
    finding_write_headline(&headline, explanation);
    terminal_print_styled(buf_text(&headline), STYLE_BOLD);
    putchar('\n');
    for (size_t i = 0; i < explanation->count; i++)
        print_finding(&explanation->findings[i]);
    print_request(explanation->record);
    int status = headline.error ? EXIT_FAILURE : EXIT_SUCCESS;
    if (headline.error)
        log_line("out of memory");
    buf_fini(&headline);
    return status;
}

static int write_json(struct buf *out)
{
    buf_putc(out, '\n');
    if (out->error)
        log_line("out of memory");
    else
        fwrite(out->data, 1, out->len, stdout);
    int status = out->error ? EXIT_FAILURE : EXIT_SUCCESS;
    buf_fini(out);
    return status;
}

static int explain_one(struct history *history, const struct record *record, bool as_json)
{
    struct explained explained = {0};
    const char *problem = history_explain(history, record, NULL, 0, &explained);
    int status = problem ? EXIT_FAILURE : EXIT_SUCCESS;
    if (problem) {
        log_line("%s", problem);
    } else if (as_json) {
        struct buf out = BUF(GIB);
        explanation_write(&out, explained.explanation);
        status = write_json(&out);
    } else {
        status = print_explanation(explained.explanation);
    }
    explained_fini(&explained);
    return status;
}

/* `records` has the newest first, and one more than is listed if there are too many. */
static int list_several(const struct queue *records, bool as_json)
{
    bool has_more = records->count > MAX_LISTED;
    size_t count = has_more ? MAX_LISTED : records->count;
    if (as_json) {
        struct buf out = BUF(GIB);
        buf_puts(&out, "{\"requests\":[");
        while (count--)
            record_json_write(emit_item(&out), queue_at(records, count));
        buf_printf(&out, "],\"truncated\":%s}", has_more ? "true" : "false");
        return write_json(&out);
    }
    printf(has_more ? "Over %zu requests have that id; these ended last."
                    : "%zu requests have that id.",
           count);
    puts(" Explain one by its span id:\n");
    while (count--) {
        const struct record *record = queue_at(records, count);
        int64_t latency_ns = record->end_ns - record->arrival_ns;
        struct buf line = BUF(GIB);
        add_id(&line, "", &record->engine_span_id, sizeof(record->engine_span_id));
        add_arrival(&line, "  ", record);
        buf_printf(&line, "  %10s  %-9s",
                   latency_ns > 0 ? phrase_duration(seconds_of(latency_ns)).text : "-",
                   outcome_names[record->outcome]);
        add_label(&line, "  ", record->request_id);
        add_label(&line, "  ", record_model(record));
        terminal_print_wrapped(buf_text(&line), 2 * sizeof(struct span_id) + 2);
        buf_fini(&line);
    }
    return EXIT_SUCCESS;
}

/* One log may hold a request twice, if it was joined from logs that overlap. The copies end
 * together, and so are next to each other. */
static bool is_copy(const struct record *a, const struct record *b)
{
    return a->end_ns + a->unix_offset_ns == b->end_ns + b->unix_offset_ns &&
           text_equals(a->request_id, b->request_id) &&
           memcmp(&a->engine_span_id, &b->engine_span_id, sizeof(a->engine_span_id)) == 0;
}

static bool has_id_starting(const struct record *record, struct text prefix)
{
    char span[2 * sizeof(struct span_id)];
    hex_encode(span, record->engine_span_id.bytes, sizeof(struct span_id));
    return text_starts_with(record->request_id, prefix) ||
           text_starts_with((struct text){span, sizeof(span)}, prefix);
}

/* Adds those that pass the filter and whose request or span id starts with `prefix`, each once. */
static bool find(struct history *history, const struct filter *filter, struct text prefix,
                 struct queue *found)
{
    struct queue all = {0};
    bool ok = history_records(history, filter, MAX_LISTED + 1, &all);
    if (!ok)
        log_line("%s", history_problem(history));
    for (size_t i = 0; ok && i < all.count; i++) {
        struct record *record = queue_at(&all, i);
        if ((i && is_copy(record, queue_at(&all, i - 1))) || !has_id_starting(record, prefix))
            continue;
        ok = queue_push(found, record);
        if (ok)
            record_retain(record);
        else
            log_line("out of memory");
    }
    record_release_all(&all);
    return ok;
}

static bool is_ranking(struct text subject)
{
    return text_is(subject, "slowest") || text_is(subject, "last");
}

static void say_not_found(struct history *history, const struct filter *filter, struct text subject)
{
    struct extent extent = {0};
    if (!history_extent(history, &extent)) {
        log_line("%s", history_problem(history));
        return;
    }
    struct buf words = BUF(4 * KIB);
    if (is_ranking(subject))
        buf_puts(&words, "there is no request to explain");
    else
        buf_printf(&words, "no request has the id %.*s", (int)text_clip(subject, KIB).len,
                   subject.data);
    if (isfinite(filter->since_s) || isfinite(filter->until_s))
        buf_puts(&words, " in that time");
    if (extent.has_times)
        buf_printf(&words, ", of the %s from %s to %s", phrase_count(extent.requests).text,
                   cell_local_time(extent.first_s).text, cell_local_time(extent.last_s).text);
    log_line("%.*s", (int)words.len, buf_text(&words).data);
    buf_fini(&words);
}

static bool find_by_id(struct history *history, const struct filter *filter, struct text id,
                       struct queue *found)
{
    struct filter exact = *filter, partial = *filter;
    exact.any_id = partial.search = id;
    if (!find(history, &exact, NO_TEXT, found))
        return false;
    /* Findings and status shorten an id to its first digits, so those are accepted too. */
    uint8_t start[SHORT_ID_BYTES / 2];
    if (!found->count && hex_decode(start, sizeof(start), id))
        return find(history, &partial, id, found);
    return true;
}

static bool find_ranked(struct history *history, const struct filter *filter, struct text ranking,
                        struct queue *found)
{
    bool ok;
    if (text_is(ranking, "slowest"))
        ok = history_greatest(history, filter, ROW_FIGURE(duration_s), 1, found);
    else
        ok = history_records(history, filter, 1, found);
    if (!ok)
        log_line("%s", history_problem(history));
    return ok;
}

static int explain(struct history *history, const struct arguments *arguments, struct text subject)
{
    struct queue found = {0};
    bool ok = is_ranking(subject) ? find_ranked(history, &arguments->filter, subject, &found)
                                  : find_by_id(history, &arguments->filter, subject, &found);
    int status = EXIT_FAILURE;
    if (ok && !found.count)
        say_not_found(history, &arguments->filter, subject);
    else if (ok && found.count > 1)
        status = list_several(&found, arguments->wants_json);
    else if (ok)
        status = explain_one(history, queue_at(&found, 0), arguments->wants_json);
    record_release_all(&found);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write the explanation: %s", strerror(errno));
    return EXIT_FAILURE;
}

static int run(const struct arguments *arguments, struct text subject)
{
    struct history *history = files_open(arguments->paths, arguments->count, FILES_READ_AGAIN);
    int status = history ? explain(history, arguments, subject) : EXIT_FAILURE;
    history_free(history);
    return status;
}

int explain_main(int argc, char **argv)
{
    static const struct option flags[] = {{"json", no_argument, NULL, ARGUMENT_JSON},
                                          {"since", required_argument, NULL, ARGUMENT_SINCE},
                                          {"until", required_argument, NULL, ARGUMENT_UNTIL},
                                          {"help", optional_argument, NULL, 'h'},
                                          {0}};
    static const struct command_syntax syntax = {usage, flags, NULL};
    struct arguments arguments;
    int status;
    if (!arguments_read(&arguments, &syntax, NULL, argc, argv, &status))
        return status;
    struct text subject = arguments.count ? text_trim(text_of(arguments.paths[0])) : NO_TEXT;
    bool is_only_a_file =
        arguments.count == 1 && !is_ranking(subject) && files_can_be_read_again(arguments.paths[0]);
    if (!subject.len || is_only_a_file) {
        log_line("explain needs slowest, last or an id, as in: tracecar explain slowest [FILE...]");
    } else {
        arguments.paths++;
        arguments.count--;
        if (arguments_default_paths(&arguments, false))
            status = run(&arguments, subject);
    }
    arguments_fini(&arguments);
    return status;
}
