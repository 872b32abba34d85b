#include "export_log.h"

#include "io/clock.h"
#include "io/log.h"

static const int64_t drop_line_interval_ns = 10 * SECOND_NS;
static const int64_t split_line_interval_ns = 600 * SECOND_NS;

void export_log_accepted(struct export_log *log, const struct delivery *delivery)
{
    if (log->is_paused)
        log_line("export to %s has recovered", log->url);
    log->is_paused = false;
    if (delivery->rejected_spans > 0) {
        export_log_note_rejection(log, delivery);
    } else if (delivery->cause[0] && !log->has_warned) {
        log_line("%s", delivery->cause);
        log->has_warned = true;
    }
}

void export_log_paused(struct export_log *log, const struct delivery *delivery)
{
    if (!log->is_paused || delivery->status != log->paused_status)
        log_line("export to %s is failing (retrying): %s", log->url, delivery->cause);
    log->is_paused = true;
    log->paused_status = delivery->status;
}

void export_log_split(struct export_log *log, const struct delivery *delivery, size_t span_count)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns < log->next_split_line_ns)
        return;
    log->next_split_line_ns = now_ns + split_line_interval_ns;
    log_line("a batch of %zu spans for %s is sent again in parts: %s", span_count, log->url,
             delivery->cause);
}

void export_log_note_rejection(struct export_log *log, const struct delivery *delivery)
{
    memcpy(log->rejection, delivery->cause, sizeof(log->rejection));
}

static const char *cause_of(const struct export_log *log, enum drop_reason reason)
{
    static const char *const causes[DROP_COUNT] = {
        [DROP_QUEUE_FULL] = "the export queue was full",
        [DROP_NO_MEMORY] = "memory ran out",
        [DROP_EXPIRED] = "the collector had not taken them within --retention",
        [DROP_DELETED] = "their trace was deleted",
        [DROP_UNREADABLE] = "they could not be read from the spool",
    };
    return reason == DROP_REJECTED ? log->rejection : causes[reason];
}

int64_t export_log_drops(struct export_log *log, const size_t dropped[DROP_COUNT], bool is_last)
{
    int64_t now_ns = clock_now_ns();
    int64_t again_ns = 0;
    for (enum drop_reason reason = 0; reason < DROP_COUNT; reason++) {
        size_t count = dropped[reason] - log->logged_drops[reason];
        int64_t due_ns = log->next_drop_line_ns[reason];
        if (!count)
            continue;
        if (now_ns >= due_ns || is_last) {
            log_line("%zu %s dropped: %s", count, count == 1 ? "span was" : "spans were",
                     cause_of(log, reason));
            log->logged_drops[reason] = dropped[reason];
            log->next_drop_line_ns[reason] = now_ns + drop_line_interval_ns;
        } else if (!again_ns || due_ns < again_ns) {
            again_ns = due_ns;
        }
    }
    return again_ns;
}
