/* A command as one line, with every value hidden that could be a credential. No I/O. */
#pragma once

#include "engines/command.h"

/* Starts with how its environment differs from `original`. */
void display_command(struct buf *line, const struct command *command,
                     const struct string_list *original);
/* Writes the engine's flags and variables as a JSON object, with only the values that may be shown.
 */
void display_settings(struct buf *json, const struct command *command);
