// The records of a ring buffer, and the state that its writers share with the host.
#pragma once

#include "saved_registers.h"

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
    __u64 goroutine; // its id, or 0
};

// Where a thread keeps its goroutine: see goroutine.h.
struct kp_goroutine_offsets {
    __u32 stack_register; // in struct pt_regs; 0 if the source wants no goroutines
    __u32 goroutine_register;
    __u32 thread_pointer; // in struct task_struct
    __s32 thread_local;   // from the thread pointer
};

// What a program says of a stack that it wants sent.
struct kp_stack_request {
    __u64 time_ns; // now, but no later than the end of any row that will name it
    __u32 slot;    // any number but 0, such as the kernel's tid
    __u32 flags;   // enum kp_stack_flags
};

// Holds a request during a tail call, which passes nothing but the program's context.
struct kp_mailbox {
    __u64 context; // 0 while it is free
    struct kp_stack_request request;
} __attribute__((aligned(64)));

enum {
    KP_MAILBOXES = 256,
};

// The one value of an array map, which the host maps.
struct kp_ring_state {
    __u32 enabled;
    __u32 signalled;  // the collector was woken, and has yet to come
    __u64 hurried;    // and is to wake the loop thread: see struct kp_dump_budget
    __u64 wake_bytes; // it is woken when the ring holds so much
    __u64 lost;       // rows that found the ring full
    __u64 missed;     // rows that a program could not make, as for want of memory
    __u64 tally;      // for a program's own use
    __u64 end_ns;     // unless 0, where unfinished rows are cut off
    struct kp_goroutine_offsets goroutines;
    struct kp_saved_registers registers; // for the baseline
    struct kp_mailbox mailboxes[KP_MAILBOXES];
};
