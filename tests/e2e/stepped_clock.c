/* Preloaded into tracecar. The file $STEPPED_CLOCK holds two 64-bit numbers of seconds, which the
 * test may change at any time: the error of the wall clock, and for how long the machine has been
 * suspended. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct clock_shifts {
    _Atomic int64_t error_s, suspended_s;
};

static const struct clock_shifts *shifts;

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("STEPPED_CLOCK");
    if (!path)
        abort();
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    shifts = mmap(NULL, sizeof(*shifts), PROT_READ, MAP_SHARED, fd, 0);
    if (shifts == MAP_FAILED || close(fd) != 0)
        abort();
}

/* It makes the system call itself, since a sanitizer reads the clock before dlsym can be used. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (shifts && clock_id == CLOCK_REALTIME)
        tp->tv_sec += shifts->error_s + shifts->suspended_s;
    if (shifts && clock_id == CLOCK_BOOTTIME)
        tp->tv_sec += shifts->suspended_s;
    return result;
}
