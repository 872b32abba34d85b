/* One way to ask about kept requests, whether they are in memory, a data directory or request
 * logs. A history is a list of such sources, and is used by one thread at a time. */
#pragma once

#include "history/engine_sources.h"
#include "history/source.h"

struct history *history_new(void);
/* The same history for another thread. It tells `meter` of its work, and fails when that says to
 * stop. `history` must outlive it. NULL if memory ran out. */
struct history *history_clone(const struct history *history, struct work_meter *meter);
/* Frees its sources too. Accepts NULL. */
void history_free(struct history *history);
/* Takes the source, even if memory runs out. */
MUST_CHECK bool history_add(struct history *history, struct source *source);
/* Where the runs and samples of its engines are. The history owns it. */
struct engine_sources *history_engines(struct history *history);

/* The calls below are those of source.h, over all the sources. After a false, this says why. */
const char *history_problem(const struct history *history);
/* After a true: why the answer may lack some requests, or NULL. */
const char *history_gap(const struct history *history);
/* Writes a JSON array of what could not be read when its files were opened. */
void history_write_omissions(const struct history *history, struct buf *out);

MUST_CHECK bool history_rows(struct history *history, const struct filter *filter,
                             row_visitor *visit, void *context);
/* Fills an empty `records` with the `limit` that ended last, newest first. The caller releases them
 * with record_release_all, whatever the result. */
MUST_CHECK bool history_records(struct history *history, const struct filter *filter, size_t limit,
                                struct queue *records);
/* The same for those with the greatest ROW_FIGURE, greatest first. It replaces the filter's range.
 */
MUST_CHECK bool history_greatest(struct history *history, const struct filter *filter,
                                 size_t figure, size_t limit, struct queue *records);
MUST_CHECK bool history_trace(struct history *history, const struct trace_id *id,
                              struct kept_trace *trace);
MUST_CHECK bool history_extent(struct history *history, struct extent *extent);

/* Releases each, and empties the queue. */
void record_release_all(struct queue *records);
