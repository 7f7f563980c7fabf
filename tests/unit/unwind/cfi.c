// Rows of call frame information, against libdw's; and rows that ask for too much.
#include "symbol/cfi/cfi.h"
#include "assembled.h"
#include "symbol/object/object.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <sys/resource.h>

static const struct kp_cfi_rule *rule_for(const struct kp_cfi_rules *rules, unsigned number)
{
    for (unsigned i = 0; i < rules->saved_count; i++)
        if (rules->saved[i].target == number)
            return &rules->saved[i];
    return NULL;
}

// Compares the rules that are a register and an offset, as nearly all are. Returns how many.
static unsigned compare_row(const struct kp_cfi_rules *rules, Dwarf_Frame *frame)
{
    Dwarf_Op space[3], *ops;
    size_t count;
    bool signal;
    assert_int_equal(rules->return_register, dwarf_frame_info(frame, NULL, NULL, &signal));
    assert_int_equal(rules->signal, signal);
    assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
    if (count == 1 && ops[0].atom == DW_OP_bregx) {
        assert_int_equal(rules->cfa.base, ops[0].number);
        assert_int_equal((int64_t)rules->cfa.offset, ops[0].number2);
    }
    unsigned compared = 0;
    for (unsigned number = 0; number < KP_CFI_REGISTERS; number++) {
        const struct kp_cfi_rule *rule = rule_for(rules, number);
        assert_int_equal(dwarf_frame_register(frame, (int)number, space, &ops, &count), 0);
        if (count == 0) {
            assert_null(rule);
        } else if (count == 2 && ops[1].atom == DW_OP_plus_uconst) {
            assert_true(rule && rule->stored && rule->base == KP_CFI_CFA &&
                        rule->offset == (int64_t)ops[1].number);
            compared++;
        }
    }
    return compared;
}

static void agrees_with_libdw_on_the_c_library(void **state)
{
    (void)state;
    Dl_info library;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
    struct kp_error err;
    struct kp_modules *modules = kp_modules_new_live();
    struct kp_module *module = kp_modules_open(modules, library.dli_fname, &err);
    Dwarf_CFI *theirs = dwarf_getcfi_elf(kp_module_elf(module));
    unsigned compared = 0;
    for (uint64_t offset = 0, vaddr; offset < 2 << 20; offset += 101) {
        const struct kp_cfi_rules *rules = kp_cfi_find(kp_cfi_of(module), offset);
        KP_AUTO_FREE Dwarf_Frame *frame = NULL;
        bool has_row = kp_module_vaddr(module, offset, &vaddr) &&
                       dwarf_cfi_addrframe(theirs, vaddr, &frame) == 0;
        assert_int_equal(rules != NULL, has_row);
        compared += rules ? compare_row(rules, frame) : 0;
    }
    assert_true(compared > 10000);
    dwarf_cfi_end(theirs);
    kp_module_release(module);
    kp_modules_free(modules);
}

static const struct kp_cfi_rules *rules_at(const struct sample *sample, const char *symbol)
{
    return kp_cfi_find(kp_cfi_of(sample->module), at(sample, symbol) - CODE_BASE);
}

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void finds_a_return_address_in_any_register(void **state)
{
    struct sample *sample = assemble(
        state, KP_ARCH_ARM64,
        ASSEMBLY("function leaf; .cfi_startproc; .cfi_return_column 15; nop; .cfi_endproc\n"));
    assert_int_equal(rules_at(sample, "leaf")->return_register, 15);
    assert_false(rules_at(sample, "leaf")->outermost);
}

static void takes_no_memory_for_what_a_row_asks(void **state)
{
    struct sample *sample = assemble(
        state, KP_ARCH_X86_64,
        ASSEMBLY("function huge_register; .cfi_startproc; .cfi_offset 100000000, -16\n"
                 ".cfi_def_cfa_offset 24; nop; .cfi_endproc\n"
                 "function nested; .cfi_startproc; .rept 16; .cfi_remember_state; .endr; nop\n"
                 "function too_nested; .cfi_remember_state; nop; .cfi_endproc\n"
                 "function too_long; .cfi_startproc; .rept 1 << 17\n"
                 ".cfi_escape 0, 0, 0, 0, 0, 0, 0, 0; .endr; nop; .cfi_endproc\n"));
    long before_kib = peak_kib();
    assert_int_equal(rules_at(sample, "huge_register")->cfa.offset, 24);
    assert_non_null(rules_at(sample, "nested"));
    assert_null(rules_at(sample, "too_nested"));
    assert_null(rules_at(sample, "too_long"));
    assert_true(peak_kib() - before_kib < 32 << 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_libdw_on_the_c_library),
        SAMPLE_TEST(finds_a_return_address_in_any_register),
        SAMPLE_TEST(takes_no_memory_for_what_a_row_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
