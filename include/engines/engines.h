/* All that is known of how each engine is started. Lists are comma-separated. A list of settings
 * holds flags, and the names of variables. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "observe/restorer.h"

struct command;

enum host_syntax {
    HOST_NAME,
    HOST_IP_OR_ANY, /* what is not an IP address means every interface */
    HOST_URL,       /* [SCHEME://]HOST[:PORT][/PATH], so it has the port too */
};

struct reporting_flag {
    const char *flag;
    const char *unless;       /* the settings that forbid it */
    const char *unless_named; /* and what, in the model's name, does */
    bool spans_give_the_same;
    undo_function *undo; /* takes what it adds out of a reply again */
};

struct span_export {
    const char *words;     /* space-separated; %s is the intake's URL */
    const char *help_has;  /* what --help shows if the version accepts them */
    const char *own;       /* the settings by which the user has taken charge of tracing */
    const char *unless;    /* the settings under which asking for spans breaks the engine */
    const char *variables; /* NAME=VALUE; each is set unless the user has */
    /* A route that sets how much is traced, the name in its query, and the variable for that. */
    const char *level_path, *level_name, *level_variable;
    bool uses_python_sdk; /* an optional package, which speaks gRPC too */
};

struct engine {
    const char *name;
    const char *spellings; /* each a program or "-m MODULE", then any subcommand */

    const char *host_flags; /* of these and the next, the first is the one that is written */
    const char *port_flags;
    const char *host_variable;
    const char *port_variable;
    const char *default_host;
    const char *default_port; /* NULL if it differs between versions, whose --help gives it */
    enum host_syntax host_syntax;
    const char *follower_flag; /* another server's host, which defaults to this one's */
    const char *config_flag;
    const char *ini_file; /* under /etc and the user's configuration folder, read unasked */
    bool picks_recipe;    /* given only a model, it chooses its own flags, which --dry-run prints */
    const char *tls;
    const char *immovable; /* settings under which its address is not just one HTTP server's */
    /* Optional: the same for what depends on values. Returns words for it, or NULL. */
    const char *(*find_immovable)(const struct command *command);
    bool abbreviates;   /* takes the start of a flag for the flag */
    bool is_dual_stack; /* 0.0.0.0 takes IPv6 too */
    bool checks_host_on_loopback;
    bool is_on_uvicorn; /* which takes a caller's address from X-Forwarded-For, if it trusts us */

    const char *ready_path;
    const char *help_flags; /* tried in turn */
    struct reporting_flag reporting[MAX_UNDO_FUNCTIONS];
    struct span_export spans;
    bool streams_need_usage;  /* a stream has its counts only if the request asks for them */
    bool moves_fingerprint;   /* from a stream's finishes to its usage event, if it has one */
    const char *forces_usage; /* the flag with which every stream has them */
};

extern const struct engine engines[];
extern const size_t engine_count;
/* Stands for any other command. */
extern const struct engine unknown_engine;
