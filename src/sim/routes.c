#include "routes.h"

#include "reply.h"

#include <stdlib.h>
#include <string.h>

#define STREAM_BLOCK_BYTES 4096

struct sim_stream {
    struct generation *generation;
    char *events;
    const char *unsent; /* within `events` */
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
                               const char *content_type, struct MHD_Response *response)
{
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, "X-Simulated-Engine", "tracecar-sim");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* Takes `json`. */
static enum MHD_Result respond_json(struct MHD_Connection *connection, unsigned status, char *json)
{
    struct MHD_Response *response =
        json ? MHD_create_response_from_buffer(strlen(json), json, MHD_RESPMEM_MUST_COPY) : NULL;
    free(json);
    return response ? respond(connection, status, "application/json", response) : MHD_NO;
}

enum MHD_Result routes_refuse(struct MHD_Connection *connection, struct refusal refusal)
{
    return respond_json(connection, refusal.status, reply_error(refusal));
}

static ssize_t stream_read(void *context, uint64_t position, char *buffer, size_t capacity)
{
    struct sim_stream *stream = context;
    (void)position;

    if (!*stream->unsent) {
        if (stream->generation->phase == PHASE_ENDED)
            return MHD_CONTENT_READER_END_OF_STREAM;
        char *events =
            generation_step(stream->generation) ? reply_events(stream->generation) : NULL;
        if (!events)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        free(stream->events);
        stream->unsent = stream->events = events;
    }
    size_t length = strnlen(stream->unsent, capacity);
    memcpy(buffer, stream->unsent, length);
    stream->unsent += length;
    return (ssize_t)length;
}

static void stream_free(void *context)
{
    struct sim_stream *stream = context;
    generation_free(stream->generation);
    free(stream->events);
    free(stream);
}

/* Takes `generation`. */
static enum MHD_Result respond_stream(struct MHD_Connection *connection,
                                      struct generation *generation)
{
    struct sim_stream *stream = malloc(sizeof(*stream));
    if (!stream) {
        generation_free(generation);
        return MHD_NO;
    }
    *stream = (struct sim_stream){.generation = generation, .unsent = ""};
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES, stream_read, stream, stream_free);
    if (!response) {
        stream_free(stream);
        return MHD_NO;
    }
    return respond(connection, MHD_HTTP_OK, "text/event-stream; charset=utf-8", response);
}

/* Takes `generation`. */
static enum MHD_Result respond_whole(struct MHD_Connection *connection,
                                     struct generation *generation)
{
    bool client_waits = true;
    while (generation->phase != PHASE_ENDED)
        client_waits = generation_step(generation);
    char *json = client_waits ? reply_whole(generation) : NULL;
    generation_free(generation);
    return respond_json(connection, MHD_HTTP_OK, json);
}

static enum MHD_Result infer(struct sim_engine *engine, const struct call *call,
                             enum sim_route route)
{
    if (strcmp(call->method, MHD_HTTP_METHOD_POST) != 0)
        return routes_refuse(call->connection, (struct refusal){405, "this route takes POST"});

    struct refusal refusal;
    const char *id = MHD_lookup_connection_value(call->connection, MHD_HEADER_KIND, "X-Request-Id");
    struct request *request = request_parse(route, id, call->body, call->body_length, &refusal);
    if (!request)
        return routes_refuse(call->connection, refusal);

    int client_fd =
        MHD_get_connection_info(call->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct generation *generation = generation_new(engine, request, client_fd);
    if (!generation)
        return MHD_NO;
    return request->stream ? respond_stream(call->connection, generation)
                           : respond_whole(call->connection, generation);
}

enum MHD_Result routes_answer(struct sim_engine *engine, const struct call *call)
{
    if (!strcmp(call->path, "/v1/chat/completions"))
        return infer(engine, call, ROUTE_CHAT);
    if (!strcmp(call->path, "/v1/completions"))
        return infer(engine, call, ROUTE_COMPLETIONS);
    if (!strcmp(call->path, "/inference/v1/generate"))
        return infer(engine, call, ROUTE_GENERATE);
    if (!strcmp(call->path, "/v1/embeddings"))
        return infer(engine, call, ROUTE_EMBEDDINGS);
    if (!strcmp(call->path, "/v1/models"))
        return respond_json(call->connection, MHD_HTTP_OK, reply_models());
    if (!strcmp(call->path, "/health"))
        return respond_json(call->connection, MHD_HTTP_OK, strdup("{\"status\":\"ok\"}"));
    return routes_refuse(call->connection, (struct refusal){404, "no such route"});
}
