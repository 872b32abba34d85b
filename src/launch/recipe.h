/* Some commands choose their own flags, but only if they are given nothing except a model. Since
 * tracecar adds flags, it writes out those that the engine would have chosen. */
#pragma once

#include "engines/command.h"

bool recipe_applies(const struct command *command);
/* Replaces the model's name with the flags and variables that the engine has printed. False,
 * changing nothing, if they cannot be read. */
MUST_CHECK bool recipe_write_out(struct command *command, struct text output);
