#include "symbol/cfi_decode.h"

#include "base/memory.h"

#include <dwarf.h>

enum {
    X86_64_SP = 7,
    ARM64_SP = 31
};

struct pooled {
    struct pooled *next; // with the same hash
    struct kp_cfi_rules rules;
    struct kp_cfi_rule saved[];
};

// Takes `base + offset` from the front of `ops`; gives the number of operations used, or 0.
static size_t take_sum(const Dwarf_Op *ops, size_t count, struct kp_cfi_rule *rule)
{
    uint64_t base, offset = 0;
    size_t used = 1;
    // libdw starts a register's expression with the CFA, wanted or not.
    if (count > 1 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom >= DW_OP_breg0 &&
        ops[1].atom <= DW_OP_breg31)
        used++;
    const Dwarf_Op *first = &ops[used - 1];
    if (first->atom == DW_OP_call_frame_cfa) {
        base = KP_CFI_CFA;
        if (count > 1 && ops[1].atom == DW_OP_plus_uconst)
            offset = ops[used++].number;
    } else if (first->atom >= DW_OP_breg0 && first->atom <= DW_OP_breg31) {
        base = first->atom - DW_OP_breg0;
        offset = first->number;
    } else if ((first->atom == DW_OP_bregx || first->atom == DW_OP_regx) &&
               first->number < KP_CFI_REGISTERS) {
        base = first->number;
        offset = first->atom == DW_OP_bregx ? first->number2 : 0;
    } else {
        return 0;
    }
    if ((int64_t)offset != (int32_t)offset)
        return 0;
    rule->base = (uint8_t)base;
    rule->offset = (int32_t)offset;
    return used;
}

// `ops` give a value, or with `stored` its address. Those that libdw has not `kept` must be simple.
static bool to_rule(const Dwarf_Op *ops, size_t count, bool stored, bool kept,
                    struct kp_cfi_rule *rule)
{
    if (count == 0 || count > UINT8_MAX)
        return false;
    rule->stored = stored;
    if (take_sum(ops, count, rule) == count)
        return true;
    rule->ops = ops;
    rule->op_count = (uint8_t)count;
    return kept;
}

static bool decode_cfa(Dwarf_Frame *frame, struct kp_cfi_rule *rule)
{
    Dwarf_Op *ops;
    size_t count;
    // A lone operation may be stored in the frame.
    return dwarf_frame_cfa(frame, &ops, &count) == 0 && to_rule(ops, count, false, count > 1, rule);
}

static bool decode_saved(Dwarf_Frame *frame, unsigned sp, struct kp_cfi_rules *rules,
                         struct kp_cfi_rule *saved)
{
    for (unsigned number = 0; number < KP_CFI_REGISTERS; number++) {
        Dwarf_Op space[3], *ops;
        size_t count;
        if (dwarf_frame_register(frame, (int)number, space, &ops, &count) != 0)
            return false;
        // libdw calls undefined whatever the CFI does not mention, even a callee-saved %rbx.
        if (count == 0) {
            rules->outermost |= ops && number == rules->return_register;
            continue;
        }
        bool is_value = ops[count - 1].atom == DW_OP_stack_value;
        bool stored = !is_value && ops[0].atom != DW_OP_regx;
        struct kp_cfi_rule rule = {.target = (uint8_t)number};
        if (!to_rule(ops, count - is_value, stored, ops != space, &rule))
            return false;
        bool is_default =
            number == sp && !rule.ops && !stored && rule.base == KP_CFI_CFA && rule.offset == 0;
        if (!is_default)
            saved[rules->saved_count++] = rule;
    }
    return true;
}

// glibc's _dl_runtime_resolve leaves out of its frame the pair that arm64's PLT has pushed, so its
// return address seems to lie in the caller's. The caller's stack really starts above it.
static void mend_lazy_binding(struct kp_cfi_rules *rules, struct kp_cfi_rule *saved)
{
    if (rules->saved_count == 0)
        return;
    const struct kp_cfi_rule *last = &saved[rules->saved_count - 1];
    if (last->target == rules->return_register && last->target < ARM64_SP && last->stored &&
        !last->ops && last->base == KP_CFI_CFA && last->offset == 8)
        saved[rules->saved_count++] =
            (struct kp_cfi_rule){.target = ARM64_SP, .base = KP_CFI_CFA, .offset = 16};
}

static bool are_equal(const struct kp_cfi_rules *a, const struct kp_cfi_rules *b)
{
    return a->saved_count == b->saved_count && a->return_register == b->return_register &&
           a->outermost == b->outermost && a->signal == b->signal &&
           memcmp(&a->cfa, &b->cfa, sizeof(a->cfa)) == 0 &&
           memcmp(a->saved, b->saved, a->saved_count * sizeof(*a->saved)) == 0;
}

static const struct kp_cfi_rules *intern(struct kp_cfi_pool *pool, const struct kp_cfi_rules *rules)
{
    size_t saved_size = rules->saved_count * sizeof(*rules->saved);
    uint64_t hash = kp_hash_add(kp_hash_bytes(&rules->cfa, sizeof(rules->cfa)),
                                kp_hash_bytes(rules->saved, saved_size));
    struct kp_map_entry *entry = kp_map_put(&pool->by_hash, hash);
    for (struct pooled *old = entry->pointer; old; old = old->next)
        if (are_equal(&old->rules, rules))
            return &old->rules;

    struct pooled *added = kp_alloc(1, sizeof(*added) + saved_size);
    added->next = entry->pointer;
    added->rules = *rules;
    added->rules.saved = memcpy(added->saved, rules->saved, saved_size);
    entry->pointer = added;
    return &added->rules;
}

const struct kp_cfi_rules *kp_cfi_decode(struct kp_cfi_pool *pool, Dwarf_Frame *frame,
                                         unsigned machine)
{
    struct kp_cfi_rule saved[KP_CFI_REGISTERS];
    struct kp_cfi_rules rules = {.saved = saved};
    int return_register = dwarf_frame_info(frame, NULL, NULL, &rules.signal);
    if (return_register < 0 || return_register >= KP_CFI_REGISTERS)
        return NULL;
    rules.return_register = (uint8_t)return_register;
    unsigned sp = machine == EM_AARCH64 ? ARM64_SP : X86_64_SP;
    if (!decode_cfa(frame, &rules.cfa) || !decode_saved(frame, sp, &rules, saved))
        return NULL;
    if (machine == EM_AARCH64)
        mend_lazy_binding(&rules, saved);
    return intern(pool, &rules);
}

void kp_cfi_pool_free(struct kp_cfi_pool *pool)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&pool->by_hash, entry));) {
        for (struct pooled *rules = entry->pointer, *next; rules; rules = next) {
            next = rules->next;
            free(rules);
        }
    }
    kp_map_free(&pool->by_hash);
}
