#include "present/notices.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "io/clock.h"
#include "notice_board.h"
#include "notice_words.h"

enum {
    /* The pause after a diagnosis, over the CPU time that it took. */
    PAUSE_FACTOR = 1000,
};

static const int64_t min_pause_ns = SECOND_NS / 2;
static const int64_t max_pause_ns = 5 * SECOND_NS;
/* By this long after the last change, every trouble has ended that can end by itself. */
static const int64_t settled_after_ns = 2 * SECOND_NS * PRESENT_WINDOW_S;
/* A slowness that has no cause has no cure either, so it must be long to be worth a line. */
static const double min_unexplained_s = 10;

struct notices {
    struct notices_config config;
    int64_t start_unix_ns;
    struct notice_board board;
    unsigned said_causes;

    /* As they were at the last diagnosis. */
    size_t records;
    enum engine_state state;
    int64_t changed_ns;
    int64_t next_ns;

    struct present last; /* of the whole run, at the exit */
};

struct notices *notices_new(const struct notices_config *config)
{
    struct notices *notices = malloc(sizeof(*notices));
    if (notices)
        *notices = (struct notices){.config = *config, .start_unix_ns = clock_unix_ns()};
    return notices;
}

static bool is_worth_saying(const struct report_entry *entry)
{
    const struct trouble *trouble = &entry->worst.trouble;
    return trouble->cause != CAUSE_UNEXPLAINED || trouble->variant == VARIANT_MISSED_SLO ||
           trouble->seconds >= min_unexplained_s;
}

/* Returns whether it was printed. */
static bool say_if_new(struct notices *notices, const struct report *report,
                       const struct report_entry *entry, int64_t now_ns)
{
    const struct trouble *trouble = &entry->worst.trouble;
    uint64_t kind = XXH3_64bits_withSeed(entry->error_type, strlen(entry->error_type),
                                         (uint64_t)trouble->variant);
    if (!is_worth_saying(entry) ||
        !notice_board_note(&notices->board, trouble->cause, kind, now_ns))
        return false;
    notices->said_causes |= 1u << trouble->cause;
    notice_say_start(report, entry);
    return true;
}

/* The report has no cause for such a queue, and lists it among what it cannot tell. */
static void say_any_unexplained_queue(struct notices *notices, const struct report *report,
                                      int64_t now_ns)
{
    const uint64_t kind = 0; /* which is no entry's hash */
    const struct report_gaps *gaps = &report->gaps;
    if (gaps->queued_s < min_unexplained_s ||
        !report_is_notable(report, gaps->queued, gaps->queued_s))
        return;
    if (notice_board_note(&notices->board, CAUSE_UNEXPLAINED, kind, now_ns))
        notice_say_unexplained_queue(gaps);
}

static void say_headline(const struct notices *notices, const struct report *report,
                         const char *source)
{
    notice_say_headline(report, notices->records, notices->said_causes);
    if (report->requests || (report->entry_count && source))
        notice_say_command(source, notices->config.slo, notices->start_unix_ns);
}

static bool has_served(const struct report *report)
{
    int64_t requests = report->requests;
    for (size_t i = 0; i < report->entry_count; i++) {
        if (report->entries[i].worst.trouble.cause == CAUSE_ENGINE_DOWN)
            requests -= report->entries[i].requests;
    }
    return requests > 0;
}

/* For an engine that has died while tracecar goes on, so that the admin port can still be asked. */
static void say_run_so_far(const struct notices *notices)
{
    const struct notices_config *config = &notices->config;
    const char *source = config->history;
    char url[sizeof("http://") + ADDRESS_TEXT_BYTES] = "http://";
    if (!source && config->admin) {
        address_format_reachable(*config->admin, url + strlen(url));
        source = url;
    }
    struct present run;
    present_init(&run, &config->sources);
    if (present_diagnose_run(&run, &config->sources) && has_served(run.report))
        say_headline(notices, run.report, source);
    present_fini(&run);
}

static void say_news(struct notices *notices, const struct present *present, int64_t now_ns)
{
    bool has_died = false;
    for (size_t i = 0; i < present->report->entry_count; i++) {
        const struct report_entry *entry = &present->report->entries[i];
        if (say_if_new(notices, present->report, entry, now_ns))
            has_died |= entry->worst.trouble.cause == CAUSE_ENGINE_DOWN;
    }
    say_any_unexplained_queue(notices, present->report, now_ns);
    /* tracecar exits after an engine that it started, and prints the headline then. */
    if (has_died && !present->run.settings.data)
        say_run_so_far(notices);
    /* An engine that does not serve hides its other troubles, and has not got over them. */
    if (present->state != ENGINE_SERVING)
        return;
    for (enum cause ended; (ended = notice_board_take_ended(&notices->board, now_ns));)
        notice_say_end(ended);
}

static bool may_have_news(struct notices *notices, enum engine_state state, int64_t now_ns)
{
    size_t records = recent_stats(notices->config.sources.recent).added;
    bool has_changed = records != notices->records || state != notices->state ||
                       stash_stats(notices->config.stash).in_flight;
    notices->records = records;
    notices->state = state;
    if (has_changed)
        notices->changed_ns = now_ns;
    return has_changed || (notice_board_is_waiting(&notices->board) &&
                           now_ns - notices->changed_ns < settled_after_ns);
}

static int64_t pause_ns(int64_t cpu_ns)
{
    int64_t wanted_ns = PAUSE_FACTOR * cpu_ns;
    if (wanted_ns < min_pause_ns)
        return min_pause_ns;
    return wanted_ns < max_pause_ns ? wanted_ns : max_pause_ns;
}

void notices_check(struct notices *notices)
{
    if (!notices)
        return;
    int64_t now_ns = clock_now_ns();
    struct present present;
    present_init(&present, &notices->config.sources);
    bool is_due = now_ns >= notices->next_ns || present.state != notices->state;
    if (!is_due || !may_have_news(notices, present.state, now_ns))
        return;
    int64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    if (present_diagnose_now(&present, &notices->config.sources))
        say_news(notices, &present, now_ns);
    present_fini(&present);
    notices->next_ns = now_ns + pause_ns(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns);
}

void notices_leave_monitor(struct notices *notices)
{
    if (notices)
        present_init(&notices->last, &notices->config.sources);
}

void notices_judge_run(struct notices *notices)
{
    if (!notices)
        return;
    notices->records = recent_stats(notices->config.sources.recent).added;
    if (!present_diagnose_run(&notices->last, &notices->config.sources)) {
        present_fini(&notices->last);
        notices->last = (struct present){0};
    }
}

void notices_finish(struct notices *notices)
{
    if (!notices)
        return;
    const struct report *report = notices->last.report;
    unsigned said_before = notices->said_causes;
    for (size_t i = 0; report && i < report->entry_count; i++) {
        const struct report_entry *entry = &report->entries[i];
        enum cause cause = entry->worst.trouble.cause;
        bool is_the_end = cause == CAUSE_ENGINE_EXITED && notices->last.run.ending == RUN_EXITED;
        if (is_the_end)
            notice_say_start(report, entry);
        else if (!(said_before & 1u << cause))
            say_if_new(notices, report, entry, clock_now_ns());
    }
    if (report)
        say_headline(notices, report, notices->config.history);
    present_fini(&notices->last);
    free(notices);
}
