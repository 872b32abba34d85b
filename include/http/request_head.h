/* A request's line and headers: checked, read, and rewritten for the engine. Its texts are
 * borrowed until the request ends. */
#pragma once

#include "http/failure.h"

enum {
    MAX_HEADER_COUNT = 256
};

struct request_header {
    struct text name;
    struct text value;
};

struct request_head {
    struct text client_address;
    struct text method;
    struct text version;
    struct text target;
    struct request_header headers[MAX_HEADER_COUNT];
    size_t header_count;
    bool is_too_large;
    /* The connection's memory that is left for the response's headers: the most that there can be,
     * and the amount that is left even if the client has pipelined more requests. */
    size_t response_room_bytes;
    size_t guaranteed_response_room_bytes;
    const char *defect;

    int64_t content_length; /* UNKNOWN if not stated */
    bool chunked;
    bool wants_websocket;
};

/* These three read a head, in this order. A NUL follows each value. */
void request_head_init(struct request_head *head, const char *method, struct text target,
                       const char *version, const char *client_address);
void request_head_add(struct request_head *head, struct text name, struct text value);
void request_head_finish(struct request_head *head);

/* False, with the refusal, if the request must not reach the engine. */
MUST_CHECK bool request_head_check(const struct request_head *head, size_t max_header_bytes,
                                   struct failure *refusal);

/* The first such header's value; absent if there is none. `count` may be NULL. */
struct text request_head_find(const struct request_head *head, struct text name, size_t *count);
/* The values of all such headers, joined by commas. */
void request_head_join(const struct request_head *head, struct text name, struct buf *out);

/* The path and query, without the scheme and authority that a target may start with. */
struct text request_head_origin_form(struct text target);
/* The path as an engine's router takes it: decoded, without a fragment, and without the line feed
 * that Python's patterns let pass at the end. It may be put in `room`. */
struct text request_head_routed_path(struct text target, struct buf *room);
/* Whether that path is `path`, under any prefix. */
bool request_head_routes_to(struct text target, const char *path);

enum host_policy {
    HOST_REPLACED,
    HOST_PRESERVED,
    /* Replaced. An Origin that names the client's Host is dropped too, because the engine would now
     * take it for a cross-origin request. */
    HOST_HIDDEN,
};

struct request_forwarding {
    bool is_inference;
    enum host_policy host_policy;
    bool drops_scheme; /* X-Forwarded-Proto */
};

/* Appends the headers for the engine, except the request's ids, in the form of fields.h. */
void request_head_forward(const struct request_head *head, struct request_forwarding how,
                          struct buf *fields);
