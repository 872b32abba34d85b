#include "analysis/report/report_words.h"

#include "analysis/causes/cause_words.h"
#include "base/phrase.h"

static bool has_unexplained_queue(const struct report *report)
{
    return report_is_notable(report, report->gaps.queued, report->gaps.queued_s);
}

enum report_verdict report_verdict(const struct report *report)
{
    if (report->entry_count)
        return REPORT_TROUBLE;
    bool lacks_records = 2 * report->gaps.not_records >= report->requests;
    return lacks_records || has_unexplained_queue(report) ? REPORT_UNKNOWN : REPORT_OK;
}

void report_write_headline(struct buf *out, const struct report *report)
{
    const struct report_engine *engine = report->engines;
    if (report->engine_count > 1)
        buf_printf(out, "%zu engines, ", report->engine_count);
    else if (engine->kind)
        buf_printf(out, "%s%s%s, ", engine->kind, engine->version[0] ? " " : "", engine->version);
    buf_printf(out, "%s. ", phrase_counted(report->requests, "request").text);
    if (report->entry_count)
        buf_printf(out, "%s to fix.", phrase_counted((int64_t)report->entry_count, "thing").text);
    else if (report_verdict(report) == REPORT_OK)
        buf_puts(out, "No trouble found.");
    else
        buf_puts(out, report->requests ? "There is too little evidence to tell."
                                       : "There is nothing to judge.");
}

void report_describe_entry(struct buf *out, const struct report *report,
                           const struct report_entry *entry)
{
    struct phrase requests = phrase_counted(entry->requests, "request");
    if (entry->worst.trouble.cause == CAUSE_ERRORS) {
        buf_printf(out, "%s failed", requests.text);
        if (entry->error_type[0])
            buf_printf(out, " with error type %s", entry->error_type);
    } else {
        buf_puts(out, trouble_statement(&entry->worst.trouble));
        if (!entry->requests)
            return;
        if (entry->seconds > 0)
            buf_printf(out, " %s lost %s in all", requests.text,
                       phrase_duration(entry->seconds).text);
        else
            buf_printf(out, " It affected %s", requests.text);
    }
    if (report->engine_count > 1 && entry->engine->instance[0])
        buf_printf(out, " on %s", entry->engine->instance);
    buf_putc(out, '.');
}

static const struct engine_run *run_of(const struct report *report, const struct report_case *kept)
{
    return survey_run(report->survey, kept->row.symptoms.run_id);
}

static void write_slowdown(struct buf *out, const struct slowdown *slowdown)
{
    const char *faster = slowdown->faster_instance;
    buf_printf(out, "For the same model, route and load, the typical %s was %s, against %s ",
               slo_figure_titles[slowdown->figure], phrase_duration(slowdown->typical_s).text,
               phrase_duration(slowdown->usual_s).text);
    if (slowdown->kind == SLOWDOWN_REPLICA)
        buf_printf(out, "on %s.", faster[0] ? faster : "the other");
    else
        buf_puts(out, "at other times.");
    buf_puts(out, " Longer prompts or answers do not account for that.");
}

void report_list_evidence(struct buf *out, const struct report *report,
                          const struct report_entry *entry)
{
    const struct report_case *worst = &entry->worst;
    size_t start = out->len;
    if (entry->slowdown.requests)
        write_slowdown(out, &entry->slowdown);
    else
        trouble_write_evidence(out, &worst->trouble, &worst->row, run_of(report, worst));
    if (out->len > start)
        buf_putc(out, '\n');
    if (worst->trouble.cause == CAUSE_RUNAWAY && entry->queued &&
        worst->trouble.harmed != HARMED_WAIT)
        buf_printf(out, "%s queued behind it.\n", phrase_counted(entry->queued, "request").text);
    if (entry->seconds > 0 && entry->touched_s > 0)
        buf_printf(out, "The loss is %s of the time of the requests that it affected.\n",
                   phrase_percent(entry->seconds / entry->touched_s).text);
    const struct engine_run *then = run_of(report, &entry->latest);
    const struct engine_run *now = survey_run(report->survey, entry->engine->run_id);
    struct cure cure;
    report_find_cure(&cure, report, entry);
    if (cure.place == CURE_IN_ENGINE && then && now && now->start_unix_ns > then->start_unix_ns &&
        !text_equals(then->settings, now->settings))
        buf_puts(out, "The engine has since been restarted with other settings, and it has not "
                      "happened again.\n");
}

static bool was_started_here(const struct report *report)
{
    for (size_t i = 0; i < report->engine_count; i++) {
        const struct engine_run *run = survey_run(report->survey, report->engines[i].run_id);
        if (!run || !run->settings.data)
            return report->gaps.unwatched < report->requests / 2;
    }
    return true;
}

void report_list_gaps(struct buf *out, const struct report *report, bool with_minor)
{
    const struct report_gaps *gaps = &report->gaps;
    if (has_unexplained_queue(report))
        buf_printf(out,
                   "%s queued for %s in all, and the engine's limit on concurrent requests is not "
                   "known. Start the engine with `tracecar -- COMMAND`, and give that limit in the "
                   "command.\n",
                   phrase_counted(gaps->queued, "request").text,
                   phrase_duration(gaps->queued_s).text);
    if (gaps->not_records)
        buf_printf(out, "%s could not be read as tracecar's records, and so could not be judged.\n",
                   phrase_counted(gaps->not_records, "line").text);
    if (report_is_notable(report, gaps->unknown_engine, 0))
        buf_printf(
            out,
            "The engine is not known for %s, so a full context, KV cache or set of slots would "
            "not show. Start the engine with `tracecar -- COMMAND`.\n",
            phrase_counted(gaps->unknown_engine, "request").text);
    if (!with_minor)
        return;
    if (gaps->unwatched && !was_started_here(report))
        buf_puts(
            out,
            "A lack of CPU may not show, since the engine's processes were seldom or never read. "
            "They are read under `tracecar -- COMMAND`.\n");
    if (gaps->untimed_loads)
        buf_printf(out,
                   "Nothing shows whether the model had to be loaded for %s. The engine's own "
                   "routes report that.\n",
                   phrase_counted(gaps->untimed_loads, "request").text);
}

static int64_t wanted_by(const struct report_entry *entry)
{
    if (entry->latest.trouble.cause != CAUSE_SLOTS_FULL)
        return entry->wanted;
    /* The request that brought the load to its peak may have overtaken those that queued. */
    return (int64_t)fmin(fmax((double)entry->wanted, entry->engine->peak_concurrency), INT32_MAX);
}

static void raise_planned(int64_t *planned, double limit)
{
    if (*planned != UNKNOWN && limit > (double)*planned)
        *planned = (int64_t)fmin(limit, INT32_MAX);
}

void report_find_cure(struct cure *cure, const struct report *report,
                      const struct report_entry *entry)
{
    struct cure_plan plan = EMPTY_CURE_PLAN;
    for (size_t i = 0; i < report->entry_count; i++) {
        const struct report_entry *other = &report->entries[i];
        if (other->engine == entry->engine)
            trouble_add_to_plan(&plan, &other->latest.trouble, wanted_by(other));
    }
    /* The troubles may be from runs with different limits, and each cure starts from its own. */
    for (size_t i = 0; i < report->entry_count; i++) {
        if (report->entries[i].engine != entry->engine)
            continue;
        const double *of = report->entries[i].latest.row.symptoms.of;
        raise_planned(&plan.context_tokens, of[SYMPTOM_CONTEXT_TOKENS]);
        raise_planned(&plan.slots, of[SYMPTOM_SLOTS]);
    }
    const struct report_case *latest = &entry->latest;
    trouble_find_cure(cure, &latest->trouble, &latest->row, wanted_by(entry), &plan,
                      run_of(report, latest));
}
