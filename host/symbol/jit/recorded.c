#include "symbol/jit/recorded.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "symbol/jit/log.h"
#include "symbol/paths.h"

// Anyone can leave a link under that name, so none may lead out of the directory.
static int open_within(const char *directory, const char *name)
{
    KP_AUTO_CLOSE int root = kp_path_locate(KP_OWN_ROOT, directory);
    return root < 0 ? -1 : kp_path_open(root, name);
}

// What a JIT wrote to `path` has no build id, so the path is trusted only on the same machine.
static int open_jit_log(const struct kp_notes *notes, const char *path)
{
    const char *name = kp_path_base(path);
    int fd = notes->directory ? open_within(notes->directory, name) : -1;
    if (fd >= 0 || notes->is_other_host || kp_notes_is_foreign(notes))
        return fd;
    KP_AUTO_FREE char *directory = kp_format("%.*s", (int)(name - path), path);
    return open_within(directory, name);
}

// A recording does not say which processes were in a time namespace. But a JIT announces its first
// code about when it maps its dump, so a first record that is stamped far from then gives one away.
static bool is_shifted(const struct kp_notes *notes, pid_t pid, int dump_fd)
{
    const uint64_t tolerance_ns = 2 * KP_NS_PER_S;
    uint64_t mapped_ns = kp_map_find(&notes->jitdump_times, (uint64_t)pid)->number;
    uint64_t first_ns = kp_jit_dump_first_time(dump_fd);
    return mapped_ns && KP_MAX(first_ns, mapped_ns) - KP_MIN(first_ns, mapped_ns) > tolerance_ns;
}

struct kp_file *kp_jit_open_recorded(const struct kp_notes *notes, pid_t pid)
{
    KP_AUTO_FREE char *map_path = kp_format("/tmp/perf-%d.map", pid);
    const char *dump_path = kp_map_get(&notes->jitdumps, (uint64_t)pid);
    int map_fd = open_jit_log(notes, map_path);
    int dump_fd = dump_path ? open_jit_log(notes, dump_path) : -1;
    struct kp_file *process = map_fd >= 0 || dump_fd >= 0 ? kp_file_new(KP_FILE_JIT, map_fd) : NULL;
    if (!process) {
        kp_fd_close(&dump_fd);
        return NULL;
    }
    process->identity = kp_hash_u64((uint64_t)pid);
    struct kp_file *dump = dump_fd >= 0 ? kp_file_new(KP_FILE_JITDUMP, dump_fd) : NULL;
    if (!dump)
        return process;
    dump->parent = process;
    dump->is_on_other_clock = !notes->is_monotonic || is_shifted(notes, pid, dump_fd);
    return dump;
}
