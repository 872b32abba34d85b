#include "observe/outcome.h"

#include <stdio.h>

struct decision {
    enum outcome outcome;
    bool has_phase;
    const char *type;
    const char *message;
    struct text detail;
};

enum phase outcome_phase(const struct record *record)
{
    if (!record->dispatch_ns)
        return record->waited_for_slot ? PHASE_QUEUE : PHASE_UPLOAD;
    if (record->first_output_ns || record->tokens.output > 0)
        return PHASE_DECODE;
    bool began_at_once = record_had_engine_to_itself(record) && !record->load_is_unreported;
    if (!record->engine_start_ns && !began_at_once)
        return PHASE_WAITING;
    return record->stream && !record->first_output_lag_ns ? PHASE_PREFILL : PHASE_COMPUTE;
}

static bool is_refusal(int status)
{
    return status / 100 == 4 || status == 501 || status == 503;
}

static void record_decision(struct record *record, const struct decision *decision)
{
    record->outcome = decision->outcome;
    if (decision->outcome == OUTCOME_OK)
        return;
    struct buf error = BUF(2 * (size_t)MAX_LABEL_BYTES);
    buf_puts(&error, decision->message);
    if (decision->detail.len) {
        buf_puts(&error, ": ");
        buf_add(&error, decision->detail);
    }
    record->error = record_keep(record, buf_text(&error));
    if (error.error || !record->error.data)
        record->error = text_of(outcome_names[decision->outcome]);
    record->error_type = record_keep(record, text_of(decision->type));
    buf_fini(&error);
}

/* The first cause wins: a client's hang-up also aborts the call to the engine, and the engine must
 * not be blamed for that. A client that leaves after the finish got its whole reply. Any other
 * interruption broke the response, even after a finish reason. */
static struct decision decide_by_body(enum observer_verdict verdict, struct text detail,
                                      bool is_stream, const struct outcome_interruption *cut)
{
    if (verdict == VERDICT_FAILED || verdict == VERDICT_REJECTED)
        return (struct decision){OUTCOME_ERROR, true, "engine_error",
                                 "the engine reported an error", detail};
    if (cut && (verdict != VERDICT_FINISHED || cut->outcome != OUTCOME_CANCELLED))
        return (struct decision){cut->outcome, cut->has_phase, cut->type, cut->message, NO_TEXT};
    if (verdict != VERDICT_UNFINISHED)
        return (struct decision){.outcome = OUTCOME_OK};
    if (is_stream)
        return (struct decision){OUTCOME_ERROR, true, "incomplete_stream",
                                 "the stream ended without finishing", NO_TEXT};
    return (struct decision){OUTCOME_ERROR, true, "incomplete_reply",
                             "the reply does not say that it finished", NO_TEXT};
}

void outcome_settle(struct record *record, struct observer *observer, struct outcome_ending ending,
                    struct content *content)
{
    enum observer_verdict verdict =
        observer ? observer_verdict(observer, ending.body_complete) : VERDICT_UNDECIDED;
    if (ending.reported_failure)
        verdict = VERDICT_FAILED;
    struct text detail = observer ? observer_error_detail(observer) : NO_TEXT;
    struct decision decision;
    char type[16], message[24];
    if (ending.status >= 400) {
        snprintf(type, sizeof(type), "%d", ending.status);
        snprintf(message, sizeof(message), "HTTP %d", ending.status);
        decision = (struct decision){OUTCOME_ERROR, true, type, message, detail};
    } else {
        decision = decide_by_body(verdict, detail, record->stream, ending.interruption);
    }
    record_decision(record, &decision);
    if (observer)
        observer_conclude(observer, content);

    /* A request that the engine refused was never queued or computed there. */
    bool refused = ending.status >= 400 ? is_refusal(ending.status) : verdict == VERDICT_REJECTED;
    if (decision.has_phase && !refused && !ending.reported_failure)
        record->phase = outcome_phase(record);
}

void outcome_amend_to_abort(struct record *record)
{
    struct decision decision = decide_by_body(VERDICT_FAILED, TEXT("abort"), record->stream, NULL);
    record_decision(record, &decision);
    record->phase = outcome_phase(record);
}
