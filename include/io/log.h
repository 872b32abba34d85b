/* Lines for the operator, on standard error. */
#pragma once

#include "io/screen.h"

/* Any thread. Control characters become '?', so quoted text cannot forge a line. A line is cut at
 * the size that a pipe takes in one piece, and on a terminal it is wrapped. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The same for "LABEL: TEXT". On a terminal the label has the style. */
void log_notice(enum style style, const char *label, struct text text);
/* On a terminal the command gets a line of its own. It is never broken, so that it can be pasted.
 */
void log_command(const char *label, struct text command);

/* For a program that serves. From now on a thread writes the lines, so that no caller waits for a
 * full pipe or a stuck disk. Lines that find its queue full are dropped, and counted in a later
 * line. */
void log_start_writer(void);
/* Waits for the queued lines to be written, but for a second at most. */
void log_flush(void);
