/* The model's output, gathered for --capture-content. Every function accepts a NULL transcript.
 * Values are JSON as the skimmer finds it. */
#pragma once

#include "record/span_group.h"

enum output_kind {
    OUTPUT_TEXT,
    OUTPUT_REASONING,
};

struct tool_call_piece {
    int64_t index; /* UNKNOWN for a call that arrives whole */
    struct text id;
    struct text name;
    struct text arguments;
};

struct transcript;

struct transcript *transcript_new(size_t max_text_bytes, struct allowance *allowance);
void transcript_free(struct transcript *transcript);

void transcript_add(struct transcript *transcript, int64_t choice, enum output_kind kind,
                    struct text value);
/* For formats whose one reply has several texts: what is added next is another part. */
void transcript_end_part(struct transcript *transcript);
/* For the same formats, once for each tool call in turn: it stands after the text so far. A call
 * that is given no place comes last. */
void transcript_place_tool_call(struct transcript *transcript);
/* For engines that may resend the whole text: replaces the text if `value` starts with it. */
void transcript_add_or_replace(struct transcript *transcript, int64_t choice, struct text value);
void transcript_add_tool_call(struct transcript *transcript, int64_t choice,
                              const struct tool_call_piece *piece);

/* Sets the content's output messages: one for each choice, in its position. */
void transcript_write(const struct transcript *transcript, const struct record *record,
                      struct content *content);
