/* The process between tracecar and a command. Every process that the command starts stays its
 * descendant, and it outlives tracecar, so it can end them all whatever happens to tracecar.
 *
 * It is forked from threads and never execs, so it neither allocates nor takes a lock. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/select.h>

/* The keeper has tracecar's command line, so it may be sent tracecar's signals by mistake. It
 * ignores those, and takes these. */
enum {
    KEEPER_STOP = SIGUSR2, /* sends the command SIGTERM */
    KEEPER_KILL = SIGUSR1, /* kills everything; it is also sent when tracecar dies */
    EXIT_NOT_RUNNABLE = 126,
    EXIT_NOT_FOUND = 127,
};

/* What the command would have been given if tracecar were not in between. */
struct inherited_state {
    fd_set descriptors;
    struct rlimit max_descriptors;
};

struct child_spec {
    const char *path;
    char *const *argv;
    char *const *environment;
    const struct inherited_state *inherited;
    int output_fd;        /* for both outputs, with no input; -1 leaves all three as they are */
    bool discards_errors; /* so `output_fd` gets only standard output */
    /* It gets SIGTERM before the rest of its process group, as it must if it would take a worker's
     * end for a crash. A shell would not pass the signal on. */
    bool stops_its_workers;
};

/* Call it before tracecar changes any of that. */
void keeper_save_inherited(struct inherited_state *inherited);

/* Call it in a new child of `parent`, with every signal blocked. It exits with the command's
 * status, as a shell gives it, once no descendant is left. */
_Noreturn void keeper_run(const struct child_spec *spec, pid_t parent);

/* Kills the caller's children and, if it is a subreaper, theirs, until none is left. */
void keeper_kill_children(void);
