// The baseline is what Linux 5.10 offers to BPF programs. An object that serves such kernels too is
// built a second time with KP_BASELINE, and this header then makes the later helpers out of the
// earlier ones. host/bpf/baseline.h chooses between the two builds, and adapts the maps.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "saved_registers.h"

// There the verifier follows every turn of a loop, so a bpf_loop stops after this many.
#define KP_MOST_TURNS 64

#ifndef KP_BASELINE
#define KP_BASELINE false

// A field of one of the kernel's objects, which was reached from a task.
#define KP_FIELD(pointer, field) ((pointer)->field)

// For a function that takes pointers, and is to be verified once and not on each path to it.
#define KP_VERIFIED_ONCE __noinline

// The section of a program that visits every task, and reads its memory where it can.
#define KP_EACH_TASK "iter.s/task"

#else

#define KP_FIELD(pointer, field) BPF_CORE_READ(pointer, field)
#define KP_VERIFIED_ONCE static __noinline
#define KP_EACH_TASK "iter/task"

// Its programs make no tail call for a stack, but send a dump themselves: see take_stack.h.
#define KP_WALKS false
#define KP_HOOKS 0

#define bpf_get_current_task_btf() ((struct task_struct *)bpf_get_current_task())

static const volatile struct kp_saved_registers saved_registers SEC(".rodata.registers");

static __always_inline __u64 kp_registers_of(const void *task,
                                             const volatile struct kp_saved_registers *at)
{
    __u64 word = (__u64)task;
    // As a plain number, it can take offsets that the verifier does not know.
    bpf_probe_read_kernel(&word, sizeof(word), &word);
    bpf_probe_read_kernel(&word, sizeof(word), (void *)word + at->stack);
    return word + at->in_stack;
}

#define bpf_task_pt_regs(task) kp_registers_of(task, &saved_registers)

// Another task's memory is out of reach. This fails as the helper would, and leaves zeros.
#define bpf_copy_from_user_task(to, size, from, task, flags) bpf_probe_read_user(to, size, 0)

#define bpf_loop(count, body, context, flags)                                 \
    ({                                                                        \
        __u32 turns_ = 0, count_ = (count);                                   \
        _Pragma("nounroll") while (turns_ < KP_MOST_TURNS && turns_ < count_) \
        {                                                                     \
            if (((long (*)(__u32, void *))(body))(turns_++, context))         \
                break;                                                        \
        }                                                                     \
        turns_;                                                               \
    })

// The host makes task storage a hash map by the task's address, and removes a task that is freed.
static __always_inline void *kp_task_slot(void *map, const void *task, __u64 flags)
{
    static char blank[KP_MOST_TASK_BYTES];
    __u64 key = (__u64)task;
    void *slot = bpf_map_lookup_elem(map, &key);
    if (slot || !(flags & BPF_LOCAL_STORAGE_GET_F_CREATE))
        return slot;
    bpf_map_update_elem(map, &key, blank, BPF_NOEXIST);
    return bpf_map_lookup_elem(map, &key);
}

#define bpf_task_storage_get(map, task, value, flags) kp_task_slot(map, task, flags)

// Takes or releases a lock by adding, which is the only atomic operation. Of two that try at once,
// both may find it taken.
static __always_inline bool kp_swap_lock(volatile __u64 *lock, bool takes)
{
    if (takes) {
        __sync_fetch_and_add(lock, 1);
        if (*lock == 1)
            return false;
    }
    __sync_fetch_and_add(lock, -1);
    return true;
}

#define __sync_lock_test_and_set kp_swap_lock // NOLINT(bugprone-reserved-identifier)

#endif
