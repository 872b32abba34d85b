#include "http/failure.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/emit.h"
#include "http/fields.h"

struct failure failure_of(enum failure_kind kind, const char *format, ...)
{
    static const struct {
        const char *type;
        int status;
        bool has_phase;
        bool aborts_connection;
    } kinds[] = {
        [FAILURE_MALFORMED] = {"malformed_request", 400, false, false},
        [FAILURE_UNSUPPORTED] = {"unsupported_request", 501, false, false},
        [FAILURE_HEADERS_TOO_LARGE] = {"headers_too_large", 431, false, false},
        [FAILURE_BODY_TOO_LARGE] = {"body_too_large", 413, false, false},
        [FAILURE_BUFFERS_FULL] = {"buffers_full", 503, false, false},
        [FAILURE_QUEUE_FULL] = {"queue_full", 503, false, false},
        [FAILURE_OVERLOADED] = {"overloaded", 503, false, false},
        [FAILURE_NO_MEMORY] = {"out_of_memory", 503, true, false},
        [FAILURE_REQUEST_TIMEOUT] = {"request_timeout", 408, true, true},
        [FAILURE_READER_TIMEOUT] = {"reader_timeout", 408, true, true},
        [FAILURE_ENGINE_STARTING] = {"engine_starting", 503, false, false},
        [FAILURE_ENGINE_UNREACHABLE] = {"engine_unreachable", 502, false, false},
        [FAILURE_ENGINE_BROKE] = {"engine_disconnected", 502, true, false},
        [FAILURE_BAD_RESPONSE] = {"bad_response", 502, true, false},
        [FAILURE_ENGINE_TIMEOUT] = {"engine_timeout", 504, true, false},
        [FAILURE_SHUTDOWN] = {"shutdown", 503, true, true},
        [FAILURE_CLIENT_LEFT] = {NULL, 0, true, true},
    };
    struct failure failure = {kind,
                              kinds[kind].status,
                              kinds[kind].type,
                              kinds[kind].has_phase,
                              kinds[kind].aborts_connection,
                              ""};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.message, sizeof(failure.message), format, arguments);
    va_end(arguments);
    return failure;
}

struct failure failure_out_of_memory(void)
{
    return failure_of(FAILURE_NO_MEMORY, "tracecar is out of memory");
}

struct failure failure_client_left(void)
{
    return failure_of(FAILURE_CLIENT_LEFT, "cancelled");
}

struct failure failure_of_shortage(int cause)
{
    return failure_of(FAILURE_OVERLOADED, "tracecar is out of %s",
                      cause == EMFILE || cause == ENFILE ? "file descriptors (ulimit -n)"
                                                         : "memory");
}

void failure_write(const struct failure *failure, struct buf *fields, struct buf *body)
{
    fields_add(fields, TEXT("Content-Type"), TEXT("application/json"));
    if (failure->status == 503)
        fields_add(fields, TEXT("Retry-After"), TEXT("1"));
    buf_puts(body, "{\"error\":{");
    emit_string(emit_key(body, "message"), text_of(failure->message));
    emit_string(emit_key(body, "type"),
                failure->status < 500 ? TEXT("invalid_request_error") : TEXT("server_error"));
    emit_string(emit_key(body, "param"), NO_TEXT);
    emit_string(emit_key(body, "code"), text_of(failure->type));
    buf_puts(body, "}}\n");
}
