#include "history/load_list.h"

#include <stdio.h>
#include <stdlib.h>

#include "analysis/causes/survey.h"

static int oldest_first(const void *left, const void *right)
{
    const struct model_load *a = left, *b = right;
    return (a->start_s > b->start_s) - (a->start_s < b->start_s);
}

/* Requests that arrive while their model is being loaded all wait for the one load. */
static bool is_repeat(const struct model_load *kept, size_t count, const struct model_load *load)
{
    for (size_t i = count; i-- > 0;) {
        if (span_id_equals(&kept[i].run, &load->run) && strcmp(kept[i].model, load->model) == 0)
            return load->start_s < kept[i].ready_s;
    }
    return false;
}

static void keep_latest(struct load_list *list)
{
    qsort(list->items, list->count, sizeof(*list->items), oldest_first);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (!is_repeat(list->items, kept, &list->items[i]))
            list->items[kept++] = list->items[i];
    }
    size_t dropped = kept > MAX_LISTED_LOADS ? kept - MAX_LISTED_LOADS : 0;
    list->count = kept - dropped;
    list->is_cut |= dropped > 0;
    memmove(list->items, list->items + dropped, list->count * sizeof(*list->items));
}

static bool add_row(void *context, const struct summary_row *row)
{
    struct load_list *list = context;
    if (!survey_had_load(row) || isnan(row->arrival_s))
        return true;
    if (list->count == ARRAY_COUNT(list->items))
        keep_latest(list);
    struct model_load *load = &list->items[list->count++];
    *load = (struct model_load){
        .run = row->symptoms.run_id,
        .start_s = row->arrival_s,
        .ready_s = row->arrival_s + fmin(row->values[MEASURE_TTFT], row->duration_s),
        .seconds = row->symptoms.of[SYMPTOM_LOAD_S],
    };
    struct text model = row->labels[LABEL_MODEL];
    if (model.len)
        snprintf(load->model, sizeof(load->model), "%.*s", (int)model.len, model.data);
    return true;
}

bool load_list_fill(struct load_list *list, struct history *history, const struct filter *filter)
{
    struct filter chosen = *filter;
    chosen.wants_symptoms = true;
    if (!history_rows(history, &chosen, add_row, list))
        return false;
    keep_latest(list);
    return true;
}
