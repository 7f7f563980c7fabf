// For the baseline, where a ring's records can be reserved only at a constant size: a stack's
// record is put together in a map instead, and then copied. The names are those of the helpers
// that do without that copy.
#pragma once

#include "library.h"
#include "stack.h"

enum {
    // Nothing walks there, so the most is two chains and one dump.
    KP_STAGE_BYTES = sizeof(struct kp_stack_record) + KP_STACK_BLOCKS * KP_STACK_BLOCK +
                     (2 * KP_STACK_FRAMES + KP_STACK_REGISTERS) * sizeof(__u64),
    KP_STAGE_MOST_WRITE = 2048,
};

struct kp_stage {
    __u64 is_borrowed;
    __u64 size;
    char bytes[KP_STAGE_BYTES + KP_STAGE_MOST_WRITE];
};

// The host gives it two values for each CPU: a program may interrupt another.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_stage));
} stages SEC(".maps");

struct kp_staged_record {
    struct kp_stage *stage;
    void *ring;
};

static __always_inline long kp_stage_reserve(void *ring, __u64 size,
                                             struct kp_staged_record *record)
{
    if (size > KP_STAGE_BYTES || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + 2 * size >
                                     bpf_ringbuf_query(ring, BPF_RB_RING_SIZE))
        return -1;
    __u32 index = 2 * bpf_get_smp_processor_id();
    struct kp_stage *stage = bpf_map_lookup_elem(&stages, &index);
    index += stage && stage->is_borrowed;
    stage = bpf_map_lookup_elem(&stages, &index);
    if (!stage || kp_swap_lock(&stage->is_borrowed, true))
        return -1;
    stage->size = size;
    *record = (struct kp_staged_record){stage, ring};
    return 0;
}

static __always_inline void *kp_stage_data(const struct kp_staged_record *record, __u64 offset)
{
    barrier_var(offset);
    if (offset > KP_STAGE_BYTES)
        return NULL;
    barrier_var(offset);
    return record->stage->bytes + offset;
}

static __always_inline void kp_stage_write(const struct kp_staged_record *record, __u64 offset,
                                           const void *from, __u64 size)
{
    void *to = kp_stage_data(record, offset);
    barrier_var(size);
    if (to && size <= KP_STAGE_MOST_WRITE)
        bpf_probe_read_kernel(to, size, from);
}

static __always_inline void kp_stage_submit(const struct kp_staged_record *record, __u64 flags)
{
    struct kp_stage *stage = record->stage;
    __u64 size = stage->size;
    barrier_var(size);
    if (size <= KP_STAGE_BYTES)
        bpf_ringbuf_output(record->ring, stage->bytes, size, flags);
    kp_swap_lock(&stage->is_borrowed, false);
}

#define bpf_dynptr kp_staged_record
#define bpf_ringbuf_reserve_dynptr(ring, size, flags, record) kp_stage_reserve(ring, size, record)
#define bpf_ringbuf_discard_dynptr(record, flags) ((void)0)
#define bpf_dynptr_data(record, offset, size) kp_stage_data(record, offset)
#define bpf_dynptr_write(record, offset, from, size, flags) \
    kp_stage_write(record, offset, from, size)
#define bpf_ringbuf_submit_dynptr kp_stage_submit
