#include "processes.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cgroup.h"
#include "io/clock.h"
#include "kernel_file.h"

enum {
    MAX_PROCESSES = 512,
    MAX_THREADS = 8192,
    /* How many files may be read for each second since the last reading: once for the active
     * threads, and once more for the others. Threads take turns beyond that. */
    THREAD_FILES_PER_SECOND = 120,
    BUSY_SHARE = 10, /* a tenth */
};

/* From the stat file of a process or a thread. */
struct task_stat {
    char name[16];
    char state;
    int64_t parent;
    int64_t own_ticks;    /* of CPU, with its threads that have ended */
    int64_t reaped_ticks; /* of the descendants that it has waited for */
    int64_t threads;
    int64_t start_ticks; /* tells it from a later process with the same id */
};

struct engine_process {
    pid_t pid;
    struct task_stat stat;
    int64_t listed_threads; /* how many it had when they were last listed */
    bool is_idle;           /* it used no CPU between the last two readings */
    bool is_frozen;
};

struct engine_thread {
    pid_t pid, tid;
    int64_t run_ns, wait_ns;
    uint64_t read_in; /* the number of a reading */
    bool is_active;   /* it had run, was runnable or was blocked when it was last read */
    bool is_blocked;  /* in uninterruptible sleep */
    bool has_ended;
};

struct processes {
    struct cgroup *cgroup;
    struct engine_process keeper;
    uint64_t reading;
    int64_t read_ns;
    int64_t thread_files;
    bool is_incomplete; /* this reading may have missed a process */

    int64_t own_ticks;    /* what each was seen to use */
    int64_t reaped_ticks; /* what parents were seen to collect from their ended children */
    int64_t exited_ticks; /* the part of that which is already in the two counts above */
    int64_t unseen_ticks; /* the rest: used between two readings by a process that then ended */
    int64_t wait_ns;
    bool knows_waits;
    int64_t exits;
    char last_exit[16];

    size_t count, thread_count;
    size_t next_active, next_inactive;
    struct engine_process items[MAX_PROCESSES]; /* each after its ancestors */
    struct engine_thread threads[MAX_THREADS];
};

enum stat_result {
    STAT_READ,
    STAT_GONE,
    STAT_FAILED, /* for want of a descriptor, say, which shows nothing about the task */
};

/* The name may hold any character, so it ends at the last parenthesis. */
static enum stat_result parse_stat(struct text line, struct task_stat *stat)
{
    /* The numbers that proc(5) gives the fields. */
    enum {
        PPID = 4,
        UTIME = 14,
        STIME,
        CUTIME,
        CSTIME,
        NUM_THREADS = 20,
        STARTTIME = 22
    };
    if (!line.data)
        return errno == ENOENT || errno == ESRCH ? STAT_GONE : STAT_FAILED;
    const char *opening = memchr(line.data, '(', line.len);
    const char *closing = memrchr(line.data, ')', line.len);
    if (!opening || !closing || closing < opening)
        return STAT_FAILED;
    struct text rest = text_trim(text_after(line, (size_t)(closing + 1 - line.data)));
    struct text state = text_split(&rest, ' ');
    int64_t fields[STARTTIME + 1];
    for (int field = PPID; field <= STARTTIME; field++)
        fields[field] = kernel_file_next_number(&rest);
    if (fields[STARTTIME] == UNKNOWN)
        return STAT_FAILED;
    *stat = (struct task_stat){
        .state = state.data[0],
        .parent = fields[PPID],
        .own_ticks = fields[UTIME] + fields[STIME],
        .reaped_ticks = fields[CUTIME] + fields[CSTIME],
        .threads = fields[NUM_THREADS],
        .start_ticks = fields[STARTTIME],
    };
    snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(closing - opening - 1), opening + 1);
    return STAT_READ;
}

static enum stat_result read_stat(pid_t pid, struct task_stat *stat)
{
    struct kernel_file file;
    return parse_stat(kernel_file_read(&file, "/proc/%d/stat", pid), stat);
}

/* A process whose main thread has ended is shown as a zombie while its other threads run on. */
static bool is_dead(const struct task_stat *stat)
{
    return (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
}

static struct engine_process *find_process(struct processes *processes, pid_t pid)
{
    for (size_t i = 0; i < processes->count; i++) {
        if (processes->items[i].pid == pid)
            return &processes->items[i];
    }
    return NULL;
}

static void add_process(struct processes *processes, pid_t pid, pid_t parent)
{
    struct task_stat stat;
    enum stat_result result = read_stat(pid, &stat);
    if (result == STAT_FAILED || processes->count == MAX_PROCESSES) {
        processes->is_incomplete = true;
        return;
    }
    if (result == STAT_GONE || is_dead(&stat) || stat.parent != parent)
        return;
    processes->items[processes->count++] = (struct engine_process){.pid = pid, .stat = stat};
    processes->own_ticks += stat.own_ticks;
    processes->reaped_ticks += stat.reaped_ticks;
}

/* The kernel lists the children of each thread, so the host's other processes cost nothing. */
static bool add_children(struct processes *processes, pid_t pid, pid_t tid)
{
    struct kernel_file file;
    struct text children = kernel_file_read(&file, "/proc/%d/task/%d/children", pid, tid);
    if (!children.data)
        return false;
    for (int64_t child; (child = kernel_file_next_number(&children)) != UNKNOWN;) {
        if (!find_process(processes, (pid_t)child))
            add_process(processes, (pid_t)child, pid);
    }
    return true;
}

/* Returns false if the thread is known not to have run since it was last read. */
static bool read_schedstat(struct processes *processes, struct engine_thread *thread)
{
    struct kernel_file file;
    processes->thread_files++;
    struct text words =
        kernel_file_read(&file, "/proc/%d/task/%d/schedstat", thread->pid, thread->tid);
    int64_t run_ns = kernel_file_next_number(&words);
    int64_t wait_ns = kernel_file_next_number(&words);
    /* A kernel that does not keep these statistics may give zeros. */
    if (run_ns <= 0 || wait_ns == UNKNOWN)
        return true;
    bool has_run = run_ns != thread->run_ns;
    bool is_id_reused = run_ns < thread->run_ns || wait_ns < thread->wait_ns;
    processes->wait_ns += is_id_reused ? wait_ns : wait_ns - thread->wait_ns;
    processes->knows_waits = true;
    thread->run_ns = run_ns;
    thread->wait_ns = wait_ns;
    return has_run;
}

/* A sleeping thread has to run before it can block or start a process, so most need only one file.
 */
static void read_thread(struct processes *processes, struct engine_thread *thread)
{
    struct kernel_file file;
    struct task_stat stat;
    thread->read_in = processes->reading;
    bool has_run = read_schedstat(processes, thread);
    if (!has_run && !thread->is_active)
        return;
    processes->thread_files += 2;
    struct text line = kernel_file_read(&file, "/proc/%d/task/%d/stat", thread->pid, thread->tid);
    enum stat_result result = parse_stat(line, &stat);
    thread->has_ended = result == STAT_GONE;
    thread->is_blocked = result == STAT_READ && stat.state == 'D';
    thread->is_active = has_run || result != STAT_READ || stat.state == 'R' || stat.state == 'D';
    if (result == STAT_READ && thread->tid != thread->pid)
        add_children(processes, thread->pid, thread->tid);
}

/* Goes on from `*next`, so that the threads take turns. */
static void read_threads(struct processes *processes, bool active, size_t *next, int64_t max_files)
{
    processes->thread_files = 0;
    for (size_t i = 0; i < processes->thread_count && processes->thread_files < max_files; i++) {
        *next = (*next + 1) % processes->thread_count;
        struct engine_thread *thread = &processes->threads[*next];
        if (thread->is_active == active && thread->read_in != processes->reading)
            read_thread(processes, thread);
    }
}

static bool knows_thread(const struct processes *processes, pid_t pid, pid_t tid)
{
    for (size_t i = 0; i < processes->thread_count; i++) {
        if (processes->threads[i].tid == tid && processes->threads[i].pid == pid)
            return true;
    }
    return false;
}

static void add_threads(struct processes *processes, struct engine_process *process)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/task", process->pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (struct dirent *entry;
         processes->thread_count < MAX_THREADS && (entry = readdir(folder));) {
        int64_t tid;
        if (!text_to_int(text_of(entry->d_name), &tid) ||
            knows_thread(processes, process->pid, (pid_t)tid))
            continue;
        struct engine_thread *thread = &processes->threads[processes->thread_count++];
        *thread = (struct engine_thread){.pid = process->pid, .tid = (pid_t)tid};
        read_thread(processes, thread);
        /* Every thread has run at some time, which does not make it active. */
        thread->is_active = thread->is_blocked;
    }
    closedir(folder);
    process->listed_threads = process->stat.threads;
}

static void drop_ended_threads(struct processes *processes)
{
    size_t kept = 0;
    for (size_t i = 0; i < processes->thread_count; i++) {
        struct engine_thread thread = processes->threads[i];
        if (!thread.has_ended) {
            processes->threads[kept++] = thread;
            continue;
        }
        /* Another may have taken its place, and left their number the same. */
        struct engine_process *process = find_process(processes, thread.pid);
        if (process)
            process->listed_threads = 0;
    }
    processes->thread_count = kept;
}

/* Reads a known process again, and counts the CPU time of the children that it has waited for. */
static enum stat_result update_stat(struct processes *processes, struct engine_process *process)
{
    struct task_stat stat;
    enum stat_result result = read_stat(process->pid, &stat);
    if (result == STAT_FAILED)
        processes->is_incomplete = true;
    if (result != STAT_READ)
        return result;
    /* A process that is being reaped shows no threads and no times. */
    if (stat.start_ticks != process->stat.start_ticks || !stat.threads)
        return STAT_GONE;
    processes->reaped_ticks += stat.reaped_ticks - process->stat.reaped_ticks;
    process->stat = stat;
    return is_dead(&stat) ? STAT_GONE : STAT_READ;
}

static void remove_process(struct processes *processes, size_t index)
{
    struct engine_process *process = &processes->items[index];
    processes->exits++;
    processes->exited_ticks += process->stat.own_ticks + process->stat.reaped_ticks;
    memcpy(processes->last_exit, process->stat.name, sizeof(processes->last_exit));
    for (size_t i = 0; i < processes->thread_count; i++)
        processes->threads[i].has_ended |= processes->threads[i].pid == process->pid;
    memmove(process, process + 1, (--processes->count - index) * sizeof(*process));
}

/* Parents come first. So a child whose time a parent has collected is found gone in the same
 * reading, and that time is not counted twice. */
static void update_known_processes(struct processes *processes)
{
    for (size_t i = 0; i < processes->count;) {
        struct engine_process *process = &processes->items[i];
        int64_t ticks_before = process->stat.own_ticks;
        enum stat_result result = update_stat(processes, process);
        processes->own_ticks += process->stat.own_ticks - ticks_before;
        process->is_idle = process->stat.own_ticks == ticks_before;
        if (result == STAT_GONE)
            remove_process(processes, i);
        else
            i++;
    }
}

static void count_unseen_time(struct processes *processes)
{
    int64_t unseen_ticks = processes->reaped_ticks - processes->exited_ticks;
    if (!processes->is_incomplete && unseen_ticks > processes->unseen_ticks)
        processes->unseen_ticks = unseen_ticks;
}

/* The list grows as children are found, so this reaches every generation. */
static void explore_processes(struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++) {
        struct engine_process *process = &processes->items[i];
        process->is_frozen =
            process->stat.state != 'R' && cgroup_is_frozen(processes->cgroup, process->pid);
        /* The main thread inherits the children of a thread that ends, even while it sleeps. */
        add_children(processes, process->pid, process->pid);
        if (process->listed_threads != process->stat.threads)
            add_threads(processes, process);
    }
}

/* A tracer such as strace stops a working process all the time, for a moment. */
static bool is_stopped(const struct engine_process *process)
{
    char state = process->stat.state;
    return process->is_frozen || state == 'T' || (state == 't' && process->is_idle);
}

static bool waits_for_io(struct processes *processes)
{
    for (size_t i = 0; i < processes->count; i++) {
        if (processes->items[i].stat.state == 'D' && !processes->items[i].is_frozen)
            return true;
    }
    for (size_t i = 0; i < processes->thread_count; i++) {
        const struct engine_thread *thread = &processes->threads[i];
        if (!thread->is_blocked || thread->read_in != processes->reading)
            continue;
        const struct engine_process *process = find_process(processes, thread->pid);
        if (process && !process->is_frozen)
            return true;
    }
    return false;
}

/* NULL if there is none. */
static const struct engine_process *busiest_process(const struct processes *processes)
{
    const struct engine_process *busiest = NULL;
    for (size_t i = 0; i < processes->count; i++) {
        if (!busiest || processes->items[i].stat.own_ticks > busiest->stat.own_ticks)
            busiest = &processes->items[i];
    }
    return busiest;
}

static struct process_reading summarize(struct processes *processes)
{
    struct process_reading reading = {.usage = process_usage_unknown};
    memcpy(reading.last_exit, processes->last_exit, sizeof(reading.last_exit));
    if (processes->is_incomplete)
        return reading;
    const struct engine_process *busiest = busiest_process(processes);
    reading.usage.stopped = 0;
    for (size_t i = 0; i < processes->count; i++) {
        const struct engine_process *process = &processes->items[i];
        reading.usage.stopped += is_stopped(process);
        if (is_stopped(process) && BUSY_SHARE * process->stat.own_ticks >= busiest->stat.own_ticks)
            reading.is_busiest_stopped = true;
    }
    reading.usage.processes = (int64_t)processes->count;
    reading.usage.exits = processes->exits;
    reading.usage.cpu_ns =
        (processes->own_ticks + processes->unseen_ticks) * (SECOND_NS / sysconf(_SC_CLK_TCK));
    if (processes->knows_waits && processes->thread_count < MAX_THREADS)
        reading.usage.cpu_wait_ns = processes->wait_ns;
    reading.waits_for_io = waits_for_io(processes);
    reading.sweep_ns = (int64_t)processes->thread_count * SECOND_NS / THREAD_FILES_PER_SECOND;
    return reading;
}

struct processes *processes_new(pid_t keeper)
{
    struct processes *processes = calloc(1, sizeof(*processes));
    if (!processes)
        return NULL;
    processes->cgroup = cgroup_new("", keeper);
    if (!processes->cgroup) {
        free(processes);
        return NULL;
    }
    struct task_stat stat;
    processes->keeper.pid = keeper;
    processes->keeper.stat.start_ticks =
        read_stat(keeper, &stat) == STAT_READ ? stat.start_ticks : UNKNOWN;
    processes->read_ns = clock_now_ns();
    return processes;
}

void processes_free(struct processes *processes)
{
    if (!processes)
        return;
    cgroup_free(processes->cgroup);
    free(processes);
}

struct process_reading processes_read(struct processes *processes)
{
    int64_t now_ns = clock_now_ns(), seconds = (now_ns - processes->read_ns) / SECOND_NS;
    int64_t max_files = THREAD_FILES_PER_SECOND * (seconds > 1 ? seconds : 1);
    processes->read_ns = now_ns;
    processes->reading++;
    processes->is_incomplete = processes->keeper.stat.start_ticks == UNKNOWN;

    /* What has gone is forgotten first, since its id may be in use again. */
    pid_t keeper = processes->keeper.pid;
    bool has_keeper = update_stat(processes, &processes->keeper) == STAT_READ;
    update_known_processes(processes);
    drop_ended_threads(processes);
    read_threads(processes, true, &processes->next_active, max_files);
    read_threads(processes, false, &processes->next_inactive, max_files);
    drop_ended_threads(processes);
    if (has_keeper && !add_children(processes, keeper, keeper))
        processes->is_incomplete = true;
    explore_processes(processes);
    count_unseen_time(processes);

    struct process_reading reading = summarize(processes);
    /* A command such as `systemd-run --scope` moves the engine out of the keeper's cgroups. */
    const struct engine_process *busiest = busiest_process(processes);
    cgroup_read(processes->cgroup, busiest ? busiest->pid : 0, &reading.usage);
    return reading;
}
