#include "request.h"

#include "observe/dialects/dialect.h"
#include "output_type.h"

enum {
    MAX_BATCH_FACTOR =
        1 << 24 /* of prompts and of choices, so that their product cannot overflow */
};

/* Python engines take a number in quotes, and a form has nothing but strings. */
static struct text unquoted(struct text value)
{
    return skim_is_string(value) ? (struct text){value.data + 1, value.len - 2} : value;
}

/* Whether pydantic parses `value` as the boolean `meaning`. A value that it rejects is neither true
 * nor false. */
static bool parses_as(struct text value, bool meaning)
{
    static const char *const words[2][6] = {{"false", "0", "no", "off", "f", "n"},
                                            {"true", "1", "yes", "on", "t", "y"}};
    char decoded[12];
    double number;
    if (skim_number(value, &number))
        return number == meaning;
    if (skim_is_string(value))
        value = (struct text){decoded, skim_decode(value, decoded, sizeof(decoded))};
    for (size_t i = 0; i < ARRAY_COUNT(words[0]); i++) {
        if (text_is_nocase(value, words[meaning][i]))
            return true;
    }
    return false;
}

/* The engines' names for the same settings, at the top level or in an object of parameters. */
struct generation_settings {
    struct text limits[6];
    struct text n;
    struct text temperature;
    struct text top_p;
    struct text top_k;
    struct text seed;
};

#define SETTINGS_FIELDS(settings)                                                            \
    SKIM_AS("max_tokens", (settings).limits[0]), SKIM_AS("n_predict", (settings).limits[1]), \
        SKIM_AS("num_predict", (settings).limits[2]),                                        \
        SKIM_AS("max_new_tokens", (settings).limits[3]),                                     \
        SKIM_AS("max_output_tokens", (settings).limits[4]),                                  \
        SKIM_AS("max_completion_tokens", (settings).limits[5]), SKIM_AS("n", (settings).n),  \
        SKIM_AS("temperature", (settings).temperature), SKIM_AS("top_p", (settings).top_p),  \
        SKIM_AS("top_k", (settings).top_k), SKIM_AS("seed", (settings).seed)

static void apply_settings(struct record *record, const struct generation_settings *settings)
{
    for (size_t i = 0; i < ARRAY_COUNT(settings->limits); i++)
        reading_count(&record->max_tokens, unquoted(settings->limits[i]));
    int64_t n = skim_count(unquoted(settings->n));
    if (n > 0 && n < MAX_BATCH_FACTOR)
        record->choices_per_prompt = n;
    skim_number(unquoted(settings->temperature), &record->temperature);
    skim_number(unquoted(settings->top_p), &record->top_p);
    reading_count(&record->top_k, unquoted(settings->top_k));
    int64_t seed;
    if (text_to_int(unquoted(settings->seed), &seed))
        record->seed = record_keep(record, unquoted(settings->seed));
}

/* A list of numbers is one prompt's tokens; a list of strings or lists is a batch. */
static int64_t count_prompts(struct text prompt)
{
    struct text first = skim_first(prompt);
    if (!skim_is_string(first) && !skim_is_array(first) && !skim_is_object(first))
        return 1;
    size_t count = skim_length(prompt);
    return count < MAX_BATCH_FACTOR ? (int64_t)count : MAX_BATCH_FACTOR;
}

/* A chat is batched only as a list of lists. */
static int64_t count_chats(struct text messages)
{
    bool is_batch = skim_is_array(messages) && skim_is_array(text_trim(text_after(messages, 1)));
    return is_batch ? count_prompts(messages) : 1;
}

/* An engine that refuses a request for its prompt may quote the whole body in its answer. */
static struct text plain_prompt(const struct route *route, struct text messages, struct text prompt)
{
    if (route->type == REQUEST_CHAT) {
        bool is_plain =
            skim_is_array(messages) && skim_is_object(text_trim(text_after(messages, 1)));
        return is_plain ? messages : NO_TEXT;
    }
    bool is_plain = (skim_is_string(prompt) || skim_is_array(prompt)) && skim_has_content(prompt);
    return is_plain ? prompt : NO_TEXT;
}

/* The members by which a request asks for work that comes before its first token. */
struct extra_work_fields {
    struct text grammars[4];
    struct text tool_choice, prompt_logprobs, echo, logprobs;
};

#define EXTRA_WORK_FIELDS(fields)                                                                  \
    SKIM_AS("structured_outputs", (fields).grammars[0]), SKIM_AS("grammar", (fields).grammars[1]), \
        SKIM_AS("regex", (fields).grammars[2]), SKIM_AS("ebnf", (fields).grammars[3]),             \
        SKIM_AS("tool_choice", (fields).tool_choice),                                              \
        SKIM_AS("prompt_logprobs", (fields).prompt_logprobs), SKIM_AS("echo", (fields).echo),      \
        SKIM_AS("logprobs", (fields).logprobs)

static enum extra_work find_extra_work(const struct extra_work_fields *fields,
                                       enum output_type type)
{
    if (fields->prompt_logprobs.data ||
        (skim_is_true(fields->echo) && skim_count(fields->logprobs) != UNKNOWN))
        return EXTRA_WORK_PROMPT_LOGPROBS;
    bool has_grammar = type == OUTPUT_TYPE_JSON || skim_string_is(fields->tool_choice, "required");
    for (size_t i = 0; i < ARRAY_COUNT(fields->grammars); i++)
        has_grammar |= skim_has_content(fields->grammars[i]);
    return has_grammar ? EXTRA_WORK_GRAMMAR : EXTRA_WORK_NONE;
}

bool request_read(struct reading *reading, const struct route *route, struct text body)
{
    struct record *record = reading->record;
    struct generation_settings settings;
    struct extra_work_fields extra;
    struct output_format output;
    struct text model, stream, stream_options, messages, documents, texts, input, inputs, token_ids,
        request_id, keep_alive, prompts[4], nested[3];
    bool is_readable = SKIM_FIELDS(
        body, SKIM(model), SKIM(stream), SKIM(stream_options), SKIM(messages),
        SKIM_AS("prompt", prompts[0]), SKIM_AS("text", prompts[1]),
        SKIM_AS("input_ids", prompts[2]), SKIM_AS("instances", prompts[3]), SKIM(documents),
        SKIM(texts), SKIM(input), SKIM(inputs), SKIM(token_ids), SKIM(request_id), SKIM(keep_alive),
        SKIM_AS("sampling_params", nested[0]), SKIM_AS("parameters", nested[1]),
        SKIM_AS("options", nested[2]), SETTINGS_FIELDS(settings),
        SKIM_AS("response_format", output.response_format),
        SKIM_AS("output_config", output.output_config), SKIM_AS("format", output.format),
        SKIM_AS("json_schema", output.json_schema), EXTRA_WORK_FIELDS(extra));

    char name[MAX_LABEL_BYTES];
    size_t name_len = skim_decode(model, name, sizeof(name));
    if (name_len && !record->model.data)
        record->model = record_keep(record, (struct text){name, name_len});
    if (skim_is_string(request_id)) {
        name_len = skim_decode(request_id, name, sizeof(name));
        reading->own_request_id = record_keep(record, (struct text){name, name_len});
    }
    record->stream = stream.data ? parses_as(stream, true) : route->streams_by_default;
    record->demand.wants_stream = record->stream;
    record->demand.sets_keep_alive = keep_alive.data != NULL;
    int64_t context_tokens = skim_count(skim_member(nested[2], "num_ctx"));
    if (context_tokens > 0 && route->dialect == &ollama_dialect)
        record->demand.context_tokens = context_tokens;
    record->left_usage_unasked = route->has_usage_option && record->stream &&
                                 !parses_as(skim_member(stream_options, "include_usage"), true);
    reading->plain_prompt = plain_prompt(route, messages, prompts[0].data ? prompts[0] : token_ids);
    struct text prompt = NO_TEXT;
    for (size_t i = 0; i < ARRAY_COUNT(prompts) && !prompt.data; i++)
        prompt = prompts[i];
    if (!prompt.data && route->type == REQUEST_EMBEDDINGS)
        prompt = input;
    if (!prompt.data && !skim_is_object(skim_first(inputs))) /* Triton's are tensors */
        prompt = inputs;
    if (route->type == REQUEST_CHAT)
        reading->prompt_count = count_chats(messages);
    else if (route->type == REQUEST_RERANK)
        reading->prompt_count = count_prompts(documents.data ? documents : texts);
    else
        reading->prompt_count = count_prompts(prompt);

    output.text = prompts[1];
    record->output_type = output_type_of(route, &output);
    record->demand.extra_work = find_extra_work(&extra, record->output_type);
    apply_settings(record, &settings);
    for (size_t i = 0; i < ARRAY_COUNT(nested); i++) {
        if (nested[i].data && SKIM_FIELDS(nested[i], SETTINGS_FIELDS(settings)))
            apply_settings(record, &settings);
    }
    return is_readable;
}

/* `old` lies inside `body`. On failure the buffer's error is cleared, so that the request is still
 * sent, unchanged. */
static bool splice(struct buf *body, struct text old, struct text new)
{
    buf_replace(body, old, new);
    bool is_done = !body->error;
    body->error = NO_ERROR;
    return is_done;
}

/* `member` ends in a comma, which an empty object must not get. */
static bool insert_member(struct buf *body, struct text object, struct text member)
{
    object = text_trim(object);
    if (!skim_has_content(object))
        member.len--;
    return splice(body, (struct text){object.data + 1, 0}, member);
}

/* Go matches a key in any letter case, and folds some other letters into ASCII ones. */
static bool may_be_read_as(struct text key, const char *name)
{
    char decoded[64];
    struct text spelling = {decoded, skim_decode(key, decoded, sizeof(decoded))};
    for (size_t i = 0; i < spelling.len; i++) {
        if ((unsigned char)decoded[i] >= 0x80)
            return true;
    }
    return text_is_nocase(spelling, name);
}

/* Sets `found` to the member, or to absent. False if engines could differ on that: `object` is
 * malformed, or has the name twice or in another spelling. `known` is as for request_ask_for_usage.
 */
static bool find_plainly(struct text object, const char *name, struct text known,
                         struct text *found)
{
    struct skim_cursor cursor = skim_object(object);
    *found = NO_TEXT;
    for (struct text key, value = known; skim_reach_member(&cursor, &key); value = known) {
        if (cursor.at == known.data)
            cursor.at += known.len;
        else if (!skim_take(&cursor, &value))
            return false;
        if (!may_be_read_as(key, name))
            continue;
        if (found->data || !skim_string_is(key, name))
            return false;
        *found = value;
    }
    return !cursor.failed;
}

/* Some engines refuse the other spellings of false, and must go on doing so. */
static bool is_plainly_off(struct text flag)
{
    return !flag.data || text_is(flag, "false") || text_is(flag, "null");
}

bool request_ask_for_usage(struct buf *body, struct text known)
{
    struct text options, flag;
    if (!find_plainly(buf_text(body), "stream_options", known, &options))
        return false;
    if (!options.data)
        return insert_member(body, buf_text(body),
                             TEXT("\"stream_options\":{\"include_usage\":true},"));
    if (text_is(options, "null"))
        return splice(body, options, TEXT("{\"include_usage\":true}"));
    if (!find_plainly(options, "include_usage", NO_TEXT, &flag) || !is_plainly_off(flag))
        return false;
    /* With this option, include_usage would change every event instead of adding one. */
    if (!is_plainly_off(skim_member(options, "continuous_usage_stats")))
        return false;
    if (!flag.data)
        return insert_member(body, options, TEXT("\"include_usage\":true,"));
    return splice(body, flag, TEXT("true"));
}
