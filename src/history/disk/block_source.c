#include "block_source.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/summary/row_bytes.h"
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
    double floor_s; /* the earliest end among the first that were wanted: nothing before it is */
    size_t trace_spans, trace_bytes;
};

bool block_source_fail(struct block_source *blocks)
{
    if (!blocks->file_path)
        return source_fail(&blocks->source, "cannot copy %s to a temporary file (TMPDIR): %s",
                           blocks->source.path, blocks->file.database.problem);
    return source_fail(&blocks->source, "cannot read %s: %s", blocks->file_path,
                       blocks->file.database.problem);
}

bool block_source_open(struct block_source *blocks)
{
    return blocks->file.database.db ||
           (blocks->file_path ? block_file_open(&blocks->file, blocks->file_path, DATABASE_READ)
                              : block_file_open(&blocks->file, "", DATABASE_TEMPORARY)) ||
           block_source_fail(blocks);
}

static bool ask(struct source *source, struct block_query *query)
{
    struct block_source *blocks = query->blocks = (struct block_source *)source;
    query->wanted_keys = key_filter_of(query->scan.filter);
    return block_source_open(blocks) &&
           (block_file_scan(&blocks->file, &query->scan) || block_source_fail(blocks));
}

static bool read_column(struct block_query *query, int64_t id, enum block_column column)
{
    return block_file_read_column(&query->blocks->file, id, column, &query->blocks->block);
}

static bool may_be_elsewhere(const struct block_source *blocks, const struct block_head *head)
{
    return head->last_s >= blocks->elsewhere_since_s;
}

static bool is_elsewhere(const struct block_source *blocks, const struct block_entry *entry,
                         const struct summary_row *row)
{
    const struct record *record;
    for (size_t at = 0;
         row->arrival_s >= blocks->elsewhere_since_s &&
         (record = key_map_next(&blocks->elsewhere, entry->keys.of[KEY_SPAN], &at));) {
        if (block_arrival_s(record) == row->arrival_s)
            return true;
    }
    return false;
}

/* Reads the rows, and the keys if they matter. The block stays empty if none of them is wanted. */
static bool read_rows(struct block_query *query, int64_t id, const struct block_head *head)
{
    struct block *block = &query->blocks->block;
    bool is_wanted = key_filter_passes(&query->wanted_keys, &(struct keys){0});
    block_clear(block);
    if ((!is_wanted || may_be_elsewhere(query->blocks, head)) &&
        !read_column(query, id, BLOCK_KEYS))
        return false;
    for (size_t i = 0, count = block_entries(block); !is_wanted && i < count; i++) {
        struct keys keys = block_keys_at(block, i);
        is_wanted = key_filter_passes(&query->wanted_keys, &keys);
    }
    return !is_wanted || read_column(query, id, BLOCK_ROWS);
}

/* Most blocks have no entry that needs its group, so they are read at the first that does. */
static bool read_groups(struct block_query *query, int64_t id, size_t position,
                        struct block_cursor *cursor, struct block_entry *entry)
{
    if (entry->group.data)
        return true;
    if (!read_column(query, id, BLOCK_GROUPS))
        return false;
    *cursor = block_begin(&query->blocks->block);
    for (size_t i = 0; i <= position; i++)
        block_next(cursor, entry);
    return entry->group.data || database_fail(&query->blocks->file.database, SQLITE_CORRUPT, NULL);
}

static bool is_too_old(const struct block_query *query, double ended_s)
{
    return !query->still_wanted && (ended_s == -INFINITY || ended_s < query->floor_s - END_ERROR_S);
}

static double end_of(const struct summary_row *row)
{
    return isnan(row->arrival_s) ? -INFINITY : row->arrival_s + fmax(row->duration_s, 0);
}

/* A load generator's line may be good for a summary, and yet no record. */
static bool offer_record(struct block_query *query, struct text line, const struct summary_row *row)
{
    const struct filter *filter = query->scan.filter;
    if (!filter_may_pass_line(filter, line))
        return true;
    struct record *record = record_new();
    enum error error = record ? record_json_read(record, line) : ERROR_NO_MEMORY;
    bool ok = error != ERROR_NO_MEMORY;
    if (!error && (!filter_needs_record(filter) || filter_passes_record(filter, record))) {
        ok = query->visit_record ? query->visit_record(query->context, record)
                                 : query->visit_row(query->context, row);
        if (query->still_wanted) {
            query->still_wanted--;
            query->floor_s = fmin(query->floor_s, end_of(row));
        }
    }
    record_release(record);
    return ok;
}

static bool offer_requests(struct block_scan *scan, int64_t id, const struct block_head *head)
{
    struct block_query *query = (struct block_query *)scan;
    struct block_source *blocks = query->blocks;
    bool needs_record = query->visit_record || filter_needs_record(scan->filter);
    struct summary_row row;
    struct block_entry entry;
    scan->is_done = is_too_old(query, head->ended_s);
    if (scan->is_done || (head->requests && !read_rows(query, id, head)))
        return false;
    struct block_cursor cursor = block_begin(&blocks->block);
    for (size_t position = 0; head->requests && block_next(&cursor, &entry); position++) {
        if (!entry.row.data || !key_filter_passes(&query->wanted_keys, &entry.keys))
            continue;
        if (!row_bytes_read(&row, entry.row))
            return database_fail(&blocks->file.database, SQLITE_CORRUPT, NULL);
        if (!filter_passes_row(scan->filter, &row) || is_elsewhere(blocks, &entry, &row))
            continue;
        if (!needs_record ? !query->visit_row(query->context, &row)
                          : !is_too_old(query, end_of(&row)) &&
                                !(read_groups(query, id, position, &cursor, &entry) &&
                                  offer_record(query, group_bytes_line(entry.group), &row)))
            return false;
    }
    return true;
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

/* Takes the group. */
static bool add_to_trace(struct block_query *query, struct span_group *group)
{
    struct kept_trace *trace = query->context;
    const struct trace_id *id = &query->scan.filter->trace_id;
    if (memcmp(span_group_trace_id(group), id, sizeof(*id)) != 0) {
        span_group_release(group);
        return true;
    }
    query->trace_spans += group->span_count;
    query->trace_bytes += group->bytes;
    query->scan.is_done =
        query->trace_spans > query->blocks->max_trace_spans || query->trace_bytes > MAX_TRACE_BYTES;
    trace->lost_spans |= query->scan.is_done;
    if (!query->scan.is_done && queue_push(&trace->groups, group))
        return true;
    span_group_release(group);
    return false;
}

static bool offer_spans(struct block_scan *scan, int64_t id, const struct block_head *head)
{
    struct block_query *query = (struct block_query *)scan;
    struct block_entry entry;
    if (!read_rows(query, id, head))
        return false;
    struct block_cursor cursor = block_begin(&query->blocks->block);
    for (size_t position = 0; block_next(&cursor, &entry); position++) {
        if (!key_filter_passes(&query->wanted_keys, &entry.keys) || entry.marks & ENTRY_DELETED ||
            (query->blocks->only_kept_spans && !(entry.marks & ENTRY_KEPT)))
            continue;
        struct span_group *group;
        if (!read_groups(query, id, position, &cursor, &entry) ||
            group_bytes_read(&group, entry.group) == ERROR_NO_MEMORY ||
            (group && !add_to_trace(query, group)))
            return false;
    }
    return true;
}

static bool block_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    struct filter filter = FILTER_ALL;
    filter.trace_id = *id;
    return trace_id_is_zero(id) ||
           ask(source, &(struct block_query){.scan = {.filter = &filter, .visit = offer_spans},
                                             .context = trace});
}

static bool count_row(void *context, const struct summary_row *row)
{
    struct extent *extent = context;
    extent->requests++;
    extent_include(extent, row->arrival_s);
    return true;
}

static bool count_block(struct block_scan *scan, int64_t id, const struct block_head *head)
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
    return true;
}

static bool block_extent(struct source *source, struct extent *extent)
{
    return ask(source,
               &(struct block_query){
                   .scan = {.filter = &FILTER_ALL, .newest_first = true, .visit = count_block},
                   .visit_row = count_row,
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

struct block_source *block_source_new(const char *dir)
{
    static const struct source_methods methods = {.rows = block_rows,
                                                  .records = block_records,
                                                  .trace = block_trace,
                                                  .extent = block_extent,
                                                  .free = block_source_free};
    struct block_source *blocks = malloc(sizeof(*blocks));
    if (!blocks)
        return NULL;
    *blocks = (struct block_source){
        .source.methods = &methods, .max_trace_spans = SIZE_MAX, .elsewhere_since_s = INFINITY};
    block_init(&blocks->block);
    if (!dir || asprintf(&blocks->file_path, "%s/" HISTORY_FILE, dir) >= 0)
        return blocks;
    free(blocks);
    return NULL;
}
