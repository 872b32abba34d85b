/* The programs that are known by the headers of their requests. All that is particular to one of
 * them is in its row of one table. */
#pragma once

#include "http/request_head.h"

struct known_client {
    const char *name; /* as in the record */
    /* Comma-separated: how its User-Agent starts, in any letter case. */
    const char *user_agents;
    const char *agent_header;  /* holds a subagent's id */
    const char *subagent_sign; /* a header that only subagents send, if all send `agent_header` */
};

/* NULL if it is not a known one. */
const struct known_client *client_of_head(const struct request_head *head);
/* Absent unless the request is a subagent's. It is borrowed from `head`. */
struct text client_agent_id(const struct known_client *client, const struct request_head *head);
