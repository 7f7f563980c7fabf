// Turns a sample's user registers and stack dump into frames. For the loop thread only.
//
// Every architecture is compiled on every host, so a recording can be read anywhere. Once an
// address has been seen, unwinding through it takes no allocation, lock or system call.
#pragma once

#include "stack/store.h"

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

// The `sample_stack_user` to ask for: 60 KiB of frames, and some more for those that start a
// program. The rest of a record's 64 KiB is left for its other fields.
#define KP_UNWIND_DUMP_BYTES (62 * 1024)

// Room for the frames of any dump: a call takes at least 8 bytes of stack.
#define KP_UNWIND_MAX_FRAMES 8192

// The `sample_regs_user` to ask for. A sample with other registers is unwound as far as they go.
uint64_t kp_unwind_register_mask(enum kp_arch arch);

// The stack pointer among registers that were sampled with that mask.
uint64_t kp_unwind_stack_pointer(enum kp_arch arch, const uint64_t *registers);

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

    const uint8_t *dump;
    size_t dump_size;  // the bytes in use: `dyn_size`
    size_t dump_limit; // the bytes that the record had room for

    // What follows PERF_CONTEXT_USER in the kernel's call chain. It is the whole answer without
    // 64-bit registers, and otherwise leads on past the dump while frame pointers are kept.
    const uint64_t *chain;
    size_t chain_count;
    bool chain_is_full; // the kernel stopped at its limit on frames

    kp_code_resolver *locate;
    void *context;
};

struct kp_unwind_frame {
    uint64_t ip;
    struct kp_location location; // its module is borrowed from the resolver
};

// Why there are no more frames. Any but KP_UNWIND_WHOLE means that the stack is truncated.
enum kp_unwind_end {
    KP_UNWIND_WHOLE,
    KP_UNWIND_TOO_DEEP,   // the dump, the kernel's chain or the caller's array was full
    KP_UNWIND_UNREADABLE, // the dump stopped at an untouched page, or at the end of a signal stack
    KP_UNWIND_NO_CALLER,  // neither CFI nor a frame pointer leads to a caller
};

struct kp_unwind_result {
    size_t count; // 0, and whole, for a sample with no user side
    enum kp_unwind_end end;
};

// Fills `frames`, innermost first. Only the first can have a location without a module.
struct kp_unwind_result kp_unwind(const struct kp_unwind_input *input,
                                  struct kp_unwind_frame *frames, size_t capacity);
