#pragma once

#include "tokens.h"

#define MAX_CHOICES 128

enum sim_route {
    ROUTE_CHAT,
    ROUTE_COMPLETIONS,
    ROUTE_GENERATE,
    ROUTE_EMBEDDINGS,
};

struct request {
    enum sim_route route;
    char *id; /* the route's prefix, then the caller's request id or a random one */
    bool stream;
    bool include_usage;
    size_t n;
    size_t output_tokens; /* for each choice */
    const char *finish_reason;
    size_t prompt_count;
    struct tokens prompts[MAX_CHOICES];
};

struct refusal {
    unsigned status;
    const char *message; /* static */
};

/* NULL, with `refusal` set, if the body is not a valid request. `header_id` may be NULL. */
struct request *request_parse(enum sim_route route, const char *header_id, const char *body,
                              size_t length, struct refusal *refusal);
void request_free(struct request *request);

size_t request_choice_count(const struct request *request);
size_t request_prompt_tokens(const struct request *request);
