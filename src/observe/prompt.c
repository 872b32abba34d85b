#include "observe/prompt.h"

/* Of a section's names, the first that is present counts. */
static const struct {
    const char *key;
    enum prompt_section section;
} names[] = {{"model", PROMPT_MODEL},          {"tools", PROMPT_TOOLS},
             {"system", PROMPT_SYSTEM},        {"instructions", PROMPT_SYSTEM},
             {"system_prompt", PROMPT_SYSTEM}, {"messages", PROMPT_MESSAGES},
             {"prompt", PROMPT_MESSAGES},      {"input", PROMPT_MESSAGES},
             {"inputs", PROMPT_MESSAGES},      {"text", PROMPT_MESSAGES},
             {"text_input", PROMPT_MESSAGES},  {"texts", PROMPT_MESSAGES}};

const char *prompt_find_section(struct text key, enum prompt_section *section)
{
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        if (text_is(key, names[i].key)) {
            *section = names[i].section;
            return names[i].key;
        }
    }
    return NULL;
}

void prompt_open(struct prompt_part sections[PROMPT_SECTION_COUNT], struct text body)
{
    struct text values[ARRAY_COUNT(names)];
    struct skim_field fields[ARRAY_COUNT(names)];
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        fields[i] = (struct skim_field){text_of(names[i].key), &values[i]};
    skim_fields(body, fields, ARRAY_COUNT(names));

    memset(sections, 0, PROMPT_SECTION_COUNT * sizeof(*sections));
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        struct prompt_part *part = &sections[names[i].section];
        bool is_whole = names[i].section == PROMPT_SYSTEM || skim_is_string(values[i]);
        if (part->key)
            continue;
        part->key = values[i].data ? names[i].key : NULL;
        part->index = UNKNOWN;
        part->whole = is_whole ? values[i] : NO_TEXT;
        part->items = skim_array(is_whole ? NO_TEXT : values[i]);
    }
}

bool prompt_next_part(struct prompt_part *part)
{
    part->value = part->whole;
    part->whole = NO_TEXT;
    if (part->value.data)
        return true;
    part->index++;
    return skim_next_element(&part->items, &part->value);
}

static struct prompt_piece text_piece(enum prompt_piece_kind kind, struct text value)
{
    bool has_text = skim_is_string(value) && skim_has_content(value);
    return (struct prompt_piece){.kind = has_text ? kind : PIECE_NONE, .value = value};
}

/* OpenAI and Ollama nest the call in `function`; Anthropic and Responses do not. */
static struct prompt_piece tool_call(struct text call)
{
    struct text id, call_id, function, name, arguments, input;
    SKIM_FIELDS(call, SKIM(id), SKIM(call_id), SKIM(function));
    SKIM_FIELDS(function.data ? function : call, SKIM(name), SKIM(arguments), SKIM(input));
    return (struct prompt_piece){PIECE_TOOL_CALL, arguments.data ? arguments : input,
                                 call_id.data ? call_id : id, name};
}

static struct prompt_piece content_piece(struct text part)
{
    struct text type, text, thinking, tool_use_id, content;
    if (!skim_is_object(part) || !SKIM_FIELDS(part, SKIM(type), SKIM(text), SKIM(thinking),
                                              SKIM(tool_use_id), SKIM(content)))
        return text_piece(PIECE_TEXT, part);
    if (text.data)
        return text_piece(PIECE_TEXT, text);
    if (thinking.data)
        return text_piece(PIECE_REASONING, thinking);
    if (skim_string_is(type, "tool_use"))
        return tool_call(part);
    if (skim_string_is(type, "tool_result"))
        return (struct prompt_piece){PIECE_TOOL_RESPONSE, content, tool_use_id, NO_TEXT};
    return (struct prompt_piece){PIECE_MEDIA, part, NO_TEXT, type};
}

struct prompt_piece_cursor prompt_content(struct text content)
{
    return (struct prompt_piece_cursor){.first = text_piece(PIECE_TEXT, content),
                                        .content = skim_array(content),
                                        .calls = skim_array(NO_TEXT)};
}

struct prompt_piece_cursor prompt_message(struct text item)
{
    struct text role, type, content, tool_calls, tool_call_id, call_id, output, images;
    struct text name, reasoning, reasoning_content, thinking;
    SKIM_FIELDS(item, SKIM(role), SKIM(type), SKIM(content), SKIM(tool_calls), SKIM(tool_call_id),
                SKIM(call_id), SKIM(output), SKIM(images), SKIM(name), SKIM(reasoning),
                SKIM(reasoning_content), SKIM(thinking));
    struct prompt_piece_cursor cursor = prompt_content(skim_is_string(item) ? item : NO_TEXT);
    if (skim_is_string(item)) {
        role = TEXT("\"user\"");
    } else if (skim_string_is(type, "function_call") || skim_string_is(type, "custom_tool_call")) {
        role = TEXT("\"assistant\"");
        cursor.first = tool_call(item);
    } else if (skim_string_is(type, "function_call_output") ||
               skim_string_is(type, "custom_tool_call_output")) {
        role = TEXT("\"tool\"");
        cursor.first = (struct prompt_piece){PIECE_TOOL_RESPONSE, output, call_id, NO_TEXT};
    } else if (skim_string_is(role, "tool")) {
        cursor.first = (struct prompt_piece){PIECE_TOOL_RESPONSE, content, tool_call_id, NO_TEXT};
    } else if (!role.data && (skim_string_is(type, "text") || skim_string_is(type, "image"))) {
        role = TEXT("\"user\""); /* LM Studio's input is the parts of one message */
        cursor.first = content.data ? text_piece(PIECE_TEXT, content) : content_piece(item);
    } else if (role.data) {
        cursor = prompt_content(content);
        cursor.images = images;
        cursor.name = name;
        if (!reasoning.data)
            reasoning = thinking.data ? thinking : reasoning_content;
        cursor.reasoning = reasoning;
        cursor.calls = skim_array(tool_calls);
    }
    cursor.role = role;
    return cursor;
}

bool prompt_next_piece(struct prompt_piece_cursor *cursor, struct prompt_piece *piece)
{
    struct text element;
    *piece = cursor->first;
    cursor->first.kind = PIECE_NONE;
    while (!piece->kind && skim_next_element(&cursor->content, &element))
        *piece = content_piece(element);
    if (!piece->kind && skim_has_content(cursor->images)) {
        *piece = (struct prompt_piece){PIECE_MEDIA, cursor->images, NO_TEXT, TEXT("\"image\"")};
        cursor->images = NO_TEXT;
    }
    if (!piece->kind && skim_next_element(&cursor->calls, &element))
        *piece = tool_call(element);
    return piece->kind != PIECE_NONE;
}
