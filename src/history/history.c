#include "history/history.h"

#include <stdlib.h>

#include "base/emit.h"

static const char no_memory[] = "out of memory";

struct history {
    struct queue sources;
    struct engine_sources engines;
    const char *problem;
};

struct history *history_new(void)
{
    return calloc(1, sizeof(struct history));
}

void history_free(struct history *history)
{
    if (!history)
        return;
    for (struct source *source; (source = queue_pop(&history->sources));)
        source->methods->free(source);
    queue_fini(&history->sources);
    engine_sources_fini(&history->engines);
    free(history);
}

struct engine_sources *history_engines(struct history *history)
{
    return &history->engines;
}

static bool fail(struct history *history, const char *problem)
{
    history->problem = problem[0] ? problem : no_memory;
    return false;
}

bool history_add(struct history *history, struct source *source)
{
    if (queue_push(&history->sources, source))
        return true;
    source->methods->free(source);
    return fail(history, no_memory);
}

static bool add_clones(struct history *clone, const struct history *history,
                       struct work_meter *meter)
{
    for (size_t i = 0; i < history->sources.count; i++) {
        struct source *original = queue_at(&history->sources, i);
        struct source *source = original->methods->clone(original, meter);
        if (!source)
            return false;
        if (!history_add(clone, source))
            return false;
    }
    for (size_t i = 0; i < history->engines.count; i++) {
        if (!engine_sources_add(&clone->engines, history->engines.items[i]))
            return false;
    }
    return true;
}

struct history *history_clone(const struct history *history, struct work_meter *meter)
{
    struct history *clone = history_new();
    if (!clone || add_clones(clone, history, meter))
        return clone;
    history_free(clone);
    return NULL;
}

const char *history_problem(const struct history *history)
{
    return history->problem ? history->problem : no_memory;
}

const char *history_gap(const struct history *history)
{
    for (size_t i = 0; i < history->sources.count; i++) {
        const struct source *source = queue_at(&history->sources, i);
        if (source->problem[0])
            return source->problem;
    }
    return NULL;
}

void history_write_omissions(const struct history *history, struct buf *out)
{
    buf_putc(out, '[');
    for (size_t i = 0; i < history->sources.count; i++) {
        const struct source *source = queue_at(&history->sources, i);
        if (source->omitted[0])
            emit_string(emit_item(out), text_of(source->omitted));
    }
    buf_putc(out, ']');
}

/* The next source that the filter allows, or NULL. */
static struct source *next_source(const struct history *history, struct text file, size_t *position)
{
    while (*position < history->sources.count) {
        struct source *source = queue_at(&history->sources, (*position)++);
        source->problem[0] = '\0';
        if (!file.data || text_is(file, source->path))
            return source;
    }
    return NULL;
}

static struct filter without_file(const struct filter *filter)
{
    struct filter rest = *filter;
    rest.labels[LABEL_FILE] = NO_TEXT;
    return rest;
}

struct labelling {
    row_visitor *visit;
    void *context;
    struct text file;
};

static bool label_row(void *context, const struct summary_row *row)
{
    const struct labelling *labelling = context;
    struct summary_row labelled = *row;
    labelled.labels[LABEL_FILE] = labelling->file;
    return labelling->visit(labelling->context, &labelled);
}

bool history_rows(struct history *history, const struct filter *filter, row_visitor *visit,
                  void *context)
{
    struct filter rest = without_file(filter);
    struct source *source;
    for (size_t at = 0; (source = next_source(history, filter->labels[LABEL_FILE], &at));) {
        struct labelling labelling = {visit, context, text_of(source->path)};
        bool ok = source->path ? source->methods->rows(source, &rest, label_row, &labelling)
                               : source->methods->rows(source, &rest, visit, context);
        if (!ok)
            return fail(history, source->problem);
    }
    return true;
}

struct ranked {
    double figure;
    int64_t end_unix_ns;
    struct record *record; /* NULL if only the figure is wanted */
};

/* The best `limit` of what it is offered. It holds a quarter more, so that it seldom sorts. */
struct ranking {
    struct ranked *items;
    size_t count, limit, capacity;
    bool has_cut; /* then the first `limit` are in order, and nothing worse is taken */
    const struct figure_range *range; /* whose figure ranks them, before their ends do */
};

static int best_first(const void *a, const void *b)
{
    const struct ranked *first = a, *second = b;
    if (first->figure != second->figure)
        return first->figure < second->figure ? 1 : -1;
    return (first->end_unix_ns < second->end_unix_ns) - (first->end_unix_ns > second->end_unix_ns);
}

static void cut_to_limit(struct ranking *ranking)
{
    qsort(ranking->items, ranking->count, sizeof(*ranking->items), best_first);
    while (ranking->count > ranking->limit)
        record_release(ranking->items[--ranking->count].record);
}

static bool rank(struct ranking *ranking, struct ranked item)
{
    if (ranking->has_cut && best_first(&item, &ranking->items[ranking->limit - 1]) >= 0) {
        record_release(item.record);
        return true;
    }
    ranking->items[ranking->count++] = item;
    if (ranking->count == ranking->capacity) {
        cut_to_limit(ranking);
        ranking->has_cut = ranking->limit > 0;
    }
    return true;
}

static bool rank_row(void *context, const struct summary_row *row)
{
    struct ranking *ranking = context;
    return rank(ranking, (struct ranked){.figure = row_figure(row, ranking->range->figure)});
}

static bool rank_record(void *context, struct record *record)
{
    struct ranking *ranking = context;
    struct summary_row row;
    summary_row_of_record(&row, record);
    double figure = ranking->range->is_set ? row_figure(&row, ranking->range->figure) : 0;
    return rank(ranking, (struct ranked){figure, record->end_ns + record->unix_offset_ns,
                                         record_retain(record)});
}

static bool ranking_init(struct ranking *ranking, size_t limit, const struct figure_range *range)
{
    *ranking = (struct ranking){.limit = limit, .capacity = limit + limit / 4 + 64, .range = range};
    ranking->items = reallocarray(NULL, ranking->capacity, sizeof(*ranking->items));
    return ranking->items != NULL;
}

static bool rank_records(struct history *history, const struct filter *filter,
                         struct ranking *ranking)
{
    struct filter rest = without_file(filter);
    struct source *source;
    for (size_t at = 0; (source = next_source(history, filter->labels[LABEL_FILE], &at));) {
        if (!source->methods->records(source, &rest, ranking->limit, rank_record, ranking))
            return fail(history, source->problem);
    }
    return true;
}

bool history_records(struct history *history, const struct filter *filter, size_t limit,
                     struct queue *records)
{
    struct ranking ranking;
    if (!limit)
        return true;
    if (!ranking_init(&ranking, limit, &filter->range))
        return fail(history, no_memory);
    bool ok = rank_records(history, filter, &ranking);
    cut_to_limit(&ranking);
    for (size_t i = 0; i < ranking.count; i++) {
        if (ok && !queue_push(records, ranking.items[i].record))
            ok = fail(history, no_memory);
        if (!ok)
            record_release(ranking.items[i].record);
    }
    free(ranking.items);
    return ok;
}

/* Rows are far cheaper than records, so they find the least figure that is wanted. If more requests
 * have exactly that one than there is room for, those are asked for apart from the rest. */
bool history_greatest(struct history *history, const struct filter *filter, size_t figure,
                      size_t limit, struct queue *records)
{
    struct filter narrowed = *filter;
    struct ranking ranking;
    if (!limit)
        return true;
    narrowed.range = (struct figure_range){true, figure, -INFINITY, INFINITY};
    if (!ranking_init(&ranking, limit + 1, &narrowed.range))
        return fail(history, no_memory);
    bool ok = history_rows(history, &narrowed, rank_row, &ranking);
    cut_to_limit(&ranking);
    size_t count = ranking.count < limit ? ranking.count : limit;
    double least = count ? ranking.items[count - 1].figure : INFINITY;
    bool is_tied = ranking.count > limit && ranking.items[limit].figure == least;
    free(ranking.items);
    if (!ok || !count)
        return ok;

    narrowed.range.least = is_tied ? nextafter(least, INFINITY) : least;
    if (!history_records(history, &narrowed, limit, records))
        return false;
    narrowed.range.least = narrowed.range.most = least;
    return is_tied ? history_records(history, &narrowed, limit - records->count, records) : true;
}

bool history_trace(struct history *history, const struct trace_id *id, struct kept_trace *trace)
{
    struct source *source;
    for (size_t at = 0; (source = next_source(history, NO_TEXT, &at));) {
        if (!source->methods->trace(source, id, trace))
            return fail(history, source->problem);
    }
    return true;
}

bool history_extent(struct history *history, struct extent *extent)
{
    struct source *source;
    for (size_t at = 0; (source = next_source(history, NO_TEXT, &at));) {
        if (!source->methods->extent(source, extent))
            return fail(history, source->problem);
    }
    return true;
}

void record_release_all(struct queue *records)
{
    while (records->count)
        record_release(queue_pop(records));
    queue_fini(records);
}
