/* How a request ended: the one place that turns a status, what the body said and what cut the
 * exchange short into an outcome. It does no I/O, and reads no clock. */
#pragma once

#include "observe/observer.h"

/* What ended the exchange before the engine did. */
struct outcome_interruption {
    enum outcome outcome; /* OUTCOME_CANCELLED if the client left */
    bool has_phase;       /* false if the request was refused, and so reached no phase */
    const char *type;
    const char *message;
};

struct outcome_ending {
    int status; /* the engine's, if it went to the client; else 0 */
    bool body_complete;
    const struct outcome_interruption *interruption; /* or NULL */
    bool reported_failure;                           /* in a reply that has no observer */
};

/* Where the request is now, by what its record has so far. */
enum phase outcome_phase(const struct record *record);

/* Sets the outcome, phase and error of a record whose `end_ns` and `client_blocked_ns` are set, and
 * concludes its observer. `observer` is NULL for a request that is not inference. */
void outcome_settle(struct record *record, struct observer *observer, struct outcome_ending ending,
                    struct content *content);

/* For a record whose reply hid that the engine aborted it. */
void outcome_amend_to_abort(struct record *record);
