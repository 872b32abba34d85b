/* Numbers the kinds of request whose times can be compared with each other: those to one instance,
 * for one model, on one route. */
#pragma once

#include "analysis/summary/summary_row.h"

enum {
    NO_KIND, /* of a request that failed, or whose kind there was no room for */
    MAX_KINDS = 1024,
};

/* Zeroed, it has none. They are numbered from 1 to `count`. */
struct kinds {
    bool ignores_instance; /* for comparing instances with each other */
    size_t count;
    bool has_more; /* than there was room for */
    struct name_table *table;
    struct buf key;
};

/* Sets the row's `kind`. False if memory ran out. */
MUST_CHECK bool kinds_number(struct kinds *kinds, struct summary_row *row);
/* A kind's value of a label. It is absent if the kind has none, or if all kinds have the same. */
struct text kinds_distinct_label(const struct kinds *kinds, size_t kind, enum label label);
void kinds_fini(struct kinds *kinds);
