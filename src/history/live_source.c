/* Memory is ahead of the disk, and has what the disk lost. So it is read first and answers for all
 * that it holds, and the disk answers for the rest. */
#include <stdlib.h>

#include "history/disk/archive_source.h"
#include "history/disk/block_source.h"
#include "history/history.h"

struct live_source {
    struct source source;
    struct source *memory;
    struct block_source *disk;
    struct archive *archive;
    struct queue recent; /* memory's records, during a question */
};

static bool hold_record(void *held, struct record *record)
{
    if (!queue_push(held, record))
        return false;
    record_retain(record);
    return true;
}

/* Holds memory's records, and tells the disk to leave those out. release_recent is due either way.
 */
static bool hold_recent(struct live_source *live)
{
    struct block_source *disk = live->disk;
    if (!live->memory->methods->records(live->memory, &FILTER_ALL, SIZE_MAX, hold_record,
                                        &live->recent))
        return false;
    if (!key_map_init(&disk->elsewhere, live->recent.count))
        return false;
    for (size_t i = 0; i < live->recent.count; i++) {
        const struct record *record = queue_at(&live->recent, i);
        key_map_add(&disk->elsewhere, KEY_OF(record->engine_span_id), record);
        disk->elsewhere_since_s = fmin(disk->elsewhere_since_s, block_arrival_s(record));
    }
    return true;
}

static void release_recent(struct live_source *live)
{
    record_release_all(&live->recent);
    key_map_fini(&live->disk->elsewhere);
    live->disk->elsewhere_since_s = INFINITY;
}

/* A disk that cannot be read costs only its part of the answer, which then says so. False if the
 * question cannot go on, because it was stopped or memory ran out. */
static bool tolerate_disk_failure(struct live_source *live, bool disk_answered)
{
    const struct block_source *disk = live->disk;
    if (disk_answered)
        return true;
    if (disk->file.database.failure == SQLITE_NOMEM)
        return false;
    if (disk->file.database.failure == SQLITE_INTERRUPT)
        return source_fail(&live->source, WORK_STOPPED);
    source_fail(&live->source, "only the recent requests are sure to be here: %s",
                disk->source.problem);
    return true;
}

static bool live_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                      void *context)
{
    struct live_source *live = (struct live_source *)source;
    struct source *disk = &live->disk->source;
    bool ok = hold_recent(live);
    if (ok)
        ok = tolerate_disk_failure(live, disk->methods->rows(disk, filter, visit, context));
    for (size_t i = 0; ok && i < live->recent.count; i++) {
        const struct record *record = queue_at(&live->recent, i);
        struct summary_row row;
        summary_row_of_record(&row, record);
        if (filter_passes_row(filter, &row) && filter_passes_ids(filter, record) &&
            filter_passes_symptoms(filter, &row))
            ok = visit(context, &row);
    }
    release_recent(live);
    return ok;
}

static bool live_records(struct source *source, const struct filter *filter, size_t limit,
                         record_visitor *visit, void *context)
{
    struct live_source *live = (struct live_source *)source;
    struct source *disk = &live->disk->source;
    struct filter rest = *filter;
    size_t found = 0;
    double floor_s = INFINITY;
    bool ok = hold_recent(live);
    for (size_t i = live->recent.count; ok && i-- > 0;) {
        struct record *record = queue_at(&live->recent, i);
        if (!filter_passes_record(filter, record))
            continue;
        ok = visit(context, record);
        if (found++ < limit)
            floor_s = fmin(floor_s, seconds_of(record->end_ns + record->unix_offset_ns));
    }
    if (found >= limit)
        rest.ended_since_s = fmax(rest.ended_since_s, floor_s - END_ERROR_S);
    if (ok)
        ok =
            tolerate_disk_failure(live, disk->methods->records(disk, &rest, limit, visit, context));
    release_recent(live);
    return ok;
}

static const struct span_id *span_of(const struct span_group *group)
{
    return group->record ? &group->record->server_span_id : &group->engine_span->id;
}

static bool holds(const struct key_map *groups, const struct span_id *id)
{
    const struct span_group *group;
    for (size_t at = 0; (group = key_map_next(groups, KEY_OF(*id), &at));) {
        if (memcmp(span_of(group), id, sizeof(*id)) == 0)
            return true;
    }
    return false;
}

/* Adds those of `more` that are not in `known`. */
static bool add_groups(struct queue *groups, const struct queue *more, const struct key_map *known)
{
    for (size_t i = 0; i < more->count; i++) {
        struct span_group *group = queue_at(more, i);
        if (holds(known, span_of(group)))
            continue;
        if (!queue_push(groups, group))
            return false;
        span_group_retain(group);
    }
    return true;
}

/* The disk's groups come first, but for those that memory has too. */
static bool join_traces(struct kept_trace *trace, const struct kept_trace *stored,
                        const struct kept_trace *recent)
{
    struct key_map in_memory;
    if (!key_map_init(&in_memory, recent->groups.count))
        return false;
    for (size_t i = 0; i < recent->groups.count; i++) {
        const struct span_group *group = queue_at(&recent->groups, i);
        key_map_add(&in_memory, KEY_OF(*span_of(group)), group);
    }
    trace->lost_spans |= recent->lost_spans || stored->lost_spans;
    bool ok = add_groups(&trace->groups, &stored->groups, &in_memory);
    key_map_fini(&in_memory);
    if (!ok)
        return false;
    return add_groups(&trace->groups, &recent->groups, &(struct key_map){0});
}

static bool live_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    struct live_source *live = (struct live_source *)source;
    struct source *disk = &live->disk->source;
    struct kept_trace recent = {0}, stored = {0};
    bool ok = live->memory->methods->trace(live->memory, id, &recent);
    bool asks_disk = ok && !archive_is_deleting(live->archive, id);
    if (asks_disk && !disk->methods->trace(disk, id, &stored)) {
        /* With nothing in memory either, the answer would be that there is no such trace. */
        ok = tolerate_disk_failure(live, false) && recent.groups.count;
        stored.lost_spans = true;
    }
    if (ok)
        ok = join_traces(trace, &stored, &recent);
    span_groups_release(&recent.groups);
    span_groups_release(&stored.groups);
    return ok;
}

static bool live_extent(struct source *source, struct extent *extent)
{
    struct live_source *live = (struct live_source *)source;
    struct source *disk = &live->disk->source;
    bool ok = hold_recent(live);
    if (ok)
        ok = tolerate_disk_failure(live, disk->methods->extent(disk, extent));
    extent->requests += (int64_t)live->recent.count;
    for (size_t i = 0; i < live->recent.count; i++)
        extent_include(extent, block_arrival_s(queue_at(&live->recent, i)));
    release_recent(live);
    return ok;
}

static struct source *live_clone(struct source *source, struct work_meter *meter)
{
    struct live_source *live = (struct live_source *)source;
    struct source *memory = live->memory->methods->clone(live->memory, meter);
    if (!memory)
        return NULL;
    struct source *clone = live_source_new(memory, live->archive, live->disk->max_trace_spans);
    if (clone)
        ((struct live_source *)clone)->disk->meter = meter;
    return clone;
}

static void live_free(struct source *source)
{
    struct live_source *live = (struct live_source *)source;
    live->memory->methods->free(live->memory);
    live->disk->source.methods->free(&live->disk->source);
    free(live);
}

struct source *live_source_new(struct source *memory, struct archive *archive,
                               size_t max_trace_spans)
{
    static const struct source_methods methods = {.rows = live_rows,
                                                  .records = live_records,
                                                  .trace = live_trace,
                                                  .extent = live_extent,
                                                  .clone = live_clone,
                                                  .free = live_free};
    struct live_source *live = malloc(sizeof(*live));
    struct block_source *disk = live ? block_source_new(archive_dir_path(archive)) : NULL;
    if (!disk) {
        memory->methods->free(memory);
        free(live);
        return NULL;
    }
    disk->only_kept_spans = true;
    disk->max_trace_spans = max_trace_spans;
    *live = (struct live_source){
        .source.methods = &methods, .memory = memory, .disk = disk, .archive = archive};
    return &live->source;
}
