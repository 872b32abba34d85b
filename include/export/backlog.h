/* The spans that wait for the collector, and the counts of all spans. At every moment, spans made =
 * exported + dropped + queued.
 *
 * They wait in memory. With a data directory, a thread copies to the spool those that have not left
 * promptly, and frees their memory if it runs short. So a healthy collector costs no writes. */
#pragma once

#include "export/config.h"
#include "export/span_batch.h"
#include "history/disk/data_dir.h"
#include "metrics/exposition.h"

/* Borrows its arguments; `dir` may be NULL. What an earlier run left in the spool counts as made
 * and queued. A spool that cannot be read is named and done without. NULL if memory or threads ran
 * out. */
struct backlog *backlog_new(const struct exporter_config *config, struct data_dir *dir);
/* Both accept NULL. After the first, nothing waits for a batch to fill, and everything goes to the
 * spool. The second logs what is left, and is false, freeing nothing, if the disk is stuck. */
void backlog_begin_stop(struct backlog *backlog);
MUST_CHECK bool backlog_free(struct backlog *backlog, int64_t deadline_ns);

/* For any thread. This one counts spans that will come later as made and queued already, so that
 * an empty queue means that everything has left. */
void backlog_expect(struct backlog *backlog, size_t span_count);
/* Never waits for room. Retains the group, or counts its spans as dropped. */
void backlog_add(struct backlog *backlog, struct span_group *group, size_t expected_spans);
/* For spans that there was no memory to make. */
void backlog_count_unmade(struct backlog *backlog, size_t span_count, size_t expected_spans);
/* The trace's content and engine spans are neither sent nor kept on the disk. False if too many
 * traces are waiting for the disk. */
MUST_CHECK bool backlog_erase(struct backlog *backlog, const struct trace_id *id);
/* The position before which all of the lane's spans have been sent or spooled. */
int64_t backlog_safe_end(struct backlog *backlog, enum span_lane_kind kind);
void backlog_expose(struct backlog *backlog, struct exposition *exposition);

/* For the one thread that sends. This waits for a span, and then up to `delay_ns` for a batch to
 * fill. With no span, it returns at `wake_ns` unless that is 0. False once it is stopping and
 * nothing is left. */
bool backlog_await_batch(struct backlog *backlog, int64_t delay_ns, int64_t wake_ns);
/* Returns at that time, or when it begins to stop, or at once if it has. */
void backlog_sleep_until(struct backlog *backlog, int64_t until_ns);
/* The positions of the lane's waiting spans. */
struct span_lane_extent backlog_extent(struct backlog *backlog, enum span_lane_kind kind);
/* Fills a batch that has been begun within that extent. Its spans stay queued, and counted, until
 * it is settled. False if the spool cannot be read for now. The caller releases the batch. */
bool backlog_peek(struct backlog *backlog, struct span_batch *batch);
/* For a batch of a lane's first spans. Those that are neither dropped nor deleted were exported. */
void backlog_settle(struct backlog *backlog, const struct span_batch *batch, size_t dropped,
                    enum drop_reason reason);
void backlog_get_dropped(struct backlog *backlog, size_t dropped[DROP_COUNT]);
bool backlog_is_all_spooled(struct backlog *backlog);
