/* The spool's rows in SQLite, for one thread at a time. Each int is SQLite's status. */
#pragma once

#include <sqlite3.h>

#include "export/span_batch.h"

#define MAX_SPOOL_POSITION ((INT64_C(1) << 56) - 1)

/* Zeroed, it is closed. The positions outlast the file, which is closed whenever it is empty. */
struct spool_table {
    sqlite3 *db;
    int64_t end[SPAN_LANE_COUNT];
    int64_t expired[SPAN_LANE_COUNT]; /* rows up to here were removed for their age */
    int64_t newest_stamp_ns;
};

/* For an empty file. */
int spool_table_create(struct spool_table *table, const char *path);
/* Finds each lane's end, and moves `sent` past what has no row. SQLITE_DONE if a kill came before
 * there was a table. */
int spool_table_open(struct spool_table *table, const char *path, int64_t sent[SPAN_LANE_COUNT]);
void spool_table_close(struct spool_table *table);

/* Counts in `*written` the groups that fit in `room_bytes`. Their lane then ends with them. */
int spool_table_insert(struct spool_table *table, const struct span_batch *batch, int64_t stamp_ns,
                       size_t room_bytes, size_t *written);
/* Removes some of the rows up to `sent`, or written by `expiry_ns`. */
int spool_table_trim(struct spool_table *table, enum span_lane_kind lane, int64_t sent,
                     int64_t expiry_ns, bool *has_more);
int spool_table_erase(struct spool_table *table, const struct trace_id *ids, size_t count);
/* As spool_read. It may be closed. */
int spool_table_read(struct spool_table *table, struct span_batch *batch, int64_t until,
                     int64_t expiry_ns);
