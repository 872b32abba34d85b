/* The parameters in a question's URL. */
#pragma once

#include "admin/handlers.h"

/* An empty one is the same as none: absent. */
struct text parameters_find(const struct query *query, const char *name);

/* These are false after answering with what is wrong. */
MUST_CHECK bool parameters_read_filter(struct filter *filter, const struct query *query,
                                       struct answer *answer);
/* Gives that of --slo if there is none. */
MUST_CHECK bool parameters_read_slo(struct slo *slo, const struct query *query,
                                    struct answer *answer);
/* Leaves `limit` alone if there is none. */
MUST_CHECK bool parameters_read_limit(size_t *limit, const struct query *query,
                                      struct answer *answer);

/* Adds `warnings` to an open JSON object, if there are any: `also`, which may be NULL, any gap in
 * the history, and one for each parameter that is neither a filter nor in the comma-separated list
 * of the route's own. */
void parameters_write_warnings(struct buf *out, const struct query *query, const char *own,
                               const char *also);
/* The same with `texts` in the place of `also` and the gap. Any may be NULL or empty. */
void parameters_write_these_warnings(struct buf *out, const struct query *query, const char *own,
                                     const char *const *texts, size_t count);
