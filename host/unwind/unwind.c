#include "unwind/unwind.h"

#include "unwind/cursor.h"
#include "unwind/teacher.h"

#include <linux/perf_event.h>

#define PREFETCHED_BYTES 4096
#define LONGEST_PUSH 2 // of a register, on x86-64

// The frames found so far.
struct trail {
    struct kp_unwind_frame *frames;
    size_t count;
    size_t capacity;
};

static const struct kp_unwind_arch *describe(enum kp_arch arch)
{
    if (arch == KP_ARCH_X86_64)
        return &kp_unwind_x86_64;
    return arch == KP_ARCH_ARM64 ? &kp_unwind_arm64 : NULL;
}

uint64_t kp_unwind_register_mask(enum kp_arch arch)
{
    return describe(arch) ? describe(arch)->register_mask : 0;
}

uint64_t kp_unwind_stack_pointer(enum kp_arch arch, const uint64_t *registers)
{
    const struct kp_unwind_arch *described = describe(arch);
    for (uint64_t mask = kp_unwind_register_mask(arch); mask; mask &= mask - 1, registers++) {
        if (described->dwarf_numbers[__builtin_ctzll(mask)] == described->sp)
            return *registers;
    }
    return 0;
}

static bool add(struct trail *trail, uint64_t ip, const struct kp_code_region *region,
                bool follows_call)
{
    if (trail->count == trail->capacity)
        return false;
    trail->frames[trail->count++] = (struct kp_unwind_frame){
        ip, {region->module, region->bias, follows_call ? KP_LOCATION_RETURN : 0}};
    return true;
}

static bool add_cursor(struct trail *trail, const struct kp_cursor *cursor)
{
    return add(trail, cursor->ip, &cursor->region, cursor->kind == KP_FRAME_CALLING);
}

// Takes the kernel's chain on trust, up to the first address that is not code. It reads no file.
static enum kp_unwind_end copy_chain(const struct kp_unwind_input *input, struct trail *trail)
{
    struct kp_code_region region = {0};
    for (size_t i = 0; i < input->chain_count; i++) {
        uint64_t ip = input->chain[i];
        if (ip - region.start >= region.end - region.start &&
            !input->locate(input->context, ip, &region)) {
            if (i > 0)
                return ip ? KP_UNWIND_NO_CALLER : KP_UNWIND_WHOLE;
            region = (struct kp_code_region){0};
        }
        if (!add(trail, ip, &region, i > 0))
            return KP_UNWIND_TOO_DEEP;
    }
    return input->chain_is_full ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE;
}

// The chain stands in for a dump that can't be unwound, so it is whole only if CFI says so.
static enum kp_unwind_end copy_checked_chain(const struct kp_unwind_input *input,
                                             struct trail *trail)
{
    enum kp_unwind_end end = copy_chain(input, trail);
    if (end != KP_UNWIND_WHOLE || trail->count == 0)
        return end;
    const struct kp_unwind_frame *last = &trail->frames[trail->count - 1];
    struct kp_cfi *cfi = last->location.module ? kp_cfi_of(last->location.module) : NULL;
    uint64_t offset = last->ip - last->location.bias - (trail->count > 1);
    const struct kp_cfi_rules *rules = cfi ? kp_cfi_find(cfi, offset) : NULL;
    return rules && rules->outermost ? KP_UNWIND_WHOLE : KP_UNWIND_NO_CALLER;
}

// False if the registers are not ones that can be unwound.
static bool load_registers(struct kp_cursor *cursor)
{
    const struct kp_unwind_input *input = cursor->input;
    const struct kp_unwind_arch *arch = cursor->arch;
    if (!arch || input->register_abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    const uint64_t *value = input->registers;
    for (uint64_t mask = input->register_mask; mask; mask &= mask - 1, value++) {
        int bit = __builtin_ctzll(mask);
        if (arch->register_mask >> bit & 1)
            kp_cfi_set(&cursor->registers, arch->dwarf_numbers[bit], *value);
    }
    return kp_cfi_knows(&cursor->registers, arch->pc) && kp_cfi_knows(&cursor->registers, arch->sp);
}

// The index in the kernel's chain of the return address in the cursor's frame record; 0 if the
// kernel, starting from the sampled frame pointer `fp`, did not pass that record.
static size_t find_in_chain(const struct kp_cursor *cursor, uint64_t fp)
{
    const struct kp_unwind_input *input = cursor->input;
    if (!kp_cfi_knows(&cursor->registers, cursor->arch->fp))
        return 0;
    uint64_t wanted = cursor->registers.values[cursor->arch->fp];
    // Go's arm64 leaf has its record below the dump, so its caller's frame pointer was not
    // restored.
    uint64_t above = cursor->registers.values[cursor->arch->sp] - wanted;
    if (above > sizeof(uint64_t) && above <= cursor->stack.size + sizeof(uint64_t))
        return 0;
    for (size_t index = 1; index < input->chain_count; index++) {
        if (fp == wanted)
            return index;
        if (!kp_cfi_load(&cursor->stack, fp, &fp))
            break;
    }
    return 0;
}

// The kernel read the frame records that lie past the dump. They leave nothing out for as long as
// each function is known to keep one. True if they lead to the outermost frame.
static bool go_on_by_chain(struct kp_cursor *cursor, uint64_t sampled_fp, struct trail *trail)
{
    const struct kp_unwind_input *input = cursor->input;
    for (size_t index = find_in_chain(cursor, sampled_fp); index && index < input->chain_count;
         index++) {
        int32_t offset;
        bool has_cfi = cursor->rules && !cursor->rules->inferred;
        if (has_cfi && !kp_cursor_record_offset(cursor, cursor->rules, &offset))
            return false;
        if (cursor->rules && !has_cfi && !kp_cursor_may_keep_record(cursor))
            return false;
        if (!kp_cursor_return(cursor, input->chain[index]) ||
            (!has_cfi && !kp_cursor_may_call_unknown(cursor)) || !add_cursor(trail, cursor))
            return false;
        if (cursor->rules && cursor->rules->outermost)
            return true;
    }
    return false;
}

static enum kp_guess guess_and_teach(struct kp_cursor *cursor)
{
    if (!cursor->input->teacher || !cursor->cfi)
        return kp_cursor_guess(cursor);
    struct kp_cursor callee = *cursor;
    enum kp_guess guess = kp_cursor_guess(cursor);
    if (guess == KP_GUESS_SOUND && cursor->from_record)
        kp_teach_frame_pointer(cursor->input->teacher, &callee);
    return guess;
}

// What was read from the instructions is taught only once it has led to a caller. If it does not,
// the cursor is left where it was, without rules.
static enum kp_cfi_outcome step_and_teach(struct kp_cursor *cursor)
{
    struct kp_teacher *teacher = cursor->input->teacher;
    const struct kp_cfi_rules *rules = cursor->rules;
    if (!rules->inferred || rules->outermost) {
        if (teacher)
            kp_teach_rules(teacher, cursor);
        return rules->outermost ? KP_CFI_OUTERMOST : kp_cursor_step(cursor, rules);
    }
    struct kp_cursor callee = *cursor;
    enum kp_cfi_outcome outcome = kp_cursor_step(cursor, rules);
    if (teacher && outcome == KP_CFI_OK)
        kp_teach_rules(teacher, &callee);
    if (outcome == KP_CFI_UNKNOWN) {
        *cursor = callee;
        cursor->rules = NULL;
    }
    return outcome;
}

static enum kp_foreign_step step_foreign(struct kp_cursor *cursor, size_t index)
{
    const struct kp_foreign_stepper *foreign = &cursor->input->foreign;
    const struct kp_unwind_arch *arch = cursor->arch;
    struct kp_cfi_registers *registers = &cursor->registers;
    struct kp_foreign_frame frame = {
        .pc = cursor->ip,
        .sp = registers->values[arch->sp],
        .fp = kp_cfi_knows(registers, arch->fp) ? registers->values[arch->fp] : 0,
        .is_calling = cursor->kind == KP_FRAME_CALLING,
        .index = (uint32_t)index,
        .registers = registers,
        .stack = &cursor->stack,
        .has_file = cursor->cfi,
        .captured = foreign->captured,
        .captured_count = foreign->captured_count,
    };
    enum kp_foreign_step step = foreign->step(foreign->state, &frame);
    if (step != KP_FOREIGN_MOVED)
        return step;
    registers->known = 0;
    kp_cfi_set(registers, arch->pc, frame.pc);
    kp_cfi_set(registers, arch->sp, frame.sp);
    kp_cfi_set(registers, arch->fp, frame.fp);
    cursor->sp_state = KP_SP_EXACT;
    cursor->from_record = false;
    return kp_cursor_return(cursor, frame.pc) ? KP_FOREIGN_MOVED : KP_FOREIGN_STUCK;
}

// Steps until there is no caller. KP_UNWIND_UNREADABLE stands for any end of the dump.
static enum kp_unwind_end walk(struct kp_cursor *cursor, struct trail *trail, size_t *sure_count)
{
    const struct kp_unwind_input *input = cursor->input;
    while (add_cursor(trail, cursor)) {
        if (input->stack_pointers)
            input->stack_pointers[trail->count - 1] = cursor->registers.values[cursor->arch->sp];
        enum kp_foreign_step foreign =
            input->foreign.step ? step_foreign(cursor, trail->count - 1) : KP_FOREIGN_NOT_MINE;
        if (foreign == KP_FOREIGN_MOVED)
            continue;
        if (foreign == KP_FOREIGN_STUCK)
            return KP_UNWIND_NO_CALLER;
        if (cursor->rules) {
            bool is_inferred = cursor->rules->inferred;
            enum kp_cfi_outcome outcome = step_and_teach(cursor);
            if (outcome == KP_CFI_OK)
                continue;
            if (outcome == KP_CFI_OUTERMOST)
                return KP_UNWIND_WHOLE;
            if (outcome == KP_CFI_OFF_STACK)
                return KP_UNWIND_UNREADABLE;
            if (!is_inferred)
                return KP_UNWIND_NO_CALLER;
        }
        switch (guess_and_teach(cursor)) {
        case KP_GUESS_NONE:
            return KP_UNWIND_NO_CALLER;
        case KP_GUESS_OFF_STACK:
            return KP_UNWIND_UNREADABLE;
        case KP_GUESS_OUTERMOST:
            return KP_UNWIND_WHOLE;
        case KP_GUESS_DOUBTFUL:
            *sure_count = KP_MIN(*sure_count, trail->count);
            break;
        case KP_GUESS_SOUND:
            break;
        }
    }
    return KP_UNWIND_TOO_DEEP;
}

// Why the dump does not hold what the cursor's frame needs.
static enum kp_unwind_end explain_end_of_dump(const struct kp_cursor *cursor, size_t depth)
{
    const struct kp_cfi_rules *rules = cursor->rules;
    if (cursor->has_left_stack || (rules && rules->switches_stack))
        return KP_UNWIND_OTHER_STACK;
    if (depth == 1 && rules && rules->cfa.stored && rules->cfa.base == cursor->arch->sp &&
        rules->cfa.offset < 0)
        return KP_UNWIND_RED_ZONE;
    const struct kp_unwind_input *input = cursor->input;
    return input->dump_size >= input->dump_limit ? KP_UNWIND_TOO_DEEP : KP_UNWIND_UNREADABLE;
}

// From the frame that the cursor is at, whose registers it has.
static enum kp_unwind_end unwind_dump(struct kp_cursor *cursor, struct trail *trail)
{
    const struct kp_unwind_input *input = cursor->input;
    const uint64_t *values = cursor->registers.values;
    uint64_t sampled_fp = values[cursor->arch->fp];
    cursor->stack =
        (struct kp_cfi_stack){values[cursor->arch->sp] - input->red_zone,
                              input->dump - input->red_zone, input->dump_size + input->red_zone};
    // Another CPU wrote the dump, and each frame's place is known only from the one before.
    for (size_t at = 0; at < KP_MIN(input->dump_size, PREFETCHED_BYTES); at += KP_CACHE_LINE_BYTES)
        __builtin_prefetch(input->dump + at);

    size_t sure_count = SIZE_MAX;
    enum kp_unwind_end end = walk(cursor, trail, &sure_count);
    if (end != KP_UNWIND_WHOLE && sure_count != SIZE_MAX) {
        trail->count = sure_count;
        return KP_UNWIND_NO_CALLER;
    }
    if (end != KP_UNWIND_UNREADABLE)
        return end;
    end = explain_end_of_dump(cursor, trail->count);
    if (!input->chain_is_walked && go_on_by_chain(cursor, sampled_fp, trail))
        return KP_UNWIND_WHOLE;
    return end;
}

// Moves the cursor to `distance` bytes from the sampled program counter. False without CFI there.
static bool restart(struct kp_cursor *cursor, const struct kp_cursor *start, int distance)
{
    *cursor = *start;
    uint64_t *pc = &cursor->registers.values[cursor->arch->pc];
    *pc += (uint64_t)distance;
    return kp_cursor_interrupt(cursor, *pc) && cursor->rules;
}

// The length of the instruction at the sampled address if its CFI shows it to be a push; else 0.
static int push_length(const struct kp_cursor *start)
{
    struct kp_cursor cursor;
    if (!restart(&cursor, start, 0) || cursor.rules->cfa.base != start->arch->sp)
        return 0;
    int64_t pushed = cursor.rules->cfa.offset + (int64_t)sizeof(uint64_t);
    for (int length = 1; length <= LONGEST_PUSH; length++) {
        if (restart(&cursor, start, length) && cursor.rules->cfa.base == start->arch->sp &&
            cursor.rules->cfa.offset == pushed)
            return length;
    }
    return 0;
}

// Only the callers are taken from such a guess: the leaf is where the sample says.
static bool is_whole_from(const struct kp_cursor *start, int distance, struct trail *trail)
{
    struct kp_unwind_frame leaf = trail->frames[0];
    struct kp_cursor cursor;
    trail->count = 0;
    bool is_whole = distance && restart(&cursor, start, distance) &&
                    unwind_dump(&cursor, trail) == KP_UNWIND_WHOLE;
    trail->frames[0] = leaf;
    if (!is_whole)
        trail->count = 1;
    return is_whole;
}

// Whether the cursor's rules are those after a function's first push, and that is one byte long.
static bool follows_first_push(const struct kp_cursor *cursor)
{
    const struct kp_cfi_rules *rules = cursor->rules;
    struct kp_cursor before;
    return rules && rules->cfa.base == cursor->arch->sp &&
           rules->cfa.offset == 2 * sizeof(uint64_t) && restart(&before, cursor, -1) &&
           push_length(&before) == 1;
}

// In the trap of a uprobe on x86 the registers disagree twice. At first the program counter is past
// the breakpoint, where the rules may be those of other code. And the kernel's push_emulate_op
// moves the stack pointer before the program counter. Either way the rules mostly lead nowhere. But
// those after a push that is yet to run can lead to the caller's caller, so past a known breakpoint
// the top of the stack is tried first.
static enum kp_unwind_end unwind_dump_or_trap(const struct kp_cursor *start, struct trail *trail)
{
    struct kp_cursor cursor;
    restart(&cursor, start, 0);
    if (start->input->is_past_breakpoint && follows_first_push(&cursor) &&
        add_cursor(trail, &cursor)) {
        if (is_whole_from(start, -1, trail))
            return KP_UNWIND_WHOLE;
        trail->count = 0;
    }
    enum kp_unwind_end end = unwind_dump(&cursor, trail);
    if (end == KP_UNWIND_WHOLE || trail->count != 1 || !start->arch->breakpoint_advance)
        return end;
    return is_whole_from(start, -start->arch->breakpoint_advance, trail) ||
                   is_whole_from(start, push_length(start), trail)
               ? KP_UNWIND_WHOLE
               : end;
}

// Moves to the next address that the walker found, if it passes the checks that a dump's would.
static bool check_walked(struct kp_cursor *cursor, uint64_t address)
{
    if (cursor->rules && cursor->rules->signal)
        return kp_cursor_interrupt(cursor, address);
    // A frame pointer is taught only for a frame that is calling.
    bool was_guess = !cursor->rules && cursor->kind != KP_FRAME_INTERRUPTED &&
                     !cursor->input->chain_has_runtimes;
    return kp_cursor_return(cursor, address) && (!was_guess || kp_cursor_may_call_unknown(cursor));
}

// Takes the frames that the kernel's walker found, and goes on in the dump if it left one.
static enum kp_unwind_end follow_walker(struct kp_cursor *cursor, struct trail *trail)
{
    const struct kp_unwind_input *input = cursor->input;
    // Most innermost addresses are new, so their rules are dear. Once the walker has left such a
    // frame, they could tell only that it was a signal's.
    if (input->chain_count > 1 && !input->teacher->knows_signals)
        kp_cursor_locate(cursor, input->chain[0]);
    else
        kp_cursor_interrupt(cursor, input->chain[0]);
    for (size_t i = 1; i < input->chain_count; i++) {
        if (!add_cursor(trail, cursor))
            return KP_UNWIND_TOO_DEEP;
        if (cursor->rules && cursor->rules->outermost)
            return KP_UNWIND_WHOLE;
        if (!check_walked(cursor, input->chain[i]))
            return KP_UNWIND_NO_CALLER;
    }
    if (!load_registers(cursor))
        return add_cursor(trail, cursor) ? KP_UNWIND_WHOLE : KP_UNWIND_TOO_DEEP;
    const struct kp_unwind_arch *arch = cursor->arch;
    cursor->registers.known &=
        UINT64_C(1) << arch->pc | UINT64_C(1) << arch->sp | UINT64_C(1) << arch->fp;
    return unwind_dump(cursor, trail);
}

struct kp_unwind_result kp_unwind(const struct kp_unwind_input *input,
                                  struct kp_unwind_frame *frames, size_t capacity)
{
    struct trail trail = {.frames = frames, .capacity = capacity};
    struct kp_cursor cursor = {.input = input, .arch = describe(input->arch)};
    enum kp_unwind_end end;
    if (input->chain_is_walked)
        end = follow_walker(&cursor, &trail);
    else if (input->dump_limit == 0 && input->dump_size == 0)
        end = copy_chain(input, &trail);
    else if (load_registers(&cursor))
        end = unwind_dump_or_trap(&cursor, &trail);
    else
        end = copy_checked_chain(input, &trail);
    return (struct kp_unwind_result){trail.count, end};
}
