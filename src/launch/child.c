#include "child.h"

#include <errno.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/log.h"

/* A process that is stuck in a driver outlasts SIGKILL, and is left to the keeper. */
static const int64_t kill_patience_ns = 5 * SECOND_NS;
static const int64_t poll_ns = 5 * MILLISECOND_NS;

static int check_program(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return EXIT_NOT_FOUND;
    return S_ISREG(file.st_mode) && access(path, X_OK) == 0 ? 0 : EXIT_NOT_RUNNABLE;
}

int child_find_program(const char *name, const struct string_list *variables, char path[PATH_MAX])
{
    if (strchr(name, '/')) {
        snprintf(path, PATH_MAX, "%s", name);
        return check_program(path);
    }
    const char *search_path = string_list_lookup(variables, TEXT("PATH"));
    int status = EXIT_NOT_FOUND;
    for (struct text rest = text_of(search_path ? search_path : "/usr/local/bin:/usr/bin:/bin");
         rest.data && status;) {
        struct text folder = text_split(&rest, ':');
        if (!folder.len)
            folder = TEXT(".");
        snprintf(path, PATH_MAX, "%.*s/%s", (int)folder.len, folder.data, name);
        int found = check_program(path);
        status = found == EXIT_NOT_FOUND ? status : found;
    }
    return status;
}

bool child_start(struct child *child, const struct child_spec *spec)
{
    sigset_t all, before;
    pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, no status would be kept */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pid_t keeper = fork();
    if (keeper == 0)
        keeper_run(spec, parent);
    if (keeper < 0)
        log_line("cannot start %s: %s", spec->path, strerror(errno));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *child = (struct child){keeper > 0 ? keeper : 0, EXIT_NOT_RUNNABLE};
    return keeper > 0;
}

bool child_has_ended(struct child *child)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended != child->keeper)
            continue;
        *child =
            (struct child){0, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)};
        if (WIFSIGNALED(status))
            keeper_kill_children(); /* the keeper itself was killed, and they are now ours */
    }
    return !child->keeper;
}

static bool ends_after(struct child *child, int signal_number, int64_t patience_ns)
{
    struct timespec interval = clock_timespec(poll_ns);
    int64_t deadline_ns = clock_now_ns() + patience_ns;
    if (child->keeper)
        kill(child->keeper, signal_number);
    while (!child_has_ended(child) && clock_now_ns() < deadline_ns)
        nanosleep(&interval, NULL);
    return !child->keeper;
}

bool child_stop(struct child *child, int64_t grace_ns)
{
    if (ends_after(child, KEEPER_STOP, grace_ns))
        return true;
    ends_after(child, KEEPER_KILL, kill_patience_ns);
    return false;
}
