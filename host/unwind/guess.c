// Getting out of code that has no rules, which is mostly a JIT's. The stack is never scanned, since
// it is strewn with the return addresses of calls that have ended.
#include "symbol/cfi/derived.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "unwind/cursor.h"

#include <string.h>

// How much of a function is searched for the instruction that sets up its frame.
#define LONGEST_LEAF 4096

// A frame pointer further than this from the stack pointer is just a number.
#define LARGEST_FRAME (8 << 20)

static bool try_step(const struct kp_cursor *cursor, const struct kp_cfi_rules *rules,
                     struct kp_cursor *caller)
{
    *caller = *cursor;
    return kp_cursor_step(caller, rules) == KP_CFI_OK;
}

static enum kp_call_site call_of(const struct kp_cursor *caller, uint64_t *target)
{
    if (!caller->cfi || caller->kind != KP_FRAME_CALLING)
        return KP_CALL_UNSEEN;
    return caller->arch->call_before(caller->region.module, kp_cursor_offset(caller), target);
}

bool kp_cursor_may_call_unknown(const struct kp_cursor *caller)
{
    uint64_t target;
    return call_of(caller, &target) != KP_CALL_DIRECT || !kp_cfi_find(caller->cfi, target) ||
           caller->arch->is_stub(caller->region.module, target);
}

// Whether `caller` called a place just before the cursor's, with no frame set up in between.
static bool is_called_leaf(const struct kp_cursor *cursor, const struct kp_cursor *caller)
{
    uint64_t target;
    if (caller->region.module != cursor->region.module ||
        call_of(caller, &target) != KP_CALL_DIRECT)
        return false;
    uint8_t code[LONGEST_LEAF];
    uint64_t size = kp_cursor_offset(cursor) - target;
    return size <= sizeof(code) && kp_module_read(cursor->region.module, target, code, size) &&
           !cursor->arch->sets_frame_pointer(code, size);
}

// Whether the link register, which has led to `caller`, is news. It holds either the return address
// or one in the function itself, left by a call; and the frame record may have it already.
static bool is_linked_leaf(const struct kp_cursor *cursor, const struct kp_cursor *caller)
{
    if (!cursor->arch->has_link_register ||
        (!caller->rules && caller->region.module == cursor->region.module))
        return false;
    struct kp_cursor recorded;
    return !try_step(cursor, cursor->arch->frame_record, &recorded) || recorded.ip != caller->ip;
}

// An interrupted function may have no frame record: not yet, no longer, or never.
static bool leave_frameless(const struct kp_cursor *cursor, struct kp_cursor *caller)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    if (cursor->cfi) {
        const struct kp_cfi_rules *rules =
            arch->recognise(cursor->region.module, kp_cursor_offset(cursor));
        if (rules && try_step(cursor, rules, caller))
            return true;
    }
    uint64_t top;
    if (arch->after_push && kp_cfi_load(&cursor->stack, cursor->registers.values[arch->sp], &top) &&
        top == cursor->registers.values[arch->fp] && try_step(cursor, arch->after_push, caller) &&
        kp_cursor_may_call_unknown(caller))
        return true;
    if (!try_step(cursor, arch->at_entry, caller) ||
        !(is_called_leaf(cursor, caller) || is_linked_leaf(cursor, caller)))
        return false;
    if (arch->has_link_register)
        caller->sp_state = KP_SP_LIKELY;
    return true;
}

static enum kp_guess follow_frame_pointer(const struct kp_cursor *cursor, struct kp_cursor *caller)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    uint64_t fp = cursor->registers.values[arch->fp], sp = cursor->registers.values[arch->sp];
    // Go's arm64 frames have their record just below the stack pointer.
    uint64_t lowest = arch->has_link_register ? sp - 8 : sp;
    if (!kp_cfi_knows(&cursor->registers, arch->fp) || fp % 8 || fp - lowest > LARGEST_FRAME)
        return KP_GUESS_NONE;
    *caller = *cursor;
    enum kp_cfi_outcome outcome = kp_cursor_step(caller, arch->frame_record);
    if (outcome == KP_CFI_OFF_STACK)
        return KP_GUESS_OFF_STACK;
    if (outcome != KP_CFI_OK || !kp_cursor_may_call_unknown(caller))
        return KP_GUESS_NONE;
    caller->from_record = true;
    if (arch->has_link_register)
        caller->sp_state = KP_SP_FLOOR;
    return KP_GUESS_SOUND;
}

// The ABIs end the chain of frame records with a null frame pointer. But code that keeps none may
// have anything in that register, so a 0 counts only where it is expected.
static bool is_outermost(const struct kp_cursor *cursor)
{
    unsigned fp = cursor->arch->fp;
    if (!kp_cfi_knows(&cursor->registers, fp) || cursor->registers.values[fp] != 0)
        return false;
    return cursor->from_record ||
           (cursor->cfi && kp_cfi_is_entry(cursor->cfi, kp_cursor_offset(cursor)));
}

// The kernel runs a copy of a probed instruction on a page of its own. That is mostly a function's
// first or last, where it has no frame.
static bool leave_probed_copy(const struct kp_cursor *cursor, struct kp_cursor *caller)
{
    uint64_t target;
    const char *path = cursor->region.module ? kp_module_path(cursor->region.module) : NULL;
    if (!path || strcmp(path, "[uprobes]") != 0 ||
        !try_step(cursor, cursor->arch->at_entry, caller))
        return false;
    if (cursor->arch->has_link_register)
        caller->sp_state = KP_SP_LIKELY;
    return call_of(caller, &target) != KP_CALL_NONE;
}

static bool leave_by_reading_memory(const struct kp_cursor *cursor, struct kp_cursor *caller)
{
    if (cursor->cfi || !cursor->region.module)
        return false;
    const struct kp_cfi_rules *rules =
        kp_derive_from_memory(cursor->region.module, cursor->arch->isa, kp_cursor_offset(cursor),
                              cursor->kind == KP_FRAME_CALLING);
    return rules && try_step(cursor, rules, caller);
}

enum kp_guess kp_cursor_guess(struct kp_cursor *cursor)
{
    struct kp_cursor caller;
    bool interrupted = cursor->kind == KP_FRAME_INTERRUPTED;
    if (interrupted && leave_probed_copy(cursor, &caller)) {
        *cursor = caller;
        return KP_GUESS_DOUBTFUL;
    }
    enum kp_guess guess = interrupted && leave_frameless(cursor, &caller)
                              ? KP_GUESS_SOUND
                              : follow_frame_pointer(cursor, &caller);
    if (guess != KP_GUESS_SOUND && leave_by_reading_memory(cursor, &caller))
        guess = KP_GUESS_DOUBTFUL;
    if (guess == KP_GUESS_NONE && is_outermost(cursor))
        return KP_GUESS_OUTERMOST;
    // No record, so the function keeps none. Called through a pointer, it may have pushed nothing.
    if (guess == KP_GUESS_NONE && interrupted &&
        try_step(cursor, cursor->arch->at_entry, &caller) && kp_cursor_may_call_unknown(&caller))
        guess = KP_GUESS_DOUBTFUL;
    if (guess == KP_GUESS_SOUND || guess == KP_GUESS_DOUBTFUL)
        *cursor = caller;
    return guess;
}
