// Turns a sample's user registers and stack dump into frames. For the loop thread only.
//
// Every architecture is compiled on every host, so a recording can be read anywhere. Once an
// address has been seen, unwinding through it takes no allocation, lock or system call.
#pragma once

#include "stack/store.h"
#include "unwind/input.h"

// The `sample_stack_user` to ask for: 60 KiB of frames, and some more for those that start a
// program. The rest of a record's 64 KiB is left for its other fields.
#define KP_UNWIND_DUMP_BYTES (62 * 1024)

// Room for the frames of any dump: a call takes at least 8 bytes of stack.
#define KP_UNWIND_MAX_FRAMES 8192

// The `sample_regs_user` to ask for. A sample with other registers is unwound as far as they go.
uint64_t kp_unwind_register_mask(enum kp_arch arch);

// The stack pointer among registers that were sampled with that mask.
uint64_t kp_unwind_stack_pointer(enum kp_arch arch, const uint64_t *registers);

struct kp_unwind_frame {
    uint64_t ip;
    struct kp_location location; // its module is borrowed from the resolver
};

// Why there are no more frames. Any but KP_UNWIND_WHOLE means that the stack is truncated.
enum kp_unwind_end {
    KP_UNWIND_WHOLE,
    KP_UNWIND_TOO_DEEP,    // the dump, the kernel's chain or the caller's array was full
    KP_UNWIND_UNREADABLE,  // the dump stopped at an untouched page
    KP_UNWIND_OTHER_STACK, // the dump is of a signal stack, or of Go's system stack
    KP_UNWIND_RED_ZONE,    // the way on is kept below the stack pointer, where the dump begins
    KP_UNWIND_GENERATED,   // as the next, in code that a JIT made; the resolver tells that
    KP_UNWIND_NO_CALLER,   // neither CFI, the code nor a frame pointer leads to a caller
};

struct kp_unwind_result {
    size_t count; // 0, and whole, for a sample with no user side
    enum kp_unwind_end end;
};

// Fills `frames`, innermost first. Only the first can have a location without a module.
struct kp_unwind_result kp_unwind(const struct kp_unwind_input *input,
                                  struct kp_unwind_frame *frames, size_t capacity);
