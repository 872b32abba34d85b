/* Works out, before anything listens, where the engine would have been and where it goes. */
#pragma once

#include "child.h"
#include "launch/launch.h"
#include "probe.h"
#include "relocation.h"

enum {
    EXIT_WRONG_USAGE = 2
};

struct launch {
    const struct launch_config *config;
    struct command command;
    char path[PATH_MAX];
    struct buf config_file;
    struct buf model_config;
    struct buf help; /* empty if the engine gave none */
    bool has_asked_for_help;
    struct installation installation;
    struct inherited_state inherited;
    int claim_fd;
    struct listen_place place; /* where the engine would have been; no host if that is not known */
    bool wants_flags;
    bool wants_spans;
    bool wants_follower;
    bool sends_spans;
    bool is_quiet; /* it has been told not to log tracecar's questions */
    struct buf settings;
    struct buf key;
    bool has_answered;
    struct child child;
};

/* Returns 0, or else the status to exit with and the reason in `problem`. */
int plan_make(struct launch *launch, struct launch_plan *plan, struct buf *problem);
/* Fills `launch->help`, unless that has been tried. False if tracecar is to stop. */
bool plan_ask_for_help(struct launch *launch, const struct waiter *waiter);
/* False unless it is a regular file that can be read whole. */
bool plan_read_file(const char *path, struct buf *contents);
