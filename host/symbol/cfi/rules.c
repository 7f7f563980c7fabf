#include "symbol/cfi/rules.h"

// How far below the stack pointer an epilogue leaves the slots that it has popped.
#define POPPED_BYTES 128

static inline enum kp_cfi_outcome apply(const struct kp_cfi_rule *rule,
                                        const struct kp_cfi_stack *stack,
                                        const struct kp_cfi_registers *registers, uint64_t *value)
{
    if (rule->ops) {
        enum kp_cfi_outcome outcome = kp_cfi_evaluate(rule, stack, registers, value);
        if (outcome != KP_CFI_OK)
            return outcome;
    } else if (kp_cfi_knows(registers, rule->base)) {
        *value = registers->values[rule->base] + (uint64_t)(int64_t)rule->offset;
    } else {
        return KP_CFI_UNKNOWN;
    }
    return !rule->stored || kp_cfi_load(stack, *value, value) ? KP_CFI_OK : KP_CFI_OFF_STACK;
}

enum kp_cfi_outcome kp_cfi_step(const struct kp_cfi_rules *rules, unsigned sp,
                                const struct kp_cfi_stack *stack,
                                struct kp_cfi_registers *registers)
{
    uint64_t cfa;
    kp_cfi_forget(registers, KP_CFI_CFA);
    enum kp_cfi_outcome outcome = apply(&rules->cfa, stack, registers, &cfa);
    if (outcome != KP_CFI_OK)
        return outcome;
    cfa += (uint64_t)(int64_t)rules->cfa_addend;
    kp_cfi_set(registers, KP_CFI_CFA, cfa);

    // Every rule reads the callee's registers, so none is changed until all have run.
    uint64_t values[KP_CFI_REGISTERS];
    uint64_t known = registers->known | UINT64_C(1) << sp;
    unsigned count = rules->saved_count;
    for (unsigned i = 0; i < count; i++) {
        const struct kp_cfi_rule *rule = &rules->saved[i];
        values[i] = 0;
        outcome = apply(rule, stack, registers, &values[i]);
        if (outcome == KP_CFI_OK)
            known |= UINT64_C(1) << rule->target;
        else if (rule->target == rules->return_register)
            return outcome;
        // Compilers let a rule stand after the `pop` that has put the value back in its register.
        else if (outcome == KP_CFI_OFF_STACK && stack->start - values[i] <= POPPED_BYTES)
            values[i] = registers->values[rule->target];
        else
            known &= ~(UINT64_C(1) << rule->target);
    }
    if (!(known >> rules->return_register & 1))
        return KP_CFI_UNKNOWN;

    registers->values[sp] = cfa;
    for (unsigned i = 0; i < count; i++)
        registers->values[rules->saved[i].target] = values[i];
    registers->known = known;
    return KP_CFI_OK;
}
