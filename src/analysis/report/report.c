#include "analysis/report/report.h"

#include <stdio.h>
#include <stdlib.h>

#include "engines/engine.h"
#include "observe/clients.h"

/* Of the requests or of their time, below which a loss of time is not reported. */
static const double min_traffic_share = 0.01;

struct report *report_new(const struct survey *survey, const struct slo *slo)
{
    struct report *report = calloc(1, sizeof(*report));
    if (!report)
        return NULL;
    report->survey = survey;
    report->slo = *slo;
    report->slowdowns = slowdowns_new();
    if (!report->slowdowns) {
        free(report);
        return NULL;
    }
    return report;
}

void report_free(struct report *report)
{
    if (report)
        slowdowns_free(report->slowdowns);
    free(report);
}

static void copy_name(char *name, size_t room, struct text text)
{
    text = text_clip(text, room - 1);
    if (text.len)
        memcpy(name, text.data, text.len);
    name[text.len] = '\0';
}

static bool is_name(const char *name, struct text text)
{
    return text_is(text_clip(text, MAX_REPORT_NAME_BYTES - 1), name);
}

/* A request that failed at once may not show which kind of engine it was sent to. */
static bool is_engine_of(const struct report_engine *engine, const struct summary_row *row)
{
    struct text kind = row->symptoms.engine;
    return is_name(engine->instance, row->labels[LABEL_INSTANCE]) &&
           (!engine->kind || !kind.len || text_is(kind, engine->kind));
}

/* Those beyond the limit count as the last. */
static struct report_engine *find_engine(struct report *report, const struct summary_row *row)
{
    struct report_engine *engine = report->engines;
    while (engine < report->engines + report->engine_count && !is_engine_of(engine, row))
        engine++;
    if (engine == report->engines + MAX_REPORT_ENGINES)
        return engine - 1;
    if (engine == report->engines + report->engine_count) {
        report->engine_count++;
        copy_name(engine->instance, sizeof(engine->instance), row->labels[LABEL_INSTANCE]);
    }
    const struct symptoms *symptoms = &row->symptoms;
    if (!engine->kind && engine_named(symptoms->engine) != &engine_unknown)
        engine->kind = engine_named(symptoms->engine)->name;
    if (!(row->arrival_s < engine->latest_s)) {
        engine->latest_s = row->arrival_s;
        engine->run_id = symptoms->run_id;
        if (symptoms->version.len)
            copy_name(engine->version, sizeof(engine->version), symptoms->version);
    }
    return engine;
}

static bool is_entry_of(const struct report_entry *entry, const struct report_engine *engine,
                        const struct trouble *trouble, const struct summary_row *row)
{
    const struct trouble *first = &entry->worst.trouble;
    if (first->cause != trouble->cause || first->variant != trouble->variant ||
        entry->engine != engine)
        return false;
    return trouble->cause != CAUSE_ERRORS || is_name(entry->error_type, row->symptoms.error_type);
}

static struct report_entry *find_entry(struct report *report, const struct report_engine *engine,
                                       const struct trouble *trouble, const struct summary_row *row)
{
    struct report_entry *same_cause = NULL;
    for (size_t i = 0; i < report->entry_count; i++) {
        struct report_entry *entry = &report->entries[i];
        if (is_entry_of(entry, engine, trouble, row))
            return entry;
        if (!same_cause && entry->worst.trouble.cause == trouble->cause)
            same_cause = entry;
    }
    if (same_cause && report->entry_count >= USUAL_REPORT_ENTRIES) {
        same_cause->is_mixed = true;
        return same_cause;
    }
    struct report_entry *entry = &report->entries[report->entry_count++];
    *entry = (struct report_entry){.engine = engine,
                                   .seconds = NAN,
                                   .start_s = NAN,
                                   .end_s = NAN,
                                   .is_inferred = true,
                                   .wanted = UNKNOWN};
    if (trouble->cause == CAUSE_ERRORS)
        copy_name(entry->error_type, sizeof(entry->error_type), row->symptoms.error_type);
    return entry;
}

static void keep_case(struct report_case *kept, const struct report_engine *engine,
                      const struct trouble *trouble, const struct summary_row *row)
{
    *kept = (struct report_case){*trouble, *row};
    memset(kept->row.labels, 0, sizeof(kept->row.labels));
    const struct known_client *client = client_named(row->labels[LABEL_CLIENT]);
    kept->row.labels[LABEL_CLIENT] = client ? text_of(client->name) : NO_TEXT;
    kept->row.packed_figures = kept->row.packed_symptoms = NO_TEXT;
    kept->row.symptoms.error_type = kept->row.symptoms.version = NO_TEXT;
    kept->row.symptoms.engine = text_of(engine->kind);
}

/* Returns whether it is the worst so far. */
static bool add_example(struct report_entry *entry, struct report_example example)
{
    size_t place = entry->example_count;
    while (place > 0 && entry->examples[place - 1].harm < example.harm)
        place--;
    if (place == MAX_REPORT_EXAMPLES)
        return false;
    if (entry->example_count < MAX_REPORT_EXAMPLES)
        entry->example_count++;
    memmove(&entry->examples[place + 1], &entry->examples[place],
            (entry->example_count - 1 - place) * sizeof(example));
    entry->examples[place] = example;
    return place == 0;
}

/* A runaway says more than the requests that queued behind it. */
static double harm_of(const struct trouble *trouble, const struct summary_row *row)
{
    double seconds = fmax(isnan(trouble->seconds) ? row->duration_s : trouble->seconds, 0);
    bool is_victim = trouble->cause == CAUSE_RUNAWAY && trouble->harmed == HARMED_WAIT;
    return is_victim ? -1 / (1 + seconds) : seconds;
}

static void add_trouble(struct report *report, const struct report_engine *engine,
                        const struct trouble *trouble, const struct summary_row *row,
                        bool is_repeat)
{
    struct report_entry *entry = find_entry(report, engine, trouble, row);
    if (!entry->requests || !(row->arrival_s < entry->latest.row.arrival_s))
        keep_case(&entry->latest, engine, trouble, row);
    if (!isnan(trouble->seconds))
        entry->seconds = fmax(entry->seconds, 0) + trouble->seconds;
    int64_t wanted = trouble_wanted(trouble, row);
    if (wanted > entry->wanted)
        entry->wanted = wanted;
    entry->is_inferred &= trouble->is_inferred;
    entry->queued += trouble->harmed == HARMED_WAIT;
    if (is_repeat && entry->requests)
        return;
    entry->requests++;
    entry->answers += trouble->harmed == HARMED_ANSWER;
    entry->touched_s += fmax(row->duration_s, 0);
    entry->start_s = fmin(entry->start_s, row->arrival_s);
    entry->end_s = fmax(entry->end_s, row->arrival_s + fmax(row->duration_s, 0));
    if (add_example(entry, (struct report_example){row->symptoms.span_id, harm_of(trouble, row)}))
        keep_case(&entry->worst, engine, trouble, row);
}

static void count_gaps(struct report *report, const struct summary_row *row)
{
    const struct symptoms *symptoms = &row->symptoms;
    struct report_gaps *gaps = &report->gaps;
    gaps->not_records += !symptoms->flags;
    if (!symptoms->flags || row->failed)
        return;
    gaps->unknown_engine += !symptoms->engine.len;
    gaps->unwatched += !(symptoms->flags & SYMPTOM_WATCHED);
    bool is_load_known = symptoms->flags & (SYMPTOM_MODEL_PRESENT | SYMPTOM_MODEL_ABSENT) ||
                         !isnan(symptoms->of[SYMPTOM_LOAD_S]);
    gaps->untimed_loads += symptoms->flags & SYMPTOM_LOADS_MODELS && !is_load_known;
}

/* Only the troubles that a report counts. */
static void find_troubles(struct troubles *troubles, const struct report *report,
                          const struct summary_row *row)
{
    diagnose(troubles, row, report->survey);
    enum slo_verdict verdict =
        slo_is_set(&report->slo) ? slo_judge_row(&report->slo, row) : SLO_UNKNOWN;
    if (verdict == SLO_MET) {
        size_t kept = 0;
        for (size_t i = 0; i < troubles->count; i++) {
            if (troubles->all[i].harmed == HARMED_ANSWER)
                troubles->all[kept++] = troubles->all[i];
        }
        troubles->count = kept;
        troubles->unexplained_wait_s = 0;
    }
    if (verdict == SLO_MISSED && row->symptoms.flags && !row->failed && !troubles->count)
        troubles->all[troubles->count++] = (struct trouble){.cause = CAUSE_UNEXPLAINED,
                                                            .harmed = HARMED_ANY,
                                                            .seconds = NAN,
                                                            .is_inferred = true,
                                                            .variant = VARIANT_MISSED_SLO};
}

static bool is_slow_decode(const struct trouble *trouble)
{
    return trouble->cause == CAUSE_UNEXPLAINED && trouble->harmed == HARMED_DECODE;
}

/* Whether its times show the engine's own pace. With an SLO, that alone says what is too slow. */
static bool shows_pace(const struct report *report, const struct summary_row *row,
                       const struct troubles *troubles)
{
    if (slo_is_set(&report->slo) || !row->symptoms.flags || row->failed || survey_had_load(row))
        return false;
    if (row->concurrency > row->symptoms.of[SYMPTOM_SLOTS] && isnan(row->values[MEASURE_QUEUE]))
        return false;
    return !troubles->count || (troubles->count == 1 && is_slow_decode(troubles->all));
}

void report_name_variant(char name[static MAX_REPORT_NAME_BYTES], const struct trouble *trouble,
                         struct text error_type)
{
    if (trouble->cause == CAUSE_ERRORS)
        copy_name(name, MAX_REPORT_NAME_BYTES, error_type);
    else
        snprintf(name, MAX_REPORT_NAME_BYTES, "%d", trouble->variant);
}

static struct trouble trouble_of_slowdown(enum slowdown_kind kind, double seconds)
{
    return (struct trouble){.cause = CAUSE_UNEXPLAINED,
                            .harmed = HARMED_ANY,
                            .seconds = seconds,
                            .is_inferred = true,
                            .variant = kind == SLOWDOWN_REPLICA ? VARIANT_SLOW_REPLICA
                                                                : VARIANT_SLOW_SPELL};
}

bool report_would_count(const struct report *report, const struct summary_row *row,
                        enum cause cause, struct text variant)
{
    struct troubles troubles;
    find_troubles(&troubles, report, row);
    if (cause == CAUSE_UNEXPLAINED && shows_pace(report, row, &troubles)) {
        enum slowdown_kind kind = slowdowns_kind_of(report->slowdowns, row);
        if (kind != SLOWDOWN_NONE) {
            troubles.all[0] = trouble_of_slowdown(kind, NAN);
            troubles.count = 1;
        }
    }
    for (size_t i = 0; i < troubles.count; i++) {
        if (troubles.all[i].cause != cause)
            continue;
        char name[MAX_REPORT_NAME_BYTES];
        report_name_variant(name, &troubles.all[i], row->symptoms.error_type);
        if (!variant.data || text_is(variant, name))
            return true;
    }
    return false;
}

bool report_add_row(void *context, const struct summary_row *row)
{
    struct report *report = context;
    struct report_engine *engine = find_engine(report, row);
    engine->requests++;
    engine->peak_concurrency = fmax(engine->peak_concurrency, row->concurrency);
    report->requests++;
    report->total_s += fmax(row->duration_s, 0);
    count_gaps(report, row);

    struct troubles troubles;
    find_troubles(&troubles, report, row);
    unsigned seen = 0;
    for (size_t i = 0; i < troubles.count; i++) {
        const struct trouble *trouble = &troubles.all[i];
        add_trouble(report, engine, trouble, row, seen & 1u << trouble->cause);
        seen |= 1u << trouble->cause;
    }
    if (troubles.unexplained_wait_s > 0) {
        report->gaps.queued++;
        report->gaps.queued_s += troubles.unexplained_wait_s;
    }
    if (!shows_pace(report, row, &troubles))
        return true;
    struct slowdown_sample sample = {.row = row,
                                     .engine = (size_t)(engine - report->engines),
                                     .load_band = survey_peak_band(report->survey, row),
                                     .blamed_s = troubles.count ? troubles.all[0].seconds : 0};
    return slowdowns_add(report->slowdowns, &sample);
}

bool report_add_context_row(struct report *report, const struct summary_row *row)
{
    struct troubles troubles;
    find_troubles(&troubles, report, row);
    if (!shows_pace(report, row, &troubles))
        return true;
    struct slowdown_sample sample = {
        .row = row, .is_context = true, .load_band = survey_peak_band(report->survey, row)};
    return slowdowns_add(report->slowdowns, &sample);
}

void report_add_engine_trouble(struct report *report, const struct engine_run *run,
                               enum cause cause, double start_s, double end_s)
{
    struct summary_row row = {
        .arrival_s = start_s,
        .labels[LABEL_INSTANCE] = run->instance,
        .symptoms = {.run_id = run->id,
                     .engine = text_of(run->kind),
                     .version = text_of(run->version)},
    };
    const struct report_engine *engine = find_engine(report, &row);
    struct trouble trouble = {.cause = cause, .harmed = HARMED_ANSWER, .seconds = NAN};
    struct report_entry *entry = find_entry(report, engine, &trouble, &row);
    if (!entry->worst.trouble.cause) {
        keep_case(&entry->worst, engine, &trouble, &row);
        entry->latest = entry->worst;
    }
    entry->is_inferred = false;
    entry->start_s = fmin(entry->start_s, start_s);
    entry->end_s = fmax(entry->end_s, end_s);
}

void report_add_exit(struct report *report, const struct engine_run *run)
{
    double end_s = seconds_of(run->end_unix_ns);
    if (run->ending == RUN_EXITED && run->exit_status > 0)
        report_add_engine_trouble(report, run, CAUSE_ENGINE_EXITED, end_s, end_s);
}

void report_raise_concurrency(struct report *report, double concurrency)
{
    for (size_t i = 0; i < report->engine_count; i++) {
        struct report_engine *engine = &report->engines[i];
        engine->peak_concurrency = fmax(engine->peak_concurrency, concurrency);
    }
}

void report_forget(struct report *report, enum cause cause)
{
    size_t kept = 0;
    for (size_t i = 0; i < report->entry_count; i++) {
        if (report->entries[i].worst.trouble.cause != cause)
            report->entries[kept++] = report->entries[i];
    }
    report->entry_count = kept;
}

bool report_is_notable(const struct report *report, int64_t requests, double seconds)
{
    return requests > 0 && ((double)requests >= min_traffic_share * (double)report->requests ||
                            seconds >= min_traffic_share * report->total_s);
}

bool report_harms_answers(const struct report_entry *entry)
{
    return entry->answers || entry->worst.trouble.harmed == HARMED_ANSWER;
}

static int worst_first(const void *left, const void *right)
{
    const struct report_entry *a = left, *b = right;
    if (report_harms_answers(a) != report_harms_answers(b))
        return report_harms_answers(a) ? -1 : 1;
    if (a->answers != b->answers)
        return a->answers > b->answers ? -1 : 1;
    double a_s = fmax(a->seconds, 0), b_s = fmax(b->seconds, 0);
    if (a_s != b_s)
        return a_s > b_s ? -1 : 1;
    return (int)a->worst.trouble.cause - (int)b->worst.trouble.cause;
}

/* Its requests that were slow enough to be noticed alone are not counted twice. */
static void add_slowdown(struct report *report, const struct slowdown *slowdown)
{
    const struct report_engine *engine = &report->engines[slowdown->engine];
    for (size_t i = 0; i < report->entry_count; i++) {
        struct report_entry *other = &report->entries[i];
        if (other->engine != engine || !is_slow_decode(&other->worst.trouble))
            continue;
        double left = 1 - (double)slowdown->blamed / fmax((double)other->requests, 1);
        other->requests -= slowdown->blamed;
        other->seconds -= slowdown->blamed_s;
        other->touched_s *= left;
    }
    struct trouble trouble = trouble_of_slowdown(slowdown->kind, slowdown->seconds);
    struct summary_row row = {.arrival_s = slowdown->end_s, .symptoms.run_id = engine->run_id};
    struct report_entry *entry = &report->entries[report->entry_count++];
    *entry = (struct report_entry){.engine = engine,
                                   .requests = slowdown->requests,
                                   .seconds = slowdown->seconds,
                                   .touched_s = slowdown->touched_s,
                                   .start_s = slowdown->start_s,
                                   .end_s = slowdown->end_s,
                                   .is_inferred = true,
                                   .wanted = UNKNOWN,
                                   .examples = {{.span_id = slowdown->example}},
                                   .example_count = 1,
                                   .slowdown = *slowdown};
    keep_case(&entry->worst, engine, &trouble, &row);
    entry->latest = entry->worst;
}

void report_finish(struct report *report)
{
    struct slowdown slowdowns[MAX_SLOWDOWNS];
    size_t slowdown_count = slowdowns_find(report->slowdowns, slowdowns);
    for (size_t i = 0; i < slowdown_count; i++)
        add_slowdown(report, &slowdowns[i]);
    size_t kept = 0;
    for (size_t i = 0; i < report->entry_count; i++) {
        const struct report_entry *entry = &report->entries[i];
        if (report_harms_answers(entry) || entry->worst.trouble.cause == CAUSE_ENGINE_HUNG ||
            entry->slowdown.requests || report_is_notable(report, entry->requests, entry->seconds))
            report->entries[kept++] = *entry;
    }
    report->entry_count = kept;
    qsort(report->entries, kept, sizeof(struct report_entry), worst_first);
}
