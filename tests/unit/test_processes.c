#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "require.h"
#include "state/processes.h"
#include "unit.h"

/* The test is the keeper, so the time of the children of earlier tests is in `cpu_ns`. */
static struct {
    struct processes *processes;
    int64_t earlier_cpu_ns;
    int reports[2], orders[2];
    pid_t group;
} rig;

static const int64_t work_ns = 100 * MILLISECOND_NS;
/* The kernel rounds user and system time down to 10 ms each. */
static const int64_t rounding_ns = 20 * MILLISECOND_NS;

static int set_up(void **state UNUSED)
{
    REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && pipe(rig.reports) == 0 &&
            pipe(rig.orders) == 0);
    rig.group = 0;
    rig.processes = processes_new(getpid());
    rig.earlier_cpu_ns = processes_read(rig.processes).usage.cpu_ns;
    return 0;
}

static int tear_down(void **state UNUSED)
{
    if (rig.group)
        kill(-rig.group, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    for (int end = 0; end < 2; end++) {
        close(rig.reports[end]);
        close(rig.orders[end]);
    }
    processes_free(rig.processes);
    return 0;
}

static struct process_reading take_reading(void)
{
    struct process_reading reading = processes_read(rig.processes);
    reading.usage.cpu_ns -= rig.earlier_cpu_ns;
    return reading;
}

static void send_on(const int ends[2], int64_t value)
{
    REQUIRE(write(ends[1], &value, sizeof(value)) == sizeof(value));
}

static int64_t receive_on(const int ends[2])
{
    int64_t value;
    REQUIRE(read(ends[0], &value, sizeof(value)) == sizeof(value));
    return value;
}

static _Noreturn void *sleep_forever(void *unused UNUSED)
{
    for (;;)
        pause();
}

static pid_t start(const char *name, void *(*body)(void *))
{
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        alarm(60); /* in case the test dies */
        setpgid(0, rig.group);
        rig.group = getpgrp();
        prctl(PR_SET_NAME, name);
        body(NULL);
        _exit(0);
    }
    setpgid(pid, rig.group);
    if (!rig.group)
        rig.group = pid;
    return pid;
}

static pid_t start_and_await(const char *name, void *(*body)(void *))
{
    pid_t pid = start(name, body);
    receive_on(rig.reports);
    return pid;
}

static void signal_and_await(pid_t pid, int signal_number, int options)
{
    siginfo_t info;
    assert_int_equal(kill(pid, signal_number), 0);
    assert_int_equal(waitid(P_PID, pid, &info, options), 0);
}

static void *work(void *unused UNUSED)
{
    int64_t until_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + work_ns;
    while (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
        continue;
    return NULL;
}

static void *idle(void *unused UNUSED)
{
    send_on(rig.reports, getpid());
    return sleep_forever(NULL);
}

static void *work_then_idle(void *unused UNUSED)
{
    work(NULL);
    return idle(NULL);
}

static pthread_t start_thread(void *(*body)(void *))
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, NULL) == 0);
    return thread;
}

static void assert_cpu_is(int64_t cpu_ns, int64_t expected_ns)
{
    assert_in_range(cpu_ns, expected_ns - 2 * rounding_ns, expected_ns + work_ns - 2 * rounding_ns);
}

TEST(a_stopped_worker_is_told_from_a_stopped_helper)
{
    pid_t worker = start_and_await("a) T (b", work_then_idle);
    pid_t helper = start_and_await("helper", idle);
    struct process_reading reading = take_reading();
    assert_int_equal(reading.usage.processes, 2);
    assert_int_equal(reading.usage.stopped, 0);
    assert_cpu_is(reading.usage.cpu_ns, work_ns);

    signal_and_await(helper, SIGSTOP, WSTOPPED);
    reading = take_reading();
    assert_int_equal(reading.usage.stopped, 1);
    assert_false(reading.is_busiest_stopped);

    signal_and_await(worker, SIGSTOP, WSTOPPED);
    reading = take_reading();
    assert_int_equal(reading.usage.stopped, 2);
    assert_true(reading.is_busiest_stopped);

    signal_and_await(worker, SIGCONT, WCONTINUED);
    assert_false(take_reading().is_busiest_stopped);
}

TEST(an_exit_is_counted_once_and_its_cpu_time_stays)
{
    pid_t worker = start_and_await("a) Z (b\n)", work_then_idle);
    struct process_reading before = take_reading();
    assert_string_equal(before.last_exit, "");

    signal_and_await(worker, SIGKILL, WEXITED | WNOWAIT);
    for (int round = 0; round < 3; round++) {
        struct process_reading reading = take_reading();
        assert_int_equal(reading.usage.processes, 0);
        assert_int_equal(reading.usage.exits, 1);
        assert_string_equal(reading.last_exit, "a) Z (b\n)");
        assert_true(reading.usage.cpu_ns >= before.usage.cpu_ns);
        assert_cpu_is(reading.usage.cpu_ns, work_ns);
        assert_true(reading.usage.cpu_wait_ns >= before.usage.cpu_wait_ns);
        if (round == 1)
            assert_int_equal(waitpid(worker, NULL, 0), worker);
    }
}

static void *run_a_compiler(void *unused UNUSED)
{
    waitpid(start("compiler", work), NULL, 0);
    pthread_join(start_thread(work), NULL);
    return idle(NULL);
}

TEST(processes_and_threads_that_live_between_two_readings_count_in_the_cpu_time)
{
    start_and_await("engine", run_a_compiler);
    struct process_reading reading = take_reading();
    assert_cpu_is(reading.usage.cpu_ns, 2 * work_ns);
    assert_int_equal(reading.usage.exits, 0);
}

static void *lose_a_worker(void *unused UNUSED)
{
    signal(SIGCHLD, SIG_IGN);
    start("worker", work_then_idle);
    wait(NULL);
    send_on(rig.reports, 0);
    receive_on(rig.orders);
    return work_then_idle(NULL);
}

TEST(cpu_time_goes_on_rising_after_a_child_that_nobody_waits_for)
{
    start("engine", lose_a_worker);
    pid_t worker = (pid_t)receive_on(rig.reports);
    assert_int_equal(take_reading().usage.processes, 2);
    kill(worker, SIGKILL);
    receive_on(rig.reports);
    assert_cpu_is(take_reading().usage.cpu_ns, work_ns);
    send_on(rig.orders, 0);
    receive_on(rig.reports);
    assert_cpu_is(take_reading().usage.cpu_ns, 2 * work_ns);
}

static _Noreturn void *compete(void *unused UNUSED)
{
    for (;;)
        continue;
}

static void *compete_on_one_core(void *unused UNUSED)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof(one), &one) == 0);
    start_thread(compete);
    work(NULL);
    work(NULL);
    return idle(NULL);
}

TEST(two_busy_threads_on_one_core_wait_for_it)
{
    pid_t engine = start_and_await("engine", compete_on_one_core);
    signal_and_await(engine, SIGSTOP, WSTOPPED);
    struct process_reading reading = take_reading();
    /* Each waited while the other ran. Other programs can only add to that. */
    assert_true(reading.usage.cpu_wait_ns >= 3 * work_ns);
    assert_int_equal(take_reading().usage.cpu_wait_ns, reading.usage.cpu_wait_ns);
}

static void *start_a_worker_when_told(void *unused UNUSED)
{
    send_on(rig.reports, 0);
    receive_on(rig.orders);
    start("worker", idle);
    return sleep_forever(NULL);
}

static void *have_many_threads(void *unused UNUSED)
{
    for (int i = 0; i < 400; i++)
        start_thread(i == 300 ? start_a_worker_when_told : sleep_forever);
    return idle(NULL);
}

TEST(the_child_of_one_among_hundreds_of_threads_is_found_within_a_few_readings)
{
    pid_t engine = start_and_await("engine", have_many_threads);
    receive_on(rig.reports);
    assert_int_equal(take_reading().usage.processes, 1);
    send_on(rig.orders, 0);
    receive_on(rig.reports);
    for (int i = 0; i < 10; i++)
        take_reading();
    assert_int_equal(take_reading().usage.processes, 2);

    signal_and_await(engine, SIGKILL, WEXITED);
    struct process_reading reading = take_reading();
    assert_int_equal(reading.usage.processes, 1);
    assert_string_equal(reading.last_exit, "engine");
}

static int report_and_sleep(void *unused UNUSED)
{
    alarm(60);
    send_on(rig.reports, getpid());
    return pause();
}

/* As with vfork, the parent sleeps uninterruptibly until the child ends. */
static void *block(void *unused UNUSED)
{
    static _Alignas(16) char stack[256 * 1024];
    clone(report_and_sleep, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL);
    return idle(NULL);
}

static void *block_a_thread(void *unused UNUSED)
{
    start_thread(block);
    return sleep_forever(NULL);
}

/* Nothing tells a process when another has gone to sleep, so this polls. */
static bool comes_to_wait_for_io(bool expected)
{
    int64_t deadline_ns = clock_now_ns() + 30 * SECOND_NS;
    while (take_reading().waits_for_io != expected) {
        if (clock_now_ns() > deadline_ns)
            return false;
        sched_yield();
    }
    return true;
}

TEST(a_thread_in_uninterruptible_sleep_waits_for_io)
{
    start("engine", block_a_thread);
    pid_t child = (pid_t)receive_on(rig.reports);
    assert_true(comes_to_wait_for_io(true));
    for (int i = 0; i < 3; i++)
        assert_true(take_reading().waits_for_io);
    kill(child, SIGKILL);
    receive_on(rig.reports);
    assert_true(comes_to_wait_for_io(false));
}

TEST(a_lack_of_descriptors_is_not_taken_for_an_exit)
{
    struct rlimit usual;
    start_and_await("engine", idle);
    take_reading();
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    struct process_reading reading = processes_read(rig.processes);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_memory_equal(&reading.usage, &process_usage_unknown, sizeof(reading.usage));

    reading = take_reading();
    assert_int_equal(reading.usage.processes, 1);
    assert_int_equal(reading.usage.exits, 0);
}

static void *keep_a_worker(void *unused UNUSED)
{
    waitpid(start("worker", idle), NULL, 0);
    return NULL;
}

TEST(only_descendants_count_and_the_keeper_may_have_gone)
{
    start_and_await("stranger", work_then_idle);
    pid_t keeper = start("keeper", keep_a_worker);
    pid_t worker = (pid_t)receive_on(rig.reports);
    struct processes *processes = processes_new(keeper);
    struct process_reading before = processes_read(processes);
    assert_int_equal(before.usage.processes, 1);
    assert_true(before.usage.cpu_ns < work_ns / 2);

    kill(worker, SIGKILL);
    assert_int_equal(waitpid(keeper, NULL, 0), keeper);
    struct process_reading after = processes_read(processes);
    assert_int_equal(after.usage.processes, 0);
    assert_string_equal(after.last_exit, "worker");
    assert_int_equal(after.usage.oom_kills == UNKNOWN, before.usage.oom_kills == UNKNOWN);
    processes_free(processes);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_stopped_worker_is_told_from_a_stopped_helper),
        RIGGED(an_exit_is_counted_once_and_its_cpu_time_stays),
        RIGGED(processes_and_threads_that_live_between_two_readings_count_in_the_cpu_time),
        RIGGED(cpu_time_goes_on_rising_after_a_child_that_nobody_waits_for),
        RIGGED(two_busy_threads_on_one_core_wait_for_it),
        RIGGED(the_child_of_one_among_hundreds_of_threads_is_found_within_a_few_readings),
        RIGGED(a_thread_in_uninterruptible_sleep_waits_for_io),
        RIGGED(a_lack_of_descriptors_is_not_taken_for_an_exit),
        RIGGED(only_descendants_count_and_the_keeper_may_have_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
