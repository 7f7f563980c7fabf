// Making BPF maps, and reading them whole. Safe on any thread.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <linux/bpf.h>
#include <stdint.h>

struct kp_map_shape {
    enum bpf_map_type type;
    uint32_t key_size;
    uint32_t value_size;
    uint32_t entries;
};

// Gives a descriptor, or -1. A hash map takes memory as it fills, unless kp_bpf_preallocates, and
// an array can be mapped.
int kp_bpf_map_new(struct kp_map_shape shape, struct kp_error *err);

// In a per-CPU map, `value_size` covers all CPUs. On failure errno says why, as for the next.
bool kp_bpf_map_shape(int map, struct kp_map_shape *shape);

// Appends each key and its value, both padded to 8 bytes; `take` also deletes them.
bool kp_bpf_map_copy(int map, uint32_t key_size, uint32_t value_size, bool take,
                     struct kp_buffer *into);

static inline size_t kp_padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}
