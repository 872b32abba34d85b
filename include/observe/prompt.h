/* Walks the prompt of any dialect's request, in place. Values are JSON as the skimmer finds it. */
#pragma once

#include "base/skim.h"
#include "observe/prompt_section.h"

/* A cursor over a section. Its current part is `value`, whose path in the request is `key[index]`.
 */
struct prompt_part {
    const char *key;
    int64_t index; /* UNKNOWN where the section is no list */
    struct text value;
    struct text whole;
    struct skim_cursor items;
};

enum prompt_piece_kind {
    PIECE_NONE,
    PIECE_TEXT,
    PIECE_REASONING,
    PIECE_TOOL_CALL,
    PIECE_TOOL_RESPONSE, /* its value is a string or a list of parts */
    PIECE_MEDIA,         /* its name is its type */
};

struct prompt_piece {
    enum prompt_piece_kind kind;
    struct text value, id, name;
};

struct prompt_piece_cursor {
    struct text role;            /* absent if the item is not a message */
    struct text name, reasoning; /* if they are members of the message itself */
    struct prompt_piece first;
    struct skim_cursor content, calls;
    struct text images;
};

/* Returns the key as a static string, or NULL if it names no section. */
const char *prompt_find_section(struct text key, enum prompt_section *section);
void prompt_open(struct prompt_part sections[PROMPT_SECTION_COUNT], struct text body);
bool prompt_next_part(struct prompt_part *part);

/* Of a chat message, a Responses item or a bare prompt. */
struct prompt_piece_cursor prompt_message(struct text item);
/* Of a string or a list of parts, such as a system prompt. */
struct prompt_piece_cursor prompt_content(struct text content);
bool prompt_next_piece(struct prompt_piece_cursor *cursor, struct prompt_piece *piece);
