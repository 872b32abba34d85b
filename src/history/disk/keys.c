#include "keys.h"

#include <endian.h>
#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/skim.h"

uint32_t key_of(const void *id, size_t bytes)
{
    uint32_t hash = XXH32(id, bytes, 0);
    return htole32(hash ? hash : 1);
}

static uint32_t key_of_text(struct text id)
{
    return id.len ? key_of(id.data, id.len) : 0;
}

static struct keys keys_of_ids(const struct trace_id *trace, const struct span_id *span,
                               const struct span_id *server_span, struct text request,
                               struct text session)
{
    return (struct keys){{
        [KEY_TRACE] = trace_id_is_zero(trace) ? 0 : KEY_OF(*trace),
        [KEY_SPAN] = span_id_is_zero(span) ? 0 : KEY_OF(*span),
        [KEY_SERVER_SPAN] = span_id_is_zero(server_span) ? 0 : KEY_OF(*server_span),
        [KEY_REQUEST] = key_of_text(request),
        [KEY_SESSION] = key_of_text(session),
    }};
}

struct keys keys_of_record(const struct record *record)
{
    return keys_of_ids(&record->trace_id, &record->engine_span_id, &record->server_span_id,
                       record->request_id, record->session_id);
}

static void read_id(struct text value, void *id, size_t bytes)
{
    if (!skim_hex(value, id, bytes))
        memset(id, 0, bytes);
}

struct keys keys_of_line(struct text line, const struct summary_row *row)
{
    struct text trace_id, span_id, request_id, detail;
    struct trace_id trace;
    struct span_id span, server_span;
    char request[3 * MAX_LABEL_BYTES];
    static _Thread_local struct skim_order order;
    const struct skim_field fields[] = {SKIM(trace_id), SKIM(span_id), SKIM(request_id),
                                        SKIM(detail)};
    skim_fields_in_order(line, fields, ARRAY_COUNT(fields), &order);
    read_id(trace_id, &trace, sizeof(trace));
    read_id(span_id, &span, sizeof(span));
    read_id(skim_member(detail, "server_span_id"), &server_span, sizeof(server_span));
    return keys_of_ids(&trace, &span, &server_span,
                       (struct text){request, skim_decode(request_id, request, sizeof(request))},
                       row->labels[LABEL_SESSION]);
}

struct key_filter key_filter_of(const struct filter *filter)
{
    struct trace_id trace;
    struct span_id span, none = {0};
    if (!hex_decode(trace.bytes, sizeof(trace), filter->any_id))
        trace = (struct trace_id){0};
    if (!hex_decode(span.bytes, sizeof(span), filter->any_id))
        span = none;
    return (struct key_filter){
        .all = keys_of_ids(&filter->trace_id, &filter->span_id, &none, filter->request_id,
                           filter->labels[LABEL_SESSION]),
        .any = keys_of_ids(&trace, &span, &none, filter->any_id, NO_TEXT),
    };
}

bool key_map_init(struct key_map *map, size_t count)
{
    /* Mostly empty, since nearly every look-up is of a key that is not there. */
    size_t slots = 256;
    while (slots < 4 * count)
        slots *= 2;
    *map = (struct key_map){count ? calloc(slots, sizeof(*map->slots)) : NULL, slots - 1};
    return map->slots || !count;
}

void key_map_fini(struct key_map *map)
{
    free(map->slots);
    *map = (struct key_map){0};
}

void key_map_add(struct key_map *map, uint32_t key, const void *item)
{
    size_t at = key & map->mask;
    while (map->slots[at].item)
        at = (at + 1) & map->mask;
    map->slots[at] = (struct key_slot){key, item};
}

const void *key_map_next(const struct key_map *map, uint32_t key, size_t *position)
{
    while (map->slots) {
        const struct key_slot *slot = &map->slots[(key + (*position)++) & map->mask];
        if (!slot->item || slot->key == key)
            return slot->item;
    }
    return NULL;
}
