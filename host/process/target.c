#include "process/target.h"

#include "base/map.h"
#include "base/sysfs.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

bool kp_target_update_cpus(struct kp_target *target, struct kp_error *err)
{
    struct kp_cpuset online;
    if (!kp_cpuset_online(&online, err))
        return false;
    if (!target->cpus_given) {
        target->cpus = online;
        return true;
    }

    KP_AUTO_FREE char *choices = kp_cpuset_format(&online);
    KP_CPUSET_EACH (cpu, &target->cpus) {
        if (!kp_cpuset_has(&online, cpu)) {
            kp_fail(err, KP_ERROR_NOT_FOUND, "CPU %d is offline or does not exist", cpu);
            return kp_error_advise(err, "choose among %s", choices);
        }
    }
    if (kp_cpuset_count(&target->cpus) > 0)
        return true;
    kp_fail(err, KP_ERROR_USAGE, "the list of CPUs is empty");
    return kp_error_advise(err, "choose among %s", choices);
}

struct kp_target *kp_target_new(const char *cpus, bool children, struct kp_error *err)
{
    struct kp_target target = {
        .references = 1,
        .cpus_given = cpus != NULL,
        .children = children,
        .since_ticks = kp_procfs_now_ticks(),
        .since_id = kp_procfs_last_id(),
    };
    if ((cpus && !kp_cpuset_parse(&target.cpus, cpus, err)) || !kp_target_update_cpus(&target, err))
        return NULL;
    return kp_memdup(&target, sizeof(target));
}

struct kp_target *kp_target_retain(struct kp_target *target)
{
    target->references++;
    return target;
}

void kp_target_forget_tasks(struct kp_target *target)
{
    KP_VEC_EACH (root, &target->roots)
        kp_fd_close(&root->pidfd);
    KP_VEC_FREE(&target->roots);
    target->supervisor = 0;
    target->held = false;
}

void kp_target_release(struct kp_target *target)
{
    if (--target->references > 0)
        return;
    kp_target_forget_tasks(target);
    KP_VEC_EACH (cgroup, &target->cgroups)
        kp_cgroup_close(cgroup);
    KP_VEC_FREE(&target->cgroups);
    KP_VEC_EACH (path, &target->expected_files)
        free(*path);
    KP_VEC_FREE(&target->expected_files);
    free(target);
}

static bool root_alive(const struct kp_target_root *root)
{
    if (root->pidfd >= 0)
        return poll(&(struct pollfd){.fd = root->pidfd, .events = POLLIN}, 1, 0) <= 0;
    if (!root->tid)
        return true;
    struct kp_task_stat stat;
    if (!kp_procfs_stat(root->tid, &stat))
        return errno == EMFILE;
    return !stat.dead && stat.start_ticks == root->start_ticks;
}

static void add_root(struct kp_target *target, struct kp_target_root root)
{
    target->kind = KP_TARGET_TASKS;
    KP_VEC_PUSH(&target->roots, root);
}

int kp_target_add_process(struct kp_target *target, pid_t pid, struct kp_error *err)
{
    struct kp_target_root root = {.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    int errnum = root.pidfd < 0 ? errno : ESRCH;
    if (root.pidfd >= 0 && root_alive(&root)) {
        add_root(target, root);
        return root.pidfd;
    }
    kp_fd_close(&root.pidfd);

    pid_t process = kp_procfs_process_of(pid);
    if (process && process != pid) {
        kp_fail(err, KP_ERROR_USAGE, "cannot attach to process %d: it is a thread of process %d",
                pid, process);
        kp_error_advise(err, "use -p %d for the process, or -t %d for the thread", process, pid);
    } else {
        kp_fail_errno(err, errnum, "cannot attach to process %d", pid);
    }
    return -1;
}

bool kp_target_add_thread(struct kp_target *target, pid_t tid, struct kp_error *err)
{
    struct kp_task_stat stat = {0};
    pid_t pid = kp_procfs_process_of(tid);
    if (!pid || !kp_procfs_stat(tid, &stat) || stat.dead) {
        int errnum = stat.dead || errno == ENOENT ? ESRCH : errno;
        return kp_fail_errno(err, errnum, "cannot attach to thread %d", tid);
    }
    add_root(target, (struct kp_target_root){pid, tid, -1, stat.start_ticks});
    return true;
}

bool kp_target_add_cgroup(struct kp_target *target, const char *name, struct kp_error *err)
{
    struct kp_cgroup cgroup;
    if (!kp_cgroup_open(&cgroup, name, err))
        return false;
    target->kind = KP_TARGET_CGROUPS;
    KP_VEC_PUSH(&target->cgroups, cgroup);
    return true;
}

bool kp_target_covers_twice(const struct kp_target *target, const struct kp_cgroup *cgroup)
{
    KP_VEC_EACH (other, &target->cgroups) {
        size_t length = strlen(other->path);
        if (strncmp(cgroup->path, other->path, length) == 0 &&
            (cgroup->path[length] == '/' || (cgroup->path[length] == '\0' && other < cgroup)))
            return true;
    }
    return false;
}

void kp_target_add_held(struct kp_target *target, pid_t pid, pid_t supervisor)
{
    add_root(target, (struct kp_target_root){.pid = pid, .pidfd = -1});
    target->supervisor = supervisor;
    target->held = true;
}

bool kp_target_alive(const struct kp_target *target)
{
    KP_VEC_EACH (root, &target->roots) {
        if (root_alive(root))
            return true;
    }
    return false;
}

bool kp_target_is_threads(const struct kp_target *target)
{
    return target->roots.count > 0 && target->roots.items[0].tid;
}

bool kp_target_inherits(const struct kp_target *target)
{
    return target->kind == KP_TARGET_TASKS && (!kp_target_is_threads(target) || target->children);
}

// Adds the children, at any depth, that the `members` have had since the target was made.
static void add_descendants(const struct kp_target *target, const kp_pids *candidates,
                            struct kp_map *members, kp_pids *pids)
{
    struct kp_map parents = {0};
    KP_VEC_EACH (pid, candidates) {
        struct kp_task_stat stat;
        if (kp_procfs_stat(*pid, &stat) &&
            (target->supervisor || stat.start_ticks > target->since_ticks))
            kp_map_put(&parents, (uint64_t)*pid)->number = (uint64_t)stat.parent;
    }
    for (size_t known = 0; known != members->count;) {
        known = members->count;
        for (struct kp_map_entry *child = NULL; (child = kp_map_next(&parents, child));) {
            if (kp_map_find(members, child->number) && !kp_map_find(members, child->key)) {
                kp_map_put(members, child->key);
                KP_VEC_PUSH(pids, (pid_t)child->key);
            }
        }
    }
    kp_map_free(&parents);
}

static bool list_everyone(kp_pids *pids, struct kp_error *err)
{
    return kp_procfs_processes(pids) || kp_fail_errno(err, errno, "cannot list /proc");
}

// Lists at least the processes that have started since the target was made. Ids rise until they
// wrap around, and cannot come full circle in a few ticks, which spares reading of all the others.
static bool list_newcomers(const struct kp_target *target, kp_pids *pids, struct kp_error *err)
{
    const uint64_t few_ticks = 5;
    pid_t last_id = kp_procfs_last_id();
    if (target->supervisor || target->since_id == 0 || last_id < target->since_id ||
        kp_procfs_now_ticks() > target->since_ticks + few_ticks)
        return list_everyone(pids, err);
    for (pid_t id = target->since_id + 1; id <= last_id; id++) {
        if (kp_procfs_process_of(id) == id)
            KP_VEC_PUSH(pids, id);
    }
    return true;
}

static bool list_family(const struct kp_target *target, kp_pids *pids, struct kp_error *err)
{
    struct kp_map members = {0};
    bool has_family = false;
    KP_VEC_EACH (root, &target->roots) {
        if (root_alive(root) && kp_map_put(&members, (uint64_t)root->pid)->number++ == 0)
            KP_VEC_PUSH(pids, root->pid);
        has_family = target->children && !target->held && !root->tid;
    }
    has_family &= target->supervisor || kp_procfs_now_ticks() > target->since_ticks;
    if (target->supervisor)
        kp_map_put(&members, (uint64_t)target->supervisor);

    kp_pids candidates = {0};
    bool listed = !has_family || list_newcomers(target, &candidates, err);
    add_descendants(target, &candidates, &members, pids);
    KP_VEC_FREE(&candidates);
    kp_map_free(&members);
    return listed;
}

bool kp_target_processes(const struct kp_target *target, kp_pids *pids, struct kp_error *err)
{
    if (target->kind == KP_TARGET_MACHINE)
        return list_everyone(pids, err);
    KP_VEC_EACH (cgroup, &target->cgroups)
        kp_cgroup_processes(cgroup, pids);
    return list_family(target, pids, err);
}

bool kp_threads_of(const kp_pids *pids, kp_tasks *threads, struct kp_error *err)
{
    KP_VEC_EACH (pid, pids) {
        kp_pids tids = {0};
        if (!kp_procfs_threads(*pid, &tids) && errno != ENOENT && errno != ESRCH)
            return kp_fail_errno(err, errno, "cannot list the threads of process %d", *pid);
        KP_VEC_EACH (tid, &tids)
            KP_VEC_PUSH(threads, (struct kp_task_id){*pid, *tid});
        KP_VEC_FREE(&tids);
    }
    return true;
}

bool kp_target_threads(const struct kp_target *target, kp_tasks *threads, struct kp_error *err)
{
    if (kp_target_is_threads(target)) {
        KP_VEC_EACH (root, &target->roots) {
            if (root_alive(root))
                KP_VEC_PUSH(threads, (struct kp_task_id){root->pid, root->tid});
        }
        return true;
    }
    kp_pids pids = {0};
    bool listed = list_family(target, &pids, err) && kp_threads_of(&pids, threads, err);
    KP_VEC_FREE(&pids);
    return listed;
}
