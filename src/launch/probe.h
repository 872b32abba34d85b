/* Asks the installed engine what it can do, by running it. Each run is bounded in time. */
#pragma once

#include "engines/command.h"
#include "keeper.h"
#include "launch/launch.h"

struct probe {
    const struct command *command;
    const struct inherited_state *inherited;
    const struct waiter *waiter;
    bool interrupted; /* tracecar is to stop, so nothing more is run */
};

/* Fills an empty `help`. False, and leaves it empty, if no list of flags could be had. */
bool probe_help(struct probe *probe, struct buf *help);
/* Fills an empty `output` with the flags that the command would choose for itself. */
bool probe_recipe(struct probe *probe, struct buf *output);
/* Whether the engine's Python can set up the export of spans. If not, this logs why. */
bool probe_python_sdk(struct probe *probe);
