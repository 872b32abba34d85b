/* A command as one line, with every value hidden that could be a credential. No I/O. */
#pragma once

#include "engines/command.h"

/* Starts with how its environment differs from `original`. */
void display_command(struct buf *line, const struct command *command,
                     const struct string_list *original);
