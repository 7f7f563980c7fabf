#include "process/cgroup.h"

#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

// The controller serves v2 only while no v1 hierarchy has it.
static char *find_hierarchy(bool *v2)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return NULL;
    char *root = NULL;
    *v2 = true;
    for (const struct mntent *mount; *v2 && (mount = getmntent(mounts));) {
        *v2 = strcmp(mount->mnt_type, "cgroup") != 0 || !hasmntopt(mount, "perf_event");
        if (!*v2 || (!root && strcmp(mount->mnt_type, "cgroup2") == 0)) {
            free(root);
            root = kp_strdup(mount->mnt_dir);
        }
    }
    endmntent(mounts);
    return root;
}

static bool on_same_device(const char *path, const char *other)
{
    struct stat one;
    struct stat two;
    return stat(path, &one) == 0 && stat(other, &two) == 0 && one.st_dev == two.st_dev;
}

bool kp_cgroup_open(struct kp_cgroup *cgroup, const char *name, struct kp_error *err)
{
    *cgroup = (struct kp_cgroup){.fd = -1};
    KP_AUTO_FREE char *root = find_hierarchy(&cgroup->v2);
    if (!root) {
        kp_fail(err, KP_ERROR_UNSUPPORTED,
                "cannot open cgroup \"%s\": no hierarchy with the perf_event controller is mounted",
                name);
        return kp_error_advise(err, "mount one: `mount -t cgroup2 none /sys/fs/cgroup`");
    }
    bool whole_path = name[0] == '/' && on_same_device(name, root);
    cgroup->name = kp_strdup(name);
    KP_AUTO_FREE char *inside = kp_format("%s/%s", root, name);
    cgroup->path = realpath(whole_path ? name : inside, NULL);
    if (cgroup->path)
        cgroup->fd = open(cgroup->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cgroup->fd >= 0)
        return true;

    kp_fail_errno(err, errno, "cannot open cgroup \"%s\"", name);
    if (err->code == KP_ERROR_NOT_FOUND)
        kp_error_advise(err, "name a directory under %s; /proc/PID/cgroup shows a process's", root);
    kp_cgroup_close(cgroup);
    return false;
}

void kp_cgroup_close(struct kp_cgroup *cgroup)
{
    kp_fd_close(&cgroup->fd);
    free(cgroup->name);
    free(cgroup->path);
    cgroup->name = cgroup->path = NULL;
}

void kp_cgroup_processes(const struct kp_cgroup *cgroup, kp_pids *pids)
{
    char *roots[] = {cgroup->path, NULL};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!tree)
        return;
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_D)
            continue;
        KP_AUTO_FREE char *list = kp_sysfs_text("%s/cgroup.procs", entry->fts_path);
        for (char *rest = list; rest;) {
            pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);
            if (pid > 0)
                KP_VEC_PUSH(pids, pid);
        }
    }
    fts_close(tree);
}

uint64_t kp_cgroup_id(const struct kp_cgroup *cgroup)
{
    struct stat status = {0};
    fstat(cgroup->fd, &status);
    return status.st_ino;
}
