/* Finds a request's session and caller, in the places that --session-from and --caller-from name,
 * and its client and subagent. */
#pragma once

#include "http/request_head.h"
#include "record/record.h"

enum {
    MAX_IDENTITY_SOURCES = 16
};

enum identity_source_kind {
    IDENTITY_FROM_HEADER,
    IDENTITY_FROM_BAGGAGE,
    IDENTITY_FROM_BODY,
    IDENTITY_FROM_API_KEY,
};

/* The first that a request has wins. */
struct identity_sources {
    struct identity_source {
        enum identity_source_kind kind;
        struct text name;
    } items[MAX_IDENTITY_SOURCES];
    uint8_t count;
};

struct identity_config {
    struct identity_sources session;
    struct identity_sources caller;
};

/* Borrows `list`. Returns NULL, or what is wrong with the `culprit` in it. */
MUST_CHECK const char *identity_parse_sources(struct identity_sources *sources, struct text list,
                                              struct text *culprit);

/* Call them in this order. A value that contains the request's own API key is recorded as that
 * key's digest. */
void identity_read_head(struct record *record, const struct identity_config *config,
                        const struct request_head *head);
void identity_read_body(struct record *record, const struct identity_config *config,
                        struct text json);
