/* Asks the installed engine what it can do, by running it. Each run is bounded in time. */
#pragma once

#include "engines/command.h"
#include "keeper.h"
#include "launch/launch.h"

/* What is installed, for an engine in Python, whose answers are slow and so are kept. It starts
 * zeroed, and its owner frees `help_question`. */
struct installation {
    bool was_sought;
    bool is_known;
    uint8_t hash[32];
    struct buf help_question; /* see probe_cache.h */
};

struct probe {
    const struct command *command;
    const struct inherited_state *inherited;
    struct installation *installation;
    const struct waiter *waiter;
    bool interrupted; /* tracecar is to stop, so nothing more is run */
};

/* Fills an empty `help`. False, and leaves it empty, if no list of flags could be had. */
bool probe_help(struct probe *probe, struct buf *help);
/* Has the next start ask for the help again. */
void probe_forget_help(const struct installation *installation);
/* Fills an empty `output` with the flags that the command would choose for itself. */
bool probe_recipe(struct probe *probe, struct buf *output);
/* Whether the engine's Python can set up the export of spans. If not, this logs why. */
bool probe_python_sdk(struct probe *probe);
