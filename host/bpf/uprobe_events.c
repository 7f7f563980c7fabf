#include "bpf/uprobe_events.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "perf/events/tracefs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

// Without O_APPEND, opening it would remove everyone's probes.
static int open_definitions(int tracefs)
{
    return openat(tracefs, "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
}

// A host shares the lock from defining a uprobe until it has an event on it. A removal takes it
// alone.
static void lock(int definitions, int how)
{
    while (flock(definitions, how) != 0 && errno == EINTR) {
    }
}

static bool spawn_sweeper(int tracefs)
{
    KP_AUTO_CLOSE int host = (int)syscall(SYS_pidfd_open, getpid(), 0);
    KP_AUTO_CLOSE int binary = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (host < 0 || binary < 0)
        return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, host, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, tracefs, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/", O_PATH, 0);

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    KP_AUTO_FREE char *path = kp_format("/proc/self/fd/%d", binary);
    int errnum =
        posix_spawn(NULL, path, &actions, &attributes, (char *[]){KP_SWEEPER_NAME, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return errnum == 0;
}

int kp_uprobe_define(const struct kp_uprobe_place *place, uint64_t *id)
{
    static bool has_sweeper;
    KP_AUTO_CLOSE int tracefs = kp_tracefs_open();
    int definitions = open_definitions(tracefs);
    lock(definitions, LOCK_SH);
    has_sweeper = has_sweeper || (definitions >= 0 && spawn_sweeper(tracefs));

    // Hosts in different pid namespaces share tracefs, so a pid alone is not unique.
    KP_AUTO_FREE char *name = kp_format("p%d_%" PRIx64, getpid(), kp_now_ns());
    KP_AUTO_FREE char *tracepoint = kp_format(KP_OWN_TRACEPOINTS ":%s", name);
    KP_AUTO_FREE char *text = NULL;
    if (has_sweeper &&
        dprintf(definitions,
                "%c:" KP_OWN_TRACEPOINTS "/%s /proc/self/fd/%d:%#" PRIx64 "(%#" PRIx64 ")\n",
                place->on_return ? 'r' : 'p', name, place->file_fd, place->offset,
                place->semaphore_offset) > 0)
        text = kp_tracepoint_read(tracepoint, "id", &(struct kp_error){0});
    if (text)
        *id = strtoull(text, NULL, 10);
    else
        kp_fd_close(&definitions);
    return definitions;
}

// Returns whether it removed any. A removal may make the listing pass over another.
static bool sweep_once(int tracefs, int definitions)
{
    static const char REMOVE[] = "-:" KP_OWN_TRACEPOINTS "/";
    KP_AUTO_CLOSE int directory =
        openat(tracefs, "events/" KP_OWN_TRACEPOINTS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[4096];
    bool has_removed = false;
    for (ssize_t size; (size = getdents64(directory, entries, sizeof(entries))) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            at += entry->d_reclen;
            char line[sizeof(REMOVE) + NAME_MAX];
            const char *end = stpcpy(stpcpy(line, REMOVE), entry->d_name);
            if (entry->d_name[0] != 'p')
                continue;
            lock(definitions, LOCK_EX);
            has_removed |= write(definitions, line, (size_t)(end - line)) > 0;
            lock(definitions, LOCK_UN);
        }
    }
    return has_removed;
}

void kp_uprobe_sweep(int tracefs)
{
    KP_AUTO_CLOSE int definitions = open_definitions(tracefs);
    while (definitions >= 0 && sweep_once(tracefs, definitions)) {
    }
}

int kp_uprobe_sweeper_main(void)
{
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    // A pidfd becomes readable after the process has closed its descriptors.
    if (chdir("/") != 0 || poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1) < 0)
        return 1;
    kp_uprobe_sweep(STDOUT_FILENO);
    return 0;
}
