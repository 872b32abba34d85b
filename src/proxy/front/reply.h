/* The response on its way to the client. reply_start, reply_add and reply_end only note things, so
 * libcurl's callbacks may call them; reply_flush acts. */
#pragma once

#include "client.h"

enum reply_state {
    REPLY_UNSTARTED,
    REPLY_HEAD_KNOWN,
    REPLY_BY_LIBRARY,      /* libmicrohttpd pulls the body */
    REPLY_DIRECT,          /* see direct_write.h */
    REPLY_WITHOUT_LIBRARY, /* we write the head too, and the connection then closes */
    REPLY_HANDED_OVER,     /* libmicrohttpd has all that it needs */
    REPLY_ABORTED,
    REPLY_OVER, /* libmicrohttpd is done with the request */
};

enum reply_ending {
    REPLY_OPEN,
    REPLY_COMPLETE,
    REPLY_BROKEN, /* the client must see the transfer fail, after the bytes that did arrive */
};

enum flush_result {
    FLUSH_OK,
    FLUSH_CLIENT_LEFT,
    FLUSH_NO_MEMORY,
};

struct reply {
    struct client *client;
    struct task *on_progress; /* deferred when `pending` shrinks */
    enum reply_state state;
    enum reply_ending ending;
    int status;
    struct buf fields;
    int64_t length;         /* UNKNOWN if not stated */
    int64_t engines_length; /* of a body that is being edited; otherwise UNKNOWN */
    bool answers_head;      /* the request's method is HEAD */
    bool awaits_length;     /* the head waits for the end of the body */
    bool can_chunk;
    size_t guaranteed_room_bytes; /* for a head that libmicrohttpd writes */
    struct buf pending;
};

void reply_init(struct reply *reply, struct client *client, const struct request_head *request,
                struct task *on_progress);
void reply_fini(struct reply *reply);

bool reply_head_fits(struct text fields, size_t room_bytes);
/* The caller has put the response's fields in `fields`. A 101 is followed by the handler's
 * on_upgrade. */
void reply_start(struct reply *reply, int status, int64_t length);
/* As reply_start, for a body that is being edited. If it is whole and the engine stated its length,
 * the head is held until the body ends, so that it can state the new one. Past 1 MiB, it is sent
 * without a length. */
void reply_start_edited(struct reply *reply, int status, int64_t engines_length, bool is_stream);
void reply_add(struct reply *reply, struct text bytes);
/* Whether so much is waiting for the client that the engine should be held back. */
bool reply_is_full(const struct reply *reply);
void reply_end(struct reply *reply, enum reply_ending ending);

MUST_CHECK enum flush_result reply_flush(struct reply *reply);
/* Breaks the connection, dropping whatever is pending. */
void reply_abort(struct reply *reply);
