// A stack as it travels through a ring, and what the host tells the programs that take one.
#pragma once

#include "ring.h"
#include "rules.h"
#include "runtime/runtime.h"

enum kp_stack_flags {
    KP_STACK_SKIP = 0xff, // this many of the innermost kernel frames are left out
    KP_STACK_USER = 0x100,
    KP_STACK_KERNEL = 0x200,
    KP_STACK_ONCE = 0x400, // just one row will name it
};

enum {
    KP_STACK_FRAMES = 127, // the most of the kernel's own, and of a chain of frame pointers
    KP_WALK_FRAMES = 2048,
    KP_STACK_REGISTERS = 34,
    KP_STACK_BLOCK = 1024,
    KP_STACK_WINDOW = 4096,      // the walker reads no further than this at once: the smallest page
    KP_STACK_BLOCKS = 63,        // the most in a dump,
    KP_STACK_DEEP_BLOCKS = 2048, // in one that `deep_bytes` pays for,
    KP_STACK_SHORT_BLOCKS = 3,   // and in one that finds the ring nearly full
};

// See kp_ask_for_task.
#define KP_TAKER_MARK 0x74616b65

// A row names its stack by this. If the ring had no room for the stack, the host finds none.
static inline __attribute__((always_inline)) __u64
kp_stack_token(const struct kp_stack_request *request)
{
    return (__u64)request->slot << 32 | (__u32)request->time_ns | 2;
}

// A stack travels in a record of its own, before the rows that name it by its token. The host keeps
// the latest one of each slot, which is the token's upper half. There follow, in this order:
//
//   `kernel_count` addresses
//   `walked_count` addresses, the user frames that the walker found
//   as many stack pointers, if `runtimes` is not 0
//   `runtime_count` of struct kp_runtime_frame
//
// and if `blocks` is not 0, for the host to unwind from the last walked frame or from the start:
//
//   `chain_count` addresses by frame pointers, where the dump does not reach the outermost frame
//   KP_STACK_REGISTERS words, the start of struct pt_regs
//   `interrupted_blocks` blocks from `interrupted_start` on, of the stack that a signal left
//   `blocks` blocks of the user stack, from kp_dump_start on
struct kp_stack_record {
    struct kp_row head;
    __u64 ip;          // of the sample that it belongs to; or 0; or see `follows_samples`
    __u64 period;      // of that sample
    __u64 start_stack; // of the process: see struct kp_runtime_process
    // The code that the walker had no rule for, if it is in a file.
    __u64 unknown_address;
    __u64 unknown_file;
    __u64 unknown_offset;
    __u64 interrupted_start;
    __u32 blocks;
    __u16 walked_count;
    __u16 runtime_count;
    __u8 kernel_count;
    __u8 chain_count;
    __u8 runtimes; // a bit for each that the process was known to have
    __u8 once;
    __u8 is_32_bit;
    __u8 interrupted_blocks;
    __u8 is_past_breakpoint;
    __u8 is_shortened; // the dump has KP_STACK_SHORT_BLOCKS, and the stack more
};

static inline __attribute__((always_inline)) __u64
kp_stack_bytes(const struct kp_stack_record *record)
{
    __u32 words = record->kernel_count + record->walked_count + record->chain_count;
    if (record->runtimes)
        words += record->walked_count;
    if (record->blocks)
        words += KP_STACK_REGISTERS;
    return sizeof(*record) + words * sizeof(__u64) +
           record->runtime_count * sizeof(struct kp_runtime_frame) +
           ((__u64)record->blocks + record->interrupted_blocks) * KP_STACK_BLOCK;
}

// The address of a dump's first block. Some code keeps its caller's frame address in the red zone.
static inline __attribute__((always_inline)) __u64 kp_dump_start(__u64 sp)
{
    const __u64 red_zone = 128;
    return (sp - red_zone) & -(__u64)KP_STACK_BLOCK;
}

// Where the running kernel has some fields. Each is in the struct that its group names.
struct kp_stack_offsets {
    struct {
        __u32 flags, mm, thread_pointer, leader, started;
        __u32 signal_stack, signal_stack_size;
        __u32 uprobes; // 0 if the kernel has none
    } task;
    struct {
        __u32 probed, copy; // the addresses of an instruction that is being stepped
    } uprobe_task;
    struct {
        __u32 flags, start_stack, start_code, code_pages, vdso;
        __u32 tree;     // the root of its maple tree; 0 before Linux 6.1
        __u32 sequence; // of changes to its mappings; 0 where they are not counted
    } mm;
    struct {
        __u32 start, end, mm, page, file, flags;
    } vma;
    struct {
        __u32 inode;
    } file;
    struct {
        __u32 number, size, changed_s, changed_ns;
    } inode;
};

// The constants of a taker. The verifier drops the code that they rule out.
struct kp_stack_settings {
    struct kp_stack_offsets offsets;
    __u32 can_walk; // else the walker will never come
    __u32 runtimes; // a bit for each whose code is to run
    __u32 is_arm64;
    __u32 page_shift;
    __u32 scratch_count;
    __u32 takes_samples;
    __u32 sends_samples; // a sample's stack record stands in for perf's record
    // The stack is taken after perf has written the sample. Both then have the user's program
    // counter and stack pointer, here as the record's `ip`: kp_mix of the two.
    __u32 follows_samples;
    __u64 address_mask; // what pointer authentication leaves of a return address
};

// Where struct pt_regs has some registers, in words.
#define KP_REGISTER_PC(is_arm64) ((is_arm64) ? 32 : 16)
#define KP_REGISTER_SP(is_arm64) ((is_arm64) ? 31 : 19)
#define KP_REGISTER_FP(is_arm64) ((is_arm64) ? 29 : 4)
#define KP_REGISTER_GOROUTINE(is_arm64) ((is_arm64) ? 28 : 1)
#define KP_REGISTER_SYSCALL(is_arm64) ((is_arm64) ? 35 : 15)
#define KP_REGISTER_COUNT(is_arm64) ((is_arm64) ? 34 : 21)
#define KP_REGISTER_LINK 30

// A mapping of a process, as the walker found it.
struct kp_code_mapping {
    __u64 stamp; // of the address space, at that moment
    __u64 start;
    __u64 end;
    __u64 bias; // an address less this is its offset in the file
    __u64 file; // 0 if there is none
};

// The rule of an address that this CPU has met.
struct kp_known_step {
    // The address and the walk's stamp, if all that the rule does is to load a return address and
    // perhaps a frame pointer from the frame.
    __u64 tag;
    __u64 code; // its file and offset, which outlast a stamp
    struct kp_rule rule;
} __attribute__((aligned(32)));

// In stat, overlayfs may put a layer in the upper bits of the inode number.
static inline __attribute__((always_inline)) __u64
kp_file_version(__u64 seed, __u32 inode, __u64 size, __u64 changed_s, __u64 changed_ns)
{
    return kp_mix(kp_mix(kp_mix(kp_mix(seed, inode), size), changed_s), changed_ns);
}

// What came of searching a process for a runtime's file: see runtime/known_files.h.
struct kp_found_file {
    __u64 tag;
    __u64 identity; // 0 if there is none
    __u64 start;    // of its code
};

enum {
    KP_WALK_SEARCHES = 64,
    KP_WALK_STEPS = 1024,
    KP_WALK_MAPPINGS = 128,
    KP_MAPLE_NODE_WORDS = 32,
};

// A stack that is being taken: a value of an array map, which one program at a time borrows.
// State that is kept here is unknown to the verifier, which so has few paths to follow.
struct kp_walk {
    __u64 is_borrowed;
    __u64 task; // the kernel's addresses
    __u64 mm;
    __u64 mm_sequence; // of changes to its mappings, if the kernel counts them
    __u64 stamp;
    __u64 thread_pointer;
    __u64 wants_user;

    // The frame that the walker is at, which is the last of `addresses`.
    __u64 pc;
    __u64 sp;
    __u64 fp;
    __u64 link;       // 0 unless it is known
    __u64 is_calling; // `pc` is a return address; else it was interrupted
    __u64 is_whole;
    __u64 rule_flags;  // of all the rules that it has followed
    __u64 must_resume; // the host could not repeat the steps so far
    struct kp_code_mapping mapping;

    // What has been read of the stack. Each word is at its offset in the page.
    __u64 block_address; // at which it starts; 1 after a read has failed
    __u64 window_bytes;
    __u64 window[KP_STACK_WINDOW / 8];
    __u64 signal_stack; // that the dump starts on, and its end
    __u64 signal_stack_end;
    __u64 tree_node;
    __u64 node[KP_MAPLE_NODE_WORDS];
    __u64 copy_offset;
    __u64 wakeup;

    __u64 registers[KP_STACK_REGISTERS]; // of the innermost user frame
    // These two are sent in one piece.
    struct kp_stack_record record;
    __u64 addresses[KP_STACK_FRAMES + 1 + KP_WALK_FRAMES]; // the kernel's, then the walked ones
    __u64 chain[KP_STACK_FRAMES];
    __u64 stack_pointers[KP_WALK_FRAMES];
    struct kp_code_mapping mappings[KP_WALK_MAPPINGS]; // a cache, by address
    struct kp_known_step steps[KP_WALK_STEPS];         // likewise

    __u64 sought; // an address, and the first of the slot that has it
    __u64 slot_start;
    struct kp_found_file found;
    struct kp_found_file searches[KP_WALK_SEARCHES]; // a cache, by process

    struct kp_runtime_process processes[KP_RUNTIME_COUNT];
    __u64 runtime_state[KP_RUNTIME_COUNT][KP_RUNTIME_STATE_WORDS];
    __u64 runtime_buffer[KP_RUNTIME_BUFFER_WORDS];
    struct kp_runtime_frame runtime_frames[KP_RUNTIME_FRAMES];
};
