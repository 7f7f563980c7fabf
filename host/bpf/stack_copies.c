#include "bpf/stack_copies.h"

#include "base/sysfs.h"
#include "bpf/maps.h"
#include "bpf/object.h"
#include "programs/stack_copy.h"

#include <bpf/bpf.h>
#include <sys/uio.h>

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

// Gives how many bytes could be read. The rest are zeros.
static size_t read_block(struct kp_copy_key key, char block[KP_STACK_BLOCK])
{
    struct iovec local = {memset(block, 0, KP_STACK_BLOCK), KP_STACK_BLOCK};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    struct iovec remote = {(void *)(uintptr_t)key.address, KP_STACK_BLOCK};
    ssize_t size = process_vm_readv((pid_t)key.tid, &local, 1, &remote, 1, 0);
    return size > 0 ? (size_t)size : 0;
}

// False once the map is full.
static bool copy_thread(int map, pid_t tid)
{
    struct kp_copy_key key = {(__u32)tid, count_switches(tid), 0};
    uint64_t words[CALL_WORDS];
    size_t count = read_call(tid, words);
    if (count < 2)
        return true;
    char block[KP_STACK_BLOCK];
    for (size_t i = 1; count == CALL_WORDS && i <= PATH_ARGUMENTS; i++) {
        key.address = words[i];
        if (memchr(block, 0, read_block(key, block)))
            bpf_map_update_elem(map, &key, block, BPF_ANY);
    }
    key.address = kp_dump_start(words[count - 2]);
    for (int i = 0; i < KP_STACK_BLOCKS && read_block(key, block) == KP_STACK_BLOCK; i++) {
        if (bpf_map_update_elem(map, &key, block, BPF_ANY) != 0)
            return false;
        key.address += KP_STACK_BLOCK;
    }
    return true;
}

void kp_stack_copies_fill(int map, const struct kp_target *target)
{
    // The programs know threads by the kernel's own ids.
    if (!kp_bpf_in_first_pid_namespace())
        return;
    KP_AUTO_BUFFER struct kp_buffer old = {0};
    kp_bpf_map_copy(map, sizeof(struct kp_copy_key), KP_STACK_BLOCK, true, &old);
    kp_pids pids = {0};
    kp_tasks threads = {0};
    struct kp_error ignored;
    kp_target_processes(target, &pids, &ignored);
    kp_threads_of(&pids, &threads, &ignored);
    KP_VEC_EACH (thread, &threads) {
        if (!copy_thread(map, thread->tid))
            break;
    }
    KP_VEC_FREE(&threads);
    KP_VEC_FREE(&pids);
}
