// How a program has a stack sent. The code that takes one costs the verifier milliseconds, and the
// host replaces it as it learns what is needed. So it is a program of its own, the taker (taker.h),
// which all programs of one type reach by a tail call. That call is made from a function, and the
// taker then returns to the function's caller, whose frames must be under 256 bytes in all.
#pragma once

#include "library.h"
#include "stack.h"

enum {
    // A program may interrupt or preempt another that has borrowed a mailbox or scratch space.
    KP_BORROW_TRIES = 4,
};

static __always_inline struct kp_mailbox *kp_mailbox_at(struct kp_ring_state *state, __u64 cpu,
                                                        __u64 attempt)
{
    __u64 index = 2 * cpu + attempt;
    barrier_var(index);
    return &state->mailboxes[index % KP_MAILBOXES];
}

// `taker` is a program array. The caller must be a function of its own that does nothing else.
static __always_inline void kp_ask_taker(void *context, void *taker, struct kp_ring_state *state,
                                         const struct kp_stack_request *request)
{
    __u64 cpu = bpf_get_smp_processor_id();
    struct kp_mailbox *mailbox;
    for (__u64 attempt = 0;; attempt++) {
        if (attempt == KP_BORROW_TRIES)
            return;
        mailbox = kp_mailbox_at(state, cpu, attempt);
        if (__sync_val_compare_and_swap(&mailbox->context, 0, (__u64)context) == 0)
            break;
    }
    mailbox->request = *request;
    bpf_tail_call(context, taker, 0);
    mailbox->context = 0;
}

// A sleepable program can make no tail call. In place of this mark's last instruction, the host
// puts a call of `take_task_stack` when it loads the program.
static __always_inline void kp_ask_for_task(void *task, const struct kp_stack_request *request)
{
    asm volatile("r1 = %0; r2 = %1; r0 = %2"
                 :
                 : "r"(task), "r"(request), "i"(KP_TAKER_MARK)
                 : "r0", "r1", "r2", "r3", "r4", "r5", "memory");
}
