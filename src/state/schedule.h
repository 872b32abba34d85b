/* Decides what to ask the engine, and when. No I/O.
 *
 * The limits are asked once for each run. After that there is at most one question a second, and
 * none for an engine that has no requests. */
#pragma once

#include "engines/facts.h"

enum topic {
    TOPIC_NONE,
    TOPIC_LIMITS,
    TOPIC_RECHECK, /* whether it is still the same run */
    TOPIC_MODELS,
    TOPIC_PROBE,
    TOPIC_LOAD,
    TOPIC_CONNECTION, /* whether anything listens; nothing is sent */
};

struct engine_question {
    enum topic topic;
    const struct engine_route *route; /* NULL for a connection */
};

struct schedule {
    const struct engine_routes *routes;
    bool is_logged; /* each question costs a line in the engine's terminal */

    size_t next_limit;
    int failed_attempts;
    bool has_served;
    bool is_loading; /* it answers 503 about its limits, and has not yet served a request */
    bool wants_recheck;
    bool lacks_recheck; /* that route is refused, for want of a key, say */
    bool lacks_probe;
    bool offers_load[MAX_LOAD_ROUTES];
    size_t next_load;

    int64_t asked_ns;
    int64_t load_after_ns;
    int64_t models_after_ns;
    double spare_lines; /* that samples may still add to the terminal */
    int64_t refilled_ns;
};

/* What the monitor needs at the moment. */
struct needs {
    bool is_busy;
    bool is_shared; /* by several requests */
    bool may_recheck;
    bool is_down;
    bool wants_models;
    bool wants_probe;
};

void schedule_init(struct schedule *schedule, const struct engine_routes *routes, bool is_quiet);
bool schedule_is_learning(const struct schedule *schedule);
/* Whether the limits are still to be learnt, or to be confirmed. */
bool schedule_is_unsure(const struct schedule *schedule);
/* A request has ended. */
void schedule_note_request(struct schedule *schedule, bool was_served);
struct engine_question schedule_next(struct schedule *schedule, struct needs needs, int64_t now_ns);
/* `status` is 0 if no answer came. */
void schedule_note_answer(struct schedule *schedule, struct engine_question question, long status,
                          const struct engine_facts *facts, size_t body_bytes, int64_t now_ns);
