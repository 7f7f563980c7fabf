// The frames are those of cmd/compile/abi-internal.md, and the exceptions those of
// runtime/traceback.go.
#include "symbol/cfi/golang.h"

enum {
    ARM64_PC = 32,
    // What a signal handler pushes on arm64 to make a goroutine call asyncPreempt.
    INJECTED_CALL_BYTES = 16,
};

static bool is_named(const struct kp_golang_frame *frame, const char *name)
{
    return frame->function && strcmp(frame->function, name) == 0;
}

// These enter or leave the scheduler, by which time the goroutine may be running elsewhere.
static bool has_no_caller(const struct kp_golang_frame *frame)
{
    return (frame->is_top && !is_named(frame, "runtime.sigtramp")) ||
           is_named(frame, "runtime.mcall") || is_named(frame, "runtime.morestack") ||
           is_named(frame, "gogo");
}

// The frame pointer still points into the stack that such a function has left.
static void describe_switch(const struct kp_isa *isa, struct kp_cfi_draft *draft)
{
    kp_cfi_draft_begin(draft, isa->return_register, isa->fp, 16);
    kp_cfi_draft_save(draft, isa->fp, KP_CFI_CFA, -16);
    kp_cfi_draft_save(draft, isa->return_register, KP_CFI_CFA, -8);
    draft->rules.switches_stack = true;
}

static void describe_frame(const struct kp_isa *isa, int32_t size, struct kp_cfi_draft *draft)
{
    // On arm64 the link register is at the stack pointer, and the frame pointer just below.
    int32_t link = isa->pushed_by_call ? -8 : -size;
    kp_cfi_draft_begin(draft, isa->return_register, isa->sp, size + isa->pushed_by_call);
    if (size > 0)
        kp_cfi_draft_save(draft, isa->fp, KP_CFI_CFA, link - 8);
    if (size > 0 || isa->pushed_by_call)
        kp_cfi_draft_save(draft, isa->return_register, KP_CFI_CFA, link);
}

// The caller made no call, but was interrupted by a signal.
static void describe_preemption(const struct kp_isa *isa, int32_t size, struct kp_cfi_draft *draft)
{
    if (isa->pushed_by_call) {
        kp_cfi_draft_begin(draft, isa->return_register, isa->sp, size + isa->pushed_by_call);
        if (size > 0)
            kp_cfi_draft_save(draft, isa->fp, isa->sp, size - 8);
        kp_cfi_draft_save(draft, isa->return_register, isa->sp, size);
    } else {
        kp_cfi_draft_begin(draft, ARM64_PC, isa->sp, size + INJECTED_CALL_BYTES);
        kp_cfi_draft_save(draft, isa->return_register, KP_CFI_CFA, -INJECTED_CALL_BYTES);
        if (size > 0)
            kp_cfi_draft_save(draft, isa->fp, KP_CFI_CFA, -INJECTED_CALL_BYTES - size - 8);
        kp_cfi_draft_save(draft, ARM64_PC, size > 0 ? isa->sp : isa->return_register, 0)->stored =
            size > 0;
    }
    draft->rules.signal = true;
}

bool kp_golang_rules(const struct kp_golang *golang, const struct kp_isa *isa, uint64_t vaddr,
                     bool is_return, struct kp_cfi_draft *draft)
{
    struct kp_golang_frame frame;
    if (!kp_golang_frame_at(golang, vaddr - is_return, &frame))
        return false;
    // One that has a frame of its own switches only after making it.
    bool may_have_switched = frame.writes_sp && (frame.size > 0 || !frame.has_frame);
    if (may_have_switched)
        describe_switch(isa, draft);
    else if (is_named(&frame, "runtime.asyncPreempt"))
        describe_preemption(isa, frame.size, draft);
    else
        describe_frame(isa, frame.size, draft);
    draft->rules.keeps_record = is_return && frame.size > 0;
    draft->rules.outermost = has_no_caller(&frame);
    return true;
}
