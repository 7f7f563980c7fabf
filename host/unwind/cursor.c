#include "unwind/cursor.h"

#include "symbol/cfi/derived.h"

// No signal frame is this large, with the red zone that it steps over.
#define BEYOND_SIGNAL_FRAME (64 << 10)

static const struct kp_cfi_rules no_caller = {.outermost = true};

static bool enter_region(struct kp_cursor *cursor, uint64_t address)
{
    struct kp_code_region *region = &cursor->region;
    if (address - region->start < region->end - region->start)
        return true;
    if (!cursor->input->locate(cursor->input->context, address, region)) {
        *region = (struct kp_code_region){0};
        cursor->cfi = NULL;
        return false;
    }
    cursor->cfi = kp_cfi_of(region->module);
    return true;
}

// From the best source that has any. The cursor is in an executable mapping.
static const struct kp_cfi_rules *find_rules(const struct kp_cursor *cursor, bool is_return)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    struct kp_module *module = cursor->region.module;
    uint64_t offset = kp_cursor_offset(cursor);
    if (!cursor->cfi)
        return kp_derive_from_jitdump(module, arch->isa, offset, is_return);
    const struct kp_cfi_rules *rules = kp_derive_from_go(module, arch->isa, offset, is_return);
    // A call may be its function's last instruction.
    rules = rules ? rules : kp_cfi_find(cursor->cfi, offset - is_return);
    if (!rules && !is_return)
        rules = arch->is_signal_return(module, offset) ? arch->signal_return
                                                       : arch->in_plt(module, offset);
    return rules ? rules : kp_derive_from_code(module, arch->isa, offset, is_return);
}

bool kp_cursor_locate(struct kp_cursor *cursor, uint64_t ip)
{
    cursor->ip = ip;
    cursor->kind = KP_FRAME_INTERRUPTED;
    cursor->rules = NULL;
    return enter_region(cursor, ip);
}

bool kp_cursor_interrupt(struct kp_cursor *cursor, uint64_t ip)
{
    if (!kp_cursor_locate(cursor, ip))
        return false;
    cursor->rules = find_rules(cursor, false);
    return true;
}

// Looks at the code around a return address that has not been seen before.
static bool check_return(struct kp_cursor *cursor)
{
    struct kp_module *module = cursor->region.module;
    uint64_t offset = kp_cursor_offset(cursor), target;
    enum kp_call_site call = cursor->arch->call_before(module, offset, &target);
    if (call == KP_CALL_NONE && cursor->arch->is_signal_return(module, offset)) {
        cursor->kind = KP_FRAME_SIGNAL_RETURN;
        cursor->rules = cursor->arch->signal_return;
        return true;
    }
    cursor->rules = call == KP_CALL_GOEXIT ? &no_caller
                    : call == KP_CALL_NONE ? kp_cfi_find(cursor->cfi, offset - 1)
                                           : find_rules(cursor, true);
    if (cursor->rules && cursor->rules->signal) {
        cursor->kind = KP_FRAME_SIGNAL_RETURN;
        return true;
    }
    if (call == KP_CALL_NONE) {
        // A coroutine's first function returns to a trampoline that never called it.
        cursor->kind = KP_FRAME_INTERRUPTED;
        cursor->rules = kp_cfi_find(cursor->cfi, offset);
        return cursor->rules && cursor->rules->outermost;
    }
    kp_map_put(kp_cfi_returns(cursor->cfi), offset)->pointer = (void *)cursor->rules;
    return true;
}

bool kp_cursor_return(struct kp_cursor *cursor, uint64_t address)
{
    // Pointer authentication signs the bits that the address space leaves free.
    for (const uint8_t *bits = cursor->arch->address_bits; !enter_region(cursor, address - 1);
         bits++) {
        while (*bits && address >> *bits == 0)
            bits++;
        if (!*bits)
            return false;
        address &= (UINT64_C(1) << *bits) - 1;
    }
    cursor->ip = address;
    cursor->kind = KP_FRAME_CALLING;
    if (!cursor->cfi) {
        cursor->rules = find_rules(cursor, true);
        return true;
    }
    const struct kp_map_entry *seen =
        kp_map_find(kp_cfi_returns(cursor->cfi), kp_cursor_offset(cursor));
    if (!seen)
        return check_return(cursor);
    cursor->rules = seen->pointer;
    return true;
}

static const struct kp_cfi_rule *slot_of(const struct kp_cfi_rules *rules, unsigned number)
{
    for (const struct kp_cfi_rule *rule = rules->saved; rule < rules->saved + rules->saved_count;
         rule++)
        if (rule->target == number)
            return rule->stored && !rule->ops && rule->base == KP_CFI_CFA ? rule : NULL;
    return NULL;
}

static bool find_record(const struct kp_cursor *cursor, const struct kp_cfi_rules *rules,
                        int32_t *offset)
{
    const struct kp_cfi_rule *fp = slot_of(rules, cursor->arch->fp);
    const struct kp_cfi_rule *ip = slot_of(rules, rules->return_register);
    if (!fp || !ip || fp->offset == INT32_MIN || (int64_t)ip->offset - fp->offset != 8)
        return false;
    *offset = fp->offset;
    return true;
}

bool kp_cursor_may_keep_record(const struct kp_cursor *cursor)
{
    int32_t offset;
    return find_record(cursor, cursor->rules, &offset);
}

bool kp_cursor_record_offset(const struct kp_cursor *cursor, const struct kp_cfi_rules *rules,
                             int32_t *offset)
{
    if (!find_record(cursor, rules, offset))
        return false;
    // gcc keeps arm64's CFA on the stack pointer even where it sets the frame pointer.
    return cursor->arch->has_link_register || rules->keeps_record ||
           (!rules->cfa.ops && !rules->cfa.stored && rules->cfa.base == cursor->arch->fp &&
            rules->cfa.offset == -*offset);
}

// Without a sure stack pointer, a function that has a frame record is measured from that.
static const struct kp_cfi_rules *anchor(const struct kp_cursor *cursor,
                                         const struct kp_cfi_rules *rules,
                                         struct kp_cfi_rules *anchored)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    int32_t offset;
    if (!rules->cfa.ops && rules->cfa.base != arch->sp)
        return rules;
    if (!kp_cursor_record_offset(cursor, rules, &offset))
        return cursor->sp_state == KP_SP_LIKELY ? rules : NULL;
    *anchored = *rules;
    anchored->cfa_addend = 0;
    anchored->cfa = (struct kp_cfi_rule){.base = arch->fp, .offset = -offset};
    return anchored;
}

enum kp_cfi_outcome kp_cursor_step(struct kp_cursor *cursor, const struct kp_cfi_rules *rules)
{
    const struct kp_unwind_arch *arch = cursor->arch;
    struct kp_cfi_registers *registers = &cursor->registers;
    // On arm64 the parent's CFI covers the child's first instructions too.
    if ((rules->inferred || arch->has_link_register) && cursor->kind == KP_FRAME_INTERRUPTED &&
        arch->is_new_thread &&
        arch->is_new_thread(cursor->region.module, kp_cursor_offset(cursor), registers))
        return KP_CFI_OUTERMOST;
    struct kp_cfi_rules anchored;
    if (cursor->sp_state != KP_SP_EXACT && !(rules = anchor(cursor, rules, &anchored)))
        return KP_CFI_UNKNOWN;

    uint64_t callee_sp = registers->values[arch->sp];
    enum kp_cfi_outcome outcome = kp_cfi_step(rules, arch->sp, &cursor->stack, registers);
    if (outcome != KP_CFI_OK)
        return outcome;
    uint64_t address = registers->values[rules->return_register];
    cursor->from_record = false;
    cursor->sp_state = rules->switches_stack && arch->has_link_register ? KP_SP_FLOOR : KP_SP_EXACT;
    if (rules->signal) {
        cursor->has_left_stack |= registers->values[arch->sp] - callee_sp > BEYOND_SIGNAL_FRAME;
        const struct kp_cfi_stack *interrupted = &cursor->input->interrupted;
        if (registers->values[arch->sp] - interrupted->start < interrupted->size)
            cursor->stack = *interrupted;
        return kp_cursor_interrupt(cursor, address) ? KP_CFI_OK : KP_CFI_UNKNOWN;
    }
    // Start-up code without CFI clears the link register and the frame pointer, and jumps.
    if (rules->inferred && arch->has_link_register && address == 0 &&
        kp_cfi_knows(registers, arch->fp) && registers->values[arch->fp] == 0)
        return KP_CFI_OUTERMOST;

    // The call has overwritten a link register. And only a function that has made no call can have
    // an empty frame, so damaged rules can't go round in circles.
    kp_cfi_forget(registers, rules->return_register);
    uint64_t least = rules->switches_stack ? 0 : callee_sp + (cursor->kind != KP_FRAME_INTERRUPTED);
    if (!kp_cfi_knows(registers, arch->sp) || registers->values[arch->sp] < least)
        return KP_CFI_UNKNOWN;
    return kp_cursor_return(cursor, address) ? KP_CFI_OK : KP_CFI_UNKNOWN;
}
