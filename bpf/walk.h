// The maps of the programs that take stacks, and the means of reading a task's memory. The host
// gives all of them the same maps: see host/bpf/walker.h.
#pragma once

#include "library.h"
#include "rules.h"
#include "stack.h"

#if KP_BASELINE
#include "staged_record.h"
#endif

const volatile struct kp_stack_settings stack_settings SEC(".rodata.stacks");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_walk));
} walk_scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_rule_table));
} walk_rules SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_dump_budget));
} walk_budget SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(struct kp_runtime_key));
    __uint(value_size, sizeof(struct kp_runtime_process));
} walk_processes SEC(".maps");

// The context of each bpf_loop. It never changes: what does is in `walk`.
struct kp_walker {
    struct kp_walk *walk;
    void *other_task; // NULL for the current one
};

// A field of a task, or of what one points to, at one of the `offsets`. The verifier knows those,
// and so allows a plain load, which takes a twentieth of the time that a helper does.
#if KP_BASELINE
#define KP_TASK_FIELD KP_PEEK
#else
#define KP_TASK_FIELD(type, base, offset) \
    (*(type const volatile *)((const char *)(base) + (offset)))
#endif

// An index that the verifier can see to be below `count`, which is a power of two.
static __always_inline __u64 kp_below(__u64 index, __u64 count)
{
    barrier_var(index);
    return index & (count - 1);
}

// Reads the task's memory. On failure `to` is zeroed.
static __always_inline bool kp_walk_read(const struct kp_walker *walker, void *to, __u32 size,
                                         __u64 address)
{
    void *task = walker->other_task;
    return (task ? bpf_copy_from_user_task(to, size, (void *)address, task, 0)
                 : bpf_probe_read_user(to, size, (void *)address)) == 0;
}

static __always_inline bool kp_window_has(const struct kp_walk *walk, __u64 address)
{
    return address - walk->block_address < walk->window_bytes;
}

static __always_inline __u64 kp_window_word(const struct kp_walk *walk, __u64 address)
{
    return walk->window[kp_below(address / 8, KP_STACK_WINDOW / 8)];
}

// Reads an aligned word of its stack, which is fetched from that block to the end of its page.
static __always_inline bool kp_walk_load(const struct kp_walker *walker, __u64 address,
                                         __u64 *value)
{
    struct kp_walk *walk = walker->walk;
    if (address % 8)
        return false;
    if (!kp_window_has(walk, address)) {
        __u64 start = address & -(__u64)KP_STACK_BLOCK, offset = kp_below(start, KP_STACK_WINDOW);
        walk->block_address = start;
        walk->window_bytes = KP_STACK_WINDOW - offset;
        // The verifier allows for a whole window at any offset, which the fields after it give.
        if (!kp_walk_read(walker, (char *)walk->window + offset, KP_STACK_WINDOW - offset, start)) {
            walk->block_address = 1;
            walk->window_bytes = 0;
            return false;
        }
    }
    *value = kp_window_word(walk, address);
    return true;
}

// Moves the walker to the caller of its frame. `pc` is a return address, which may be signed.
static __always_inline void kp_walk_return(struct kp_walk *walk, __u64 pc, __u64 sp, __u64 fp)
{
    walk->pc = pc & stack_settings.address_mask;
    walk->sp = sp;
    walk->fp = fp;
    walk->link = 0;
    walk->is_calling = true;
}

// What came of trying to leave a frame.
enum kp_step {
    KP_STEP_UNKNOWN, // the walker is where it was
    KP_STEP_NATIVE,  // likewise, and no runtime need see that address again
    KP_STEP_MOVED,
    KP_STEP_OUTERMOST,
};

// Adds a frame of a runtime, for the caller to fill in; NULL if there is no more room.
static __always_inline struct kp_runtime_frame *kp_walk_add_frame(struct kp_walk *walk,
                                                                  enum kp_runtime_id runtime)
{
    __u64 count = walk->record.runtime_count;
    if (count >= KP_RUNTIME_FRAMES)
        return NULL;
    walk->record.runtime_count = count + 1;
    struct kp_runtime_frame *frame = &walk->runtime_frames[kp_below(count, KP_RUNTIME_FRAMES)];
    *frame = (struct kp_runtime_frame){.native = walk->record.walked_count - 1, .runtime = runtime};
    return frame;
}

// Adds a frame with the next bytes of a copy, which is over once `address` has reached `end`. False
// if there is no more room.
static __always_inline bool kp_walk_copy_chunk(const struct kp_walker *walker,
                                               enum kp_runtime_id runtime, __u8 kind,
                                               __u64 *address, __u64 *end)
{
    struct kp_runtime_frame *chunk = kp_walk_add_frame(walker->walk, runtime);
    if (!chunk)
        return false;
    chunk->kind = kind;
    if (!kp_walk_read(walker, &chunk->code, KP_RUNTIME_CHUNK_BYTES, *address)) {
        walker->walk->record.runtime_count--;
        *end = 0;
    }
    *address += KP_RUNTIME_CHUNK_BYTES;
    return true;
}
