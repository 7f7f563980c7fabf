// A stack as a source captured it, before anything is known of its addresses. Perf's samples, the
// records of BPF rings and the keys of BPF maps all come to this. It borrows what it points to.
#pragma once

#include "symbol/cfi/rules.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// Whose code an address is.
enum kp_cpu_mode {
    KP_MODE_OTHER, // a guest's or a hypervisor's, or not known
    KP_MODE_USER,
    KP_MODE_KERNEL,
};

// Innermost first: where the thread was, and then return addresses.
struct kp_addresses {
    const uint64_t *items;
    size_t count;
};

// A thread's user registers, and a copy of its stack from the stack pointer up.
struct kp_stack_dump {
    uint64_t register_abi;     // as in kp_unwind_input
    uint64_t register_mask;    // likewise
    const uint64_t *registers; // one for each bit of the mask
    const void *bytes;
    size_t size;
    size_t limit;                    // the most that would have been copied
    size_t red_zone;                 // as in kp_unwind_input
    struct kp_cfi_stack interrupted; // likewise
};

// What the kernel's walker adds to a stack: see struct kp_stack_record in bpf/stack.h.
struct kp_stack_walk {
    bool has_frames; // the stack's `user` are the walker's, and a dump goes on from the last
    bool is_past_breakpoint; // as in kp_unwind_input
    struct kp_teacher *teacher;
    struct {
        uint64_t address;
        uint64_t file; // 0 if there is none
        uint64_t offset;
    } unknown; // the code that it had no rule for

    struct kp_runtimes *runtimes;
    uint64_t start_stack;
    uint32_t present;               // a bit for each runtime whose hooks ran
    const uint64_t *stack_pointers; // if any did: one for each of the walker's frames
    const struct kp_runtime_frame *captured;
    size_t captured_count;
};

// Leave zero what the source does not have.
struct kp_raw_stack {
    pid_t pid;
    pid_t tid;
    uint64_t goroutine;
    uint64_t time_ns;

    struct kp_addresses kernel;
    // Beside a dump, these only lead on where the dump ends.
    struct kp_addresses user;
    bool user_is_cut; // whoever walked them stopped at a limit
    const struct kp_stack_dump *dump;
    const struct kp_stack_walk *walk;

    // The only frame, unless the rest gives any.
    uint64_t ip;
    enum kp_cpu_mode mode;
};

static inline bool kp_is_kernel_address(uint64_t address)
{
    return address >> 55 == 0x1ff;
}

// For an address whose mode the record does not give.
static inline enum kp_cpu_mode kp_mode_of(uint64_t address)
{
    return kp_is_kernel_address(address) ? KP_MODE_KERNEL : KP_MODE_USER;
}
