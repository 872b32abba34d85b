/* What the installed engine would choose by itself, read from what it prints and from its files.
 * No I/O. */
#pragma once

#include "engines/command.h"

/* Both add to the command's defaults, and a later one wins. The first finds a line such as
 * "--port PORT  port to listen (default: 9931)". */
void defaults_read_help(struct command *command, struct text help);
/* Of an INI file, the section [*] counts, and over it the lines before any section. */
void defaults_read_ini(struct command *command, struct text file);
/* Whether the version with this help reads the INI file at `path`. */
bool defaults_ini_applies(struct text help, const char *path);

/* Whether the engine would choose its own flags, which any more words would keep it from. */
bool defaults_may_pick_recipe(const struct command *command);
/* Puts the flags and variables that --dry-run has printed in the place of the model's name. False,
 * changing nothing, if they cannot be read. */
MUST_CHECK bool defaults_apply_recipe(struct command *command, struct text output);
