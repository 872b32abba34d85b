/* Short hashes of the ids that requests are looked up by. An index of the ids themselves would
 * write a page for each, while a million requests' keys are read in milliseconds. */
#pragma once

#include "analysis/summary/filter.h"

enum key_kind {
    KEY_TRACE,
    KEY_SPAN, /* the record's span_id */
    KEY_SERVER_SPAN,
    KEY_REQUEST,
    KEY_SESSION,
    KEY_COUNT,
};

/* Little-endian, as on the disk. A key is 0 only where there is no id. */
struct keys {
    uint32_t of[KEY_COUNT];
};

uint32_t key_of(const void *id, size_t bytes);
#define KEY_OF(id) key_of(&(id), sizeof(id))

struct keys keys_of_record(const struct record *record);
struct keys keys_of_line(struct text line, const struct summary_row *row);

/* What a filter asks of the keys: each of `all` that is not 0, and if it has any, one of `any`. */
struct key_filter {
    struct keys all, any;
};

struct key_filter key_filter_of(const struct filter *filter);

static inline bool key_filter_has_span(const uint32_t *has, const uint32_t *wants)
{
    return wants[KEY_SPAN] == has[KEY_SPAN] || wants[KEY_SPAN] == has[KEY_SERVER_SPAN];
}

/* False only if the keys are of no request that passes the filter. */
static inline bool key_filter_passes(const struct key_filter *filter, const struct keys *keys)
{
    const uint32_t *has = keys->of, *all = filter->all.of, *any = filter->any.of;
    return (!all[KEY_TRACE] || all[KEY_TRACE] == has[KEY_TRACE]) &&
           (!all[KEY_REQUEST] || all[KEY_REQUEST] == has[KEY_REQUEST]) &&
           (!all[KEY_SESSION] || all[KEY_SESSION] == has[KEY_SESSION]) &&
           (!all[KEY_SPAN] || key_filter_has_span(has, all)) &&
           (!any[KEY_REQUEST] || any[KEY_REQUEST] == has[KEY_REQUEST] ||
            (any[KEY_TRACE] && any[KEY_TRACE] == has[KEY_TRACE]) ||
            (any[KEY_SPAN] && key_filter_has_span(has, any)));
}

/* Borrowed items by key, of which several may share one. Zeroed, it is empty. */
struct key_map {
    struct key_slot {
        uint32_t key;
        const void *item;
    } * slots;
    size_t mask;
};

/* With room for `count` items. False if memory ran out. */
MUST_CHECK bool key_map_init(struct key_map *map, size_t count);
void key_map_fini(struct key_map *map);
void key_map_add(struct key_map *map, uint32_t key, const void *item);
/* The key's items in the order they were added, then NULL. `position` starts at 0. */
const void *key_map_next(const struct key_map *map, uint32_t key, size_t *position);
