#pragma once

#include "exporter.h"
#include "ids.h"
#include "options.h"
#include "prefix_cache.h"
#include "request.h"
#include "scheduler.h"

/* What all generations share. */
struct sim_engine {
    struct sim_pacing pacing;
    struct scheduler scheduler;
    struct prefix_cache cache;
    struct sim_exporter *exporter; /* may be NULL */
};

enum sim_phase {
    PHASE_QUEUE,
    PHASE_PREFILL,
    PHASE_DECODE,
    PHASE_ENDED,
};

struct sim_choice {
    struct prefix sequence;
    struct trace_id trace_id;
    struct span_id root_span_id;
};

/* One request's way through the engine. Its choices share a slot and advance together. */
struct generation {
    struct sim_engine *engine;
    struct request *request;
    int client_fd;
    enum sim_phase phase;
    uint64_t entered_ns[PHASE_ENDED + 1]; /* monotonic, by phase */
    uint64_t arrival_unix_ns;
    uint64_t last_token_ns;
    size_t cached_tokens;
    size_t produced_tokens; /* for each choice */
    struct sim_choice choices[];
};

/* Always takes `request`. NULL when out of memory. */
struct generation *generation_new(struct sim_engine *engine, struct request *request,
                                  int client_fd);

/* Blocks until every choice has one more token (for embeddings: until they are computed).
 * The last step ends the generation; so does a client that leaves, which returns false. */
bool generation_step(struct generation *generation);

/* Ends it first, if need be. Accepts NULL. */
void generation_free(struct generation *generation);

const char *generation_word(size_t choice, size_t position);
uint32_t generation_token(size_t choice, size_t position);
