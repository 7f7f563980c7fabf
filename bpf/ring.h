// The records of a ring buffer, and the state that its writers share with the host.
#pragma once

#include <linux/types.h>

enum kp_record_kind {
    KP_RECORD_ROW,
    KP_RECORD_STACK,
};

// Every record begins so. A row's own fields follow.
struct kp_row {
    __u8 kind;
    __u8 unfinished; // the call was still open at the end
    __u16 cpu;
    __u32 missing; // a bit for each of its own fields that is nil
    __u64 time_ns;
    __u64 dur_ns;
    __u32 pid; // as the host numbers them; 0 if it cannot see the task
    __u32 tid;
    char comm[16];
    __u64 stack; // a token, or 0
    // These tell a task from another that had its id. Only some tracers set them.
    __u32 process_start;
    __u32 thread_start;
};

enum kp_stack_flags {
    KP_STACK_SKIP = 0xff, // this many of the innermost kernel frames are left out
    KP_STACK_USER = 0x100,
    KP_STACK_KERNEL = 0x200,
    KP_STACK_ONCE = 0x400, // just one row will name it
};

enum {
    KP_STACK_FRAMES = 127,
    KP_STACK_REGISTERS = 34,
    KP_STACK_BLOCK = 1024,
    KP_STACK_BLOCKS = 63,
};

// The token of a stack that found the ring full.
#define KP_STACK_LOST 1

// A stack travels in a record of its own, before the rows that name it by its token. The host keeps
// the latest one of each slot, which is the token's upper half.
//
// There follow: KP_STACK_FRAMES addresses if `has_kernel`; as many again if `has_chain`; then
// `blocks` blocks of the user stack, of which the first holds the stack pointer's address.
struct kp_stack_record {
    struct kp_row head;
    __u8 has_kernel;
    __u8 has_chain; // of user frame pointers, where the blocks do not reach the outermost frame
    __u8 kernel_count;
    __u8 chain_count;
    __u8 blocks; // 0 without a user side
    __u8 once;
    __u8 is_32_bit;
    __u64 registers[KP_STACK_REGISTERS]; // the start of struct pt_regs
};

// What taking a stack must know of the running kernel: offsets in task_struct, but for the noted.
struct kp_stack_offsets {
    __u32 flags;
    __u32 mm;
    __u32 thread_pointer;
    __u32 start_stack;    // in mm_struct
    __u32 stack_pointer;  // an index in `registers`
    __u32 goroutine;      // likewise, of the register in which Go keeps the running one
    __u32 register_bytes; // how much of them to copy
};

// The one value of an array map, which the host maps.
struct kp_ring_state {
    __u32 enabled;
    __u32 signalled;  // the collector was woken, and has yet to come
    __u64 wake_bytes; // it is woken when the ring holds so much
    __u64 lost;       // rows that found the ring full
    __u64 missed;     // rows that a program could not make, as for want of memory
    __u64 tally;      // for a program's own use
    __u64 end_ns;     // unless 0, where unfinished rows are cut off
    struct kp_stack_offsets offsets;
};
