#include "message.h"

#include <ctype.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "arguments.h"

struct text message_text(const json_t *message, const char *key)
{
    json_t *string = json_object_get(message, key);
    return (struct text){json_string_value(string), json_string_length(string)};
}

bool message_is_reply(const json_t *message)
{
    return text_is(message_text(message, "role"), "assistant");
}

static json_t *parse(const char *captured)
{
    return captured ? json_loads(captured, JSON_ALLOW_NUL, NULL) : NULL;
}

static bool part_is(const json_t *part, const char *type)
{
    return text_is(message_text(part, "type"), type);
}

static void copy_member(json_t *to, const json_t *from, const char *key)
{
    if (json_object_get(from, key))
        json_object_set(to, key, json_object_get(from, key));
}

static json_t *readable_arguments(const json_t *part)
{
    struct buf readable = BUF(GIB);
    arguments_write_readable(&readable, message_text(part, "arguments"));
    json_t *string = readable.error ? NULL : json_stringn(buf_text(&readable).data, readable.len);
    buf_fini(&readable);
    return string ? string : json_incref(json_object_get(part, "arguments"));
}

static void add_tool_call(json_t *message, json_t *part)
{
    if (!json_object_get(message, "tool_calls"))
        json_object_set_new(message, "tool_calls", json_array());
    json_array_append_new(json_object_get(message, "tool_calls"),
                          json_pack("{sO? ss s{sO? so?}}", "id", json_object_get(part, "id"),
                                    "type", "function", "function", "name",
                                    json_object_get(part, "name"), "arguments",
                                    readable_arguments(part)));
}

/* Sets `content` to the texts of the parts, joined by newlines. `parts` is set too, unless there
 * are none or there is only a single text. */
static void set_content(json_t *message, json_t *parts)
{
    struct buf content = BUF(GIB);
    json_t *part;
    size_t i;
    json_array_foreach(parts, i, part) {
        struct text text = message_text(part, "content");
        if (content.len && text.len)
            buf_putc(&content, '\n');
        buf_add(&content, text);
    }
    json_object_set_new(message, "content", json_stringn(buf_text(&content).data, content.len));
    bool is_single_text = json_array_size(parts) == 1 && part_is(json_array_get(parts, 0), "text");
    if (json_array_size(parts) && !is_single_text)
        json_object_set(message, "parts", parts);
    buf_fini(&content);
}

static json_t *new_message(struct text role, json_t *parts)
{
    json_t *message = json_pack("{ss%}", "role", role.data, role.len);
    json_t *shown = json_array();
    json_t *part;
    size_t i, unplaced_calls = 0;
    json_array_foreach(parts, i, part) {
        if (part_is(part, "tool_call_response"))
            continue;
        copy_member(message, part, "truncated");
        if (part_is(part, "reasoning")) {
            json_object_set(message, "reasoning", json_object_get(part, "content"));
        } else if (part_is(part, "tool_call")) {
            add_tool_call(message, part);
            unplaced_calls++;
        } else {
            /* Calls usually come last. Only those that do not are given a place among the parts. */
            for (; unplaced_calls; unplaced_calls--)
                json_array_append_new(shown, json_pack("{ss}", "type", "tool_call"));
            json_array_append(shown, part);
        }
    }
    set_content(message, shown);
    json_decref(shown);
    return message;
}

/* The name of the tool that a result answers. A result with no id, as in Ollama's API, answers the
 * call at the same position. */
static json_t *name_of_call(const json_t *reply, const json_t *id, size_t position)
{
    json_t *call;
    size_t i;
    json_array_foreach(json_object_get(reply, "tool_calls"), i, call) {
        if (json_is_string(id) ? json_equal(id, json_object_get(call, "id")) : i == position)
            return json_object_get(json_object_get(call, "function"), "name");
    }
    return NULL;
}

struct input_reader {
    json_t *messages;
    json_t *reply;  /* the latest assistant message */
    size_t results; /* the number of tool results since that reply */
};

/* Adds a message for each tool result among the parts, and returns their number. Anthropic's API
 * packs several into one user message. */
static size_t add_tool_results(struct input_reader *input, json_t *parts)
{
    size_t i, count = 0;
    json_t *part;
    json_array_foreach(parts, i, part) {
        if (!part_is(part, "tool_call_response"))
            continue;
        json_t *id = json_object_get(part, "id");
        json_t *result = json_pack("{ss sO sO? sO*}", "role", "tool", "content",
                                   json_object_get(part, "response"), "tool_call_id", id, "name",
                                   name_of_call(input->reply, id, input->results++));
        copy_member(result, part, "truncated");
        json_array_append_new(input->messages, result);
        count++;
    }
    return count;
}

json_t *message_list_of_input(const struct content *content)
{
    struct input_reader input = {.messages = json_array()};
    json_t *system = parse(content->system_instructions), *sources = parse(content->input_messages);
    json_t *source;
    size_t i;
    if (system)
        json_array_append_new(input.messages, new_message(TEXT("system"), system));
    json_array_foreach(sources, i, source) {
        json_t *parts = json_object_get(source, "parts");
        /* The Responses API sends one reply back as several items. */
        while (message_is_reply(source) && message_is_reply(json_array_get(sources, i + 1)))
            json_array_extend(parts, json_object_get(json_array_get(sources, ++i), "parts"));
        size_t results = add_tool_results(&input, parts);
        if (results && results == json_array_size(parts))
            continue;
        json_t *message = new_message(message_text(source, "role"), parts);
        if (json_array_append_new(input.messages, message) == 0 && message_is_reply(message))
            input = (struct input_reader){input.messages, message, 0};
    }
    json_decref(system);
    json_decref(sources);
    return input.messages;
}

/* NULL if the model itself ended the choice. */
static const char *why_cut_off(struct text reason, enum outcome outcome)
{
    const struct text limits =
        TEXT("length,limit,max_tokens,max_output_tokens,model_context_window_exceeded,incomplete");
    if (text_list_has(limits, reason))
        return "length";
    if (text_is(reason, "content_filter"))
        return "content_filter";
    if (text_list_has(TEXT("error,abort,failed,cancelled"), reason))
        return outcome == OUTCOME_CANCELLED ? "cancelled" : "error";
    return NULL;
}

json_t *message_of_output(const struct content *content, enum outcome outcome)
{
    json_t *outputs = parse(content->output_messages), *choices = json_array(), *output;
    size_t i;
    json_array_foreach(outputs, i, output) {
        json_t *choice = new_message(TEXT("assistant"), json_object_get(output, "parts"));
        const char *cause = why_cut_off(message_text(output, "finish_reason"), outcome);
        if (cause)
            json_object_set_new(choice, "cut_off", json_string(cause));
        json_array_append_new(choices, choice);
    }
    json_t *reply = json_incref(json_array_get(choices, 0));
    json_array_remove(choices, 0);
    if (json_array_size(choices))
        json_object_set(reply, "other_choices", choices);
    json_decref(choices);
    json_decref(outputs);
    return reply;
}

/* Continues `hash` with the text, leaving out its white space. */
static uint64_t hash_text(uint64_t hash, struct text text)
{
    char block[1024];
    size_t len = 0;
    for (size_t i = 0; i < text.len; i++) {
        if (!isspace((unsigned char)text.data[i]))
            block[len++] = text.data[i];
        if (len == sizeof(block)) {
            hash = XXH3_64bits_withSeed(block, len, hash);
            len = 0;
        }
    }
    return XXH3_64bits_withSeed(block, len, hash);
}

static uint64_t hash_member(uint64_t hash, const json_t *object, const char *key)
{
    return hash_text(hash, message_text(object, key));
}

static uint64_t hash_without_arguments(const json_t *message)
{
    uint64_t hash = hash_member(0, message, "role");
    hash = hash_member(hash, message, "content");
    hash = hash_member(hash, message, "tool_call_id");
    json_t *item;
    size_t i;
    json_array_foreach(json_object_get(message, "parts"), i, item) {
        if (!part_is(item, "text") && !part_is(item, "tool_call"))
            hash = hash_member(hash, item, "type");
    }
    json_array_foreach(json_object_get(message, "tool_calls"), i, item) {
        hash = hash_member(hash, json_object_get(item, "function"), "name");
    }
    return hash;
}

uint64_t message_hash(const json_t *message)
{
    uint64_t hash = hash_without_arguments(message);
    json_t *call;
    size_t i;
    json_array_foreach(json_object_get(message, "tool_calls"), i, call) {
        struct text arguments = message_text(json_object_get(call, "function"), "arguments");
        char *canonical = arguments_canonical(arguments);
        hash = hash_text(hash, canonical ? text_of(canonical) : arguments);
        free(canonical);
    }
    return hash;
}

bool message_may_differ_only_by_cut(const json_t *a, const json_t *b)
{
    bool is_cut = json_object_get(a, "truncated") || json_object_get(b, "truncated");
    return is_cut && hash_without_arguments(a) == hash_without_arguments(b);
}

size_t message_count_instructions(const json_t *messages)
{
    size_t count = 0;
    while (count < json_array_size(messages)) {
        struct text role = message_text(json_array_get(messages, count), "role");
        if (!text_list_has(TEXT("system,developer"), role))
            break;
        count++;
    }
    return count;
}
