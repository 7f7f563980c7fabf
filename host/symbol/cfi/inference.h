// Works out the rules of code that has no CFI, from its instructions.
//
// The epilogue is read first, since that needs no symbol: a path from the instruction to a return
// shows where the caller's registers are restored from. If no return can be reached, as in a
// function that never returns or ahead of a jump table, the prologue is read: a path from the
// function's start to the instruction shows where they were saved.
#pragma once

#include "symbol/cfi/decode.h"
#include "symbol/flow/search.h"

struct kp_inference {
    struct kp_text text;
    uint64_t position;
    bool is_return; // a call has just ended at `position`, and else it was interrupted there
};

// These give false if the code does not tell.

bool kp_infer_from_epilogue(struct kp_inference *inference, struct kp_cfi_draft *draft);

// `start` is that of the function. The one at a program's entry point has no caller.
bool kp_infer_from_prologue(struct kp_inference *inference, uint64_t start, bool is_entry_point,
                            struct kp_cfi_draft *draft);

// For a return address in a function whose start is not known, but is no lower than `floor`.
bool kp_infer_from_nearest_prologue(struct kp_inference *inference, uint64_t floor,
                                    struct kp_cfi_draft *draft);
