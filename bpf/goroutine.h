// Finds the goroutine that the current thread runs. The structs are those of Go's
// runtime/runtime2.go, from 1.18 on.
//
// Nothing need be known of the process beforehand. The few fields that move between versions are
// told by what must hold of them, so another program or another layout gives no goroutine.
#pragma once

#include "library.h"

enum {
    GO_G_STACK_START = 0,
    GO_G_STACK_END = 8,
    GO_G_M = 48,
    // Go 1.23 and 1.24 have it one word later.
    GO_G_TOP_FRAME = 128,
    GO_TOP_FRAME_BYTES = 48,
    GO_TOP_FRAME_TO_ID = 24,
    // Before Go 1.25 it is one word later.
    GO_M_CURRENT = 184,
};

// 0 on failure.
static __always_inline __u64 kp_user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

// The id of the goroutine whose struct is at `g`, or 0.
static __always_inline __u64 kp_goroutine_id(__u64 g)
{
    __u64 stack_end = kp_user_word(g + GO_G_STACK_END), field = g + GO_G_TOP_FRAME;
    if (stack_end - kp_user_word(field) - 1 >= GO_TOP_FRAME_BYTES) {
        field += sizeof(__u64);
        if (stack_end - kp_user_word(field) - 1 >= GO_TOP_FRAME_BYTES)
            return 0;
    }
    return kp_user_word(field + GO_TOP_FRAME_TO_ID);
}

static __always_inline bool kp_goroutine_has_stack(__u64 g, __u64 sp)
{
    // A read that faults costs as much as all the rest of a row, so what is no pointer is not read.
    // The first thread's g0 is a variable, and on arm64 a Go program starts at this address.
    const __u64 lowest = 1 << 16;
    return g >= lowest && g % 8 == 0 && sp < kp_user_word(g + GO_G_STACK_END) &&
           sp >= kp_user_word(g + GO_G_STACK_START);
}

// Its id; 0 in the scheduler, outside Go, and for a source that wants none. On the system stack, in
// a signal handler and in C, it is the goroutine that the thread left to go there.
static __always_inline __u64 kp_current_goroutine(const struct kp_ring_state *state)
{
    const struct kp_goroutine_offsets *at = &state->goroutines;
    if (!at->stack_register)
        return 0;
    void *task = bpf_get_current_task_btf();
#if KP_BASELINE
    // The library's functions can name no map, so not one of constants either.
    __u64 word = kp_registers_of(task, &state->registers);
#else
    __u64 word = bpf_task_pt_regs(task);
#endif
    // As a plain number, it can take offsets that the verifier does not know.
    KP_BLUR(word);
    __u64 sp = KP_PEEK(__u64, word, at->stack_register);
    __u64 g = KP_PEEK(__u64, word, at->goroutine_register);
    if (!kp_goroutine_has_stack(g, sp)) {
        // C and assembly may use the register for something else.
        word = KP_PEEK(__u64, bpf_get_current_task(), at->thread_pointer);
        g = kp_user_word(word + at->thread_local);
        if (!kp_goroutine_has_stack(g, sp))
            return 0;
    }
    __u64 m = kp_user_word(g + GO_G_M);
    if (!m)
        return 0;
    g = kp_user_word(m + GO_M_CURRENT);
    if (!g || kp_user_word(g + GO_G_M) != m) {
        g = kp_user_word(m + GO_M_CURRENT + sizeof(__u64));
        if (!g || kp_user_word(g + GO_G_M) != m)
            return 0;
    }
    return kp_goroutine_id(g);
}
