#include "engine_queries.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "texts.h"

/* Reads a row's columns in order. NULL becomes what stands for unknown. */
struct columns {
    sqlite3_stmt *row;
    int next;
};

static bool skip_null(struct columns *columns)
{
    bool is_null = sqlite3_column_type(columns->row, columns->next) == SQLITE_NULL;
    columns->next += is_null;
    return is_null;
}

static int64_t next_int(struct columns *columns)
{
    return sqlite3_column_int64(columns->row, columns->next++);
}

static int64_t next_count(struct columns *columns)
{
    return skip_null(columns) ? UNKNOWN : next_int(columns);
}

static double next_double(struct columns *columns)
{
    return skip_null(columns) ? NAN : sqlite3_column_double(columns->row, columns->next++);
}

/* It lives as long as the row. */
static struct text next_bytes(struct columns *columns)
{
    if (skip_null(columns))
        return NO_TEXT;
    const char *data = sqlite3_column_blob(columns->row, columns->next);
    size_t len = (size_t)sqlite3_column_bytes(columns->row, columns->next++);
    return data ? (struct text){data, len} : TEXT("");
}

static struct span_id next_id(struct columns *columns)
{
    struct span_id id = {0};
    struct text bytes = next_bytes(columns);
    if (bytes.len == sizeof(id))
        memcpy(&id, bytes.data, sizeof(id));
    return id;
}

static enum run_ending next_ending(struct columns *columns)
{
    struct text name = next_bytes(columns);
    for (enum run_ending ending = 0; ending < RUN_ENDING_COUNT; ending++) {
        if (text_is(name, run_ending_names[ending]))
            return ending;
    }
    return RUN_UNENDED;
}

static enum engine_state next_state(struct columns *columns)
{
    struct text name = next_bytes(columns);
    for (enum engine_state state = 0; state < ENGINE_STATE_COUNT; state++) {
        if (text_is(name, engine_state_names[state]))
            return state;
    }
    return ENGINE_SERVING;
}

/* The parameters of every statement: since, until and the instance. */
static void bind_filter(sqlite3_stmt *statement, const struct filter *filter)
{
    struct text instance = filter->labels[LABEL_INSTANCE];
    sqlite3_bind_double(statement, 1, filter->since_s * (double)SECOND_NS);
    sqlite3_bind_double(statement, 2, filter->until_s * (double)SECOND_NS);
    sqlite3_bind_text(statement, 3, instance.data, (int)instance.len, SQLITE_STATIC);
}

struct kept_run *kept_run_new(struct engine_run run, struct text kind, struct text models)
{
    struct text *texts[] = {&kind, &run.instance, &run.address, &run.settings, &models};
    struct kept_run *kept = malloc(sizeof(*kept) + texts_copy_bytes(texts, ARRAY_COUNT(texts)));
    if (!kept)
        return NULL;
    texts_move_to_copy(texts, ARRAY_COUNT(texts), kept->texts);
    run.kind = kind.data;
    kept->run = run;
    kept->models = models;
    return kept;
}

/* NULL if memory ran out. */
static struct kept_run *read_run(sqlite3_stmt *row)
{
    struct columns columns = {.row = row};
    struct engine_run run = {.id = next_id(&columns)};
    struct text kind = next_bytes(&columns);
    run.instance = next_bytes(&columns);
    run.address = next_bytes(&columns);
    struct text version = next_bytes(&columns);
    run.limits.slots = next_count(&columns);
    run.limits.context_tokens = next_count(&columns);
    run.limits.kv_tokens = next_count(&columns);
    run.limits.block_tokens = next_count(&columns);
    if (!skip_null(&columns))
        run.limits.prefix_caching = tristate_of(next_int(&columns));
    run.start_unix_ns = next_int(&columns);
    run.end_unix_ns = next_int(&columns);
    run.ending = next_ending(&columns);
    run.exit_status = next_count(&columns);
    run.oom_kills = next_count(&columns);
    run.settings = next_bytes(&columns);
    struct text models = next_bytes(&columns);
    if (version.data)
        snprintf(run.version, sizeof(run.version), "%.*s", (int)version.len, version.data);

    return kept_run_new(run, kind, models);
}

bool engine_queries_runs(struct database *database, const struct filter *filter, size_t limit,
                         struct queue *runs)
{
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT " ENGINE_RUN_COLUMNS ", models FROM runs"
                  " WHERE (end_unix_ns IS NULL OR end_unix_ns >= ?1) AND start_unix_ns < ?2"
                  " AND (?3 IS NULL OR instance = ?3) ORDER BY start_unix_ns DESC LIMIT ?4");
    if (!rows)
        return false;
    bind_filter(rows, filter);
    sqlite3_bind_int64(rows, 4, (int64_t)limit);
    bool has_memory = true;
    while (has_memory && database_has_row(rows)) {
        struct kept_run *run = read_run(rows);
        has_memory = run && queue_push(runs, run);
        if (!has_memory)
            free(run);
    }
    if (!database_finish(database, rows))
        return false;
    return has_memory || database_fail(database, SQLITE_NOMEM, NULL);
}

bool engine_queries_samples(struct database *database, const struct filter *filter,
                            kept_sample_visitor *visit, void *context)
{
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT id, unix_ns, running, waiting, kv_usage, new_preemptions"
                  " FROM samples LEFT JOIN runs ON number = run"
                  " WHERE unix_ns >= ?1 AND unix_ns < ?2 AND (?3 IS NULL OR instance = ?3)"
                  " AND coalesce(running, waiting, kv_usage, new_preemptions) NOT NULL"
                  " ORDER BY unix_ns");
    if (!rows)
        return false;
    bind_filter(rows, filter);
    while (database_has_row(rows)) {
        struct columns columns = {.row = rows};
        struct kept_sample sample = {.run = next_id(&columns)};
        sample.unix_ns = next_int(&columns);
        sample.load.running = next_count(&columns);
        sample.load.waiting = next_count(&columns);
        sample.load.kv_usage = next_double(&columns);
        sample.load.preemptions = next_count(&columns);
        visit(context, &sample);
    }
    return database_finish(database, rows);
}

bool engine_queries_states(struct database *database, const struct filter *filter,
                           engine_spell_visitor *visit, void *context)
{
    sqlite3_stmt *rows = database_prepare(
        database, "SELECT id, instance, state, unix_ns FROM samples JOIN runs ON number = run"
                  " WHERE NOT (state = 'down' AND ifnull(ending, '') IN ('exited', 'stopped') AND "
                  "unix_ns >= end_unix_ns)"
                  " AND state NOT NULL AND (?3 IS NULL OR instance = ?3) AND samples.stamp BETWEEN"
                  " ifnull((SELECT stamp FROM samples WHERE unix_ns < ?1 AND state NOT NULL"
                  " ORDER BY unix_ns DESC LIMIT 1), 0) AND"
                  " ifnull((SELECT stamp FROM samples WHERE unix_ns >= ?2 AND state NOT NULL"
                  " ORDER BY unix_ns LIMIT 1), 9e18) ORDER BY samples.stamp");
    if (!rows)
        return false;
    bind_filter(rows, filter);
    while (database_has_row(rows)) {
        struct columns columns = {.row = rows};
        struct engine_spell sample = {.run = next_id(&columns)};
        sample.instance = next_bytes(&columns);
        sample.state = next_state(&columns);
        sample.start_unix_ns = sample.end_unix_ns = next_int(&columns);
        visit(context, &sample);
    }
    return database_finish(database, rows);
}
