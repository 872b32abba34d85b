#include "request.h"

#include "base/json_edit.h"

enum {
    MAX_MULTIPLE = 1 << 24 /* of prompts and of choices, so that their product cannot overflow */
};

/* Python engines take a number in quotes, and a form has nothing but strings. */
static struct text unquoted(struct text value)
{
    return skim_is_string(value) ? (struct text){value.data + 1, value.len - 2} : value;
}

/* Whether pydantic reads `value` as `meaning`. What it refuses means neither. */
static bool means(struct text value, bool meaning)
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
struct sampling {
    struct text limits[6];
    struct text n;
    struct text temperature;
    struct text top_p;
};

#define SAMPLING_FIELDS(sampling)                                                            \
    SKIM_AS("max_tokens", (sampling).limits[0]), SKIM_AS("n_predict", (sampling).limits[1]), \
        SKIM_AS("num_predict", (sampling).limits[2]),                                        \
        SKIM_AS("max_new_tokens", (sampling).limits[3]),                                     \
        SKIM_AS("max_output_tokens", (sampling).limits[4]),                                  \
        SKIM_AS("max_completion_tokens", (sampling).limits[5]), SKIM_AS("n", (sampling).n),  \
        SKIM_AS("temperature", (sampling).temperature), SKIM_AS("top_p", (sampling).top_p)

static void apply_sampling(struct record *record, const struct sampling *sampling)
{
    for (size_t i = 0; i < ARRAY_COUNT(sampling->limits); i++)
        reading_count(&record->max_tokens, unquoted(sampling->limits[i]));
    int64_t n = skim_count(unquoted(sampling->n));
    if (n > 0 && n < MAX_MULTIPLE)
        record->choices_per_prompt = n;
    skim_number(unquoted(sampling->temperature), &record->temperature);
    skim_number(unquoted(sampling->top_p), &record->top_p);
}

/* A list of numbers is one prompt's tokens; a list of strings or lists is a batch. */
static int64_t count_prompts(struct text prompt)
{
    struct text first = skim_first(prompt);
    if (!skim_is_string(first) && !skim_is_array(first) && !skim_is_object(first))
        return 1;
    size_t count = skim_length(prompt);
    return count < MAX_MULTIPLE ? (int64_t)count : MAX_MULTIPLE;
}

/* A chat is batched only as a list of lists. */
static int64_t count_chats(struct text messages)
{
    bool is_batch = skim_is_array(messages) && skim_is_array(text_trim(text_after(messages, 1)));
    return is_batch ? count_prompts(messages) : 1;
}

bool request_read(struct reading *reading, const struct route *route, struct text body)
{
    struct record *record = reading->record;
    struct sampling sampling;
    struct text model, stream, stream_options, messages, documents, prompts[4], prompt = NO_TEXT,
                                                                                nested[3];
    bool is_readable = SKIM_FIELDS(
        body, SKIM(model), SKIM(stream), SKIM(stream_options), SKIM(messages),
        SKIM_AS("prompt", prompts[0]), SKIM_AS("text", prompts[1]),
        SKIM_AS("input_ids", prompts[2]), SKIM_AS("instances", prompts[3]), SKIM(documents),
        SKIM_AS("sampling_params", nested[0]), SKIM_AS("parameters", nested[1]),
        SKIM_AS("options", nested[2]), SAMPLING_FIELDS(sampling));

    char name[MAX_LABEL_BYTES];
    size_t name_len = skim_decode(model, name, sizeof(name));
    if (name_len && !record->model.data)
        record->model = record_keep(record, (struct text){name, name_len});
    record->stream = stream.data ? means(stream, true) : route->streams_by_default;
    record->left_usage_unasked = route->has_usage_option && record->stream &&
                                 !means(skim_member(stream_options, "include_usage"), true);
    for (size_t i = 0; i < ARRAY_COUNT(prompts) && !prompt.data; i++)
        prompt = prompts[i];
    reading->prompt_count = route->type == REQUEST_CHAT
                                ? count_chats(messages)
                                : count_prompts(route->type == REQUEST_RERANK ? documents : prompt);

    apply_sampling(record, &sampling);
    for (size_t i = 0; i < ARRAY_COUNT(nested); i++) {
        if (nested[i].data && SKIM_FIELDS(nested[i], SAMPLING_FIELDS(sampling)))
            apply_sampling(record, &sampling);
    }
    return is_readable;
}

/* `old` lies inside `body`. A failure does not mark the request, which goes on as it was. */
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
    member.len -= !skim_has_content(object);
    return splice(body, (struct text){object.data + 1, 0}, member);
}

bool request_ask_for_usage(struct buf *body)
{
    struct text options, flag;
    if (!json_edit_find(buf_text(body), "stream_options", &options))
        return false;
    if (!options.data)
        return insert_member(body, buf_text(body),
                             TEXT("\"stream_options\":{\"include_usage\":true},"));
    if (text_is(options, "null"))
        return splice(body, options, TEXT("{\"include_usage\":true}"));
    if (!json_edit_find(options, "include_usage", &flag))
        return false;
    /* Beside include_usage this one would change every event, not add one. */
    if (means(skim_member(options, "continuous_usage_stats"), true))
        return false;
    if (!flag.data)
        return insert_member(body, options, TEXT("\"include_usage\":true,"));
    return (text_is(flag, "null") || means(flag, false)) && splice(body, flag, TEXT("true"));
}
