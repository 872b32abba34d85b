/* What the admin port's routes are given, and what they give back. */
#pragma once

#include <microhttpd.h>

#include "admin/admin.h"

enum {
    ADMIN_IDLE_TIMEOUT_S = 30,
    ADMIN_BUFFERED_BODIES = 4, /* all of a port's uploads together, in units of the largest one */
};

struct query {
    const struct services *services;
    struct MHD_Connection *connection;
    struct text subject; /* the part of the path that a route's '*' stands for */
    struct text body;
    bool may_read_records;
    struct cause_filter *cause_filter; /* room for the `cause` parameter, while a handler runs */
};

/* Starts as an empty 200 of JSON. */
struct answer {
    unsigned status;
    const char *content_type;
    struct buf body;
    bool is_for_span_intake; /* an exporter may hide a refusal, so we log it */
    enum encoding encoding;  /* of those spans, and so of the answer */
    char message[384];       /* of an error */
};

extern const char *const answer_content_types[]; /* by encoding */

/* Absent if the request has none. */
struct text query_header(const struct query *query, const char *name);
bool query_has_type(const struct query *query, const char *content_type);
/* Finds the ended request whose span id is the subject, and retains it. Returns NULL after writing
 * an error to `answer`. */
struct record *query_find_request(const struct query *query, struct answer *answer);
void answer_error(struct answer *answer, unsigned status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void answer_no_memory(struct answer *answer);
/* After a call to history has failed. */
void answer_history_problem(const struct query *query, struct answer *answer);
/* Any thread. Logs once for each status; 200 stands for a partial success. */
void answer_log_refused_spans(unsigned status, const char *message);

void health_liveness(const struct query *query, struct answer *answer);
void health_readiness(const struct query *query, struct answer *answer);
void scrape_serve(const struct query *query, struct answer *answer);
void viewer_serve(const struct query *query, struct answer *answer);
void api_about(const struct query *query, struct answer *answer);
void api_requests(const struct query *query, struct answer *answer);
void api_status(const struct query *query, struct answer *answer);
void api_inflight(const struct query *query, struct answer *answer);
void api_summary(const struct query *query, struct answer *answer);
void api_explain(const struct query *query, struct answer *answer);
void api_series(const struct query *query, struct answer *answer);
void api_report(const struct query *query, struct answer *answer);
void api_events(const struct query *query, struct answer *answer);
void api_runs(const struct query *query, struct answer *answer);
void api_cache_miss(const struct query *query, struct answer *answer);
void api_get_trace(const struct query *query, struct answer *answer);
void api_delete_trace(const struct query *query, struct answer *answer);
void api_messages(const struct query *query, struct answer *answer);
void intake_serve(const struct query *query, struct answer *answer);
