/* Publishes a record, once, when its request has ended. */
#include "io/clock.h"
#include "observe/outcome.h"
#include "recording.h"

/* Whether the engine's own times leave a wait unexplained, as they do if it has fewer slots than
 * --engine-slots says. */
static bool shows_wait_in_engine(const struct record *record)
{
    const int64_t overhead_ns = 20 * MILLISECOND_NS;
    const struct reported_times *reported = &record->reported;
    int64_t work_ns = reported->prefill_ns != UNKNOWN && reported->decode_ns != UNKNOWN
                          ? reported->prefill_ns + reported->decode_ns
                          : reported->compute_ns;
    int64_t start_ns = work_ns != UNKNOWN ? record->end_ns - work_ns : record->engine_start_ns;
    int64_t load_ns = reported->load_ns != UNKNOWN ? reported->load_ns : 0;
    return start_ns - load_ns - record->dispatch_ns > overhead_ns;
}

/* Includes a pause that is still going on at the record's end. */
static int64_t total_blocked_ns(const struct recording *recording)
{
    if (!recording->paused_since_ns)
        return recording->blocked_ns;
    return recording->blocked_ns + recording->record->end_ns - recording->paused_since_ns;
}

static void publish(struct recording *recording, bool body_complete,
                    const struct outcome_interruption *interruption)
{
    const struct recorder *recorder = recording->recorder;
    struct record *record = recording->record;
    struct content content = {0};
    if (recording->published)
        return;
    recording->published = true;
    record->end_ns = clock_now_ns();

    if (record->engine_status)
        record->client_blocked_ns = total_blocked_ns(recording);
    struct outcome_ending ending = {recording->relayed_status, body_complete, interruption,
                                    recording->progress.has_failed};
    outcome_settle(record, recording->observer, ending, &content);
    if (recording->shared_the_engine && shows_wait_in_engine(record))
        record->slot_was_doubtful = true;

    if (recording->diagnosis)
        diagnosis_end(recording->diagnosis, observer_reply_digest(recording->observer), &content);
    else
        recorder->sink.publish(recorder->sink.context, record, &content);
    recording->diagnosis = NULL;
    if (record->type != REQUEST_OTHER)
        stash_leave(recorder->stash, &recording->attempt, record->end_ns);
}

void ending_by_engine(struct recording *recording, bool body_complete)
{
    publish(recording, body_complete, NULL);
}

void ending_by_failure(struct recording *recording, const struct failure *failure)
{
    enum outcome outcome = failure->kind == FAILURE_CLIENT_LEFT ? OUTCOME_CANCELLED : OUTCOME_ERROR;
    publish(recording, false,
            &(struct outcome_interruption){outcome, failure->has_phase, failure->type,
                                           failure->message});
}
