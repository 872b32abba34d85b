#include "reply.h"

#include "clock.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define DUMP_FLAGS (JSON_COMPACT | JSON_REAL_PRECISION(9))
#define EMBEDDING_DIMENSIONS 16

static char *dump(json_t *value)
{
    char *text = json_dumps(value, DUMP_FLAGS);
    json_decref(value);
    return text;
}

static json_t *text_between(size_t choice, size_t from, size_t to)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    for (size_t position = from; position < to; position++)
        fputs(generation_word(choice, position), out);
    json_t *string = fclose(out) == 0 ? json_stringn(text, length) : NULL;
    free(text);
    return string;
}

static json_t *tokens_between(size_t choice, size_t from, size_t to)
{
    json_t *ids = json_array();
    for (size_t position = from; position < to; position++)
        json_array_append_new(ids, json_integer(generation_token(choice, position)));
    return ids;
}

/* A choice with its output from position `from` up to now. */
static json_t *choice_since(const struct generation *generation, size_t index, size_t from)
{
    const struct request *request = generation->request;
    size_t to = generation->produced_tokens;
    const char *key;
    json_t *output;

    if (request->route == ROUTE_GENERATE) {
        key = "token_ids";
        output = tokens_between(index, from, to);
    } else if (request->route == ROUTE_COMPLETIONS) {
        key = "text";
        output = text_between(index, from, to);
    } else {
        key = request->stream ? "delta" : "message";
        output = json_pack("{s:s*, s:o}", "role", request->stream ? NULL : "assistant", "content",
                           text_between(index, from, to));
    }
    return json_pack("{s:i, s:o, s:n, s:s?}", "index", (int)index, key, output, "logprobs",
                     "finish_reason", to == request->output_tokens ? request->finish_reason : NULL);
}

static json_t *role_choice(size_t index)
{
    return json_pack("{s:i, s:{s:s, s:s}, s:n, s:n}", "index", (int)index, "delta", "role",
                     "assistant", "content", "", "logprobs", "finish_reason");
}

/* A unit vector of word counts, so that equal inputs agree and similar ones are close. */
static json_t *embedding(const struct tokens *input, size_t index)
{
    double counts[EMBEDDING_DIMENSIONS] = {0};
    double norm = 0;
    for (size_t i = 0; i < input->count; i++)
        counts[input->ids[i] % EMBEDDING_DIMENSIONS]++;
    for (size_t i = 0; i < EMBEDDING_DIMENSIONS; i++)
        norm = hypot(norm, counts[i]);

    json_t *vector = json_array();
    for (size_t i = 0; i < EMBEDDING_DIMENSIONS; i++)
        json_array_append_new(vector, json_real(counts[i] / norm));
    return json_pack("{s:i, s:s, s:o}", "index", (int)index, "object", "embedding", "embedding",
                     vector);
}

static const char *object_name(const struct request *request)
{
    if (request->route == ROUTE_EMBEDDINGS)
        return "list";
    if (request->route == ROUTE_COMPLETIONS)
        return "text_completion";
    return request->stream ? "chat.completion.chunk" : "chat.completion";
}

/* Takes `items`. */
static json_t *envelope(const struct generation *generation, json_t *items)
{
    const struct request *request = generation->request;
    if (request->route == ROUTE_GENERATE)
        return json_pack("{s:s, s:s, s:o}", "request_id", request->id, "model", SIM_MODEL,
                         "choices", items);

    bool embeds = request->route == ROUTE_EMBEDDINGS;
    const char *object = object_name(request);
    return json_pack("{s:s, s:s, s:I, s:s, s:o}", "id", request->id, "object", object, "created",
                     (json_int_t)(generation->arrival_unix_ns / NS_PER_S), "model", SIM_MODEL,
                     embeds ? "data" : "choices", items);
}

static json_t *usage(const struct generation *generation)
{
    int input = (int)request_prompt_tokens(generation->request);
    int output = (int)(generation->produced_tokens * request_choice_count(generation->request));
    return json_pack("{s:i, s:i, s:i, s:{s:i}}", "prompt_tokens", input, "completion_tokens",
                     output, "total_tokens", input + output, "prompt_tokens_details",
                     "cached_tokens", (int)generation->cached_tokens);
}

static double phase_ms(const struct generation *generation, enum sim_phase phase)
{
    return (double)(generation->entered_ns[phase + 1] - generation->entered_ns[phase]) / 1e6;
}

/* Null for several choices, as in vLLM. */
static json_t *metrics(const struct generation *generation)
{
    if (request_choice_count(generation->request) > 1)
        return json_null();

    double tokens = (double)generation->produced_tokens;
    double prefill_ms = phase_ms(generation, PHASE_PREFILL);
    double decode_ms = phase_ms(generation, PHASE_DECODE);
    return json_pack("{s:f, s:f, s:o?, s:o?, s:o?}", "queue_time_ms",
                     phase_ms(generation, PHASE_QUEUE), "time_to_first_token_ms", prefill_ms,
                     "generation_time_ms", tokens > 0 ? json_real(decode_ms) : NULL, "mean_itl_ms",
                     tokens > 1 ? json_real(decode_ms / (tokens - 1)) : NULL, "tokens_per_second",
                     tokens > 0 ? json_real(1000 * tokens / (prefill_ms + decode_ms)) : NULL);
}

static json_t *envelope_with_totals(const struct generation *generation, json_t *items)
{
    json_t *reply = envelope(generation, items);
    json_object_set_new(reply, "usage", usage(generation));
    json_object_set_new(reply, "metrics", metrics(generation));
    return reply;
}

static void write_event(FILE *out, json_t *event)
{
    fputs("data: ", out);
    json_dumpf(event, out, DUMP_FLAGS);
    fputs("\n\n", out);
    json_decref(event);
}

char *reply_events(const struct generation *generation)
{
    const struct request *request = generation->request;
    size_t position = generation->produced_tokens - 1;
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;

    for (size_t i = 0; i < request_choice_count(request); i++) {
        if (position == 0 && request->route == ROUTE_CHAT)
            write_event(out, envelope(generation, json_pack("[o]", role_choice(i))));
        json_t *choice = choice_since(generation, i, position);
        write_event(out, envelope(generation, json_pack("[o]", choice)));
    }
    if (generation->phase == PHASE_ENDED) {
        if (request->include_usage)
            write_event(out, envelope_with_totals(generation, json_array()));
        fputs("data: [DONE]\n\n", out);
    }
    if (fclose(out) != 0) {
        free(text);
        return NULL;
    }
    return text;
}

char *reply_whole(const struct generation *generation)
{
    const struct request *request = generation->request;
    json_t *items = json_array();
    for (size_t i = 0; i < request_choice_count(request); i++)
        json_array_append_new(items, request->route == ROUTE_EMBEDDINGS
                                         ? embedding(&request->prompts[i], i)
                                         : choice_since(generation, i, 0));
    return dump(envelope_with_totals(generation, items));
}

char *reply_models(void)
{
    return dump(json_pack("{s:s, s:[{s:s, s:s, s:i, s:s, s:i}]}", "object", "list", "data", "id",
                          SIM_MODEL, "object", "model", "created", 0, "owned_by", "tracecar-sim",
                          "max_model_len", CONTEXT_TOKENS));
}

char *reply_error(struct refusal refusal)
{
    const char *type = "BadRequestError";
    if (refusal.status == 404)
        type = "NotFoundError";
    else if (refusal.status >= 500)
        type = "InternalServerError";
    return dump(json_pack("{s:{s:s, s:s, s:n, s:i}}", "error", "message", refusal.message, "type",
                          type, "param", "code", (int)refusal.status));
}
