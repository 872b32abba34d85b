#include "cgroup.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel_file.h"

enum hierarchy {
    V1_CPU,
    V1_MEMORY,
    V1_FREEZER,
    UNIFIED, /* cgroup v2, which has the controllers that v1 does not */
    HIERARCHY_COUNT,
};

static const char *const v1_controllers[UNIFIED] = {"cpu", "memory", "freezer"};

struct cgroup_mount {
    char point[PATH_MAX]; /* "" if the hierarchy is not mounted */
    char top[PATH_MAX];   /* the cgroup that appears there; "" for the root */
};

/* The contents of /proc/PID/cgroup. */
struct membership {
    struct kernel_file file;
    size_t len;
};

/* The sum of the rises of a kernel counter. */
struct rise_counter {
    int64_t last; /* UNKNOWN while there is nothing to compare with */
    int64_t total;
};

struct cgroup {
    const char *root;
    struct cgroup_mount mounts[HIERARCHY_COUNT];
    struct membership followed;
    char quota_folder[PATH_MAX];
    struct rise_counter periods, throttled_periods, oom_kills;
    struct membership freezer_checked;
    bool is_frozen;
};

static bool membership_read(struct membership *membership, const char *root, pid_t pid)
{
    membership->len = kernel_file_read(&membership->file, "%s/proc/%d/cgroup", root, pid).len;
    return membership->len > 0;
}

static struct text membership_text(const struct membership *membership)
{
    return (struct text){membership->file.bytes, membership->len};
}

/* Its lines are ID:CONTROLLERS:PATH. Absent if there is none for `hierarchy`. */
static struct text membership_path(const struct membership *membership, enum hierarchy hierarchy)
{
    for (struct text rest = membership_text(membership); rest.len;) {
        struct text line = text_split(&rest, '\n');
        text_split(&line, ':');
        struct text controllers = text_split(&line, ':');
        if (hierarchy == UNIFIED ? !controllers.len
                                 : text_list_has(controllers, text_of(v1_controllers[hierarchy])))
            return text_is(line, "/") ? TEXT("") : line;
    }
    return NO_TEXT;
}

/* What `path` adds to `top`, or absent if it is not within it. The kernel writes a cgroup that is
 * outside the reader's namespace with "/..". */
static struct text path_below(struct text path, const char *top)
{
    if (!path.data || !text_starts_with(path, text_of(top)))
        return NO_TEXT;
    struct text below = text_after(path, strlen(top)), rest = below;
    if (text_split(&rest, '/').len || text_is(text_split(&rest, '/'), ".."))
        return NO_TEXT;
    return below;
}

/* mountinfo writes a space or a backslash as a backslash and three octal digits. */
static void unescape_path(char path[PATH_MAX], struct text field)
{
    size_t len = 0;
    for (size_t i = 0; i < field.len && len < PATH_MAX - 1; i++) {
        const char *at = field.data + i;
        if (at[0] == '\\' && i + 3 < field.len) {
            path[len++] = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
            i += 3;
        } else {
            path[len++] = at[0];
        }
    }
    path[text_is(field, "/") ? 0 : len] = '\0';
}

/* A line is ID PARENT DEVICE TOP POINT ... - TYPE SOURCE OPTIONS. A later mount may hide an earlier
 * one, so the last that shows the followed cgroup is kept. */
static void note_mount(struct cgroup *cgroup, const char *line)
{
    struct text fields = text_of(line), tail = text_of(strstr(line, " - cgroup"));
    if (!tail.data)
        return;
    struct cgroup_mount mount;
    for (int skipped = 0; skipped < 3; skipped++)
        text_split(&fields, ' ');
    unescape_path(mount.top, text_split(&fields, ' '));
    unescape_path(mount.point, text_split(&fields, ' '));
    bool is_v2 = text_starts_with(tail, TEXT(" - cgroup2 "));
    struct text options = text_last_word(text_trim(tail));
    for (enum hierarchy each = 0; each < HIERARCHY_COUNT; each++) {
        bool is_its =
            each == UNIFIED ? is_v2 : text_list_has(options, text_of(v1_controllers[each]));
        if (is_its && path_below(membership_path(&cgroup->followed, each), mount.top).data)
            cgroup->mounts[each] = mount;
    }
}

static void find_mounts(struct cgroup *cgroup)
{
    char path[PATH_MAX], *line = NULL;
    size_t capacity = 0;
    snprintf(path, sizeof(path), "%s/proc/self/mountinfo", cgroup->root);
    FILE *mounts = fopen(path, "re");
    if (!mounts)
        return;
    while (getline(&line, &capacity, mounts) > 0)
        note_mount(cgroup, line);
    free(line);
    fclose(mounts);
}

/* Returns the length of the part of `folder` that is the mount point, or 0 if it is out of sight.
 */
static size_t find_folder(const struct cgroup *cgroup, const struct membership *membership,
                          enum hierarchy hierarchy, char folder[PATH_MAX])
{
    const struct cgroup_mount *mount = &cgroup->mounts[hierarchy];
    struct text below = path_below(membership_path(membership, hierarchy), mount->top);
    if (!mount->point[0] || !below.data)
        return 0;
    int len = snprintf(folder, PATH_MAX, "%s%s%.*s", cgroup->root, mount->point, (int)below.len,
                       below.data);
    return len < PATH_MAX ? (size_t)len - below.len : 0;
}

static enum hierarchy hierarchy_with(const struct cgroup *cgroup, enum hierarchy v1_controller)
{
    return membership_path(&cgroup->followed, v1_controller).data ? v1_controller : UNIFIED;
}

/* For a file whose lines are KEY NUMBER. */
static int64_t number_at_key(struct text lines, const char *key)
{
    while (lines.len) {
        struct text line = text_split(&lines, '\n');
        if (text_is(text_split(&line, ' '), key))
            return kernel_file_next_number(&line);
    }
    return UNKNOWN;
}

static int64_t count_rise(struct rise_counter *counter, int64_t value)
{
    if (value == UNKNOWN)
        return UNKNOWN;
    if (counter->last != UNKNOWN && value > counter->last)
        counter->total += value - counter->last;
    counter->last = value;
    return counter->total;
}

/* In CPUs, or INFINITY. */
static double read_quota(const char *folder, enum hierarchy hierarchy)
{
    struct kernel_file file;
    struct text words = kernel_file_read(&file, "%s/%s", folder,
                                         hierarchy == UNIFIED ? "cpu.max" : "cpu.cfs_quota_us");
    int64_t quota_us = kernel_file_next_number(&words);
    if (quota_us == UNKNOWN)
        return INFINITY;
    if (hierarchy != UNIFIED)
        words = kernel_file_read(&file, "%s/cpu.cfs_period_us", folder);
    int64_t period_us = kernel_file_next_number(&words);
    return period_us > 0 ? (double)quota_us / (double)period_us : INFINITY;
}

/* Of equal quotas the outer one is the tighter, since more processes share it. */
static bool find_tightest_quota(const struct cgroup *cgroup, char tightest[PATH_MAX])
{
    char folder[PATH_MAX];
    enum hierarchy hierarchy = hierarchy_with(cgroup, V1_CPU);
    size_t mount_len = find_folder(cgroup, &cgroup->followed, hierarchy, folder);
    double least = INFINITY;
    while (mount_len) {
        double cpus = read_quota(folder, hierarchy);
        if (cpus <= least) {
            least = cpus;
            memcpy(tightest, folder, strlen(folder) + 1);
        }
        char *slash = strrchr(folder + mount_len, '/');
        if (!slash)
            break;
        *slash = '\0';
    }
    return isfinite(least);
}

/* A quota can be set or changed at any time, so each reading looks for it again. */
static void read_throttling(struct cgroup *cgroup, struct process_usage *usage)
{
    char folder[PATH_MAX];
    struct kernel_file file;
    usage->periods = usage->throttled_periods = UNKNOWN;
    if (!find_tightest_quota(cgroup, folder))
        return;
    if (strcmp(folder, cgroup->quota_folder) != 0) {
        memcpy(cgroup->quota_folder, folder, strlen(folder) + 1);
        cgroup->periods.last = cgroup->throttled_periods.last = UNKNOWN;
    }
    struct text lines = kernel_file_read(&file, "%s/cpu.stat", folder);
    usage->periods = count_rise(&cgroup->periods, number_at_key(lines, "nr_periods"));
    usage->throttled_periods =
        count_rise(&cgroup->throttled_periods, number_at_key(lines, "nr_throttled"));
}

static int64_t read_oom_kills(struct cgroup *cgroup)
{
    char folder[PATH_MAX];
    struct kernel_file file;
    enum hierarchy hierarchy = hierarchy_with(cgroup, V1_MEMORY);
    if (!find_folder(cgroup, &cgroup->followed, hierarchy, folder))
        return UNKNOWN;
    struct text lines = kernel_file_read(
        &file, "%s/%s", folder, hierarchy == UNIFIED ? "memory.events" : "memory.oom_control");
    return count_rise(&cgroup->oom_kills, number_at_key(lines, "oom_kill"));
}

/* Either freezer can be in use in the mixed layout. Both files reflect a frozen ancestor. */
static bool read_freezers(const struct cgroup *cgroup, const struct membership *membership)
{
    char folder[PATH_MAX];
    struct kernel_file file;
    if (find_folder(cgroup, membership, V1_FREEZER, folder)) {
        struct text state = text_trim(kernel_file_read(&file, "%s/freezer.state", folder));
        if (text_is(state, "FROZEN") || text_is(state, "FREEZING"))
            return true;
    }
    if (!find_folder(cgroup, membership, UNIFIED, folder))
        return false;
    return number_at_key(kernel_file_read(&file, "%s/cgroup.events", folder), "frozen") == 1;
}

struct cgroup *cgroup_new(const char *root, pid_t pid)
{
    struct cgroup *cgroup = calloc(1, sizeof(*cgroup));
    if (!cgroup)
        return NULL;
    struct process_usage at_start;
    cgroup->root = root;
    cgroup->oom_kills.last = UNKNOWN;
    membership_read(&cgroup->followed, root, pid);
    find_mounts(cgroup);
    cgroup_read(cgroup, 0, &at_start);
    return cgroup;
}

void cgroup_free(struct cgroup *cgroup)
{
    free(cgroup);
}

void cgroup_read(struct cgroup *cgroup, pid_t pid, struct process_usage *usage)
{
    struct membership now;
    cgroup->freezer_checked.len = 0;
    read_throttling(cgroup, usage);
    usage->oom_kills = read_oom_kills(cgroup);
    if (!pid || !membership_read(&now, cgroup->root, pid))
        return;
    if (text_equals(membership_text(&now), membership_text(&cgroup->followed)))
        return;
    cgroup->followed = now;
    cgroup->oom_kills.last = UNKNOWN;
    read_throttling(cgroup, usage);
    usage->oom_kills = read_oom_kills(cgroup);
}

bool cgroup_is_frozen(struct cgroup *cgroup, pid_t pid)
{
    struct membership now;
    if (!membership_read(&now, cgroup->root, pid))
        return false;
    if (!text_equals(membership_text(&now), membership_text(&cgroup->freezer_checked))) {
        cgroup->freezer_checked = now;
        cgroup->is_frozen = read_freezers(cgroup, &now);
    }
    return cgroup->is_frozen;
}
