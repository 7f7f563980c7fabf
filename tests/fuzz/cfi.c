// An ELF file's call frame information: the rows at its entry point, each applied to a stack.
// The rules that Go's table gives there, and those that its bytes give as either machine's code,
// too.
#include "symbol/cfi/cfi.h"
#include "fuzz.h"
#include "symbol/cfi/derived.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#include <gelf.h>

enum {
    CODE_BYTES = 32,
    STACK_START = 0x7000,
    STACK_POINTER = 7,
};

static void apply(const struct kp_cfi_rules *rules, struct kp_cfi_stack stack)
{
    struct kp_cfi_registers registers = {0};
    for (unsigned number = 0; number < KP_CFI_REGISTERS; number++)
        kp_cfi_set(&registers, number, STACK_START + 8 * number);
    // The second step has what the first took from the input.
    if (kp_cfi_step(rules, STACK_POINTER, &stack, &registers) == KP_CFI_OK)
        kp_cfi_step(rules, STACK_POINTER, &stack, &registers);
}

static void apply_derived(struct kp_module *module, uint64_t offset, struct kp_cfi_stack stack)
{
    const struct kp_isa *isa = offset & 1 ? &kp_isa_x86_64 : &kp_isa_arm64;
    const struct kp_cfi_rules *found[] = {kp_derive_from_go(module, isa, offset, offset & 2),
                                          kp_derive_from_code(module, isa, offset, offset & 2)};
    for (size_t i = 0; i < KP_COUNT(found); i++) {
        if (found[i])
            apply(found[i], stack);
    }
}

static void apply_rows(struct kp_module *module, struct kp_cfi_stack stack)
{
    struct kp_cfi *cfi = kp_cfi_of(module);
    GElf_Ehdr header;
    uint64_t entry, start;
    if (!cfi || !gelf_getehdr(kp_module_elf(module), &header) ||
        !kp_module_offset(module, header.e_entry, &entry))
        return;
    // Out of order, as samples come.
    for (uint64_t i = 0; i < CODE_BYTES; i++) {
        uint64_t offset = entry + i * 13 % CODE_BYTES;
        const struct kp_cfi_rules *rules = kp_cfi_find(cfi, offset);
        REQUIRE(kp_cfi_find(cfi, offset) == rules);
        if (rules)
            apply(rules, stack);
        if (i < 8)
            apply_derived(module, offset, stack);
        kp_cfi_function_start(module, offset, &start);
    }
    fuzz_read_text(kp_module_function(module, entry));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_error err;
    struct kp_module *module = kp_modules_open(modules, fuzz_file(data, size), &err);
    if (module) {
        apply_rows(module, (struct kp_cfi_stack){STACK_START, data, size});
        kp_module_release(module);
    }
    kp_modules_free(modules);
    return 0;
}
