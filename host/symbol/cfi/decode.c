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

const struct kp_cfi_rules *kp_cfi_decode(struct kp_cfi_pool *pool, const struct kp_cie *cie,
                                         const struct kp_cfi_row *row, unsigned machine)
{
    if (cie->return_register >= KP_CFI_REGISTERS)
        return NULL;
    struct kp_cfi_rule saved[KP_CFI_REGISTERS];
    struct kp_cfi_rules rules;
    memset(&rules, 0, sizeof(rules));
    rules.cfa.target = KP_CFI_CFA;
    rules.return_register = (uint8_t)cie->return_register;
    rules.outermost = row->cells[rules.return_register].kind == KP_CFI_UNDEFINED;
    rules.signal = cie->signal;
    unsigned sp = machine == EM_AARCH64 ? ARM64_SP : X86_64_SP;
    if (!to_rule(pool, row->cells[KP_CFI_CFA], &rules.cfa) ||
        !decode_saved(pool, row, sp, &rules, saved))
        return NULL;
    if (machine == EM_AARCH64)
        mend_lazy_binding(&rules, saved);
    rules.saved = intern(pool, saved, rules.saved_count * sizeof(*saved));
    return intern(pool, &rules, sizeof(rules));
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
