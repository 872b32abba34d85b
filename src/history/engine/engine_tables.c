#include "engine_tables.h"

/* Stamps are stored in microseconds. A sample's is its key, so the oldest comes first whatever the
 * wall clock did. A change of the loaded models is a row of `samples` that has only `models`. */
static const char schema[] =
    "CREATE TABLE runs (number INTEGER PRIMARY KEY, stamp INTEGER, id BLOB UNIQUE, kind TEXT,"
    " instance TEXT, address TEXT, version TEXT, slots INTEGER, context_tokens INTEGER,"
    " kv_tokens INTEGER, block_tokens INTEGER, prefix_caching INTEGER, start_unix_ns INTEGER,"
    " end_unix_ns INTEGER, ending TEXT, exit_status INTEGER, oom_kills INTEGER, settings TEXT,"
    " models TEXT);"
    "CREATE TABLE samples (stamp INTEGER PRIMARY KEY, run INTEGER, unix_ns INTEGER, state TEXT,"
    " running INTEGER, waiting INTEGER, kv_usage REAL, preemptions INTEGER,"
    " new_preemptions INTEGER, processes INTEGER, stopped INTEGER, exits INTEGER, cpu_ns INTEGER,"
    " cpu_wait_ns INTEGER, periods INTEGER, throttled_periods INTEGER, oom_kills INTEGER,"
    " models TEXT);"
    "CREATE INDEX samples_by_time ON samples (unix_ns);";

static const int64_t stamp_unit_ns = 1000;

/* Each write changes a few pages, so small ones keep the write-ahead log small. */
const struct database_layout engine_tables_layout = {
    .application_id = 0x74726365, /* "trce" */
    .page_bytes = 1024,
    .busy_timeout_ms = 200,
    .schema = schema,
};

/* Binds a statement's parameters in order. What is unknown becomes NULL. */
struct binder {
    sqlite3_stmt *statement;
    int count;
};

static void bind_int(struct binder *binder, int64_t value)
{
    sqlite3_bind_int64(binder->statement, ++binder->count, value);
}

static void bind_count(struct binder *binder, int64_t count)
{
    if (count == UNKNOWN)
        sqlite3_bind_null(binder->statement, ++binder->count);
    else
        bind_int(binder, count);
}

static void bind_double(struct binder *binder, double value)
{
    sqlite3_bind_double(binder->statement, ++binder->count, value);
}

static void bind_text(struct binder *binder, struct text text)
{
    sqlite3_bind_text(binder->statement, ++binder->count, text.data, (int)text.len, SQLITE_STATIC);
}

static void bind_id(struct binder *binder, const struct span_id *id)
{
    sqlite3_bind_blob(binder->statement, ++binder->count, id, sizeof(*id), SQLITE_STATIC);
}

static bool execute(struct database *database, const struct binder *binder)
{
    sqlite3_step(binder->statement);
    return database_finish(database, binder->statement);
}

static bool put_run(struct database *database, const struct engine_run *run, int64_t stamp)
{
    const struct engine_limits *limits = &run->limits;
    struct binder binder = {
        .statement = database_prepare(
            database,
            "REPLACE INTO runs (stamp, " ENGINE_RUN_COLUMNS ", number, models)"
            " VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?,"
            " (SELECT number FROM runs WHERE id = ?2), (SELECT models FROM runs WHERE id = ?2))")};
    if (!binder.statement)
        return false;
    bool is_caching_known = limits->prefix_caching != TRISTATE_UNKNOWN;
    bind_int(&binder, stamp);
    bind_id(&binder, &run->id);
    bind_text(&binder, text_of(run->kind));
    bind_text(&binder, run->instance);
    bind_text(&binder, run->address);
    bind_text(&binder, text_of(run->version));
    bind_count(&binder, limits->slots);
    bind_count(&binder, limits->context_tokens);
    bind_count(&binder, limits->kv_tokens);
    bind_count(&binder, limits->block_tokens);
    bind_count(&binder, is_caching_known ? limits->prefix_caching == TRISTATE_TRUE : UNKNOWN);
    bind_int(&binder, run->start_unix_ns);
    bind_int(&binder, run->end_unix_ns);
    bind_text(&binder, text_of(run_ending_names[run->ending]));
    bind_count(&binder, run->exit_status);
    bind_count(&binder, run->oom_kills);
    bind_text(&binder, run->settings);
    return execute(database, &binder);
}

/* The first three values of a new sample, from its stamp, its run's id and its time. */
#define NEW_SAMPLE                                              \
    "max(?, ifnull((SELECT max(stamp) + 1 FROM samples), 0)), " \
    "(SELECT number FROM runs WHERE id = ?), ?"

static bool add_sample(struct database *database, const struct engine_change *change, int64_t stamp)
{
    const struct engine_sample *sample = &change->sample;
    struct binder binder = {.statement = database_prepare(
                                database, "INSERT INTO samples VALUES (" NEW_SAMPLE
                                          ", ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)")};
    if (!binder.statement)
        return false;
    bind_int(&binder, stamp);
    bind_id(&binder, &change->run_id);
    bind_int(&binder, sample->unix_ns);
    bind_text(&binder, text_of(engine_state_names[sample->state]));
    bind_count(&binder, sample->load.running);
    bind_count(&binder, sample->load.waiting);
    bind_double(&binder, sample->load.kv_usage);
    bind_count(&binder, sample->load.preemptions);
    bind_count(&binder, change->new_preemptions);
    bind_count(&binder, sample->usage.processes);
    bind_count(&binder, sample->usage.stopped);
    bind_count(&binder, sample->usage.exits);
    bind_count(&binder, sample->usage.cpu_ns);
    bind_count(&binder, sample->usage.cpu_wait_ns);
    bind_count(&binder, sample->usage.periods);
    bind_count(&binder, sample->usage.throttled_periods);
    bind_count(&binder, sample->usage.oom_kills);
    return execute(database, &binder);
}

static bool add_models(struct database *database, const struct engine_change *change, int64_t stamp)
{
    struct binder binder = {
        .statement = database_prepare(
            database,
            "INSERT INTO samples (stamp, run, unix_ns, models) VALUES (" NEW_SAMPLE ", ?)")};
    if (!binder.statement)
        return false;
    bind_int(&binder, stamp);
    bind_id(&binder, &change->run_id);
    bind_int(&binder, change->models.unix_ns);
    bind_text(&binder, change->models.json);
    return execute(database, &binder);
}

static bool set_latest_models(struct database *database, const struct engine_change *change)
{
    struct binder binder = {
        .statement = database_prepare(database, "UPDATE runs SET models = ? WHERE id = ?")};
    if (!binder.statement)
        return false;
    bind_text(&binder, change->models.json);
    bind_id(&binder, &change->run_id);
    return execute(database, &binder);
}

bool engine_tables_apply(struct database *database, const struct engine_change *change,
                         int64_t stamp_ns)
{
    int64_t stamp = stamp_ns / stamp_unit_ns;
    switch (change->type) {
    case ENGINE_CHANGE_RUN:
        return put_run(database, &change->run, stamp);
    case ENGINE_CHANGE_SAMPLE:
        return add_sample(database, change, stamp);
    default:
        return add_models(database, change, stamp) && set_latest_models(database, change);
    }
}

/* The rule of struct expiry, with the parameters of bind_expiry. */
#define HAS_EXPIRED(date) "(stamp <= ? OR (stamp <= ? AND " date " BETWEEN ? AND ?))"

static void bind_expiry(struct binder *binder, const struct expiry *expiry)
{
    bind_int(binder, expiry->written_by_ns / stamp_unit_ns);
    bind_int(binder, expiry->unknown_until_ns / stamp_unit_ns);
    bind_int(binder, AGE_CLOCK_EARLIEST_UNIX_NS);
    bind_double(binder, expiry->dated_by_s * (double)SECOND_NS);
}

/* Runs follow one another, so one that is before the run of the oldest sample has none left. */
static bool remove_oldest_run(struct database *database, const struct engine_removal *removal)
{
    static const char sql[] =
        "DELETE FROM runs WHERE " HAS_EXPIRED("ifnull(end_unix_ns, start_unix_ns)") //
        " AND id != ? AND number = (SELECT min(number) FROM runs) AND number < ifnull("
        "(SELECT run FROM samples WHERE run NOT NULL ORDER BY stamp LIMIT 1), number + 1)";
    struct binder binder = {.statement = database_prepare(database, sql)};
    if (!binder.statement)
        return false;
    bind_expiry(&binder, &removal->expiry);
    bind_id(&binder, &removal->kept_run);
    return execute(database, &binder);
}

static bool remove_oldest_samples(struct database *database, const struct engine_removal *removal)
{
    static const char sql[] = "DELETE FROM samples WHERE " HAS_EXPIRED("+unix_ns") //
        " AND stamp IN (SELECT stamp FROM samples ORDER BY stamp LIMIT ?)";
    struct binder binder = {.statement = database_prepare(database, sql)};
    if (!binder.statement)
        return false;
    bind_expiry(&binder, &removal->expiry);
    bind_int(&binder, removal->max_samples);
    return execute(database, &binder);
}

bool engine_tables_remove_oldest(struct database *database, const struct engine_removal *removal,
                                 bool *has_removed)
{
    if (!remove_oldest_run(database, removal))
        return false;
    if (!sqlite3_changes(database->db) && !remove_oldest_samples(database, removal))
        return false;
    *has_removed = sqlite3_changes(database->db) > 0;
    return true;
}
