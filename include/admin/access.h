/* Who may use the admin port, and the gRPC intake. */
#pragma once

#include "base/text.h"
#include "io/address.h"

struct access_config {
    char *token;
    bool is_locked; /* the token is set but empty, so no caller can present it */
    bool is_open;   /* without a token, callers that are not on loopback may use all of it */
    char *hosts;    /* comma-separated */
};

/* What a caller needs for a route. */
enum access_level {
    ACCESS_HEALTH,  /* nothing */
    ACCESS_METRICS, /* the token, if there is one */
    ACCESS_FILES,   /* nothing if a token is set, as the page asks for it; else as ACCESS_DATA */
    ACCESS_DATA,    /* the token, or with none a trusted caller and a trusted Host */
};

struct access_request {
    const union address *peer;
    struct text host;
    struct text authorization;
};

/* A status of 0 means that the request is allowed. */
struct access_refusal {
    unsigned status;
    const char *message;
};

struct access_refusal access_check(const struct access_config *config, enum access_level level,
                                   const struct access_request *request);
/* Says who may use a port that other hosts can reach without a token. */
void access_announce(const struct access_config *config, const union address *listen);
