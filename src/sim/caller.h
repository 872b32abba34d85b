#pragma once

#include "ids.h"

#include <jansson.h>
#include <stdbool.h>

/* An application that calls the engine, with all its requests in one trace. */
struct caller {
    const char *target;
    int stop_fd; /* readable: abandon the request under way */
    char trace_id[TRACE_ID_SIZE];
    char span_id[SPAN_ID_SIZE];
    char session_id[48];         /* empty: none */
    size_t hang_up_after_events; /* hang up after this many stream events; 0: never */
    unsigned unexpected_results; /* requests that did not go as intended */
};

void caller_init(struct caller *caller, const char *target, int stop_fd);

/* Takes `body`. Returns the text of a streamed chat reply (empty for any other kind), which the
 * caller frees; NULL if the request failed or was abandoned. */
char *caller_post(struct caller *caller, const char *path, json_t *body);
