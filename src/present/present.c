#include "present/present.h"

#include <stdlib.h>

#include "io/clock.h"

enum {
    MAX_RECORDS = 4096 /* which bounds the work, whatever --max-recent-requests is */
};

void present_init(struct present *present, const struct present_sources *sources)
{
    *present = (struct present){0};
    present->state =
        monitor_present_run(sources->monitor, &present->run, &present->state_since_unix_ns);
}

void present_fini(struct present *present)
{
    report_free(present->report);
    survey_free(present->survey);
}

/* Without the memory for it, the request is only left out of the search for slowdowns. */
static void add_record(void *report, const struct record *record)
{
    struct summary_row row;
    summary_row_of_record(&row, record);
    report_add_row(report, &row);
}

static bool start_report(struct present *present, struct record *const *records, size_t count,
                         const struct slo *slo)
{
    present->survey = survey_new();
    if (!present->survey || !survey_add_run(present->survey, &present->run))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct summary_row row;
        summary_row_of_record(&row, records[i]);
        if (!survey_add_row(present->survey, &row))
            return false;
    }
    survey_finish(present->survey);
    present->report = report_new(present->survey, slo);
    return present->report != NULL;
}

/* The earlier records still show what is usual. */
static bool add_ended_since(struct present *present, const struct present_sources *sources,
                            int64_t since_ns)
{
    size_t count;
    struct record **records = recent_list(sources->recent, MAX_RECORDS, &count);
    if (!records)
        return false;
    bool ok = start_report(present, records, count, sources->slo);
    for (size_t i = 0; i < count; i++) {
        if (ok && records[i]->end_ns >= since_ns)
            add_record(present->report, records[i]);
        record_release(records[i]);
    }
    free(records);
    return ok;
}

static void add_state(struct present *present, enum cause cause)
{
    report_add_engine_trouble(present->report, &present->run, cause,
                              seconds_of(present->state_since_unix_ns),
                              seconds_of(clock_unix_ns()));
}

/* An engine that is out of service matters more than anything that came before. */
static void put_first(struct report *report, enum cause cause)
{
    for (size_t i = 1; i < report->entry_count; i++) {
        if (report->entries[i].worst.trouble.cause != cause)
            continue;
        struct report_entry entry = report->entries[i];
        memmove(&report->entries[1], &report->entries[0], i * sizeof(entry));
        report->entries[0] = entry;
    }
}

bool present_diagnose_now(struct present *present, const struct present_sources *sources)
{
    if (!add_ended_since(present, sources, clock_now_ns() - PRESENT_WINDOW_S * SECOND_NS))
        return false;
    int64_t peak_concurrency;
    if (!monitor_visit_ongoing(sources->monitor, add_record, present->report, &peak_concurrency))
        return false;
    /* A cure must also make room for the requests that are too young to be judged. */
    report_raise_concurrency(present->report, (double)peak_concurrency);
    /* The engine's state knows better whether these two still hold. */
    if (present->state == ENGINE_HUNG)
        add_state(present, CAUSE_ENGINE_HUNG);
    else
        report_forget(present->report, CAUSE_ENGINE_HUNG);
    if (present->state == ENGINE_DOWN)
        add_state(present, CAUSE_ENGINE_DOWN);
    else
        report_forget(present->report, CAUSE_ENGINE_DOWN);
    report_finish(present->report);
    put_first(present->report, CAUSE_ENGINE_HUNG);
    put_first(present->report, CAUSE_ENGINE_DOWN);
    return true;
}

bool present_diagnose_run(struct present *present, const struct present_sources *sources)
{
    if (!add_ended_since(present, sources, 0))
        return false;
    report_add_exit(present->report, &present->run);
    report_finish(present->report);
    return true;
}
