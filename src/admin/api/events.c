/* /api/events: what happened to the engines in a range, to set beside their requests. */
#include <stdlib.h>

#include "analysis/compare/run_changes.h"
#include "base/emit.h"
#include "history/load_list.h"
#include "parameters.h"

enum {
    MAX_RUNS = 1000
};

static const struct kept_run *run_at(const struct queue *runs, size_t index)
{
    return queue_at(runs, index);
}

/* `runs` are newest first. NULL if none is kept. */
static const struct engine_run *previous_run(const struct queue *runs, size_t index)
{
    for (size_t i = index + 1; i < runs->count; i++) {
        if (text_equals(run_at(runs, i)->run.instance, run_at(runs, index)->run.instance))
            return &run_at(runs, i)->run;
    }
    return NULL;
}

static void write_run(struct buf *out, const struct engine_run *run,
                      const struct engine_run *previous)
{
    struct run_changes changes = {0};
    if (previous && !run_changes_init(&changes, previous, run))
        buf_fail(out, ERROR_NO_MEMORY);
    buf_putc(out, '{');
    emit_hex(emit_key(out, "id"), &run->id, sizeof(run->id));
    emit_string(emit_key(out, "instance"), run->instance);
    emit_seconds(emit_key(out, "start_s"), run->start_unix_ns);
    emit_seconds(emit_key(out, "end_s"), run->end_unix_ns ? run->end_unix_ns : UNKNOWN);
    emit_bool(emit_key(out, "started_by_tracecar"), run->settings.data);
    emit_string(emit_key(out, "ending"), text_of(run_ending_names[run->ending]));
    emit_count(emit_key(out, "exit_status"), run->exit_status);
    engine_limits_write(emit_key(out, "limits"), &run->limits);
    emit_string(emit_key(out, "previous_ending"),
                text_of(previous ? run_ending_names[previous->ending] : NULL));
    run_changes_write(emit_key(out, "since_previous"), &changes);
    buf_putc(out, '}');
    run_changes_fini(&changes);
}

/* Returns whether any of those engines loads models on demand. */
static bool write_runs(struct buf *out, struct engine_sources *engines, const struct filter *filter)
{
    struct queue runs = {0};
    struct filter with_earlier = *filter;
    with_earlier.since_s = -INFINITY;
    if (!engine_sources_runs(engines, &with_earlier, MAX_RUNS, &runs))
        buf_fail(out, ERROR_NO_MEMORY);
    bool loads_models = false;
    buf_putc(out, '[');
    for (size_t i = runs.count; i-- > 0;) {
        const struct engine_run *run = &run_at(&runs, i)->run;
        if (run->end_unix_ns && seconds_of(run->end_unix_ns) < filter->since_s)
            continue;
        write_run(emit_item(out), run, previous_run(&runs, i));
        loads_models |= run_at(&runs, i)->models.data != NULL;
    }
    buf_putc(out, ']');
    kept_runs_free(&runs);
    return loads_models;
}

static void write_spell(void *context, const struct engine_spell *spell)
{
    struct buf *out = context;
    buf_putc(emit_item(out), '{');
    emit_string(emit_key(out, "state"), text_of(engine_state_names[spell->state]));
    emit_hex(emit_key(out, "run_id"), &spell->run, sizeof(spell->run));
    emit_string(emit_key(out, "instance"), spell->instance);
    emit_seconds(emit_key(out, "start_s"), spell->start_unix_ns);
    emit_seconds(emit_key(out, "end_s"), spell->end_unix_ns);
    buf_putc(out, '}');
}

static void write_spells(struct buf *out, struct engine_sources *engines,
                         const struct filter *filter)
{
    buf_putc(out, '[');
    if (!engine_sources_spells(engines, filter, write_spell, out))
        buf_fail(out, ERROR_NO_MEMORY);
    buf_putc(out, ']');
}

static void write_loads(struct buf *out, const struct load_list *loads)
{
    buf_putc(out, '[');
    for (size_t i = 0; i < loads->count; i++) {
        const struct model_load *load = &loads->items[i];
        buf_putc(emit_item(out), '{');
        emit_string(emit_key(out, "model"), load->model[0] ? text_of(load->model) : NO_TEXT);
        emit_hex(emit_key(out, "run_id"), &load->run, sizeof(load->run));
        emit_double(emit_key(out, "start_s"), load->start_s);
        emit_double(emit_key(out, "seconds"), load->seconds);
        buf_putc(out, '}');
    }
    buf_putc(out, ']');
}

static void answer_events(const struct filter *filter, struct load_list *loads,
                          const struct query *query, struct answer *answer)
{
    struct history *history = query->services->history;
    struct engine_sources *engines = history_engines(history);
    struct buf *out = &answer->body;
    buf_putc(out, '{');
    bool loads_models = write_runs(emit_key(out, "runs"), engines, filter);
    write_spells(emit_key(out, "spells"), engines, filter);
    /* Only the requests show loads, and reading them all is costly. */
    if (loads_models && !load_list_fill(loads, history, filter)) {
        answer_history_problem(query, answer);
        return;
    }
    write_loads(emit_key(out, "loads"), loads);
    const char *warnings[] = {
        engines->gap,
        loads->is_cut ? "one answer has the latest 1000 loads; narrow it with until" : NULL};
    parameters_write_these_warnings(out, query, "", warnings, ARRAY_COUNT(warnings));
    buf_puts(out, "}\n");
}

void api_events(const struct query *query, struct answer *answer)
{
    struct filter filter;
    if (!parameters_read_filter(&filter, query, answer))
        return;
    struct load_list *loads = calloc(1, sizeof(*loads));
    if (loads)
        answer_events(&filter, loads, query, answer);
    else
        answer_no_memory(answer);
    free(loads);
}
