#include "present_causes.h"

#include <stdlib.h>

#include "analysis/report/report_words.h"
#include "io/clock.h"

static const int64_t present_ns = 60 * SECOND_NS;

struct present {
    struct record **records;
    size_t count;
    struct engine_run run;
    enum engine_state state;
    int64_t state_since_unix_ns;
};

static bool survey_all(struct survey *survey, const struct present *present)
{
    for (size_t i = 0; i < present->count; i++) {
        struct summary_row row;
        summary_row_of_record(&row, present->records[i]);
        if (!survey_add_row(survey, &row))
            return false;
    }
    if (!survey_add_run(survey, &present->run))
        return false;
    survey_finish(survey);
    return true;
}

static void add_present(struct report *report, const struct present *present)
{
    int64_t now_ns = clock_now_ns();
    for (size_t i = 0; i < present->count; i++) {
        if (present->records[i]->end_ns < now_ns - present_ns)
            continue;
        struct summary_row row;
        summary_row_of_record(&row, present->records[i]);
        report_add_row(report, &row);
    }
    /* The engine's state knows better whether these two still hold. */
    if (present->state != ENGINE_HUNG)
        report_forget(report, CAUSE_ENGINE_HUNG);
    if (present->state != ENGINE_DOWN)
        report_forget(report, CAUSE_ENGINE_DOWN);
    if (present->state == ENGINE_HUNG || present->state == ENGINE_DOWN)
        report_add_engine_trouble(
            report, &present->run,
            present->state == ENGINE_HUNG ? CAUSE_ENGINE_HUNG : CAUSE_ENGINE_DOWN,
            seconds_of(present->state_since_unix_ns), seconds_of(now_ns + clock_unix_offset_ns()));
    report_finish(report);
}

void present_causes_write(struct buf *out, const struct services *services)
{
    struct present present = {0};
    present.state =
        monitor_present_run(services->monitor, &present.run, &present.state_since_unix_ns);
    present.records = recent_list(pipeline_recent(services->pipeline), &present.count);
    struct survey *survey = survey_new();
    struct report *report = NULL;
    if (present.records && survey && survey_all(survey, &present))
        report = report_new(survey, &services->config->slo);
    if (report) {
        add_present(report, &present);
        report_write_causes(out, report);
    } else {
        buf_fail(out, ERROR_NO_MEMORY);
    }
    free(report);
    survey_free(survey);
    for (size_t i = 0; present.records && i < present.count; i++)
        record_release(present.records[i]);
    free(present.records);
}
