#include "request.h"

#include "ids.h"
#include "options.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_OUTPUT_TOKENS 22

/* The read_* functions return what is wrong with their input, or NULL. */

/* Clients send null for a field that they leave unset. */
static json_t *field(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static bool is_integer_within(const json_t *value, json_int_t min, json_int_t max)
{
    return json_is_integer(value) && json_integer_value(value) >= min &&
           json_integer_value(value) <= max;
}

static void add_string(struct tokens *prompt, const json_t *string)
{
    if (json_is_string(string))
        tokens_add_text(prompt, json_string_value(string), json_string_length(string));
}

static const char *read_messages(struct request *request, const json_t *messages)
{
    if (json_array_size(messages) == 0)
        return "messages must be an array of at least one message";

    struct tokens *prompt = &request->prompts[request->prompt_count++];
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *role = field(json_array_get(messages, i), "role");
        const json_t *content = field(json_array_get(messages, i), "content");
        if (!json_is_string(role))
            return "each message needs a role";
        if (content && !json_is_string(content) && !json_is_array(content))
            return "a message's content must be a string or an array of parts";
        add_string(prompt, role);
        add_string(prompt, content);
        for (size_t part = 0; part < json_array_size(content); part++)
            add_string(prompt, field(json_array_get(content, part), "text"));
    }
    /* With this marker the next turn's history continues prompt and output, and hits the cache. */
    tokens_add_text(prompt, "assistant", strlen("assistant"));
    return NULL;
}

static const char *read_prompt(struct request *request, const json_t *value)
{
    struct tokens *prompt = &request->prompts[request->prompt_count++];
    add_string(prompt, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *id = json_array_get(value, i);
        if (!is_integer_within(id, 0, UINT32_MAX))
            return "token ids must be integers, 0 or above";
        tokens_add_id(prompt, (uint32_t)json_integer_value(id));
    }
    return prompt->count ? NULL : "the prompt is missing or empty: send text or token ids";
}

static const char *read_batch(struct request *request, const json_t *value)
{
    const json_t *first = json_array_get(value, 0);
    if (!json_is_string(first) && !json_is_array(first))
        return read_prompt(request, value);
    if (json_array_size(value) > MAX_CHOICES)
        return "a batch holds at most 128 prompts";

    const char *problem = NULL;
    for (size_t i = 0; !problem && i < json_array_size(value); i++)
        problem = read_prompt(request, json_array_get(value, i));
    return problem;
}

static const char *read_prompts(struct request *request, const json_t *body)
{
    switch (request->route) {
    case ROUTE_CHAT:
        return read_messages(request, field(body, "messages"));
    case ROUTE_COMPLETIONS:
        return read_batch(request, field(body, "prompt"));
    case ROUTE_EMBEDDINGS:
        return read_batch(request, field(body, "input"));
    default:
        if (!json_is_array(field(body, "token_ids")))
            return "token_ids must be an array of integers";
        return read_prompt(request, field(body, "token_ids"));
    }
}

static const char *read_sampling(struct request *request, const json_t *body)
{
    const json_t *sampling =
        request->route == ROUTE_GENERATE ? field(body, "sampling_params") : body;
    const json_t *stream = field(body, "stream");
    const json_t *n = field(sampling, "n");
    const json_t *max_tokens = field(sampling, "max_completion_tokens");
    if (!max_tokens)
        max_tokens = field(sampling, "max_tokens");

    if (sampling && !json_is_object(sampling))
        return "sampling_params must be an object";
    if (stream && !json_is_boolean(stream))
        return "stream must be true or false";
    if (n && (!is_integer_within(n, 1, MAX_CHOICES) ||
              (size_t)json_integer_value(n) * request->prompt_count > MAX_CHOICES))
        return "n must be a positive integer that gives at most 128 choices in all";
    if (max_tokens && !is_integer_within(max_tokens, 1, CONTEXT_TOKENS))
        return "max_tokens must be an integer from 1 to 32768";

    request->stream = json_is_true(stream);
    request->include_usage = json_is_true(field(field(body, "stream_options"), "include_usage"));
    request->n = n ? (size_t)json_integer_value(n) : 1;
    request->output_tokens =
        max_tokens ? (size_t)json_integer_value(max_tokens) : DEFAULT_OUTPUT_TOKENS;
    request->finish_reason = max_tokens ? "length" : "stop";
    return NULL;
}

static const char *read_id(struct request *request, const json_t *body, const char *header_id)
{
    static const char *const prefixes[] = {
        [ROUTE_CHAT] = "chatcmpl-",
        [ROUTE_COMPLETIONS] = "cmpl-",
        [ROUTE_GENERATE] = "",
        [ROUTE_EMBEDDINGS] = "embd-",
    };
    char generated[TRACE_ID_SIZE];
    const char *id = header_id ? header_id : json_string_value(field(body, "request_id"));
    if (!id) {
        ids_random_hex(generated, sizeof(generated));
        id = generated;
    }
    json_t *joined = json_sprintf("%s%s", prefixes[request->route], id);
    request->id = joined ? strdup(json_string_value(joined)) : NULL;
    json_decref(joined);
    return request->id ? NULL : "X-Request-Id must be valid UTF-8";
}

static const char *read_request(struct request *request, const json_t *body, const char *header_id)
{
    if (!json_is_object(body))
        return "the body must be a JSON object";

    const char *problem = read_prompts(request, body);
    if (!problem && request->route != ROUTE_EMBEDDINGS)
        problem = read_sampling(request, body);
    if (problem)
        return problem;

    for (size_t i = 0; i < request->prompt_count; i++) {
        const struct tokens *prompt = &request->prompts[i];
        if (prompt->overflowed || prompt->count + request->output_tokens > CONTEXT_TOKENS)
            return "prompt and output together exceed the context of 32768 tokens";
    }
    return read_id(request, body, header_id);
}

static bool names_another_model(const json_t *body)
{
    const json_t *model = field(body, "model");
    return model && (!json_is_string(model) || strcmp(json_string_value(model), SIM_MODEL) != 0);
}

struct request *request_parse(enum sim_route route, const char *header_id, const char *body,
                              size_t length, struct refusal *refusal)
{
    struct request *request = calloc(1, sizeof(*request));
    if (!request) {
        *refusal = (struct refusal){500, "out of memory"};
        return NULL;
    }
    request->route = route;
    request->n = 1;

    json_t *json = json_loadb(body, length, JSON_ALLOW_NUL, NULL);
    if (names_another_model(json))
        *refusal = (struct refusal){404, "no such model: the only one is \"" SIM_MODEL "\""};
    else
        *refusal = (struct refusal){400, read_request(request, json, header_id)};
    json_decref(json);

    if (refusal->message) {
        request_free(request);
        return NULL;
    }
    return request;
}

void request_free(struct request *request)
{
    for (size_t i = 0; i < request->prompt_count; i++)
        tokens_fini(&request->prompts[i]);
    free(request->id);
    free(request);
}

size_t request_choice_count(const struct request *request)
{
    return request->prompt_count * request->n;
}

size_t request_prompt_tokens(const struct request *request)
{
    size_t total = 0;
    for (size_t i = 0; i < request->prompt_count; i++)
        total += request->prompts[i].count;
    return total;
}
