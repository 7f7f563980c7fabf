// What the unwinder is given of a sample.
#pragma once

#include "base/macros.h"
#include "symbol/cfi/rules.h"
#include "symbol/module.h"
#include "unwind/foreign.h"

enum kp_arch {
    KP_ARCH_OTHER, // only the kernel's chain is used
    KP_ARCH_X86_64,
    KP_ARCH_ARM64,
};

#if defined(__x86_64__)
#define KP_ARCH_HOST KP_ARCH_X86_64
#elif defined(__aarch64__)
#define KP_ARCH_HOST KP_ARCH_ARM64
#else
#define KP_ARCH_HOST KP_ARCH_OTHER
#endif

// An executable mapping, in which an address is at file offset `address - bias`.
struct kp_code_region {
    uint64_t start;
    uint64_t end;
    struct kp_module *module; // borrowed until kp_unwind returns; not NULL
    uint64_t bias;
};

// False unless `address` lay in an executable mapping when the sample was taken.
typedef bool kp_code_resolver(void *context, uint64_t address, struct kp_code_region *out);

// The user side of one sample. Leave zero what it does not have.
struct kp_unwind_input {
    enum kp_arch arch;

    uint64_t register_abi;     // PERF_SAMPLE_REGS_ABI_*
    uint64_t register_mask;    // the event's sample_regs_user
    const uint64_t *registers; // one for each bit of the mask
    bool is_past_breakpoint;   // the byte before the program counter is known to be a uprobe's

    const uint8_t *dump;
    size_t dump_size;  // the bytes in use: `dyn_size`
    size_t dump_limit; // the bytes that the record had room for
    size_t red_zone;   // so many bytes from below the stack pointer lie before `dump`
    // If the dump is of a signal stack, perhaps a copy of the stack that the signal interrupted.
    struct kp_cfi_stack interrupted;

    // What follows PERF_CONTEXT_USER in the kernel's call chain. It is the whole answer without
    // 64-bit registers, and otherwise leads on past the dump while frame pointers are kept.
    const uint64_t *chain;
    size_t chain_count;
    bool chain_is_full; // the kernel stopped at its limit on frames

    // The chain is instead what the kernel's walker found. Without a dump it reached the outermost
    // frame. A dump starts at its last, of which only the frame and stack pointers are known.
    bool chain_is_walked;
    bool chain_has_runtimes; // whose own code may have taken some of its steps

    struct kp_teacher *teacher; // is told of the frames in the dump
    uint64_t *stack_pointers;   // gets one for each of those, at the frame's index
    struct kp_foreign_stepper foreign;

    kp_code_resolver *locate;
    void *context;
};
