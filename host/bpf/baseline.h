// What the host does for a kernel whose BPF is older than that of Linux 6.1. Distributions bring
// features back to old versions, so such a kernel is asked what it has.
//
// The baseline is Linux 5.10. A kernel that lacks any helper up to 5.19 gets the baseline build of
// each program (bpf/baseline.h), and generated code that is lowered likewise. KPERF_BPF_BASELINE=1
// asks for that on any kernel.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

struct bpf_map;
struct bpf_object;

// The first version of Linux that needs no baseline.
#ifdef __aarch64__
#define KP_BEYOND_BASELINE "6.0"
#else
#define KP_BEYOND_BASELINE "5.19"
#endif

bool kp_bpf_is_baseline(void);

// Whether hash maps must have all their memory from the start. Before Linux 6.1, one that grows
// can deadlock a tracepoint in the scheduler or the allocator, and the kernel warns of it.
bool kp_bpf_preallocates(void);

// The most that a hash map's key may take. Before Linux 5.11 that is a program's stack.
uint32_t kp_bpf_most_key_bytes(void);

// The flags of a hash map.
uint32_t kp_bpf_hash_flags(void);

// How many entries of this size a hash map gets that could do with `wanted`.
uint32_t kp_bpf_affordable_entries(uint32_t wanted, size_t entry_bytes);

// What stands in for task storage: a hash map by the task's address. -1 with errno on failure.
int kp_baseline_task_map(uint32_t value_size);

// Has each task's entry removed from such a map as the task is freed, until the descriptor that
// this gives is closed. -1 with errno on failure.
int kp_baseline_reap(int task_map);

typedef KP_VEC(struct bpf_map *) kp_bpf_maps;

// Suits the maps of an object, which is configured and not yet loaded, to the kernel. Gives those
// that stand in for task storage, for the caller to have reaped and to free.
kp_bpf_maps kp_baseline_adapt(struct bpf_object *object);
