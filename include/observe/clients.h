/* The programs that are known by the headers of their requests. All that is particular to one of
 * them is in its row of one table. */
#pragma once

#include "http/request_head.h"
#include "record/cache_miss.h"

enum {
    MAX_CLIENT_CURES = 2
};

/* A client's own setting against a cache miss that it causes. */
struct client_cure {
    enum miss_reason reason;
    enum miss_subject subject;
    const char *text;
    const char *cost;    /* or NULL */
    const char *setting; /* a variable or a flag */
    const char *value;   /* NULL for a switch */
};

struct known_client {
    const char *name; /* as in the record */
    /* Comma-separated: how its User-Agent starts, in any letter case. */
    const char *user_agents;
    const char *own_header;    /* shows it, if it has no User-Agent of its own */
    const char *agent_header;  /* holds a subagent's id */
    const char *subagent_sign; /* a header that only subagents send, if all send `agent_header` */
    struct client_cure cures[MAX_CLIENT_CURES];
};

/* These two give NULL if it is not a known one. */
const struct known_client *client_of_head(const struct request_head *head);
const struct known_client *client_named(struct text name);
/* Absent unless the request is a subagent's. It is borrowed from `head`. */
struct text client_agent_id(const struct known_client *client, const struct request_head *head);
/* NULL if the client has none for that miss. A cure with a subject applies under any name, since a
 * gateway may hide the client's headers, but not what it wrote in the prompt. */
const struct client_cure *client_find_cure(struct text name, const struct cache_miss *miss);
