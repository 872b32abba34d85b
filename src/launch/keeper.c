#include "keeper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "io/clock.h"
#include "io/log.h"

/* How long the engine's workers have to exit, after the engine has exited by itself. */
static const int64_t orphan_grace_ns = 2 * SECOND_NS;
static const int64_t kill_interval_ns = 10 * MILLISECOND_NS;

/* The entries of a folder of /proc that are numbers. opendir would allocate. */
struct proc_listing {
    int fd;
    long at, len;
    _Alignas(struct dirent64) char bytes[4096];
};

static void listing_open(struct proc_listing *listing, const char *path)
{
    *listing = (struct proc_listing){.fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
}

/* False, with the folder closed, after its last entry. */
static bool listing_next(struct proc_listing *listing, int *number)
{
    while (listing->fd >= 0) {
        if (listing->at == listing->len) {
            listing->at = 0;
            listing->len =
                syscall(SYS_getdents64, listing->fd, listing->bytes, sizeof(listing->bytes));
        }
        if (listing->len <= 0) {
            close(listing->fd);
            break;
        }
        const char *entry = listing->bytes + listing->at;
        unsigned short entry_len;
        memcpy(&entry_len, entry + offsetof(struct dirent64, d_reclen), sizeof(entry_len));
        listing->at += entry_len;
        int64_t value;
        if (text_to_int(text_of(entry + offsetof(struct dirent64, d_name)), &value)) {
            *number = (int)value;
            return true;
        }
    }
    return false;
}

void keeper_save_inherited(struct inherited_state *inherited)
{
    struct proc_listing open_now;
    *inherited = (struct inherited_state){0};
    getrlimit(RLIMIT_NOFILE, &inherited->max_descriptors);
    listing_open(&open_now, "/proc/self/fd");
    for (int fd; listing_next(&open_now, &fd);) {
        if (fd < FD_SETSIZE && fd != open_now.fd)
            FD_SET(fd, &inherited->descriptors);
    }
}

static void arrange_descriptors(const struct child_spec *spec)
{
    if (spec->output_fd >= 0) {
        dup2(spec->output_fd, STDOUT_FILENO);
        int nothing = open("/dev/null", O_RDWR);
        dup2(spec->discards_errors && nothing >= 0 ? nothing : spec->output_fd, STDERR_FILENO);
        if (nothing >= 0)
            dup2(nothing, STDIN_FILENO);
    }
    struct proc_listing open_now;
    listing_open(&open_now, "/proc/self/fd");
    for (int fd; listing_next(&open_now, &fd);) {
        if (fd != open_now.fd && (fd >= FD_SETSIZE || !FD_ISSET(fd, &spec->inherited->descriptors)))
            close(fd);
    }
}

static _Noreturn void become_command(const struct child_spec *spec, pid_t keeper)
{
    sigset_t none;
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(EXIT_NOT_RUNNABLE);
    setrlimit(RLIMIT_NOFILE, &spec->inherited->max_descriptors);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(spec->path, spec->argv, spec->environment);
    int cause = errno;
    log_line("cannot run %s: %s", spec->path,
             cause == ENOENT ? "its interpreter is missing" : strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

/* Looks for a child that has exited, without reaping it, so that its id cannot be reused yet. */
static bool peek(idtype_t kind, pid_t pid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(kind, (id_t)pid, info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void signal_children(int signal_number, pid_t spared_group)
{
    struct proc_listing processes;
    siginfo_t info;
    listing_open(&processes, "/proc");
    for (int pid; listing_next(&processes, &pid);) {
        if (peek(P_PID, pid, &info) && getpgid(pid) != spared_group)
            kill(pid, signal_number);
    }
}

/* Whether any child is left. */
static bool reap(void)
{
    pid_t reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return reaped == 0;
}

void keeper_kill_children(void)
{
    struct timespec interval = clock_timespec(kill_interval_ns);
    while (reap()) {
        signal_children(SIGKILL, -1);
        nanosleep(&interval, NULL);
    }
}

/* 0 if none came. A deadline of 0 is none. */
static int next_signal(int64_t deadline_ns)
{
    sigset_t all;
    int64_t left_ns = deadline_ns - clock_now_ns();
    struct timespec left = clock_timespec(left_ns > 0 ? left_ns : 0);
    sigfillset(&all);
    int received = sigtimedwait(&all, NULL, deadline_ns ? &left : NULL);
    return received < 0 && errno == EAGAIN ? 0 : received;
}

static _Noreturn void supervise(pid_t command, bool stops_its_workers)
{
    bool stopping = false, killing = false;
    siginfo_t info;
    while (peek(P_ALL, 0, &info) && info.si_pid != command) {
        if (info.si_pid) {
            waitpid(info.si_pid, NULL, 0);
            continue;
        }
        int received = next_signal(0);
        if (received == KEEPER_KILL) {
            kill(-command, SIGKILL);
            kill(command, SIGKILL);
            killing = true;
        } else if (received == KEEPER_STOP && !stopping) {
            kill(stops_its_workers ? command : -command, SIGTERM);
            stopping = true;
        }
    }

    if (!stopping || stops_its_workers)
        kill(-command, SIGTERM);
    signal_children(SIGTERM, command);
    int64_t deadline_ns = stopping ? 0 : clock_now_ns() + orphan_grace_ns;
    while (!killing && reap()) {
        int received = next_signal(deadline_ns);
        killing = !received || received == KEEPER_KILL;
    }
    keeper_kill_children();
    _exit(info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status);
}

void keeper_run(const struct child_spec *spec, pid_t parent)
{
    /* In a session of its own, the command can read and write the terminal without being stopped
     * for it, and gets no Ctrl-C. The name keeps `killall tracecar` from ending the keeper too. */
    setsid();
    prctl(PR_SET_NAME, "engine-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, KEEPER_KILL);
    if (getppid() != parent)
        _exit(EXIT_NOT_RUNNABLE);
    arrange_descriptors(spec);

    pid_t keeper = getpid(), command = fork();
    if (command == 0)
        become_command(spec, keeper);
    if (command < 0) {
        log_line("cannot start %s: %s", spec->path, strerror(errno));
        _exit(EXIT_NOT_RUNNABLE);
    }
    setpgid(command, command);
    supervise(command, spec->stops_its_workers);
}
