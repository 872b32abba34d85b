/* The files in which spans wait for the collector. Two threads use them: one writes and removes,
 * and the other reads and marks what it has sent. Both wait for the disk. */
#pragma once

#include "export/span_batch.h"
#include "history/disk/data_dir.h"

/* Borrows `dir`, and says what an earlier run left. A full disk does not stop it, but a file that
 * is damaged does. Logs the cause of any failure. */
struct spool *spool_open(struct data_dir *dir, struct span_lane_extent extents[SPAN_LANE_COUNT]);
/* Accepts NULL. */
void spool_close(struct spool *spool);

/* False for spans that may hold prompts, if the user did not name the directory. */
bool spool_takes(const struct spool *spool, enum span_lane_kind lane);
/* Writes the batch's groups, which must be whole at its end, until there is no room. Returns how
 * many, and where they end. */
size_t spool_write(struct spool *spool, const struct span_batch *batch, int64_t *end);
/* Removes what has been sent, and what is past the retention. True if there is more to do. */
bool spool_trim(struct spool *spool);
/* Removes the traces' content and engine spans. False if that must be tried again. */
MUST_CHECK bool spool_erase(struct spool *spool, const struct trace_id *ids, size_t count);

/* Clears a failure when nothing is left to write, since no write would then show a recovery. */
void spool_stop_failing(struct spool *spool);

/* Fills an empty batch from before the position `until`, with groups or with a loss. It stays
 * empty if that must be tried again. */
void spool_read(struct spool *spool, struct span_batch *batch, int64_t until);
/* Needs no room on the disk, and does not wait for the other thread. */
void spool_mark_sent(struct spool *spool, enum span_lane_kind lane, int64_t position);

/* For any thread, without waiting. */
size_t spool_bytes(const struct spool *spool);
bool spool_is_failing(const struct spool *spool);
