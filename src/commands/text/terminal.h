/* Lines, bars, names and colours for a terminal. */
#pragma once

#include <stdio.h>

#include "io/screen.h"

/* Appends a bar that fills `share` of `width` columns. */
void terminal_add_bar(struct buf *line, double share, int width);
/* Prints the line without its trailing spaces, and frees its contents. */
void terminal_print_line(struct buf *line);

/* A name comes from a client, so its control characters are shown as '?'. Returns its width in
 * columns. If `out` is NULL, it is only measured. */
int terminal_show_name(struct text name, FILE *out);
/* Prints a paragraph in the same way, wrapped at SCREEN_COLUMNS. The cursor must already be at
 * column `indent`. */
void terminal_print_wrapped(struct text text, int indent);

/* The same from the start of a line, in a style. */
void terminal_print_styled(struct text text, enum style style);
/* Appends a name as terminal_show_name prints it. */
void terminal_add_name(struct buf *out, struct text name);
/* Prints each line as a paragraph with a hanging indent, and frees the contents. */
void terminal_print_paragraphs(struct buf *lines);
/* terminal_print_line for the first line of a table. */
void terminal_print_heading(struct buf *line);
/* The room for a table: SCREEN_COLUMNS, or more on a wider terminal. */
int terminal_columns(void);

/* What to print on standard output to start a style; empty where there must be no colour. */
const char *terminal_style(enum style style);
