/* Handles the events of the client's side for an exchange, from the request's head to its end. */
#include <stdlib.h>

#include "exchange.h"
#include "http/fields.h"
#include "tunnel.h"

static struct engine_view engine_view_of(const struct proxy_config *config,
                                         const struct request_head *head)
{
    struct text host = NO_TEXT;
    if (config->host_policy == HOST_PRESERVED)
        host = request_head_find(head, TEXT("host"), NULL);
    return (struct engine_view){host.data ? host : text_of(config->upstream.authority),
                                host.data != NULL, text_of(config->upstream.path_prefix)};
}

static struct exchange *exchange_new(struct exchange_host *host, struct client *client,
                                     const struct request_head *head)
{
    struct exchange *exchange = malloc(sizeof(*exchange));
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){
        .host = host,
        .client = client,
        .method = head->method.data,
        .fields = BUF(MAX_HEAD_BYTES),
        .wants_websocket = head->wants_websocket,
        .response_room_bytes = head->response_room_bytes,
        .engine_view = engine_view_of(host->config, head),
    };
    if (!recording_init(&exchange->recording, &host->traffic->recorder, client->arrival_ns)) {
        free(exchange);
        return NULL;
    }
    exchange->ticket =
        (struct ticket){.record = exchange->recording.record, .mailbox = &host->mailbox};
    reply_init(&exchange->reply, client, head, &exchange->task);
    relay_init(exchange);
    heap_trim_note_opened(&host->heap_trim);
    return exchange;
}

static bool on_head(struct exchange_host *host, struct client *client,
                    const struct request_head *head)
{
    struct failure refusal;
    struct exchange *exchange = client->target.error ? NULL : exchange_new(host, client, head);
    if (!exchange) {
        refusal = failure_out_of_memory();
        refusal_send(client->watch.fd, &refusal, NO_TEXT);
        return false;
    }
    client->exchange = exchange;

    struct recording *recording = &exchange->recording;
    correlate_request(recording, head, &exchange->fields);
    struct request_forwarding forwarding = {
        .is_inference = recording->record->type != REQUEST_OTHER,
        .host_policy = host->config->host_policy,
        .drops_scheme = host->config->drops_remote_scheme && !client->is_on_loopback,
    };
    request_head_forward(head, forwarding, &exchange->fields);
    bool has_memory = recording_open(recording) && !recording->request_id.error;
    for (size_t i = 0; i < head->header_count && recording->observer; i++)
        observer_read_request_header(recording->observer, head->headers[i].name,
                                     head->headers[i].value);

    if (!request_head_check(head, host->config->front.max_header_bytes, &refusal))
        return exchange_refuse(exchange, refusal);
    if (!has_memory)
        return exchange_refuse(exchange, failure_out_of_memory());
    return upload_begin(exchange, head);
}

static void on_ready(struct exchange *exchange)
{
    bool engine_is_involved =
        exchange->state == EXCHANGE_QUEUED || exchange->state == EXCHANGE_CALLING;
    if (exchange->state == EXCHANGE_TUNNELING)
        tunnel_on_client_ready(exchange->tunnel);
    else if (exchange->client->hung_up && engine_is_involved)
        exchange_fail(exchange, failure_client_left());
    else
        exchange_wake(exchange);
}

static void on_upgrade(struct exchange *exchange, struct text early)
{
    if (exchange->tunnel)
        tunnel_on_upgraded(exchange->tunnel, early, exchange->turns);
    else
        client_end_upgrade(exchange->client);
}

static void on_end(struct exchange *exchange)
{
    exchange->reply.state = REPLY_OVER;
    /* If the client is still there, libmicrohttpd has rejected the body's chunks, and said so. */
    if (exchange->state != EXCHANGE_FINISHED && exchange->client->is_uploading &&
        !client_has_left(exchange->client)) {
        if (!exchange->recording.published)
            exchange->recording.record->status = MHD_HTTP_BAD_REQUEST;
        exchange_fail(exchange, failure_of(FAILURE_MALFORMED,
                                           "malformed request: its chunks cannot be read"));
    } else if (exchange->state != EXCHANGE_FINISHED) {
        exchange_fail(exchange, failure_client_left());
    }
    loop_cancel(exchange->host->loop, &exchange->task);
    loop_cancel(exchange->host->loop, &exchange->upload_task);
    reply_fini(&exchange->reply);
    recording_fini(&exchange->recording);
    buf_fini(&exchange->fields);
    heap_trim_note_closed(&exchange->host->heap_trim);
    free(exchange);
}

const struct request_handler arrival_handler = {
    .on_head = on_head,
    .on_upload = upload_add,
    .on_upload_end = upload_end,
    .on_ready = on_ready,
    .on_upgrade = on_upgrade,
    .on_failure = exchange_fail,
    .on_end = on_end,
};
