#include "history/memory/memory_source.h"

#include <stdlib.h>

struct memory_source {
    struct source source;
    struct recent *recent;
    struct store *store;
};

static struct memory_source *memory_of(struct source *source)
{
    return (struct memory_source *)source;
}

static bool memory_records(struct source *source, const struct filter *filter, size_t limit,
                           record_visitor *visit, void *context)
{
    (void)limit; /* several workers publish, so the list is not quite in the order of ends */
    size_t count;
    struct record **records = recent_list(memory_of(source)->recent, SIZE_MAX, &count);
    bool ok = records != NULL;
    for (size_t i = 0; records && i < count; i++) {
        if (ok && filter_passes_record(filter, records[i]))
            ok = visit(context, records[i]);
        record_release(records[i]);
    }
    free(records);
    return ok;
}

struct as_rows {
    row_visitor *visit;
    void *context;
};

static bool visit_as_row(void *context, struct record *record)
{
    const struct as_rows *rows = context;
    struct summary_row row;
    summary_row_of_record(&row, record);
    return rows->visit(rows->context, &row);
}

static bool memory_rows(struct source *source, const struct filter *filter, row_visitor *visit,
                        void *context)
{
    return memory_records(source, filter, SIZE_MAX, visit_as_row,
                          &(struct as_rows){visit, context});
}

static bool memory_trace(struct source *source, const struct trace_id *id, struct kept_trace *trace)
{
    struct store *store = memory_of(source)->store;
    trace->lost_spans |= store_lost_spans(store, id);
    return store_get(store, id, &trace->groups);
}

static bool memory_extent(struct source *source, struct extent *extent)
{
    return memory_rows(source, &FILTER_ALL, extent_count_row, extent);
}

/* Memory holds too few requests to need the meter. */
static struct source *memory_clone(struct source *source, struct work_meter *meter)
{
    (void)meter;
    return memory_source_new(memory_of(source)->recent, memory_of(source)->store);
}

static void memory_free(struct source *source)
{
    free(source);
}

struct source *memory_source_new(struct recent *recent, struct store *store)
{
    static const struct source_methods methods = {.rows = memory_rows,
                                                  .records = memory_records,
                                                  .trace = memory_trace,
                                                  .extent = memory_extent,
                                                  .clone = memory_clone,
                                                  .free = memory_free};
    struct memory_source *memory = malloc(sizeof(*memory));
    if (memory)
        *memory = (struct memory_source){{.methods = &methods}, recent, store};
    return (struct source *)memory;
}
