#include "bpf/stack_copies.h"

#include "base/sysfs.h"
#include "bpf/maps.h"
#include "bpf/object.h"
#include "process/maps.h"
#include "programs/stack_copy.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    // Of /proc/TID/syscall within a call: its number, six arguments, the stack pointer and the pc.
    CALL_WORDS = 9,
    // The path of open is its first argument, and that of openat its second.
    PATH_ARGUMENTS = 2,
};

static uint32_t count_switches(pid_t tid)
{
    KP_AUTO_FREE char *status = kp_sysfs_text("/proc/%d/status", tid);
    uint32_t sum = 0;
    for (const char *at = status; at && (at = strstr(at, "voluntary_ctxt_switches:")); at++)
        sum += (uint32_t)strtoull(strchr(at, ':') + 1, NULL, 10);
    return sum;
}

// Gives how many there are: none for a thread that runs, and three outside a call.
static size_t read_call(pid_t tid, uint64_t words[CALL_WORDS])
{
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/syscall", tid);
    size_t count = 0;
    for (char *at = text, *end; at && count < CALL_WORDS; at = end, count++) {
        words[count] = strtoull(at, &end, 0);
        if (end == at)
            break;
    }
    return count;
}

struct process {
    // /proc/PID/mem. Unlike process_vm_readv, it never waits for a userfaultfd's handler.
    int memory;
    KP_VEC(uint64_t) mapping_ends; // in order
};

static void note_end(const struct kp_mapped *mapped, void *process)
{
    KP_VEC_PUSH(&((struct process *)process)->mapping_ends, mapped->end);
}

// Reads no further than the end of the mapping that holds `anchor`. Gives how many bytes that
// makes. The rest are zeros.
static size_t read_block(const struct process *process, uint64_t anchor, uint64_t address,
                         char block[KP_STACK_BLOCK])
{
    const uint64_t *end = process->mapping_ends.items;
    size_t count = process->mapping_ends.count;
    while (count > 0 && *end <= anchor)
        end++, count--;
    memset(block, 0, KP_STACK_BLOCK);
    if (count == 0 || address >= *end)
        return 0;
    size_t wanted = KP_MIN(*end - address, (uint64_t)KP_STACK_BLOCK);
    ssize_t size = pread(process->memory, block, wanted, (off_t)address);
    return size > 0 ? (size_t)size : 0;
}

// False once the map is full.
static bool copy_thread(int map, const struct process *process, pid_t tid)
{
    struct kp_copy_key key = {(__u32)tid, count_switches(tid), 0};
    uint64_t words[CALL_WORDS];
    size_t count = read_call(tid, words);
    if (count < 2)
        return true;
    char block[KP_STACK_BLOCK];
    for (size_t i = 1; count == CALL_WORDS && i <= PATH_ARGUMENTS; i++) {
        key.address = words[i];
        if (memchr(block, 0, read_block(process, key.address, key.address, block)))
            bpf_map_update_elem(map, &key, block, BPF_ANY);
    }
    uint64_t sp = words[count - 2];
    key.address = kp_dump_start(sp);
    for (int i = 0;
         i < KP_STACK_BLOCKS && read_block(process, sp, key.address, block) == KP_STACK_BLOCK;
         i++) {
        if (bpf_map_update_elem(map, &key, block, BPF_ANY) != 0)
            return false;
        key.address += KP_STACK_BLOCK;
    }
    return true;
}

// False once the map is full.
static bool copy_process(int map, pid_t pid)
{
    KP_AUTO_FREE char *path = kp_format("/proc/%d/mem", pid);
    KP_AUTO_CLOSE int memory = open(path, O_RDONLY | O_CLOEXEC);
    struct process process = {.memory = memory};
    kp_pids tids = {0};
    if (memory >= 0 && kp_maps_walk(pid, note_end, &process, &(struct kp_error){0}))
        kp_procfs_threads(pid, &tids);
    bool has_room = true;
    KP_VEC_EACH (tid, &tids)
        has_room = has_room && copy_thread(map, &process, *tid);
    KP_VEC_FREE(&tids);
    KP_VEC_FREE(&process.mapping_ends);
    return has_room;
}

void kp_stack_copies_fill(int map, const struct kp_target *target)
{
    // The programs know threads by the kernel's own ids.
    if (!kp_bpf_in_first_pid_namespace())
        return;
    KP_AUTO_BUFFER struct kp_buffer old = {0};
    kp_bpf_map_copy(map, sizeof(struct kp_copy_key), KP_STACK_BLOCK, true, &old);
    kp_pids pids = {0};
    kp_target_processes(target, &pids, &(struct kp_error){0});
    KP_VEC_EACH (pid, &pids) {
        if (!copy_process(map, *pid))
            break;
    }
    KP_VEC_FREE(&pids);
}
