#include "history/engine_sources.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "engine/engine_live.h"
#include "engine/engine_queries.h"

enum {
    MAX_COUNTED_RANGES = 1024
};

bool engine_sources_add(struct engine_sources *sources, struct engine_source source)
{
    struct engine_source *items = reallocarray(sources->items, sources->count + 1, sizeof(*items));
    if (!items)
        return false;
    items[sources->count++] = source;
    sources->items = items;
    return true;
}

void engine_sources_fini(struct engine_sources *sources)
{
    free(sources->items);
}

/* Asks one open database. After a false, its `problem` says why. */
typedef bool database_question(struct database *database, void *context);

static void note_gap(struct engine_sources *sources, const char *dir, const char *problem)
{
    snprintf(sources->gap, sizeof(sources->gap),
             "the engine's runs and samples may be incomplete: %s/" ENGINE_FILE ": %s", dir,
             problem);
}

/* The functions from here to ask_all are false only if memory ran out. The file is open just for
 * the question, so that it holds no memory in between. */
static bool ask_file(struct engine_sources *sources, const char *dir, database_question *ask,
                     void *context)
{
    char path[PATH_MAX];
    struct database database = {0};
    snprintf(path, sizeof(path), "%s/" ENGINE_FILE, dir);
    bool ok = database_open(&database, path, DATABASE_READ, &engine_tables_layout);
    if (ok && database.db)
        ok = ask(&database, context);
    if (!ok)
        note_gap(sources, dir, database.problem);
    database_close(&database);
    return ok || database.failure != SQLITE_NOMEM;
}

static bool ask_live(struct engine_sources *sources, struct engine_history *live,
                     database_question *ask, void *context)
{
    struct engine_write_status status = engine_history_catch_up(live);
    const char *dir = engine_history_dir(live);
    if (!dir) {
        struct database *database = engine_history_lock_memory(live);
        bool ok = !database->db || ask(database, context);
        engine_history_unlock_memory(live);
        return ok;
    }
    if (status.is_stuck) {
        note_gap(sources, dir, "the disk is not keeping up");
        return true;
    }
    if (status.problem[0])
        note_gap(sources, dir, status.problem);
    return ask_file(sources, dir, ask, context);
}

static bool is_wanted(const struct engine_source *source, const struct filter *filter)
{
    struct text file = filter->labels[LABEL_FILE];
    return !file.data || text_is(file, source->dir);
}

static bool ask_all(struct engine_sources *sources, const struct filter *filter,
                    database_question *ask, void *context)
{
    bool ok = true;
    for (size_t i = 0; ok && i < sources->count; i++) {
        const struct engine_source *source = &sources->items[i];
        if (source->list_runs || !is_wanted(source, filter))
            continue;
        if (source->live)
            ok = ask_live(sources, source->live, ask, context);
        else
            ok = ask_file(sources, source->dir, ask, context);
    }
    return ok;
}

struct run_listing {
    const struct filter *filter;
    size_t limit;
    struct queue *runs;
};

/* A directory and its copy have the same runs. Those end up together, with any ended one first. */
static int newest_first(const void *a, const void *b)
{
    const struct engine_run *first = &(*(struct kept_run *const *)a)->run;
    const struct engine_run *second = &(*(struct kept_run *const *)b)->run;
    if (first->start_unix_ns != second->start_unix_ns)
        return first->start_unix_ns < second->start_unix_ns ? 1 : -1;
    int order = memcmp(&first->id, &second->id, sizeof(first->id));
    return order ? order : (first->ending == RUN_UNENDED) - (second->ending == RUN_UNENDED);
}

/* Sorts them, and leaves each run once. False if memory ran out. */
static bool keep_newest(struct queue *runs, size_t limit)
{
    size_t count = runs->count;
    struct kept_run **sorted = calloc(count + 1, sizeof(struct kept_run *));
    if (!sorted)
        return false;
    for (size_t i = 0; i < count; i++)
        sorted[i] = queue_pop(runs);
    qsort(sorted, count, sizeof(struct kept_run *), newest_first);
    struct span_id previous = {0};
    for (size_t i = 0; i < count; i++) {
        bool is_repeat = i > 0 && span_id_equals(&previous, &sorted[i]->run.id);
        previous = sorted[i]->run.id;
        /* The queue has held them all, so it need not grow. */
        if (is_repeat || runs->count == limit || !queue_push(runs, sorted[i]))
            free(sorted[i]);
    }
    free(sorted);
    return true;
}

static bool list_runs(struct database *database, void *context)
{
    const struct run_listing *listing = context;
    bool ok = engine_queries_runs(database, listing->filter, listing->limit, listing->runs);
    if (!keep_newest(listing->runs, listing->limit))
        return database_fail(database, SQLITE_NOMEM, NULL);
    return ok;
}

bool engine_sources_runs(struct engine_sources *sources, const struct filter *filter, size_t limit,
                         struct queue *runs)
{
    sources->gap[0] = '\0';
    for (size_t i = 0; i < sources->count; i++) {
        const struct engine_source *source = &sources->items[i];
        if (!source->list_runs || !is_wanted(source, filter))
            continue;
        if (!source->list_runs(sources, source->dir, filter, runs))
            return false;
        if (!keep_newest(runs, limit))
            return false;
    }
    return ask_all(sources, filter, list_runs, &(struct run_listing){filter, limit, runs});
}

void kept_runs_free(struct queue *runs)
{
    while (runs->count)
        free(queue_pop(runs));
    queue_fini(runs);
}

/* The time over which one database has given a run's preemptions. */
struct counted_range {
    struct span_id run;
    int64_t first_unix_ns, last_unix_ns;
};

struct load_series {
    struct filter filter;
    const struct periods *periods;
    int64_t first_period;
    size_t count;
    struct engine_load *loads;

    struct engine_load *load; /* of the last sample's period, or NULL */
    double period_end_s;

    /* So that a directory and its copy do not count the same preemptions twice. */
    struct counted_range ranges[MAX_COUNTED_RANGES];
    size_t range_count;
    size_t earlier_range_count; /* those of the databases before this one */
};

static bool was_counted(const struct load_series *series, const struct kept_sample *sample)
{
    for (size_t i = 0; i < series->earlier_range_count; i++) {
        const struct counted_range *range = &series->ranges[i];
        if (span_id_equals(&range->run, &sample->run) && sample->unix_ns >= range->first_unix_ns &&
            sample->unix_ns <= range->last_unix_ns)
            return true;
    }
    return false;
}

static void note_counted(struct load_series *series, const struct kept_sample *sample)
{
    size_t count = series->range_count;
    if (count > series->earlier_range_count &&
        span_id_equals(&series->ranges[count - 1].run, &sample->run))
        series->ranges[count - 1].last_unix_ns = sample->unix_ns;
    else if (count < MAX_COUNTED_RANGES)
        series->ranges[series->range_count++] =
            (struct counted_range){sample->run, sample->unix_ns, sample->unix_ns};
}

static void add_preemptions(struct load_series *series, const struct kept_sample *sample)
{
    int64_t *total = &series->load->preemptions, increase = sample->load.preemptions;
    if (increase < 0)
        return;
    *total = MAX(*total, 0);
    if (!increase || was_counted(series, sample))
        return;
    *total += MIN(increase, INT64_MAX - *total);
    note_counted(series, sample);
}

static void find_period(struct load_series *series, double unix_s)
{
    int64_t number = period_number(series->periods, unix_s);
    int64_t index = number - series->first_period;
    series->load = index >= 0 && (size_t)index < series->count ? &series->loads[index] : NULL;
    series->period_end_s = period_start_s(series->periods, number + 1);
}

static void add_sample(void *context, const struct kept_sample *sample)
{
    struct load_series *series = context;
    double unix_s = seconds_of(sample->unix_ns);
    if (unix_s >= series->period_end_s)
        find_period(series, unix_s);
    struct engine_load *load = series->load;
    if (!load)
        return;
    load->running = MAX(load->running, sample->load.running);
    load->waiting = MAX(load->waiting, sample->load.waiting);
    load->kv_usage = fmax(load->kv_usage, sample->load.kv_usage);
    add_preemptions(series, sample);
}

static bool add_samples(struct database *database, void *context)
{
    struct load_series *series = context;
    series->period_end_s = -INFINITY;
    series->earlier_range_count = series->range_count;
    return engine_queries_samples(database, &series->filter, add_sample, series);
}

bool engine_sources_series(struct engine_sources *sources, const struct filter *filter,
                           const struct periods *periods, int64_t first, size_t count,
                           struct engine_load *loads)
{
    sources->gap[0] = '\0';
    for (size_t i = 0; i < count; i++)
        loads[i] = engine_load_unknown;
    if (!count)
        return true;
    struct load_series series = {.filter = *filter,
                                 .periods = periods,
                                 .first_period = first,
                                 .count = count,
                                 .loads = loads};
    series.filter.since_s = fmax(filter->since_s, period_start_s(periods, first));
    series.filter.until_s = fmin(filter->until_s, period_start_s(periods, first + (int64_t)count));
    return ask_all(sources, filter, add_samples, &series);
}

struct spell_search {
    const struct filter *filter;
    engine_spell_visitor *visit;
    void *context;
    struct engine_spell spell; /* of the samples so far */
    char instance[MAX_LABEL_BYTES];
};

static void end_spell(const struct spell_search *search)
{
    const struct engine_spell *spell = &search->spell;
    if (spell->state == ENGINE_STARTING || spell->state == ENGINE_SERVING)
        return;
    if (seconds_of(spell->end_unix_ns) >= search->filter->since_s &&
        seconds_of(spell->start_unix_ns) < search->filter->until_s)
        search->visit(search->context, spell);
}

static void add_to_spell(void *context, const struct engine_spell *sample)
{
    struct spell_search *search = context;
    struct engine_spell *spell = &search->spell;
    bool is_same_run = span_id_equals(&spell->run, &sample->run);
    /* A silence that turns out to be a hang was one from its start. */
    if (is_same_run && spell->state == ENGINE_SILENT && sample->state == ENGINE_HUNG)
        spell->state = ENGINE_HUNG;
    if (is_same_run && spell->state == sample->state) {
        spell->start_unix_ns = MIN(spell->start_unix_ns, sample->start_unix_ns);
        spell->end_unix_ns = MAX(spell->end_unix_ns, sample->end_unix_ns);
        return;
    }
    end_spell(search);
    *spell = *sample;
    spell->instance = text_clip(sample->instance, sizeof(search->instance));
    if (spell->instance.data)
        spell->instance.data = memcpy(search->instance, spell->instance.data, spell->instance.len);
}

static bool find_spells(struct database *database, void *context)
{
    struct spell_search *search = context;
    search->spell = (struct engine_spell){.state = ENGINE_SERVING};
    bool ok = engine_queries_states(database, search->filter, add_to_spell, search);
    end_spell(search);
    return ok;
}

bool engine_sources_spells(struct engine_sources *sources, const struct filter *filter,
                           engine_spell_visitor *visit, void *context)
{
    sources->gap[0] = '\0';
    struct spell_search search = {.filter = filter, .visit = visit, .context = context};
    return ask_all(sources, filter, find_spells, &search);
}
