/* The record of one request, while it is being written. Each recording has its own ids, so attempts
 * that share a request id cannot be confused. correlate.c sets the ids, recording.c feeds the
 * response to the observer, and ending.c decides the outcome and publishes the record. */
#pragma once

#include "cache/diagnosis.h"
#include "http/request_head.h"
#include "observe/progress.h"
#include "proxy/proxy.h"

/* What every recording uses, on any worker. */
struct recorder {
    const struct proxy_config *config;
    struct record_sink sink;
    struct stash *stash;
    struct sessions *sessions;
    struct diagnoser *diagnoser; /* NULL without --explain-cache */
};

struct recording {
    const struct recorder *recorder;
    struct record *record;
    bool published; /* the record is no longer ours to write */
    const struct route *route;
    struct buf request_id; /* whole, where the record's may be cut */
    bool has_generated_id;
    struct observer *observer; /* NULL unless this is inference */
    struct progress progress;
    struct attempt attempt;
    struct diagnosis *diagnosis; /* or NULL; it publishes the record in the end */
    bool shared_the_engine;      /* its slot was not the only one in use */
    int relayed_status;          /* the engine's, once it is on its way to the client */
    int64_t paused_since_ns;
    int64_t blocked_ns;
};

/* False if memory ran out. Otherwise it has to be opened, ended and finished, in that order. */
MUST_CHECK bool recording_init(struct recording *recording, const struct recorder *recorder,
                               int64_t arrival_ns);
/* Call it after correlate_request. Lists an inference request as in flight, and starts observing
 * it. False if memory ran out. */
MUST_CHECK bool recording_open(struct recording *recording);
/* Ends it without publishing a record, for when its figures cannot be trusted. */
void recording_withdraw(struct recording *recording);
void recording_fini(struct recording *recording);

void recording_enter_phase(struct recording *recording, enum phase phase, int64_t at_ns);
/* As observer_read_body. Publishes the record if the bytes hold the stream's end mark. */
struct text recording_observe(struct recording *recording, struct text bytes, int64_t now_ns);
/* These mark the time in which the engine is not read because the client is slow. */
void recording_pause(struct recording *recording);
void recording_resume(struct recording *recording);

/* Sets the trace context, span ids, request id and session, and appends the trace headers for the
 * engine to `fields`. */
void correlate_request(struct recording *recording, const struct request_head *head,
                       struct buf *fields);
/* The same for a turn on a WebSocket, whose spans go under the connection's. */
void correlate_turn(struct recording *recording, const struct recording *connection,
                    const struct route *route, bool is_first);
/* Counts the request as its session's next turn. Call it once tracecar can no longer refuse the
 * request. */
void correlate_count_session_turn(struct recording *recording);
/* At dispatch: appends the X-Request-Id that the engine is to get, if any. `body` is as much of
 * the request's as is in memory. */
void correlate_for_engine(struct recording *recording, struct text body, struct buf *fields);
/* Appends the fields that tell the client its ids. */
void correlate_for_client(const struct recording *recording, struct text request_id,
                          struct buf *fields);

/* The first of these to be called publishes the record. */
void ending_by_engine(struct recording *recording, bool body_complete);
void ending_by_failure(struct recording *recording, const struct failure *failure);
