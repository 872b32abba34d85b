#include "block_source.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/row_bytes.h"
#include "block_scan.h"
#include "history/disk/group_bytes.h"
#include "record/record_json.h"

#define MAX_TRACE_BYTES (256 * MIB)

struct block_query {
    struct block_scan scan;
    struct block_source *blocks;
    struct key_filter wanted_keys;
    row_visitor *visit_row; /* one of these two */
    record_visitor *visit_record;
    void *context;
    size_t still_wanted;
    /* The earliest end among those visited while more were wanted. Once none are, a request that
     * ended before it cannot be among the newest. */
    double floor_s;
    size_t trace_spans, trace_bytes;
};

bool block_source_fail(struct block_source *blocks)
{
    if (blocks->file.database.failure == SQLITE_INTERRUPT)
        return source_fail(&blocks->source, WORK_STOPPED);
    if (!blocks->file_path)
        return source_fail(&blocks->source, "cannot copy %s to a temporary file (TMPDIR): %s",
                           blocks->source.path, blocks->file.database.problem);
    return source_fail(&blocks->source, "cannot read %s: %s", blocks->file_path,
                       blocks->file.database.problem);
}

bool block_source_open(struct block_source *blocks)
{
    if (blocks->file.database.db)
        return true;
    const char *path = blocks->file_path ? blocks->file_path : "";
    if (!block_file_open(&blocks->file, path,
                         blocks->file_path ? DATABASE_READ : DATABASE_TEMPORARY))
        return block_source_fail(blocks);
    return true;
}

static bool ask(struct source *source, struct block_query *query)
{
    struct block_source *blocks = query->blocks = (struct block_source *)source;
    query->wanted_keys = key_filter_of(query->scan.filter);
    if (!block_source_open(blocks))
        return false;
    bool ok = block_scan_run(&query->scan, &blocks->file);
    /* The last block may have been a large one. */
    block_fini(&blocks->block);
    block_init(&blocks->block);
    return ok ? true : block_source_fail(blocks);
}

/* Each read replaces all of the block, since the writer may have changed it since the last. Keys
 * are so quick to read that they count as no work. */
static bool read_block(struct block_query *query, int64_t id, unsigned columns)
{
    struct block_source *blocks = query->blocks;
    if (!block_file_read(&blocks->file, id, columns, &blocks->block))
        return false;
    size_t bytes = 0;
    for (enum block_column column = BLOCK_ROWS; column < BLOCK_COLUMN_COUNT; column++)
        bytes += blocks->block.columns[column].len;
    if (!work_meter_count(blocks->meter, bytes))
        return database_fail(&blocks->file.database, SQLITE_INTERRUPT, NULL);
    return true;
}

static bool asks_for_keys(const struct block_query *query)
{
    return !key_filter_passes(&query->wanted_keys, &(struct keys){0});
}

static bool has_wanted_keys(const struct block_query *query)
{
    const struct block *block = &query->blocks->block;
    for (size_t i = 0, count = block_entries(block); i < count; i++) {
        struct keys keys = block_keys_at(block, i);
        if (key_filter_passes(&query->wanted_keys, &keys))
            return true;
    }
    return false;
}

static bool may_be_elsewhere(const struct block_source *blocks, const struct block_head *head)
{
    return head->last_s >= blocks->elsewhere_since_s;
}

static bool is_elsewhere(const struct block_source *blocks, const struct block_entry *entry,
                         const struct summary_row *row)
{
    if (!(row->arrival_s >= blocks->elsewhere_since_s))
        return false;
    const struct record *record;
    size_t at = 0;
    while ((record = key_map_next(&blocks->elsewhere, entry->keys.of[KEY_SPAN], &at))) {
        if (block_arrival_s(record) == row->arrival_s)
            return true;
    }
    return false;
}

static bool is_too_old(const struct block_query *query, double ended_s)
{
    return !query->still_wanted && (ended_s == -INFINITY || ended_s < query->floor_s - END_ERROR_S);
}

static double end_of(const struct summary_row *row)
{
    return isnan(row->arrival_s) ? -INFINITY : row->arrival_s + fmax(row->duration_s, 0);
}

/* Reads the requests of the block that is in memory. */
struct request_cursor {
    struct block_cursor entries;
    struct block_entry entry;
    struct summary_row row;
    bool is_corrupt;
};

/* Moves to the next request whose keys and row pass. False at the end. */
static bool next_request(const struct block_query *query, struct request_cursor *cursor)
{
    struct block_entry *entry = &cursor->entry;
    while (block_next(&cursor->entries, entry)) {
        if (!entry->row.data || !key_filter_passes(&query->wanted_keys, &entry->keys))
            continue;
        cursor->is_corrupt = !row_bytes_read(&cursor->row, entry->row);
        if (cursor->is_corrupt)
            return false;
        if (!filter_passes_row(query->scan.filter, &cursor->row))
            continue;
        if (is_elsewhere(query->blocks, entry, &cursor->row))
            continue;
        cursor->is_corrupt =
            query->scan.filter->wants_symptoms && !row_bytes_read_symptoms(&cursor->row);
        if (cursor->is_corrupt)
            return false;
        /* A row with no symptoms is judged once its record has given them. */
        if (cursor->row.symptoms.flags && !filter_passes_symptoms(query->scan.filter, &cursor->row))
            continue;
        if (query->still_wanted || !is_too_old(query, end_of(&cursor->row)))
            return true;
    }
    return false;
}

static bool check_sound(struct block_query *query, bool is_corrupt)
{
    return is_corrupt ? database_fail(&query->blocks->file.database, SQLITE_CORRUPT, NULL) : true;
}

static bool visit_rows(struct block_query *query)
{
    struct request_cursor cursor = {.entries = block_begin(&query->blocks->block)};
    while (next_request(query, &cursor)) {
        if (!cursor.row.symptoms.flags && query->scan.filter->symptom_test)
            continue;
        if (!query->visit_row(query->context, &cursor.row))
            return false;
    }
    return check_sound(query, cursor.is_corrupt);
}

static bool visit_passed(struct block_query *query, struct record *record,
                         const struct summary_row *row)
{
    struct summary_row completed = *row;
    if (query->scan.filter->wants_symptoms && !row->symptoms.flags) {
        symptoms_of_record(&completed.symptoms, record);
        if (!filter_passes_symptoms(query->scan.filter, &completed))
            return true;
    }
    if (query->still_wanted) {
        query->still_wanted--;
        query->floor_s = fmin(query->floor_s, end_of(row));
    }
    if (query->visit_record)
        return query->visit_record(query->context, record);
    return query->visit_row(query->context, &completed);
}

/* Rows from an earlier release have none, and their records give them. A copy of a log has all that
 * there are. */
static bool lacks_symptoms(const struct block_query *query)
{
    struct request_cursor cursor = {.entries = block_begin(&query->blocks->block)};
    return query->scan.filter->wants_symptoms && query->blocks->file_path &&
           next_request(query, &cursor) && !cursor.row.symptoms.flags;
}

/* A load generator's line may be good for a summary, and yet be no record. It is left out. */
static bool visit_line(struct block_query *query, struct text line, const struct summary_row *row)
{
    const struct filter *filter = query->scan.filter;
    if (!filter_may_pass_line(filter, line))
        return true;
    struct record *record = record_new_unpooled();
    if (!record)
        return false;
    enum error error = record_json_read(record, line);
    bool ok = error != ERROR_NO_MEMORY;
    if (!error && filter_passes_ids(filter, record))
        ok = visit_passed(query, record, row);
    record_release(record);
    return ok;
}

/* The groups are most of a block, so they are read only if some row passes. */
static bool visit_records(struct block_query *query, int64_t id)
{
    struct request_cursor cursor = {.entries = block_begin(&query->blocks->block)};
    if (!next_request(query, &cursor))
        return check_sound(query, cursor.is_corrupt);
    if (!read_block(query, id, WITH_KEYS | WITH_ROWS | WITH_GROUPS))
        return false;
    cursor.entries = block_begin(&query->blocks->block);
    while (next_request(query, &cursor)) {
        if (!check_sound(query, !cursor.entry.group.data))
            return false;
        if (!visit_line(query, group_bytes_line(cursor.entry.group), &cursor.row))
            return false;
    }
    return check_sound(query, cursor.is_corrupt);
}

static bool visit_requests(struct block_query *query, int64_t id, const struct block_head *head)
{
    const struct filter *filter = query->scan.filter;
    unsigned columns = WITH_ROWS;
    if (asks_for_keys(query)) {
        if (!read_block(query, id, WITH_KEYS))
            return false;
        if (!has_wanted_keys(query))
            return true;
    }
    if (asks_for_keys(query) || may_be_elsewhere(query->blocks, head))
        columns |= WITH_KEYS;
    if (filter->search.len)
        columns |= WITH_SEARCHED;
    if (!read_block(query, id, columns))
        return false;
    if (filter->search.len && !block_may_pass_search(&query->blocks->block, filter))
        return true;
    if (query->visit_record || filter_needs_record(filter) || lacks_symptoms(query))
        return visit_records(query, id);
    return visit_rows(query);
}

static enum scan_step offer_requests(struct block_scan *scan, int64_t id,
                                     const struct block_head *head)
{
    struct block_query *query = (struct block_query *)scan;
    if (is_too_old(query, head->ended_s))
        return SCAN_DONE;
    if (!head->requests)
        return SCAN_CONTINUE;
    return visit_requests(query, id, head) ? SCAN_CONTINUE : SCAN_FAILED;
}

static bool block_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                       void *context)
{
    return ask(source, &(struct block_query){.scan = {.filter = filter, .visit = offer_requests},
                                             .visit_row = visit,
                                             .context = context,
                                             .still_wanted = SIZE_MAX});
}

static bool block_records(struct source *source, const struct filter *filter, size_t limit,
                          record_visitor *visit, void *context)
{
    return ask(source,
               &(struct block_query){
                   .scan = {.filter = filter, .newest_first = true, .visit = offer_requests},
                   .visit_record = visit,
                   .context = context,
                   .still_wanted = limit,
                   .floor_s = INFINITY});
}

static enum scan_step add_to_trace(struct block_query *query, struct span_group *group)
{
    struct kept_trace *trace = query->context;
    const struct trace_id *id = &query->scan.filter->trace_id;
    if (memcmp(span_group_trace_id(group), id, sizeof(*id)) != 0)
        return SCAN_CONTINUE;
    query->trace_spans += group->span_count;
    query->trace_bytes += group->bytes;
    if (query->trace_spans > query->blocks->max_trace_spans ||
        query->trace_bytes > MAX_TRACE_BYTES) {
        trace->lost_spans = true;
        return SCAN_DONE;
    }
    if (!queue_push(&trace->groups, group))
        return SCAN_FAILED;
    span_group_retain(group);
    return SCAN_CONTINUE;
}

/* A group that cannot be read is left out. */
static enum scan_step offer_group(struct block_query *query, const struct block_entry *entry)
{
    if (!key_filter_passes(&query->wanted_keys, &entry->keys) || entry->marks & ENTRY_DELETED)
        return SCAN_CONTINUE;
    if (query->blocks->only_kept_spans && !(entry->marks & ENTRY_KEPT))
        return SCAN_CONTINUE;
    if (!check_sound(query, !entry->group.data))
        return SCAN_FAILED;
    struct span_group *group;
    if (group_bytes_read(&group, entry->group) == ERROR_NO_MEMORY)
        return SCAN_FAILED;
    enum scan_step step = group ? add_to_trace(query, group) : SCAN_CONTINUE;
    span_group_release(group);
    return step;
}

static enum scan_step offer_spans(struct block_scan *scan, int64_t id,
                                  const struct block_head *head)
{
    struct block_query *query = (struct block_query *)scan;
    (void)head;
    if (!read_block(query, id, WITH_KEYS))
        return SCAN_FAILED;
    if (!has_wanted_keys(query))
        return SCAN_CONTINUE;
    if (!read_block(query, id, WITH_KEYS | WITH_ROWS | WITH_GROUPS))
        return SCAN_FAILED;
    struct block_cursor cursor = block_begin(&query->blocks->block);
    struct block_entry entry;
    enum scan_step step = SCAN_CONTINUE;
    while (step == SCAN_CONTINUE && block_next(&cursor, &entry))
        step = offer_group(query, &entry);
    return step;
}

static bool block_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    if (trace_id_is_zero(id))
        return true;
    struct filter filter = FILTER_ALL;
    filter.trace_id = *id;
    return ask(source, &(struct block_query){.scan = {.filter = &filter, .visit = offer_spans},
                                             .context = trace});
}

static enum scan_step count_block(struct block_scan *scan, int64_t id,
                                  const struct block_head *head)
{
    struct block_query *query = (struct block_query *)scan;
    struct extent *extent = query->context;
    if (may_be_elsewhere(query->blocks, head))
        return offer_requests(scan, id, head);
    extent->requests += head->requests;
    if (head->first_s <= head->last_s) {
        extent_include(extent, head->first_s);
        extent_include(extent, head->last_s);
    }
    return SCAN_CONTINUE;
}

static bool block_extent(struct source *source, struct extent *extent)
{
    return ask(source, &(struct block_query){.scan = {.filter = &FILTER_ALL, .visit = count_block},
                                             .visit_row = extent_count_row,
                                             .context = extent,
                                             .still_wanted = SIZE_MAX});
}

static void block_source_free(struct source *source)
{
    struct block_source *blocks = (struct block_source *)source;
    block_file_close(&blocks->file);
    block_fini(&blocks->block);
    free(blocks->file_path);
    free(blocks);
}

/* With neither a file nor a path. */
static struct block_source *allocate(const struct source_methods *methods)
{
    struct block_source *blocks = malloc(sizeof(*blocks));
    if (!blocks)
        return NULL;
    *blocks = (struct block_source){
        .source.methods = methods, .max_trace_spans = SIZE_MAX, .elsewhere_since_s = INFINITY};
    block_init(&blocks->block);
    return blocks;
}

static struct source *block_clone(struct source *source, struct work_meter *meter)
{
    const struct block_source *original = (struct block_source *)source;
    struct block_source *blocks = allocate(source->methods);
    if (!blocks)
        return NULL;
    blocks->source.path = source->path;
    memcpy(blocks->source.omitted, source->omitted, sizeof(source->omitted));
    blocks->meter = meter;
    blocks->only_kept_spans = original->only_kept_spans;
    blocks->max_trace_spans = original->max_trace_spans;
    if (!original->file_path) {
        if (original->file.database.db)
            database_share(&blocks->file.database, &original->file.database);
        return &blocks->source;
    }
    blocks->file_path = strdup(original->file_path);
    if (blocks->file_path)
        return &blocks->source;
    free(blocks);
    return NULL;
}

struct block_source *block_source_new(const char *dir)
{
    static const struct source_methods methods = {.rows = block_rows,
                                                  .records = block_records,
                                                  .trace = block_trace,
                                                  .extent = block_extent,
                                                  .clone = block_clone,
                                                  .free = block_source_free};
    struct block_source *blocks = allocate(&methods);
    if (!blocks || !dir)
        return blocks;
    if (asprintf(&blocks->file_path, "%s/" HISTORY_FILE, dir) >= 0)
        return blocks;
    free(blocks);
    return NULL;
}
