// Takes a task's stack and sends it through a ring: the frames that the walker finds, and a dump
// for the host to unwind unless those are all. stack.h has the record.
#pragma once

#include "ask_stack.h"
#include "goroutine.h"
#include "walker.h"

enum {
    // In an NMI the ring's lock is only tried.
    KP_RESERVE_TRIES = 3,
};

#define MMF_HAS_UPROBES 19

// The host decodes a record only some milliseconds after its time.
#define KP_HURRY_EVERY_NS 6000000

static __always_inline struct kp_walk *kp_walk_borrow(void)
{
    __u32 first = 2 * bpf_get_smp_processor_id();
#pragma nounroll
    for (__u32 i = 0; i < KP_BORROW_TRIES; i++) {
        __u32 index = (first + i) % stack_settings.scratch_count;
        struct kp_walk *walk = bpf_map_lookup_elem(&walk_scratch, &index);
        if (walk && !__sync_lock_test_and_set(&walk->is_borrowed, true))
            return walk;
    }
    return NULL;
}

// The end of the stack of the goroutine that a register points to, if `sp` is on it; else 0.
static __always_inline __u64 kp_goroutine_end(const struct kp_walker *walker, __u64 sp)
{
    struct kp_walk *walk = walker->walk;
    __u64 *bounds = walk->node;
    kp_walk_read(walker, bounds, 2 * sizeof(*bounds),
                 walk->registers[KP_REGISTER_GOROUTINE(stack_settings.is_arm64)]);
    __u64 size = bounds[1] - bounds[0];
    return sp - bounds[0] < size && (size & (size - 1)) == 0 ? bounds[1] - 1 : 0;
}

// The bytes from the start of a dump at `sp` up to the outermost frame; very many if its place is
// not known. A first thread's frames end where it started, and another's below its thread pointer.
static __always_inline __u64 kp_native_extent(const struct kp_walk *walk, __u64 sp)
{
    const __u64 entry_frame = 128;
    __u64 first = walk->record.start_stack + entry_frame - kp_dump_start(sp);
    __u64 other = walk->thread_pointer - kp_dump_start(sp);
    return first < other ? first : other;
}

// The same in blocks, for a goroutine too.
static __always_inline __u64 kp_stack_extent(const struct kp_walker *walker, __u64 sp)
{
    __u64 base = kp_dump_start(sp), bytes = kp_native_extent(walker->walk, sp);
    if (bytes >= (__u64)KP_STACK_BLOCKS * KP_STACK_BLOCK) {
        __u64 goroutine = kp_goroutine_end(walker, sp) - base;
        bytes = goroutine < bytes ? goroutine : bytes;
    }
    return bytes / KP_STACK_BLOCK + 1;
}

// The first signal's ucontext_t lies below the floating-point state at the top of the signal stack,
// and is told by its description of that stack. It has the stack pointer that was interrupted.
static long kp_seek_context(__u32 index, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    const __u64 uc_stack = 16, uc_sp = stack_settings.is_arm64 ? 432 : 160;
    __u64 context = (walk->signal_stack_end & -16ull) - 16 * (__u64)index - uc_sp;
    __u64 *words = walk->node;
    kp_walk_read(walker, words, 3 * sizeof(*words), context + uc_stack);
    if (words[0] != walk->signal_stack || words[2] != walk->signal_stack_end - walk->signal_stack)
        return 0;
    kp_walk_read(walker, &walk->record.interrupted_start, sizeof(__u64), context + uc_sp);
    return 1;
}

// A dump that starts on a signal stack ends with that, and comes with one of the stack that the
// signal interrupted. Returns false for any other.
static __always_inline bool kp_plan_signal_dump(const struct kp_walker *walker)
{
    const __u32 most_state_bytes = 16 << 10; // with AMX
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    struct kp_walk *walk = walker->walk;
    __u64 sp = walk->registers[KP_REGISTER_SP(stack_settings.is_arm64)];
    walk->signal_stack = KP_PEEK(__u64, walk->task, at->task.signal_stack);
    walk->signal_stack_end =
        walk->signal_stack + KP_PEEK(__u64, walk->task, at->task.signal_stack_size);
    __u64 blocks = (walk->signal_stack_end - 1 - kp_dump_start(sp)) / KP_STACK_BLOCK + 1;
    if (sp < walk->signal_stack || sp >= walk->signal_stack_end || blocks > KP_STACK_BLOCKS)
        return false;
    walk->record.blocks = blocks;
    bpf_loop(most_state_bytes / 16, kp_seek_context, (void *)walker, 0);
    sp = walk->record.interrupted_start;
    blocks = kp_native_extent(walk, sp) / KP_STACK_BLOCK + 1;
    walk->record.interrupted_start = kp_dump_start(sp);
    walk->record.interrupted_blocks = !sp ? 0 : blocks < KP_STACK_BLOCKS ? blocks : KP_STACK_BLOCKS;
    return true;
}

// Decides what the host is to unwind. Where it can, it starts again from the innermost frame, since
// only there are all registers known. Returns whether the dump will reach the outermost frame.
static __always_inline bool kp_plan_dump(const struct kp_walker *walker, void *ring)
{
    struct kp_walk *walk = walker->walk;
    bool is_arm64 = stack_settings.is_arm64;
    __u64 blocks = kp_stack_extent(walker, walk->registers[KP_REGISTER_SP(is_arm64)]);
    if (KP_WALKS && walk->record.walked_count > 1 &&
        (walk->must_resume || blocks > KP_STACK_BLOCKS)) {
        walk->registers[KP_REGISTER_PC(is_arm64)] = walk->pc;
        walk->registers[KP_REGISTER_SP(is_arm64)] = walk->sp;
        walk->registers[KP_REGISTER_FP(is_arm64)] = walk->fp;
        blocks = kp_stack_extent(walker, walk->sp);
    } else {
        walk->record.walked_count = 0;
    }
    walk->record.blocks = blocks;
    if (!KP_BASELINE && kp_plan_signal_dump(walker))
        return true;
    __u64 held = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
    __u64 eighth = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 8;
    // A sample would be lost with its record, and a burst of dumps can outrun the collector.
    if (!KP_BASELINE && held > 7 * eighth && blocks > KP_STACK_SHORT_BLOCKS) {
        walk->record.blocks = KP_STACK_SHORT_BLOCKS;
        walk->record.is_shortened = true;
        return false;
    }
    if (blocks <= KP_STACK_BLOCKS)
        return true;
    struct kp_dump_budget *budget = bpf_map_lookup_elem(&walk_budget, &(__u32){0});
    if (blocks <= KP_STACK_DEEP_BLOCKS && budget && budget->deep_bytes > 0 &&
        held + blocks * KP_STACK_BLOCK < 6 * eighth) {
        __sync_fetch_and_add(&budget->deep_bytes, -blocks * KP_STACK_BLOCK);
        return true;
    }
    walk->record.blocks = KP_STACK_BLOCKS;
    return false;
}

// The kernel's own walk: of its stack, or of the user's frame pointers. Returns how many it found.
static __always_inline __u8 kp_stack_chain(void *context, const struct kp_walker *walker,
                                           __u64 *addresses, __u64 flags)
{
    const __u32 room = KP_STACK_FRAMES * sizeof(__u64);
    long size = 0;
    if (walker->other_task)
        size = bpf_get_task_stack(walker->other_task, addresses, room, flags);
    else if (context) // Linux 6.1 does not see that a task which was tested before is not NULL
        size = bpf_get_stack(context, addresses, room, flags);
    return size > 0 ? size / sizeof(__u64) : 0;
}

// The kernel steps through a copy of a probed instruction, on a page that has no unwind tables. A
// task that is there is unwound from the original.
static __always_inline void kp_leave_probed_copy(struct kp_walk *walk, const void *task)
{
    const __u64 longest_instruction = 15;
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    const void *uprobes = at->task.uprobes ? KP_TASK_FIELD(void *, task, at->task.uprobes) : NULL;
    if (!uprobes)
        return;
    __u64 *pc = &walk->registers[KP_REGISTER_PC(stack_settings.is_arm64)];
    __u64 stepped = *pc - KP_TASK_FIELD(__u64, uprobes, at->uprobe_task.copy);
    if (stepped <= longest_instruction)
        *pc = KP_TASK_FIELD(__u64, uprobes, at->uprobe_task.probed) + stepped;
}

// Just past an x86 breakpoint, a probed instruction of one byte may or may not have run. Only the
// host can tell. A task that is at a breakpoint is not past one, whatever padding comes before.
static __always_inline bool kp_is_past_breakpoint(const struct kp_walker *walker)
{
    const __u8 int3 = 0xcc;
    __u8 *code = (__u8 *)walker->walk->node;
    kp_walk_read(walker, code, 2, walker->walk->registers[KP_REGISTER_PC(false)] - 1);
    return code[0] == int3 && code[1] != int3;
}

static __always_inline void kp_take_user_stack(void *context, const struct kp_walker *walker,
                                               void *ring)
{
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    struct kp_walk *walk = walker->walk;
    void *task = walker->other_task ?: bpf_get_current_task_btf();
    const void *mm = KP_TASK_FIELD(void *, task, at->task.mm);
    if (!mm || KP_TASK_FIELD(__u32, task, at->task.flags) & PF_KTHREAD)
        return;
    // Until load_elf_binary has nearly ended, the registers are those of the program that is gone.
    if (!KP_TASK_FIELD(__u64, mm, at->mm.start_code))
        return;
    // Read back from there, they are plain numbers to the verifier.
    walk->task = (__u64)task;
    walk->mm = (__u64)mm;
    if (KP_WALKS && at->mm.sequence)
        walk->mm_sequence = KP_TASK_FIELD(__u32, mm, at->mm.sequence);
    walk->record.start_stack = KP_TASK_FIELD(__u64, mm, at->mm.start_stack);
    walk->thread_pointer = KP_TASK_FIELD(__u64, task, at->task.thread_pointer);
    bpf_probe_read_kernel(walk->registers,
                          KP_REGISTER_COUNT(stack_settings.is_arm64) * sizeof(__u64),
                          (void *)bpf_task_pt_regs(task));
    __u64 sp = walk->registers[KP_REGISTER_SP(stack_settings.is_arm64)];
    if (!walk->record.start_stack || !sp)
        return;
    if (!KP_BASELINE && stack_settings.follows_samples)
        walk->record.ip = kp_mix(walk->registers[KP_REGISTER_PC(stack_settings.is_arm64)], sp);
    kp_leave_probed_copy(walk, task);

    // A 32-bit program is followed by its frame pointers alone.
    walk->record.is_32_bit = walk->record.start_stack >> 32 == 0;
    walk->must_resume = false;
    if (!KP_BASELINE && !stack_settings.is_arm64 && at->mm.flags &&
        KP_TASK_FIELD(__u32, mm, at->mm.flags) >> MMF_HAS_UPROBES & 1)
        walk->record.is_past_breakpoint = kp_is_past_breakpoint(walker);
    barrier();
    if (KP_WALKS && !walk->record.is_32_bit)
        kp_walk_stack(walker);
    if (KP_WALKS && walk->is_whole)
        return;
    bool is_enough = kp_plan_dump(walker, ring) && !walk->record.is_32_bit;
    // Frame pointers also lead on from Go's system stack, until that is taught.
    if ((!is_enough || stack_settings.can_walk) && !walker->other_task &&
        !walk->record.walked_count)
        walk->record.chain_count = kp_stack_chain(context, walker, walk->chain, BPF_F_USER_STACK);
}

struct kp_stack_writer {
    struct kp_walker walker;
    struct bpf_dynptr record;
};

// A page that was never touched cannot be read, and is sent as zeros, which is what it holds.
// The record's `blocks` becomes the count up to the last that could be read.
static long kp_copy_block(__u32 index, struct kp_stack_writer *writer)
{
    struct kp_walk *walk = writer->walker.walk;
    __u64 offset = index * KP_STACK_BLOCK;
    void *to = bpf_dynptr_data(&writer->record, walk->copy_offset + offset, KP_STACK_BLOCK);
    if (!to)
        return 1;
    __s64 nth = (__s64)index - (KP_BASELINE ? 0 : walk->record.interrupted_blocks);
    __u64 own = kp_dump_start(walk->registers[KP_REGISTER_SP(stack_settings.is_arm64)]);
    __u64 from = nth < 0 ? walk->record.interrupted_start + offset : own + nth * KP_STACK_BLOCK;
    // A read that faults takes microseconds. One of no user address fails at once.
    if (nth > 1 && walk->record.blocks != nth && from % KP_STACK_WINDOW)
        from = -1;
    if (kp_walk_read(&writer->walker, to, KP_STACK_BLOCK, from) ? nth >= 0 : nth == 0)
        walk->record.blocks = nth + 1;
    return 0;
}

// Appends the first `count` elements of one of the walk's arrays.
#define KP_APPEND(writer, array, count)                                                      \
    do {                                                                                     \
        struct kp_walk *walk_ = (writer)->walker.walk;                                       \
        __u64 size_ = (__u64)(count) * sizeof(walk_->array[0]);                              \
        barrier_var(size_);                                                                  \
        if (size_ <= sizeof(walk_->array))                                                   \
            bpf_dynptr_write(&(writer)->record, walk_->copy_offset, walk_->array, size_, 0); \
        walk_->copy_offset += size_;                                                         \
    } while (0)

// Whether this dump is the one by which the walker comes to pay.
static __always_inline bool kp_calls_for_walker(struct kp_dump_budget *budget, __u64 blocks)
{
    const __u64 overhead = 4096;
    if (KP_WALKS || KP_BASELINE || !stack_settings.can_walk ||
        budget->dumped_bytes >= KP_WALKER_PAYS_BYTES)
        return false;
    __u64 bytes =
        blocks < KP_STACK_BLOCKS ? blocks * KP_STACK_BLOCK + overhead : KP_WALKER_PAYS_BYTES;
    return __sync_fetch_and_add(&budget->dumped_bytes, bytes) + bytes >= KP_WALKER_PAYS_BYTES;
}

// The host mostly decodes a few times a second. While it has much to learn, it asks to be hurried.
static __always_inline __u64 kp_stack_wakeup(void *ring, struct kp_ring_state *state,
                                             const struct kp_stack_record *record)
{
    struct kp_dump_budget *budget = bpf_map_lookup_elem(&walk_budget, &(__u32){0});
    __u64 now_ns = record->head.time_ns;
    if (!budget || (!kp_calls_for_walker(budget, record->blocks) &&
                    (budget->hurries <= 0 || now_ns < budget->hurried_ns + KP_HURRY_EVERY_NS)))
        return kp_ring_wakeup(ring, state);
    budget->hurries--;
    budget->hurried_ns = now_ns;
    state->hurried = true;
    return BPF_RB_FORCE_WAKEUP;
}

// The size of the record and its addresses, within bounds that the verifier can see.
static __always_inline __u64 kp_first_part_bytes(const volatile struct kp_stack_record *record)
{
    __u64 walked = KP_WALKS ? record->walked_count : 0;
    barrier_var(walked);
    __u64 count = kp_below(record->kernel_count, KP_STACK_FRAMES + 1) +
                  (walked < KP_WALK_FRAMES ? walked : KP_WALK_FRAMES);
    return sizeof(*record) + count * sizeof(__u64);
}

static __always_inline bool kp_write_stack(struct kp_stack_writer *writer, void *ring,
                                           struct kp_ring_state *state)
{
    struct kp_walk *walk = writer->walker.walk;
    volatile struct kp_stack_record *record = &walk->record;
    walk->wakeup = kp_stack_wakeup(ring, state, &walk->record);
    barrier();
    if (KP_WALKS && !record->blocks && !record->runtimes &&
        bpf_ringbuf_output(ring, &walk->record, kp_first_part_bytes(record), walk->wakeup) == 0)
        return true;

    walk->copy_offset = kp_stack_bytes(&walk->record);
    barrier();
#pragma nounroll
    for (int tries = 1; bpf_ringbuf_reserve_dynptr(ring, walk->copy_offset, 0, &writer->record);
         tries++) {
        bpf_ringbuf_discard_dynptr(&writer->record, walk->wakeup);
        if (tries == KP_RESERVE_TRIES)
            return false;
    }
    walk->copy_offset = kp_first_part_bytes(record);
    if (KP_HOOKS != 0 && record->runtimes) {
        KP_APPEND(writer, stack_pointers, record->walked_count);
        KP_APPEND(writer, runtime_frames, record->runtime_count);
    }
    if (record->blocks) {
        KP_APPEND(writer, chain, record->chain_count);
        KP_APPEND(writer, registers, KP_STACK_REGISTERS);
        bpf_loop(record->interrupted_blocks + record->blocks, kp_copy_block, writer, 0);
    }
    bpf_dynptr_write(&writer->record, 0, &walk->record, kp_first_part_bytes(record), 0);
    bpf_ringbuf_submit_dynptr(&writer->record, walk->wakeup);
    return true;
}

// Borrows scratch space and starts its record, for the current task or for `other_task`. NULL if
// there is none.
static __always_inline struct kp_walk *kp_begin_stack(const struct kp_scope_state *scope,
                                                      const struct kp_stack_request *request,
                                                      void *other_task)
{
    struct kp_walk *walk = kp_walk_borrow();
    if (!walk)
        return NULL;
    walk->is_whole = false;
    walk->wants_user = request->flags & KP_STACK_USER;
    struct kp_stack_record *record = &walk->record;
    __builtin_memset(record, 0, sizeof(*record));
    record->head.kind = KP_RECORD_STACK;
    record->head.cpu = bpf_get_smp_processor_id();
    record->head.time_ns = request->time_ns;
    record->head.stack = kp_stack_token(request);
    record->once = (request->flags & KP_STACK_ONCE) != 0;
    // As a plain number, it can take offsets that the verifier does not know.
    __u64 ids = other_task ? kp_task_ids(scope, KP_PEEK(void *, &(void *){other_task}, 0))
                           : kp_current_ids(scope);
    record->head.pid = ids >> 32;
    record->head.tid = ids;
    return walk;
}

static __always_inline void kp_take_kernel_stack(void *context, struct kp_walk *walk,
                                                 void *other_task, __u64 skipped)
{
    walk->record.kernel_count =
        kp_stack_chain(context, &(struct kp_walker){walk, other_task}, walk->addresses, skipped);
}

// Adds the user stack, sends the record and gives the scratch space back. False if the ring has no
// room. `other_task` must be a constant NULL unless the program is sleepable.
static __noinline bool kp_finish_stack(void *context, struct kp_walk *walk, void *other_task,
                                       void *ring, struct kp_ring_state *state)
{
    struct kp_stack_writer writer;
    writer.walker = (struct kp_walker){walk, other_task};
    if (walk->wants_user)
        kp_take_user_stack(context, &writer.walker, ring);
    // A row gets its goroutine from its own program.
    if (!KP_BASELINE && stack_settings.takes_samples &&
        (!walk->is_whole || walk->rule_flags & KP_RULE_GO))
        walk->record.head.goroutine = kp_current_goroutine(state);
    bool is_sent = kp_write_stack(&writer, ring, state);
    __sync_lock_test_and_set(&walk->is_borrowed, false);
    return is_sent;
}

// Where a kernel stack has its asker's frame to leave out, it has that of a taker too.
static __always_inline void kp_skip_own_frame(struct kp_stack_request *request)
{
    request->flags += (request->flags & KP_STACK_SKIP) != 0;
}

// Takes and sends a stack that a row will name.
static __always_inline bool kp_send_stack(void *context, void *ring, struct kp_ring_state *state,
                                          const struct kp_scope_state *scope,
                                          const struct kp_stack_request *request, void *other_task)
{
    // The last eighth is for rows, which are worth more and are far smaller.
    __u64 ring_bytes = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
    if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_bytes - ring_bytes / 8)
        return false;
    struct kp_walk *walk = kp_begin_stack(scope, request, other_task);
    if (!walk)
        return false;
    if (request->flags & KP_STACK_KERNEL)
        kp_take_kernel_stack(context, walk, other_task, request->flags & KP_STACK_SKIP);
    return kp_finish_stack(context, walk, other_task, ring, state);
}
