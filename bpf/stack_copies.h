// Reads another task's memory in the baseline, as far as the host has copied it: see stack_copy.h.
#pragma once

#include "baseline.h"
#include "kernel.h"
#include "stack_copy.h"

struct task_struct___switched {
    unsigned long nvcsw;
    unsigned long nivcsw;
} __attribute__((preserve_access_index));

// The host gives it its true size.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct kp_copy_key));
    __uint(value_size, KP_STACK_BLOCK);
} stack_copies SEC(".maps");

// More than a block is taken for a string, which ends within one. On failure `to` is zeroed.
static __always_inline long kp_read_copy(void *to, __u64 size, __u64 from, struct task_struct *task)
{
    struct task_struct___switched *counts = (void *)task;
    __u64 offset = size > KP_STACK_BLOCK ? 0 : from % KP_STACK_BLOCK;
    size = size > KP_STACK_BLOCK ? KP_STACK_BLOCK : size;
    struct kp_copy_key key = {BPF_CORE_READ(task, pid),
                              BPF_CORE_READ(counts, nvcsw) + BPF_CORE_READ(counts, nivcsw),
                              from - offset};
    const char *block = bpf_map_lookup_elem(&stack_copies, &key);
    if (!block || offset + size > KP_STACK_BLOCK)
        return bpf_probe_read_user(to, size, 0);
    return bpf_probe_read_kernel(to, size, block + offset);
}

#undef bpf_copy_from_user_task
#define bpf_copy_from_user_task(to, size, from, task, flags) \
    kp_read_copy(to, size, (__u64)(from), task)
