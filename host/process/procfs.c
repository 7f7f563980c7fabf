#include "process/procfs.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/sysfs.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

// Fields of /proc/PID/stat, numbered as in proc(5).
enum {
    FIELD_STATE = 3,
    FIELD_PARENT = 4,
    FIELD_START = 22,
    FIELD_FIRST_SP = 28,
    FIELD_HEAP_START = 47,
};

bool kp_procfs_stat(pid_t tid, struct kp_task_stat *stat)
{
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/task/%d/stat", tid, tid);
    // The name may itself hold spaces and parentheses.
    char *opening = text ? strchr(text, '(') : NULL;
    char *closing = text ? strrchr(text, ')') : NULL;
    if (!opening || !closing)
        return false;
    *stat = (struct kp_task_stat){0};
    memcpy(stat->comm, opening + 1, KP_MIN((size_t)(closing - opening - 1), KP_COMM_SIZE - 1));

    char *rest = closing + 2;
    for (int field = FIELD_STATE; rest && field <= FIELD_HEAP_START; field++) {
        const char *value = strsep(&rest, " ");
        if (field == FIELD_STATE)
            stat->dead = *value == 'Z' || *value == 'X';
        else if (field == FIELD_PARENT)
            stat->parent = (pid_t)strtol(value, NULL, 10);
        else if (field == FIELD_START)
            stat->start_ticks = strtoull(value, NULL, 10);
        else if (field == FIELD_FIRST_SP)
            stat->first_sp = strtoull(value, NULL, 10);
        else if (field == FIELD_HEAP_START)
            stat->heap_start = strtoull(value, NULL, 10);
    }
    // A first thread that has exited no longer shows the memory that the others go on using.
    pid_t thread = stat->dead ? kp_proc_live_thread(tid) : tid;
    struct kp_task_stat other;
    if (thread != tid && kp_procfs_stat(thread, &other)) {
        stat->first_sp = other.first_sp;
        stat->heap_start = other.heap_start;
    }
    return true;
}

pid_t kp_procfs_process_of(pid_t tid)
{
    static const char LABEL[] = "\nTgid:";
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/status", tid);
    const char *line = text ? strstr(text, LABEL) : NULL;
    return line ? (pid_t)strtol(line + strlen(LABEL), NULL, 10) : 0;
}

static bool list_numbers(const char *path, kp_pids *ids)
{
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    for (struct dirent *entry; (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            KP_VEC_PUSH(ids, id);
    }
    closedir(directory);
    return true;
}

bool kp_procfs_processes(kp_pids *pids)
{
    return list_numbers("/proc", pids);
}

bool kp_procfs_threads(pid_t pid, kp_pids *tids)
{
    KP_AUTO_FREE char *path = kp_format("/proc/%d/task", pid);
    return list_numbers(path, tids);
}

pid_t kp_procfs_last_id(void)
{
    int64_t id;
    return kp_sysfs_number(&id, "/proc/sys/kernel/ns_last_pid") ? (pid_t)id : 0;
}

uint64_t kp_procfs_now_ticks(void)
{
    return kp_clock_ns(CLOCK_BOOTTIME) / (KP_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}
