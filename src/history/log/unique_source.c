#include "history/log/unique_source.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    INSTANCE_BITS = 4096
};

static bool overlap_in_time(struct source *const *directories, size_t count)
{
    struct extent *extents = calloc(count, sizeof(*extents));
    bool overlap = !extents;
    for (size_t i = 0; i < count && !overlap; i++) {
        overlap = !directories[i]->methods->extent(directories[i], &extents[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            overlap |= extents[i].first_s <= extents[earlier].last_s &&
                       extents[earlier].first_s <= extents[i].last_s;
    }
    free(extents);
    return overlap;
}

/* Two names may get the same bit, which costs only time. */
static bool note_instance(void *context, const struct summary_row *row)
{
    bool *has_instance = context;
    struct text name = row->labels[LABEL_INSTANCE];
    has_instance[XXH32(name.data ? name.data : "", name.len, 0) % INSTANCE_BITS] = true;
    return true;
}

static bool share_an_instance(struct source *const *directories, size_t count)
{
    bool in_earlier[INSTANCE_BITS] = {0};
    for (size_t i = 0; i < count; i++) {
        bool in_this[INSTANCE_BITS] = {0};
        if (!directories[i]->methods->rows(directories[i], &FILTER_ALL, note_instance, in_this))
            return true;
        for (size_t bit = 0; bit < INSTANCE_BITS; bit++) {
            if (in_this[bit] && in_earlier[bit])
                return true;
            in_earlier[bit] |= in_this[bit];
        }
    }
    return false;
}

/* A directory that cannot be read counts as needing one, and fails again when it is asked. */
bool unique_source_is_needed(struct source *const *directories, size_t count)
{
    return count > 1 && overlap_in_time(directories, count) &&
           share_an_instance(directories, count);
}

struct unique_source {
    struct source source;
    struct source *directory;
    struct span_owners *owners;
    const struct source *owner; /* itself, or the source that it is a clone of */
    bool owns_all; /* it has claimed every request, so the directory can answer by itself */
};

struct unique_pass {
    struct unique_source *unique;
    record_visitor *visit;
    void *context;
    int64_t duplicates;
};

/* Passes on the directory's problem, unless a claim failed first. */
static bool conclude(struct unique_source *unique, bool ok)
{
    if (!unique->source.problem[0])
        source_fail(&unique->source, "%s", unique->directory->problem);
    unique->directory->problem[0] = '\0';
    return ok;
}

static bool visit_if_owned(void *context, struct record *record)
{
    struct unique_pass *pass = context;
    enum span_claim claim = span_owners_claim(pass->unique->owners, pass->unique->owner,
                                              &pass->unique->source, &record->engine_span_id);
    if (claim == SPAN_OWNED)
        return pass->visit(pass->context, record);
    pass->duplicates++;
    return claim == SPAN_DUPLICATE;
}

static bool read_owned(struct unique_pass *pass, const struct filter *filter, size_t limit)
{
    struct source *directory = pass->unique->directory;
    return conclude(pass->unique,
                    directory->methods->records(directory, filter, limit, visit_if_owned, pass));
}

static bool unique_records(struct source *source, const struct filter *filter, size_t limit,
                           record_visitor *visit, void *context)
{
    return read_owned(&(struct unique_pass){(struct unique_source *)source, visit, context, 0},
                      filter, limit);
}

struct row_visit {
    row_visitor *visit;
    void *context;
};

static bool visit_row_of(void *context, struct record *record)
{
    const struct row_visit *rows = context;
    struct summary_row row;
    summary_row_of_record(&row, record);
    return rows->visit(rows->context, &row);
}

/* A stored row has no span id, so the rows are made from the records. */
static bool unique_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                        void *context)
{
    struct unique_source *unique = (struct unique_source *)source;
    if (unique->owns_all)
        return conclude(
            unique, unique->directory->methods->rows(unique->directory, filter, visit, context));
    struct unique_pass pass = {unique, visit_row_of, &(struct row_visit){visit, context}, 0};
    bool ok = read_owned(&pass, filter, SIZE_MAX);
    bool was_all = filter_is_only_times(filter) && filter->since_s == -INFINITY &&
                   filter->until_s == INFINITY && filter->ended_since_s == -INFINITY;
    unique->owns_all = ok && was_all && !pass.duplicates;
    return ok;
}

static bool add_to_extent(void *context, struct record *record)
{
    struct extent *extent = context;
    extent->requests++;
    extent_include(extent, seconds_of(record->arrival_ns + record->unix_offset_ns));
    return true;
}

static bool unique_extent(struct source *source, struct extent *extent)
{
    struct unique_source *unique = (struct unique_source *)source;
    if (unique->owns_all)
        return conclude(unique, unique->directory->methods->extent(unique->directory, extent));
    struct unique_pass pass = {unique, add_to_extent, extent, 0};
    bool ok = read_owned(&pass, &FILTER_ALL, SIZE_MAX);
    extent->duplicates += pass.duplicates;
    unique->owns_all = ok && !pass.duplicates;
    return ok;
}

static const struct span_id *id_of(const struct span_group *group)
{
    if (!group->record)
        return &group->engine_span->id;
    const struct record *record = group->record;
    return record->type == REQUEST_OTHER ? &record->server_span_id : &record->engine_span_id;
}

static bool add_group_if_owned(struct unique_source *unique, struct span_group *group,
                               struct kept_trace *trace)
{
    enum span_claim claim =
        span_owners_claim(unique->owners, unique->owner, &unique->source, id_of(group));
    if (claim != SPAN_OWNED)
        return claim == SPAN_DUPLICATE;
    if (!queue_push(&trace->groups, group))
        return false;
    span_group_retain(group);
    return true;
}

static bool unique_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    struct unique_source *unique = (struct unique_source *)source;
    struct kept_trace whole = {0};
    bool ok = unique->directory->methods->trace(unique->directory, id, &whole);
    for (size_t i = 0; ok && i < whole.groups.count; i++)
        ok = add_group_if_owned(unique, queue_at(&whole.groups, i), trace);
    trace->lost_spans |= whole.lost_spans;
    span_groups_release(&whole.groups);
    return conclude(unique, ok);
}

static struct source *unique_clone(struct source *source, struct work_meter *meter)
{
    const struct unique_source *original = (struct unique_source *)source;
    struct source *directory = original->directory->methods->clone(original->directory, meter);
    if (!directory)
        return NULL;
    struct unique_source *clone =
        (struct unique_source *)unique_source_new(directory, original->owners);
    if (!clone)
        return NULL;
    clone->owner = original->owner;
    clone->owns_all = original->owns_all;
    return &clone->source;
}

static void unique_free(struct source *source)
{
    struct unique_source *unique = (struct unique_source *)source;
    unique->directory->methods->free(unique->directory);
    span_owners_release(unique->owners);
    free(unique);
}

struct source *unique_source_new(struct source *directory, struct span_owners *owners)
{
    static const struct source_methods methods = {.rows = unique_rows,
                                                  .records = unique_records,
                                                  .trace = unique_trace,
                                                  .extent = unique_extent,
                                                  .clone = unique_clone,
                                                  .free = unique_free};
    struct unique_source *unique = malloc(sizeof(*unique));
    if (!unique) {
        directory->methods->free(directory);
        return NULL;
    }
    *unique = (struct unique_source){.source = {.methods = &methods, .path = directory->path},
                                     .directory = directory,
                                     .owners = span_owners_retain(owners),
                                     .owner = &unique->source};
    return &unique->source;
}
