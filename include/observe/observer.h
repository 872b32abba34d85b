/* Reads one inference exchange, as bytes and timestamps, into its record. It does no I/O, and
 * nothing it fails to understand affects the traffic. */
#pragma once

#include "engines/engine.h"
#include "observe/identity.h"
#include "observe/reply_digest.h"
#include "observe/restorer.h"
#include "observe/routes.h"
#include "record/span_group.h"

struct observer_config {
    bool request_usage;
    const struct engine *engine;  /* NULL unless it is known beforehand */
    struct undo_list undo;        /* read only once the engine is answering */
    atomic_bool measures_prompts; /* while the engine is, or may be, one that truncates them */
    bool capture_content;
    size_t max_content_bytes;
    /* Memory limits for all requests in flight together. They are separate so that captured content
     * can never use up the memory that a measurement needs. */
    struct allowance *content_allowance;
    struct allowance *reading_allowance; /* messages that are collected in order to be read */
    struct identity_config identity;
};

/* What the reply's body says of its own ending. */
enum observer_verdict {
    VERDICT_UNFINISHED, /* the dialect's sign of a finished generation has not come */
    VERDICT_UNDECIDED,  /* the body cannot say: the HTTP ending decides */
    VERDICT_FINISHED,
    VERDICT_FAILED,
    VERDICT_REJECTED, /* failed, before any output, by the request's own fault */
};

struct observer;

/* Borrows all three. */
struct observer *observer_new(const struct route *route, const struct observer_config *config,
                              struct record *record);
void observer_free(struct observer *observer);
/* Accepts NULL. */
void observer_prefetch(const struct observer *observer);

/* Borrows `value` until the response begins. */
void observer_read_request_header(struct observer *observer, struct text name, struct text value);
/* With request_usage, may splice the option into `body`. Returns the route, which the body may have
 * narrowed. */
const struct route *observer_read_request(struct observer *observer, struct buf *body);
/* Whether a body of `body_len` may hold `json_len` bytes of JSON, as a compressed one always may.
 */
bool observer_request_may_reach(const struct observer *observer, size_t body_len, size_t json_len);
/* Whether observer_read_request may take more than about a millisecond. */
bool observer_reads_slowly(const struct observer *observer, size_t body_len);
/* The request_id in its body, or absent. Valid as long as the record. */
struct text observer_request_id(const struct observer *observer);
/* Its Content-Encoding, or absent. */
struct text observer_request_encoding(const struct observer *observer);
void observer_read_header(struct observer *observer, struct text name, struct text value);
void observer_begin_reply(struct observer *observer, int status);

/* Has the reply digested, if it is called before the body comes. */
void observer_digest_reply(struct observer *observer);
/* Empty unless the whole of a single reply was read. */
struct reply_digest observer_reply_digest(const struct observer *observer);

/* Whether something may be taken out of the reply, so that its length is no longer the engine's. */
bool observer_edits_reply(const struct observer *observer);
/* Returns what to relay: `bytes` itself, unless the reply is edited. Valid until the next call. */
struct text observer_read_body(struct observer *observer, struct text bytes, int64_t now_ns);
/* No more body will come; `complete` if HTTP ended it properly. Returns any bytes held back. */
struct text observer_end_body(struct observer *observer, bool complete, int64_t now_ns);

/* Notes time in which we did not read from the engine, so that it is not counted as a stall. */
void observer_note_blocked(struct observer *observer, int64_t blocked_ns);
/* While this is set, output counts as having arrived with the first, however late it is read. */
void observer_note_backlog(struct observer *observer, bool has_backlog);

/* The dialect's last event has come. */
bool observer_saw_end_mark(const struct observer *observer);
enum observer_verdict observer_verdict(const struct observer *observer, bool body_complete);
/* The engine's name for its error. Its message is content. */
struct text observer_error_detail(const struct observer *observer);

/* Once the record has its outcome: settles its counts and hands over any content. The record is not
 * touched again, though the body may still be fed through. */
void observer_conclude(struct observer *observer, struct content *content);
