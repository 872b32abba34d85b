/* Preloaded into tracecar. Each of these calls waits at the FIFO of its name in $GATES, if there is
 * one, until the test has opened and closed it. */
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns the real function. */
static void *pass_gate(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", getenv("GATES"), name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (read(fd, path, 1) < 0 || close(fd) != 0))
        abort();
    return dlsym(RTLD_NEXT, name);
}

#define REAL(function) ((__typeof__(&(function)))pass_gate(#function))

/* While a batch of spans is read. */
json_t *json_loadb(const char *buffer, size_t buflen, size_t flags, json_error_t *error)
{
    return REAL(json_loadb)(buffer, buflen, flags, error);
}

/* While a conversation is written. */
int json_dump_callback(const json_t *json, json_dump_callback_t callback, void *data, size_t flags)
{
    return REAL(json_dump_callback)(json, callback, data, flags);
}

/* When a large summary has read enough rows to need its temporary file. */
int mkostemp(char *template, int flags)
{
    return REAL(mkostemp)(template, flags);
}

/* While the metrics are written. */
DIR *opendir(const char *name)
{
    return REAL(opendir)(name);
}

/* In the middle of a turn of the loop. */
ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    return REAL(recv)(fd, buf, n, flags);
}

/* Before the cache diagnosis reads its first prompt. */
int sched_setscheduler(pid_t pid, int policy, const struct sched_param *param)
{
    return REAL(sched_setscheduler)(pid, policy, param);
}

/* For standard error alone, as if that were a file on a disk that is stuck. */
ssize_t write(int fd, const void *buf, size_t n)
{
    if (fd == STDERR_FILENO)
        return REAL(write)(fd, buf, n);
    return ((__typeof__(&write))dlsym(RTLD_NEXT, "write"))(fd, buf, n);
}
