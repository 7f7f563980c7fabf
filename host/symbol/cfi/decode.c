#include "symbol/cfi/decode.h"

#include <elf.h>

enum {
    X86_64_SP = 7,
    ARM64_SP = 31
};

struct pooled {
    struct pooled *next; // with the same hash
    size_t size;
    _Alignas(8) char bytes[];
};

// The pool's copy of those bytes, which have no padding that is not zero.
static const void *intern(struct kp_cfi_pool *pool, const void *bytes, size_t size)
{
    struct kp_map_entry *entry = kp_map_put(&pool->by_hash, kp_hash_bytes(bytes, size));
    for (struct pooled *old = entry->pointer; old; old = old->next)
        if (old->size == size && memcmp(old->bytes, bytes, size) == 0)
            return old->bytes;

    struct pooled *added = kp_alloc(1, sizeof(*added) + size);
    *added = (struct pooled){entry->pointer, size};
    entry->pointer = added;
    return memcpy(added->bytes, bytes, size);
}

void kp_cfi_draft_begin(struct kp_cfi_draft *draft, unsigned return_register, unsigned base,
                        int32_t offset)
{
    memset(&draft->rules, 0, sizeof(draft->rules));
    draft->rules.return_register = (uint8_t)return_register;
    draft->rules.cfa =
        (struct kp_cfi_rule){.target = KP_CFI_CFA, .base = (uint8_t)base, .offset = offset};
}

struct kp_cfi_rule *kp_cfi_draft_save(struct kp_cfi_draft *draft, unsigned number, unsigned base,
                                      int32_t offset)
{
    struct kp_cfi_rule *rule = &draft->saved[draft->rules.saved_count++];
    *rule = (struct kp_cfi_rule){
        .target = (uint8_t)number, .base = (uint8_t)base, .stored = true, .offset = offset};
    return rule;
}

const struct kp_cfi_rules *kp_cfi_intern(struct kp_cfi_pool *pool, struct kp_cfi_draft *draft)
{
    draft->rules.saved =
        intern(pool, draft->saved, draft->rules.saved_count * sizeof(*draft->saved));
    return intern(pool, &draft->rules, sizeof(draft->rules));
}

// A function that realigns its stack keeps the old stack pointer in its frame, and describes that
// as `*(register + offset) + addend`. True if `cell` is so, and then `rules` say it without an
// expression.
static bool take_stored_cfa(struct kp_cfi_cell cell, struct kp_cfi_rules *rules)
{
    if (cell.kind != KP_CFI_EXPRESSION || cell.stored)
        return false;
    struct kp_scan code = kp_scan_of((struct kp_bytes){cell.expression, cell.size});
    uint64_t atom = kp_scan_u8(&code);
    int64_t offset = (int64_t)kp_scan_sleb(&code);
    if (atom < DW_OP_breg0 || atom > DW_OP_breg31 || offset != (int32_t)offset ||
        kp_scan_u8(&code) != DW_OP_deref)
        return false;
    bool has_addend = kp_scan_left(&code) > 0;
    if (has_addend && kp_scan_u8(&code) != DW_OP_plus_uconst)
        return false;
    uint64_t addend = has_addend ? kp_scan_uleb(&code) : 0;
    if (code.overrun || kp_scan_left(&code) > 0 || addend > INT32_MAX)
        return false;
    rules->cfa.base = (uint8_t)(atom - DW_OP_breg0);
    rules->cfa.offset = (int32_t)offset;
    rules->cfa.stored = true;
    rules->cfa_addend = (int32_t)addend;
    return true;
}

// An expression that is only a register and an offset, as a sum.
static struct kp_cfi_cell simplified(struct kp_cfi_cell cell)
{
    if (cell.kind != KP_CFI_EXPRESSION)
        return cell;
    struct kp_scan code = kp_scan_of((struct kp_bytes){cell.expression, cell.size});
    uint64_t atom = kp_scan_u8(&code), offset = kp_scan_sleb(&code);
    if (atom < DW_OP_breg0 || atom > DW_OP_breg31 || code.overrun || code.at < code.end)
        return cell;
    return (struct kp_cfi_cell){.kind = KP_CFI_SUM,
                                .stored = cell.stored,
                                .base = (uint8_t)(atom - DW_OP_breg0),
                                .offset = offset};
}

static bool to_rule(struct kp_cfi_pool *pool, struct kp_cfi_cell cell, struct kp_cfi_rule *rule)
{
    cell = simplified(cell);
    rule->stored = cell.stored;
    if (cell.kind == KP_CFI_EXPRESSION && cell.size <= UINT8_MAX) {
        rule->ops = intern(pool, cell.expression, cell.size);
        rule->ops_size = (uint8_t)cell.size;
        return true;
    }
    rule->base = cell.base;
    rule->offset = (int32_t)cell.offset;
    return cell.kind == KP_CFI_SUM && cell.base <= KP_CFI_CFA &&
           rule->offset == (int64_t)cell.offset;
}

static bool decode_saved(struct kp_cfi_pool *pool, const struct kp_cfi_row *row, unsigned sp,
                         struct kp_cfi_rules *rules, struct kp_cfi_rule *saved)
{
    for (unsigned number = 0; number < KP_CFI_REGISTERS; number++) {
        struct kp_cfi_cell cell = row->cells[number];
        if (cell.kind == KP_CFI_UNCHANGED || cell.kind == KP_CFI_UNDEFINED)
            continue;
        struct kp_cfi_rule rule = {.target = (uint8_t)number};
        if (!to_rule(pool, cell, &rule))
            return false;
        bool is_default = number == sp && !rule.ops && !rule.stored && rule.base == KP_CFI_CFA &&
                          rule.offset == 0;
        if (!is_default)
            saved[rules->saved_count++] = rule;
    }
    return true;
}

// glibc's _dl_runtime_resolve leaves out of its frame the pair that arm64's PLT has pushed, so its
// return address seems to lie in the caller's. The caller's stack really starts above it.
static void fix_lazy_binding(struct kp_cfi_rules *rules, struct kp_cfi_rule *saved)
{
    if (rules->saved_count == 0)
        return;
    const struct kp_cfi_rule *last = &saved[rules->saved_count - 1];
    if (last->target == rules->return_register && last->target < ARM64_SP && last->stored &&
        !last->ops && last->base == KP_CFI_CFA && last->offset == 8)
        saved[rules->saved_count++] =
            (struct kp_cfi_rule){.target = ARM64_SP, .base = KP_CFI_CFA, .offset = 16};
}

bool kp_cfi_decode(struct kp_cfi_pool *pool, const struct kp_cie *cie, const struct kp_cfi_row *row,
                   unsigned machine, struct kp_cfi_draft *draft)
{
    if (cie->return_register >= KP_CFI_REGISTERS)
        return false;
    struct kp_cfi_rules *rules = &draft->rules;
    kp_cfi_draft_begin(draft, (unsigned)cie->return_register, 0, 0);
    rules->saved = draft->saved;
    rules->outermost = row->cells[rules->return_register].kind == KP_CFI_UNDEFINED;
    rules->signal = cie->signal;
    unsigned sp = machine == EM_AARCH64 ? ARM64_SP : X86_64_SP;
    struct kp_cfi_cell cfa = row->cells[KP_CFI_CFA];
    if (!(take_stored_cfa(cfa, rules) || to_rule(pool, cfa, &rules->cfa)) ||
        !decode_saved(pool, row, sp, rules, draft->saved))
        return false;
    if (machine == EM_AARCH64)
        fix_lazy_binding(rules, draft->saved);
    return true;
}

void kp_cfi_pool_free(struct kp_cfi_pool *pool)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&pool->by_hash, entry));) {
        for (struct pooled *item = entry->pointer, *next; item; item = next) {
            next = item->next;
            free(item);
        }
    }
    kp_map_free(&pool->by_hash);
}
