/* Text for a person's screen: its colours, its width in columns, and its wrapping. */
#pragma once

#include "base/buf.h"

enum {
    SCREEN_COLUMNS = 80
};

enum style {
    STYLE_PLAIN, /* ends any other */
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* Whether the descriptor is a terminal that understands escape sequences. */
bool screen_is_terminal(int fd);
/* The escape sequence that starts a style. It is empty unless the descriptor is such a terminal and
 * NO_COLOR is unset or empty. */
const char *screen_style(int fd, enum style style);

/* Appends text that may come from a client, with '?' for each control character or stray byte. It
 * stops, and ends in an ellipsis, where it would take more than `max_columns`. Returns the columns
 * that it took. If `out` is NULL, it is only measured. */
int screen_add_text(struct buf *out, struct text text, int max_columns);
/* Appends a paragraph in the same way, from `column` on and without a last line feed. It is broken
 * at spaces to fit SCREEN_COLUMNS, and later lines start at `indent`. A word is never broken, so
 * that a path can be copied, and a figure stays with its unit or flag. */
void screen_add_wrapped(struct buf *out, struct text text, int column, int indent);
