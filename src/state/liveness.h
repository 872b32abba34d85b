/* Decides whether an engine that can be reached is serving, silent or hung. No I/O.
 *
 * A silence is the time since the last output in which some request was waiting. It goes on across
 * clients that give up, and it does not count time in which nobody was waiting. */
#pragma once

#include "process_evidence.h"
#include "record/attempt_view.h"
#include "usual_wait.h"

/* What is known apart from the traffic. */
struct liveness_evidence {
    struct process_evidence processes;
    bool loads_on_demand;
    bool is_asleep;
};

enum probe_result {
    PROBE_UNKNOWN,
    PROBE_ANSWERED,
    PROBE_PAUSED, /* somebody has told the engine not to work */
    PROBE_FAILED,
};

/* How long the present silence may last. */
struct patience {
    int64_t probe_ns; /* before a failed probe is more than one long step */
    int64_t usual_ns;
    int64_t lone_ns; /* if only one request has been waiting, whose answer may just be long */
};

/* A silence in which the engine was found to be silent or hung. */
struct spell {
    enum engine_state state; /* the worse of those */
    int64_t start_ns;
    int64_t end_ns; /* 0 while it lasts */
};

struct liveness {
    enum engine_state state;
    struct usual_waits waits;
    struct spell spell; /* the latest */
    size_t survived_spells;

    int64_t last_output_ns;
    uint64_t last_model; /* of the latest request that succeeded */
    int64_t tick_ns;
    int64_t ticked_step_ns; /* the silence's `step_ns` at that tick */
    int64_t last_waiting_ns;
    bool had_evidence_of_hang;

    /* The requests that have ended without success since the last tick. */
    struct unanswered {
        size_t count;
        int64_t start_ns;
        int64_t end_ns;
        struct wait_shape largest;
    } unanswered;
    bool has_refused; /* the engine has answered one with an error */

    struct silence {
        int64_t start_ns;
        int64_t length_ns;
        int64_t step_ns;         /* the part since a probe last showed that a step had ended */
        enum probe_result probe; /* of its latest */
        size_t abandoned_requests;
        struct patience patience;
    } silence;
};

void liveness_init(struct liveness *liveness);
/* For an inference request that has ended. */
void liveness_add_record(struct liveness *liveness, const struct record *record);
/* The engine has shown that it computed something, though no client may have seen it yet. */
void liveness_note_output(struct liveness *liveness, int64_t at_ns);
/* One that was asked before the present silence began is ignored. */
void liveness_note_probe(struct liveness *liveness, enum probe_result result, int64_t asked_ns);
/* Returns how many of the requests in flight are with the engine. */
size_t liveness_tick(struct liveness *liveness, const struct attempt_view *views, size_t count,
                     const struct liveness_evidence *evidence, int64_t now_ns);
