/* A request in flight, as another thread may see it. */
#pragma once

#include "record/record.h"

/* Only the record's ids, route, type, concurrency and arrival are settled, and after PHASE_UPLOAD
 * its model. Instants are 0 if they have not come. */
struct attempt_view {
    struct record *record;
    enum phase phase;
    int64_t entered_ns[PHASE_COUNT];
    int64_t output_chunks;
    int64_t last_output_ns;   /* or when the engine was read again after a slow client, if later */
    int64_t blocked_since_ns; /* the engine is not being read, for the sake of a slow client */
};
