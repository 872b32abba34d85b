#include "recording.h"

#include <assert.h>

#include "http/fields.h"
#include "io/clock.h"

bool recording_init(struct recording *recording, const struct recorder *recorder,
                    int64_t arrival_ns)
{
    struct record *record = record_new();
    if (!record)
        return false;
    record->arrival_ns = arrival_ns;
    record->unix_offset_ns = clock_unix_offset_ns();
    *recording = (struct recording){
        .recorder = recorder,
        .record = record,
        .request_id = BUF(MAX_HEAD_BYTES),
        .attempt = {.record = record,
                    .phase = PHASE_UPLOAD,
                    .entered_ns[PHASE_UPLOAD] = arrival_ns},
    };
    return true;
}

bool recording_open(struct recording *recording)
{
    if (recording->record->type == REQUEST_OTHER) {
        recording->progress = progress_for_path(recording->record->path);
        return true;
    }
    const struct record_sink *sink = &recording->recorder->sink;
    stash_enter(recording->recorder->stash, &recording->attempt);
    if (recording->record->concurrency == 1 && sink->note_arrival)
        sink->note_arrival(sink->context);
    recording->observer =
        observer_new(recording->route, &recording->recorder->config->observer, recording->record);
    return recording->observer != NULL;
}

void recording_withdraw(struct recording *recording)
{
    recording->published = true;
    stash_leave(recording->recorder->stash, &recording->attempt, clock_now_ns());
}

void recording_fini(struct recording *recording)
{
    assert(recording->published);
    observer_free(recording->observer);
    record_release(recording->record);
    buf_fini(&recording->request_id);
}

static void store_instant(_Atomic int64_t *instant, int64_t at_ns)
{
    atomic_store_explicit(instant, at_ns, memory_order_relaxed);
}

void recording_enter_phase(struct recording *recording, enum phase phase, int64_t at_ns)
{
    struct attempt *attempt = &recording->attempt;
    if (atomic_load_explicit(&attempt->phase, memory_order_relaxed) == phase)
        return;
    store_instant(&attempt->entered_ns[phase], at_ns);
    atomic_store_explicit(&attempt->phase, phase, memory_order_release);
}

struct text recording_observe(struct recording *recording, struct text bytes, int64_t now_ns)
{
    bytes = observer_read_body(recording->observer, bytes, now_ns);
    if (recording->published)
        return bytes;
    const struct record *record = recording->record;
    if (recording->diagnosis && record->first_output_ns)
        diagnosis_note_output(recording->diagnosis, record->first_output_ns);
    if (record->last_output_ns == now_ns) {
        store_instant(&recording->attempt.last_output_ns, now_ns);
        atomic_store_explicit(&recording->attempt.output_chunks, record->output_chunks,
                              memory_order_relaxed);
    }
    if (record->first_output_ns)
        recording_enter_phase(recording, PHASE_DECODE, record->first_output_ns);
    else if (record->engine_start_ns)
        recording_enter_phase(recording, PHASE_PREFILL, record->engine_start_ns);
    /* Clients act on the end mark, so the record must be published before they see it. */
    if (observer_saw_end_mark(recording->observer))
        ending_by_engine(recording, false);
    return bytes;
}

void recording_pause(struct recording *recording)
{
    if (!recording->paused_since_ns)
        recording->paused_since_ns = clock_now_ns();
    store_instant(&recording->attempt.blocked_since_ns, recording->paused_since_ns);
}

void recording_resume(struct recording *recording)
{
    int64_t now_ns = clock_now_ns(), blocked_ns = now_ns - recording->paused_since_ns;
    if (recording->attempt.last_output_ns)
        store_instant(&recording->attempt.last_output_ns, now_ns);
    store_instant(&recording->attempt.blocked_since_ns, 0);
    recording->blocked_ns += blocked_ns;
    recording->paused_since_ns = 0;
    if (recording->observer)
        observer_note_blocked(recording->observer, blocked_ns);
}
