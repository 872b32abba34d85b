/* An engine's command line and environment: recognised, read and rewritten, with no I/O. */
#pragma once

#include "base/buf.h"
#include "engines/engine.h"
#include "engines/string_list.h"

struct command {
    const struct engine *engine;
    struct string_list words;
    struct string_list variables;
    size_t program_at; /* of the engine's program or of "-m"; any launcher comes before it */
    size_t flags_at;   /* of the first word that is the engine's to parse */
    /* NAME=VALUE, with a flag's name less its dashes: what the installed engine takes if neither
     * the words nor the environment say. */
    struct string_list defaults;
    struct text config;       /* its configuration file's contents, if the caller has read them */
    struct text model_config; /* the same for the config.json of any folder that it names */
};

/* Both lists end in NULL, and `argv` is not empty. tracecar's own variables are left out. */
void command_init(struct command *command, char *const *argv, char *const *environment);
void command_fini(struct command *command);

/* The value that the last of these flags has, or else the variable's, or else what the engine's
 * files or defaults give. Either may be NULL. */
const char *command_value(const struct command *command, const char *flags, const char *variable);
/* The same for a whole number, which may also be in its configuration file. */
int64_t command_number(const struct command *command, const char *flags, int64_t fallback);
/* The first of these settings that the words, the environment or the file have; absent if none. */
struct text command_find(const struct command *command, const char *settings);
/* Adds a flag or its value: last, but before any "--", which ends the flags. */
void command_add(struct command *command, struct text word);
/* Takes out these flags, with their values. */
void command_remove(struct command *command, const char *flags);
