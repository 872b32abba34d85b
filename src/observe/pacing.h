/* The wire shows when output was sent, not when it was made. A parser or a stop string holds tokens
 * back, reasoning is counted but not sent, a buffer lets many go at once, and the token that ends
 * the text has no text. This gathers what a stream shows of that, for the choice that came first.
 */
#pragma once

#include "record/record.h"

struct pacing {
    int64_t opened_ns; /* an event with no output suggested that generation had begun */
    int64_t finished_ns;
    int64_t events;
    int64_t bytes; /* of output, as JSON spells it */
    /* The burst is whatever arrived together with the first output. */
    int64_t burst_events;
    int64_t burst_bytes;
    int64_t burst_tokens; /* by the engine's running count, or 0 */
    bool has_backlog;     /* see observer_note_backlog */
    bool began_with_tool_call;
    bool has_reasoning;
};

/* An event of the kind that engines send with a token, whether or not they let its text out. */
void pacing_note_opening(struct pacing *pacing, const struct record *record, int64_t now_ns);
/* `tokens` is the engine's count so far, or UNKNOWN. */
void pacing_note_output(struct pacing *pacing, const struct record *record, int64_t now_ns,
                        int64_t bytes, int64_t tokens);

/* Sets the record's `first_output_lag_ns`, and moves `last_output_ns` to the finish if a token with
 * no text may have come then. `tokens` is the first choice's count, or UNKNOWN. */
void pacing_settle(const struct pacing *pacing, struct record *record, int64_t tokens);
