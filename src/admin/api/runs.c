/* /api/runs */
#include <jansson.h>
#include <sys/param.h>

#include "base/emit.h"
#include "parameters.h"

enum {
    DEFAULT_RUNS = 100,
    MAX_RUNS = 1000,
};

/* It comes from a file, so text that is not JSON must not spoil the whole answer. */
static void write_stored_json(struct buf *out, struct text json)
{
    json_t *parsed =
        json_loadb(json.data, json.len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    buf_add(out, parsed ? json : TEXT("null"));
    json_decref(parsed);
}

static void write_run(struct buf *out, const struct kept_run *kept)
{
    const struct engine_run *run = &kept->run;
    buf_putc(out, '{');
    emit_hex(emit_key(out, "id"), &run->id, sizeof(run->id));
    emit_string(emit_key(out, "kind"), text_of(run->kind));
    emit_string(emit_key(out, "version"), run->version[0] ? text_of(run->version) : NO_TEXT);
    emit_string(emit_key(out, "instance"), run->instance);
    emit_string(emit_key(out, "address"), run->address);
    emit_seconds(emit_key(out, "start_s"), run->start_unix_ns);
    emit_seconds(emit_key(out, "end_s"), run->end_unix_ns ? run->end_unix_ns : UNKNOWN);
    emit_string(emit_key(out, "ending"), text_of(run_ending_names[run->ending]));
    emit_count(emit_key(out, "exit_status"), run->exit_status);
    emit_count(emit_key(out, "oom_kills"), run->oom_kills);
    engine_limits_write(emit_key(out, "limits"), &run->limits);
    write_stored_json(emit_key(out, "settings"), run->settings);
    write_stored_json(emit_key(out, "loaded_models"), kept->models);
    buf_putc(out, '}');
}

void api_runs(const struct query *query, struct answer *answer)
{
    struct buf *out = &answer->body;
    struct engine_sources *engines = history_engines(query->services->history);
    struct queue runs = {0};
    struct filter filter;
    size_t limit = DEFAULT_RUNS;
    if (!parameters_read_filter(&filter, query, answer))
        return;
    if (!parameters_read_limit(&limit, query, answer))
        return;
    if (!engine_sources_runs(engines, &filter, MIN(limit, MAX_RUNS), &runs)) {
        kept_runs_free(&runs);
        answer_no_memory(answer);
        return;
    }

    bool is_cut = limit > MAX_RUNS && runs.count == MAX_RUNS;
    const char *warnings[] = {
        engines->gap, is_cut ? "one answer has at most 1000 runs; narrow it with until" : NULL};
    buf_putc(out, '{');
    buf_putc(emit_key(out, "runs"), '[');
    for (size_t i = 0; i < runs.count; i++)
        write_run(emit_item(out), queue_at(&runs, i));
    buf_putc(out, ']');
    parameters_write_these_warnings(out, query, "limit", warnings, ARRAY_COUNT(warnings));
    buf_puts(out, "}\n");
    kept_runs_free(&runs);
}
