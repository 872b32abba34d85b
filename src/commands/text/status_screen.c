#include "status_screen.h"

#include "base/phrase.h"
#include "base/skim.h"
#include "cells.h"
#include "terminal.h"

enum {
    MAX_WORDS_BYTES = 16 * KIB,
    LABEL_COLUMNS = 9,
    MIN_LISTED_REQUESTS = 3,
};

/* Each includes the space after it. The progress has the rest. */
enum {
    ID_COLUMNS = 9,
    CLIENT_COLUMNS = 17,
    MODEL_COLUMNS = 14,
    PHASE_COLUMNS = 8,
    AGE_COLUMNS = 9,
    PROGRESS_COLUMNS =
        SCREEN_COLUMNS - ID_COLUMNS - CLIENT_COLUMNS - MODEL_COLUMNS - PHASE_COLUMNS - AGE_COLUMNS,
};

/* A pause in a stream that is shorter than this is not shown. */
static const double notable_pause_s = 2;

int status_screen_count_lines(struct text text)
{
    int lines = 0;
    for (size_t i = 0; i < text.len; i++)
        lines += text.data[i] == '\n';
    return lines;
}

static void add_member(struct buf *words, struct text object, const char *name)
{
    skim_append(words, skim_member(object, name), MAX_WORDS_BYTES / 2);
}

static double number_of(struct text object, const char *name)
{
    double number;
    return skim_number(skim_member(object, name), &number) ? number : NAN;
}

static void add_styled(struct buf *out, enum style style, const char *text)
{
    buf_printf(out, "%s%s%s", terminal_style(style), text, terminal_style(STYLE_PLAIN));
}

/* Ends the line with the words, from that column on, and empties them. */
static void end_line(struct buf *out, struct buf *words, int column, int indent)
{
    screen_add_wrapped(out, buf_text(words), column, indent);
    buf_putc(out, '\n');
    buf_clear(words);
}

static void add_labelled(struct buf *out, const char *label, struct buf *words)
{
    buf_printf(out, "%-*s", LABEL_COLUMNS, label);
    end_line(out, words, LABEL_COLUMNS, LABEL_COLUMNS);
}

static void add_comma(struct buf *words)
{
    if (words->len)
        buf_puts(words, ", ");
}

/* Adds nothing for a count that is not known. */
static void add_count(struct buf *words, struct text count, const char *before, const char *after)
{
    if (skim_count(count) < 0)
        return;
    add_comma(words);
    buf_printf(words, "%s%s%s", before, phrase_count(skim_count(count)).text, after);
}

static void add_state(struct buf *out, struct buf *words, struct text engine)
{
    struct text state = skim_member(engine, "state");
    enum style style = STYLE_BAD;
    if (skim_string_is(state, "serving"))
        style = STYLE_GOOD;
    else if (skim_string_is(state, "starting") || skim_string_is(state, "silent"))
        style = STYLE_WARNING;
    add_member(words, engine, "state");
    buf_printf(out, "%-*s%s", LABEL_COLUMNS, "State", terminal_style(style));
    screen_add_text(out, buf_text(words), SCREEN_COLUMNS / 2);
    buf_clear(words);
    buf_printf(out, "%s since %s\n", terminal_style(STYLE_PLAIN),
               cell_local_time(number_of(engine, "since_s")).text);
}

static void add_identity(struct buf *out, struct buf *words, struct text engine, const char *url)
{
    add_member(words, engine, "kind");
    if (!words->len)
        buf_puts(words, "not yet known");
    if (skim_member(engine, "version").data)
        buf_putc(words, ' ');
    add_member(words, engine, "version");
    buf_printf(words, ", behind the sidecar at %s", url);
    add_labelled(out, "Engine", words);
}

static void add_limits(struct buf *out, struct buf *words, struct text limits)
{
    struct text slots = skim_member(limits, "slots");
    add_count(words, slots, "", skim_count(slots) == 1 ? " slot" : " slots");
    add_count(words, skim_member(limits, "context_tokens"), "", " tokens of context");
    add_count(words, skim_member(limits, "kv_tokens"), "", " of KV cache");
    struct text caching = skim_member(limits, "prefix_caching");
    if (caching.data) {
        add_comma(words);
        buf_printf(words, "prefix caching %s", skim_is_true(caching) ? "on" : "off");
    }
    if (!words->len)
        buf_puts(words, "not known");
    add_labelled(out, "Limits", words);
}

/* The engine is asked only while it is busy, so an older sample says nothing about now. */
static void add_load(struct buf *out, struct buf *words, struct text engine, struct text requests)
{
    const double max_sample_age_s = 15;
    struct text oldest = skim_first(requests);
    double arrival_s = number_of(oldest, "trace_timestamp_s");
    double now_s = arrival_s + number_of(oldest, "age_s");
    double sampled_s = number_of(engine, "sampled_s");
    if (!(sampled_s >= arrival_s && now_s - sampled_s <= max_sample_age_s))
        return;
    add_count(words, skim_member(engine, "running"), "", " running");
    add_count(words, skim_member(engine, "waiting"), "", " waiting");
    double kv_usage = number_of(engine, "kv_usage");
    if (!isnan(kv_usage)) {
        add_comma(words);
        buf_printf(words, "KV cache %.0f%% used", 100 * kv_usage);
    }
    add_count(words, skim_member(engine, "preemptions"), "", " preemptions");
    if (!words->len)
        return;
    buf_printf(words, " (%.0f s ago)", fmax(now_s - sampled_s, 0));
    add_labelled(out, "Load", words);
}

static void add_changes(struct buf *words, struct text cure)
{
    struct skim_cursor cursor = skim_array(skim_member(cure, "changes"));
    bool has_any = false;
    for (struct text change; skim_next_element(&cursor, &change); has_any = true) {
        buf_puts(words, has_any ? " and " : " Set ");
        add_member(words, change, "setting");
        bool is_flag = text_starts_with(skim_member(change, "setting"), TEXT("\"-"));
        if (skim_member(change, "value").data)
            buf_putc(words, is_flag ? ' ' : '=');
        add_member(words, change, "value");
        if (skim_member(change, "was").data) {
            buf_puts(words, " (was ");
            add_member(words, change, "was");
            buf_putc(words, ')');
        }
    }
    if (has_any)
        buf_puts(words,
                 skim_string_is(skim_member(cure, "where"), "client") ? " in the request." : ".");
}

static void add_cause(struct buf *out, struct buf *words, struct text cause)
{
    add_member(words, cause, "text");
    struct text evidence = skim_first(skim_member(cause, "evidence"));
    if (evidence.data)
        buf_putc(words, ' ');
    skim_append(words, evidence, MAX_WORDS_BYTES / 2);
    buf_puts(words, " [");
    add_member(words, cause, "cause");
    buf_puts(words, skim_is_true(skim_member(cause, "inferred")) ? ", inferred]" : "]");
    add_styled(out, STYLE_BAD, "Trouble");
    buf_printf(out, "%*s", LABEL_COLUMNS - (int)strlen("Trouble"), "");
    end_line(out, words, LABEL_COLUMNS, LABEL_COLUMNS);

    struct text cure = skim_member(cause, "cure");
    if (!cure.data)
        return;
    add_member(words, cure, "text");
    add_changes(words, cure);
    if (skim_member(cure, "cost").data)
        buf_putc(words, ' ');
    add_member(words, cure, "cost");
    add_labelled(out, "  Try", words);
}

static void add_causes(struct buf *out, struct buf *words, struct text causes)
{
    struct skim_cursor cursor = skim_array(causes);
    for (struct text cause; skim_next_element(&cursor, &cause);)
        add_cause(out, words, cause);
    if (!skim_has_content(causes)) {
        buf_puts(words, "none found");
        add_labelled(out, "Trouble", words);
    }
}

/* Pads the words to the column's width, and empties them. */
static void add_cell(struct buf *out, struct buf *words, int columns)
{
    int used = screen_add_text(out, words->len ? buf_text(words) : TEXT("-"), columns - 1);
    buf_printf(out, "%*s", columns - used, "");
    buf_clear(words);
}

static void add_short_duration(struct buf *words, double seconds)
{
    if (seconds < 10)
        buf_printf(words, "%.1f s", seconds);
    else if (seconds < 600)
        buf_printf(words, "%.0f s", seconds);
    else if (!isnan(seconds))
        buf_printf(words, "%.0f min", seconds / 60);
}

/* A program that is not known by name is shown by its User-Agent. */
static void add_client(struct buf *words, struct text request)
{
    add_member(words, request, "caller");
    struct text client = skim_member(request, "client");
    if (words->len && client.data)
        buf_putc(words, ' ');
    add_member(words, request, "client");
    if (!words->len)
        add_member(words, request, "user_agent");
}

static void add_progress(struct buf *words, struct text request)
{
    int64_t chunks = skim_count(skim_member(request, "output_chunks"));
    double blocked_s = number_of(request, "blocked_s"), silent_s = number_of(request, "silent_s");
    if (chunks <= 0) {
        bool is_whole = text_is(skim_member(request, "stream"), "false");
        buf_puts(words, is_whole ? "not streamed" : "no output yet");
        return;
    }
    buf_puts(words, phrase_counted(chunks, "chunk").text);
    if (blocked_s >= notable_pause_s) {
        buf_puts(words, ", unread");
    } else if (silent_s >= notable_pause_s) {
        buf_puts(words, ", ");
        add_short_duration(words, silent_s);
        buf_puts(words, " ago");
    }
}

static void add_request(struct buf *out, struct buf *words, struct text request)
{
    skim_append(words, skim_member(request, "span_id"), ID_COLUMNS - 1);
    add_cell(out, words, ID_COLUMNS);
    add_client(words, request);
    add_cell(out, words, CLIENT_COLUMNS);
    add_member(words, request, "model");
    add_cell(out, words, MODEL_COLUMNS);
    add_member(words, request, "phase");
    add_cell(out, words, PHASE_COLUMNS);
    add_short_duration(words, number_of(request, "age_s"));
    buf_printf(out, "%*.*s  ", AGE_COLUMNS - 2, (int)words->len, buf_text(words).data);
    buf_clear(words);
    add_progress(words, request);
    screen_add_text(out, buf_text(words), PROGRESS_COLUMNS);
    buf_clear(words);
    buf_putc(out, '\n');
}

static void add_requests(struct buf *out, struct buf *words, struct text requests, int max_lines)
{
    const int heading_lines = 3;
    int64_t count = (int64_t)skim_length(requests), listed = max_lines - heading_lines;
    if (!count) {
        buf_puts(out, "\nNo request is in flight.\n");
        return;
    }
    if (count > listed)
        listed = listed - 1 > MIN_LISTED_REQUESTS ? listed - 1 : MIN_LISTED_REQUESTS;
    buf_printf(out, "\n%s in flight:\n%s%-*s%-*s%-*s%-*s%*s  PROGRESS%s\n",
               phrase_counted(count, "request").text, terminal_style(STYLE_BOLD), ID_COLUMNS, "ID",
               CLIENT_COLUMNS, "CLIENT", MODEL_COLUMNS, "MODEL", PHASE_COLUMNS, "PHASE",
               AGE_COLUMNS - 2, "AGE", terminal_style(STYLE_PLAIN));
    struct skim_cursor cursor = skim_array(requests);
    struct text request;
    for (int64_t i = 0; i < listed && skim_next_element(&cursor, &request); i++)
        add_request(out, words, request);
    if (count > listed)
        buf_printf(out, "and %s newer; `tracecar status | less` lists them all\n",
                   phrase_count(count - listed).text);
}

void status_screen_add(struct buf *out, const char *url, struct text status, int max_lines)
{
    struct text engine, requests, causes;
    SKIM_FIELDS(status, SKIM(engine), SKIM(requests), SKIM(causes));
    struct buf words = BUF(MAX_WORDS_BYTES);
    size_t start = out->len;
    add_identity(out, &words, engine, url);
    add_state(out, &words, engine);
    add_limits(out, &words, skim_member(engine, "limits"));
    add_load(out, &words, engine, requests);
    add_causes(out, &words, causes);
    int used = status_screen_count_lines(text_after(buf_text(out), start));
    add_requests(out, &words, requests, max_lines - used);
    buf_fini(&words);
}
