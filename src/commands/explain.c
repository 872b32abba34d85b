/* tracecar explain */
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/causes/cause_words.h"
#include "analysis/causes/finding_words.h"
#include "base/emit.h"
#include "base/phrase.h"
#include "commands/commands.h"
#include "commands/text/terminal.h"
#include "files.h"
#include "history/explaining.h"
#include "io/local_time.h"
#include "record/record_json.h"
#include "settings/usage.h"

enum {
    MAX_LISTED = 1000,
    MAX_CULPRITS_SHOWN = 5,
    INDENT = 35, /* of a finding's text */
};

static const char usage[] =
    "Usage: tracecar explain [--json] ID FILE...\n"
    "\n"
    "Says why one request took as long as it did, and which requests held it up.\n"
    "ID is a request, trace or span id. A FILE is a request log, plain or gzipped,\n"
    "or a --data-dir; - is standard input.\n"
    "\n"
    "  --json   print JSON for scripts\n"
    "\n"
    "Example:\n"
    "  tracecar explain 4bf92f3577b34da6a3ce929d0e0e4736 requests.jsonl\n";

static void print_id(const char *label, const void *id, size_t bytes)
{
    char digits[2 * sizeof(struct trace_id)];
    hex_encode(digits, id, bytes);
    if (memcmp(id, &(struct trace_id){0}, bytes) != 0)
        printf("%s%.*s", label, (int)(2 * bytes), digits);
}

static void print_label(const char *label, struct text text)
{
    if (!text.len)
        return;
    fputs(label, stdout);
    terminal_show_name(text, stdout);
}

static void print_arrival(const char *label, const struct record *record)
{
    char moment[LOCAL_TIME_TEXT_BYTES];
    if (record_has_clock_time(record))
        printf("%s%s", label,
               local_time_format(seconds_of(record->arrival_ns + record->unix_offset_ns), moment));
}

static void print_finding(const struct finding *finding, struct text text)
{
    const char *source = timing_source_names[finding->source];
    bool is_first_token = finding->kind == FINDING_TIME_TO_FIRST_TOKEN;
    printf("%12s  %-11s  %-7s ",
           isnan(finding->seconds) ? "-" : phrase_duration(finding->seconds).text,
           is_first_token ? "first token" : finding_names[finding->kind], source ? source : "-");
    terminal_print_wrapped(text, INDENT);
    const char *advice = finding_advice(finding);
    struct buf cure = BUF(MAX_FINDING_TEXT_BYTES);
    if (finding->cure.place)
        cure_describe(&cure, &finding->cure);
    if (cure.len || advice) {
        printf("%*s", INDENT, "");
        terminal_print_wrapped(cure.len ? buf_text(&cure) : text_of(advice), INDENT);
    }
    buf_fini(&cure);
    for (size_t i = 0; i < finding->culprit_count && i < MAX_CULPRITS_SHOWN; i++) {
        const struct culprit *culprit = &finding->culprits[i];
        printf("%*s", INDENT, "");
        print_label("  request ", culprit->request_id);
        print_id(", span ", &culprit->span.span_id, sizeof(struct span_id));
        putchar('\n');
    }
}

static void print_request(const struct record *record)
{
    fputs("\nRequest", stdout);
    print_label(" ", record->request_id);
    print_label(" to ", text_of(record->route));
    print_label(", model ", record_model(record));
    print_arrival(", at ", record);
    print_id("\nTrace ", &record->trace_id, sizeof(record->trace_id));
    print_id(", span ", &record->engine_span_id, sizeof(record->engine_span_id));
    putchar('\n');
}

static int print_explanation(const struct explanation *explanation)
{
    struct buf words = BUF(MAX_FINDING_TEXT_BYTES);
    finding_write_headline(&words, explanation);
    terminal_print_wrapped(buf_text(&words), 0);
    putchar('\n');
    for (size_t i = 0; i < explanation->count && !words.error; i++) {
        buf_clear(&words);
        finding_describe(&words, &explanation->findings[i]);
        print_finding(&explanation->findings[i], buf_text(&words));
    }
    print_request(explanation->record);
    int status = words.error ? EXIT_FAILURE : EXIT_SUCCESS;
    if (words.error)
        log_line("out of memory");
    buf_fini(&words);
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
        print_id("", &record->engine_span_id, sizeof(record->engine_span_id));
        print_arrival("  ", record);
        printf("  %12s  %-9s", latency_ns > 0 ? phrase_duration(seconds_of(latency_ns)).text : "-",
               outcome_names[record->outcome]);
        print_label("  ", record->request_id);
        print_label("  ", record_model(record));
        putchar('\n');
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

/* Adds those that pass the filter and whose request id starts with `prefix`, each once. */
static bool find(struct history *history, const struct filter *filter, struct text prefix,
                 struct queue *found)
{
    struct queue all = {0};
    bool ok = history_records(history, filter, MAX_LISTED + 1, &all);
    if (!ok)
        log_line("%s", history_problem(history));
    for (size_t i = 0; ok && i < all.count; i++) {
        struct record *record = queue_at(&all, i);
        if ((i && is_copy(record, queue_at(&all, i - 1))) ||
            !text_starts_with(record->request_id, prefix))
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

static void say_not_found(struct history *history, struct text id)
{
    struct extent extent = {0};
    char first[LOCAL_TIME_TEXT_BYTES], last[LOCAL_TIME_TEXT_BYTES];
    if (!history_extent(history, &extent))
        log_line("%s", history_problem(history));
    else if (extent.has_times)
        log_line("no request has the id %.*s, of the %s from %s to %s", (int)id.len, id.data,
                 phrase_count(extent.requests).text, local_time_format(extent.first_s, first),
                 local_time_format(extent.last_s, last));
    else
        log_line("no request has the id %.*s", (int)id.len, id.data);
}

static int run(struct history *history, struct text id, bool as_json)
{
    struct queue found = {0};
    struct filter exact = FILTER_ALL, partial = FILTER_ALL;
    exact.any_id = partial.search = id;
    bool ok = find(history, &exact, NO_TEXT, &found);
    /* Findings shorten a generated id to its first digits, so those are accepted too. */
    uint8_t start[SHORT_ID_BYTES / 2];
    if (ok && !found.count && hex_decode(start, sizeof(start), id))
        ok = find(history, &partial, id, &found);

    int status = EXIT_FAILURE;
    if (ok && !found.count)
        say_not_found(history, id);
    else if (ok && found.count > 1)
        status = list_several(&found, as_json);
    else if (ok)
        status = explain_one(history, queue_at(&found, 0), as_json);
    record_release_all(&found);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    log_line("cannot write the explanation: %s", strerror(errno));
    return EXIT_FAILURE;
}

int explain_main(int argc, char **argv)
{
    static const struct option flags[] = {
        {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool as_json = false;
    for (int code; (code = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        if (code == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (code != 'j') {
            usage_report_bad_flag(code, argv, "tracecar explain --help");
            return EXIT_USAGE;
        }
        as_json = true;
    }
    struct text id = argc - optind >= 2 ? text_trim(text_of(argv[optind])) : NO_TEXT;
    if (!id.len) {
        log_line(
            "explain needs an id and a request log, as in: tracecar explain ID requests.jsonl");
        return EXIT_USAGE;
    }
    struct history *history =
        files_open(argv + optind + 1, (size_t)(argc - optind - 1), FILES_READ_AGAIN);
    int status = history ? run(history, id, as_json) : EXIT_FAILURE;
    history_free(history);
    return status;
}
