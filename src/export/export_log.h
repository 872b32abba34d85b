/* What the exporter tells the operator. It is for the exporter's thread, and keeps a collector that
 * fails every batch from flooding the log. */
#pragma once

#include "delivery.h"
#include "export/span_batch.h"

/* The caller sets `url`, and zeroes the rest. */
struct export_log {
    const char *url;
    bool is_paused;
    long paused_status;
    bool has_warned;
    int64_t next_split_line_ns;
    int64_t next_drop_line_ns[DROP_COUNT];
    size_t logged_drops[DROP_COUNT];
    char rejection[DELIVERY_CAUSE_BYTES]; /* why spans were last rejected */
};

void export_log_accepted(struct export_log *log, const struct delivery *delivery);
void export_log_paused(struct export_log *log, const struct delivery *delivery);
void export_log_split(struct export_log *log, const struct delivery *delivery, size_t span_count);
/* Keeps the collector's reason for the next line about rejected spans. */
void export_log_note_rejection(struct export_log *log, const struct delivery *delivery);
/* Logs what has been added to these totals, at most once in ten seconds for each reason unless it
 * `is_last`. Returns when to call again for what is still to be logged, or 0. */
int64_t export_log_drops(struct export_log *log, const size_t dropped[DROP_COUNT], bool is_last);
