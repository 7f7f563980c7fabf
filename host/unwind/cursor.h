// One frame of a stack that is being unwound, and the ways of moving on to its caller.
#pragma once

#include "symbol/cfi/cfi.h"
#include "unwind/arch.h"
#include "unwind/input.h"

enum kp_frame_kind {
    KP_FRAME_INTERRUPTED,   // stopped at any instruction, by the sample or a signal
    KP_FRAME_CALLING,       // `ip` follows a call
    KP_FRAME_SIGNAL_RETURN, // the kernel made a handler return here
};

enum kp_sp_state {
    KP_SP_EXACT,
    KP_SP_LIKELY, // right unless the callee, which had no CFI, moved it
    KP_SP_FLOOR,  // the true one is no lower
};

// A plain value: copy it to try a step that may be taken back.
struct kp_cursor {
    const struct kp_unwind_input *input;
    const struct kp_unwind_arch *arch;
    struct kp_cfi_stack stack;

    uint64_t ip;
    enum kp_frame_kind kind;
    struct kp_code_region region;     // zeroed if nothing is mapped there
    struct kp_cfi *cfi;               // may be NULL
    const struct kp_cfi_rules *rules; // NULL if no source has any

    bool from_record;    // the callee had a frame record and no CFI
    bool has_left_stack; // that was copied, for another
    enum kp_sp_state sp_state;
    struct kp_cfi_registers registers;
};

static inline uint64_t kp_cursor_offset(const struct kp_cursor *cursor)
{
    return cursor->ip - cursor->region.bias;
}

// Moves to an interrupted instruction. False if it is in no executable mapping.
bool kp_cursor_interrupt(struct kp_cursor *cursor, uint64_t ip);
// The same, without finding its rules.
bool kp_cursor_locate(struct kp_cursor *cursor, uint64_t ip);

// Moves to a return address, which may be signed. False if it can be seen not to be one.
bool kp_cursor_return(struct kp_cursor *cursor, uint64_t address);

// Moves to the caller by `rules`. KP_CFI_OFF_STACK leaves the cursor as it was; after any other
// failure it is of no use.
enum kp_cfi_outcome kp_cursor_step(struct kp_cursor *cursor, const struct kp_cfi_rules *rules);

// Where the frame record lies, from the CFA, if `rules` show that the frame pointer points at one.
bool kp_cursor_record_offset(const struct kp_cursor *cursor, const struct kp_cfi_rules *rules,
                             int32_t *offset);

// Whether the cursor's rules save the frame pointer and the return address as a frame record does.
bool kp_cursor_may_keep_record(const struct kp_cursor *cursor);

enum kp_guess {
    KP_GUESS_NONE,
    KP_GUESS_OFF_STACK, // the frame pointer leads past the dump
    KP_GUESS_OUTERMOST,
    KP_GUESS_SOUND,
    KP_GUESS_DOUBTFUL, // to be believed only if the rest of the stack turns out whole
};

// Moves to the caller of a frame without CFI; the cursor changes only if there is one.
enum kp_guess kp_cursor_guess(struct kp_cursor *cursor);

// Whether the call before a return address, read from a frame record, can have led to a function
// without CFI. If it can't, the record is that of an outer function, and frames lie between.
bool kp_cursor_may_call_unknown(const struct kp_cursor *caller);
