#include "base/proc.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static bool has_exited(pid_t tid)
{
    KP_AUTO_FREE char *path = kp_format("/proc/%d/exe", tid);
    return readlink(path, &(char){0}, 1) < 0 && errno == ENOENT;
}

pid_t kp_proc_live_thread(pid_t pid)
{
    if (!has_exited(pid))
        return pid;
    KP_AUTO_FREE char *path = kp_format("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return pid;
    pid_t live = pid;
    for (const struct dirent *entry; live == pid && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && tid != pid && !has_exited(tid))
            live = tid;
    }
    closedir(threads);
    return live;
}
