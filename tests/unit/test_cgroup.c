#include <ftw.h>
#include <limits.h>
#include <stdio.h>

#include "io/paths.h"
#include "state/cgroup.h"
#include "unit.h"

enum {
    PID = 7
};

static char root[64];
static struct cgroup *cgroup;

static const char v2_mounts[] =
    "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /cg rw,nosuid shared:4 master:2 - cgroup2 cgroup2 rw,nsdelegate\n";
static const char mixed_mounts[] =
    "31 22 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 22 0:28 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 22 0:29 / /cg/memory rw - cgroup cgroup rw,memory\n"
    "34 22 0:30 / /cg/freezer rw - cgroup cgroup rw,freezer\n"
    "35 22 0:31 / /cg/unified rw - cgroup2 cgroup2 rw\n";

static int set_up(void **state UNUSED)
{
    strcpy(root, P_tmpdir "/tracecar-cgroup-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_file(const char *path, const struct stat *stat UNUSED, int type UNUSED,
                       struct FTW *walk UNUSED)
{
    return remove(path);
}

static int tear_down(void **state UNUSED)
{
    cgroup_free(cgroup);
    cgroup = NULL;
    return nftw(root, remove_file, 4, FTW_DEPTH);
}

static void put(const char *name, const char *contents)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", root, name);
    paths_make_parents(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(contents, file);
    assert_int_equal(fclose(file), 0);
}

static void start(const char *mounts, const char *membership)
{
    put("proc/self/mountinfo", mounts);
    put("proc/7/cgroup", membership);
    cgroup_free(cgroup);
    cgroup = cgroup_new(root, PID);
}

#define assert_counts(expected_periods, expected_throttled, expected_kills) \
    do {                                                                    \
        struct process_usage usage = {0};                                   \
        cgroup_read(cgroup, PID, &usage);                                   \
        assert_int_equal(usage.periods, expected_periods);                  \
        assert_int_equal(usage.throttled_periods, expected_throttled);      \
        assert_int_equal(usage.oom_kills, expected_kills);                  \
    } while (0)

static bool is_frozen(pid_t pid)
{
    struct process_usage usage;
    cgroup_read(cgroup, 0, &usage);
    return cgroup_is_frozen(cgroup, pid);
}

TEST(v2_counts_from_zero_at_the_tightest_quota)
{
    put("cg/a/cpu.max", "400000 100000\n");
    put("cg/a/cpu.stat", "nr_periods 1\nnr_throttled 1\n");
    put("cg/a/b/cpu.max", "500000 250000\n");
    put("cg/a/b/cpu.stat", "usage_usec 9\nnr_periods 100\nnr_throttled 40\nthrottled_usec 5\n");
    put("cg/a/b/c:d/cpu.max", "max 100000\n");
    put("cg/a/b/c:d/cpu.stat", "nr_periods 0\nnr_throttled 0\n");
    put("cg/a/b/c:d/memory.events", "max 9\noom 5\noom_kill 3\noom_group_kill 0\n");
    start(v2_mounts, "0::/a/b/c:d\n");
    assert_counts(0, 0, 0);

    put("cg/a/b/cpu.stat", "usage_usec 9\nnr_periods 110\nnr_throttled 47\nthrottled_usec 5\n");
    put("cg/a/b/c:d/memory.events", "max 20\noom 9\noom_kill 4\noom_group_kill 0\n");
    assert_counts(10, 7, 1);

    put("cg/a/cpu.max", "100000 100000\n");
    assert_counts(10, 7, 1);
    put("cg/a/cpu.stat", "nr_periods 4\nnr_throttled 2\n");
    assert_counts(13, 8, 1);
}

TEST(v1_controllers_are_read_in_the_mixed_layout)
{
    put("cg/cpu,cpuacct/a/cpu.cfs_quota_us", "50000\n");
    put("cg/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
    put("cg/cpu,cpuacct/a/cpu.stat", "nr_periods 5\nnr_throttled 2\nthrottled_time 77\n");
    put("cg/cpu,cpuacct/a/b/cpu.cfs_quota_us", "-1\n");
    put("cg/cpu,cpuacct/a/b/cpu.cfs_period_us", "100000\n");
    put("cg/memory/m/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n");
    start(mixed_mounts, "5:cpuset:/x\n4:memory:/m\n3:cpu,cpuacct:/a/b\n1:name=systemd:/s\n0::/s\n");
    put("cg/cpu,cpuacct/a/cpu.stat", "nr_periods 25\nnr_throttled 12\nthrottled_time 99\n");
    put("cg/memory/m/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 5\n");
    assert_counts(20, 10, 3);
}

TEST(a_controller_that_v1_lacks_is_read_from_v2)
{
    put("cg/unified/s/memory.events", "oom_kill 0\n");
    start(mixed_mounts, "3:cpu,cpuacct:/\n0::/s\n");
    put("cg/unified/s/memory.events", "oom_kill 1\n");
    assert_counts(UNKNOWN, UNKNOWN, 1);
}

TEST(either_freezer_is_seen_for_each_process)
{
    put("cg/freezer/f/freezer.state", "THAWED\n");
    put("cg/unified/s/cgroup.events", "populated 1\nfrozen 0\n");
    put("proc/8/cgroup", "2:freezer:/\n0::/\n");
    start(mixed_mounts, "2:freezer:/f\n0::/s\n");
    assert_false(is_frozen(PID));

    put("cg/freezer/f/freezer.state", "FROZEN\n");
    assert_true(is_frozen(PID));
    assert_false(cgroup_is_frozen(cgroup, 8));
    assert_false(cgroup_is_frozen(cgroup, 9));

    put("cg/freezer/f/freezer.state", "THAWED\n");
    put("cg/unified/s/cgroup.events", "populated 1\nfrozen 1\n");
    assert_true(is_frozen(PID));
}

TEST(a_v1_container_has_its_own_cgroup_at_the_mount_point)
{
    put("c g/cpu/cpu.cfs_quota_us", "200000\n");
    put("c g/cpu/cpu.cfs_period_us", "100000\n");
    put("c g/cpu/cpu.stat", "nr_periods 0\nnr_throttled 0\n");
    put("c g/memory/inner/memory.oom_control", "oom_kill 0\n");
    start("40 9 0:28 /pod\\134x2d1 /c\\040g/cpu ro master:5 - cgroup cgroup rw,cpuacct,cpu\n"
          "41 9 0:29 /pod\\134x2d1 /c\\040g/memory ro - cgroup cgroup rw,memory\n"
          "42 9 0:29 /pod /elsewhere ro - cgroup cgroup rw,memory\n",
          "4:memory:/pod\\x2d1/inner\n3:cpuacct,cpu:/pod\\x2d1\n");
    put("c g/cpu/cpu.stat", "nr_periods 3\nnr_throttled 2\n");
    put("c g/memory/inner/memory.oom_control", "oom_kill 1\n");
    assert_counts(3, 2, 1);
}

TEST(a_cgroup_namespace_shows_its_own_root_and_nothing_outside)
{
    put("cg/cpu.max", "100000 100000\n");
    put("cg/cpu.stat", "nr_periods 8\nnr_throttled 8\n");
    put("cg/memory.events", "oom_kill 6\n");
    put("other/memory.events", "oom_kill 6\n");
    start(v2_mounts, "0::/\n");
    assert_counts(0, 0, 0);
    start(v2_mounts, "0::/../other\n");
    assert_counts(UNKNOWN, UNKNOWN, UNKNOWN);
    start("30 22 0:26 /../.. /cg rw - cgroup2 cgroup2 rw\n", "0::/\n");
    assert_counts(UNKNOWN, UNKNOWN, UNKNOWN);
}

TEST(the_counters_follow_a_process_that_moves_and_outlast_it)
{
    put("cg/old/memory.events", "oom_kill 1\n");
    put("cg/new/memory.events", "oom_kill 50\n");
    start(v2_mounts, "0::/old\n");
    put("cg/old/memory.events", "oom_kill 2\n");
    put("proc/7/cgroup", "0::/new\n");
    assert_counts(UNKNOWN, UNKNOWN, 1);

    put("cg/new/memory.events", "oom_kill 51\n");
    put("proc/7/cgroup", "");
    assert_counts(UNKNOWN, UNKNOWN, 2);
}

TEST(missing_and_garbled_files_give_unknown_counts)
{
    cgroup = cgroup_new(root, PID);
    assert_counts(UNKNOWN, UNKNOWN, UNKNOWN);
    assert_false(is_frozen(PID));

    put("cg/cpu.max", "5 0\n");
    put("cg/a/cpu.max", "5 10\n");
    put("cg/a/cpu.stat", "nr_periods\nnr_throttled 99999999999999999999\n");
    put("cg/a/memory.events", "oom_kill -4");
    start(v2_mounts, "0::/a\n");
    assert_counts(UNKNOWN, UNKNOWN, UNKNOWN);
    start(" - cgroup2 \n1 2 3 \\ \\0 - cgroup2 x\n\n", ":\n0::/a\n");
    assert_counts(UNKNOWN, UNKNOWN, UNKNOWN);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(v2_counts_from_zero_at_the_tightest_quota),
        RIGGED(v1_controllers_are_read_in_the_mixed_layout),
        RIGGED(a_controller_that_v1_lacks_is_read_from_v2),
        RIGGED(either_freezer_is_seen_for_each_process),
        RIGGED(a_v1_container_has_its_own_cgroup_at_the_mount_point),
        RIGGED(a_cgroup_namespace_shows_its_own_root_and_nothing_outside),
        RIGGED(the_counters_follow_a_process_that_moves_and_outlast_it),
        RIGGED(missing_and_garbled_files_give_unknown_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
