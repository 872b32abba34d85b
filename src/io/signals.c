#include "io/signals.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/clock.h"

static bool has_terminal(void)
{
    int fd = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

static bool is_under_nohup(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void signals_block(struct signals *signals, bool is_parent)
{
    *signals =
        (struct signals){.ends_with_terminal = is_parent && has_terminal() && !is_under_nohup()};
    sigemptyset(&signals->set);
    sigaddset(&signals->set, SIGTERM);
    sigaddset(&signals->set, SIGINT);
    sigaddset(&signals->set, SIGHUP);
    sigaddset(&signals->set, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &signals->set, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a request log at the file size limit must not stop traffic */
}

int signals_wait(struct signals *signals, int64_t ns)
{
    if (signals->stopping)
        return -1;
    struct timespec timeout = clock_timespec(ns);
    int received = sigtimedwait(&signals->set, NULL, ns == SIGNALS_FOREVER ? NULL : &timeout);
    signals->stopping = received == SIGTERM || received == SIGINT ||
                        (received == SIGHUP && signals->ends_with_terminal && !has_terminal());
    return received;
}

static void exit_at_once(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_FAILURE);
}

void signals_exit_on_next(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    signal(SIGTERM, exit_at_once);
    signal(SIGINT, exit_at_once);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
}
