/* The ways in which a request ends before the engine has finished it, and what the client is then
 * told. */
#pragma once

#include "base/buf.h"

enum failure_kind {
    FAILURE_MALFORMED,
    FAILURE_UNSUPPORTED,
    FAILURE_HEADERS_TOO_LARGE,
    FAILURE_BODY_TOO_LARGE,
    FAILURE_BUFFERS_FULL,
    FAILURE_QUEUE_FULL,
    FAILURE_OVERLOADED,
    FAILURE_NO_MEMORY,
    FAILURE_REQUEST_TIMEOUT,
    FAILURE_READER_TIMEOUT,
    FAILURE_ENGINE_STARTING,
    FAILURE_ENGINE_UNREACHABLE,
    FAILURE_ENGINE_BROKE,
    FAILURE_BAD_RESPONSE,
    FAILURE_ENGINE_TIMEOUT,
    FAILURE_SHUTDOWN,
    FAILURE_CLIENT_LEFT,
};

struct failure {
    enum failure_kind kind;
    int status;             /* 0 if there is nobody to tell */
    const char *type;       /* error.type, and the `code` of the reply */
    bool has_phase;         /* it interrupted the request, as opposed to refusing it */
    bool aborts_connection; /* at once, without sending what is pending */
    char message[384];
};

struct failure failure_of(enum failure_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
struct failure failure_out_of_memory(void);
struct failure failure_client_left(void);
/* For a call that could not start. `cause` is an errno. */
struct failure failure_of_shortage(int cause);

/* The response: its fields as in fields.h, and an error in OpenAI's shape, which every client
 * library can show. */
void failure_write(const struct failure *failure, struct buf *fields, struct buf *body);
