// Reads the rules of a C library's functions from their instructions, and compares them with the
// CFI that its compiler wrote. Given a path, and a stride in functions, it does so for that file.
#include "symbol/cfi/cfi.h"
#include "symbol/cfi/derived.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "unit.h"

#include <dlfcn.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static const char *path;
static unsigned long stride = 16;

struct survey {
    struct kp_module *module;
    const struct kp_isa *isa;
    unsigned right, absent, wrong;
};

static const struct kp_cfi_rule *slot_of(const struct kp_cfi_rules *rules, unsigned number)
{
    for (size_t i = 0; i < rules->saved_count; i++) {
        if (rules->saved[i].target == number && rules->saved[i].base == KP_CFI_CFA)
            return &rules->saved[i];
    }
    return NULL;
}

// One may measure from the frame pointer and the other from the stack pointer. And a register that
// is both saved and intact has two true rules.
static bool agree(const struct kp_cfi_rules *written, const struct kp_cfi_rules *inferred)
{
    if (written->outermost != inferred->outermost ||
        (written->cfa.base == inferred->cfa.base && written->cfa.offset != inferred->cfa.offset))
        return false;
    for (unsigned number = 0; number < KP_CFI_REGISTERS; number++) {
        const struct kp_cfi_rule *a = slot_of(written, number), *b = slot_of(inferred, number);
        if (a && b && a->offset != b->offset)
            return false;
    }
    return true;
}

static void compare(struct survey *survey, uint64_t offset, bool is_return)
{
    const struct kp_cfi_rules *written = kp_cfi_find(kp_cfi_of(survey->module), offset - is_return);
    if (!written || written->outermost || written->signal || written->cfa.ops)
        return;
    const struct kp_cfi_rules *inferred =
        kp_derive_from_code(survey->module, survey->isa, offset, is_return);
    if (!inferred) {
        survey->absent++;
    } else if (agree(written, inferred)) {
        survey->right++;
    } else {
        survey->wrong++;
        printf("%s %#" PRIx64 ": CFA %d for %d\n", is_return ? "return to" : "at", offset,
               inferred->cfa.offset, written->cfa.offset);
    }
}

// What follows a jump may be padding, of which CFI says anything, so only targets and calls count.
static void survey_code(struct survey *survey, uint64_t offset, uint64_t end)
{
    uint8_t code[KP_LONGEST_INSTRUCTION];
    uint64_t function = 0, start, functions = 0;
    for (bool is_reached = false;
         offset < end && kp_module_read(survey->module, offset, code, sizeof(code));) {
        struct kp_executed executed = kp_isa_decode(survey->isa, code);
        bool is_covered = kp_cfi_function_start(survey->module, offset, &start);
        if (is_covered && start != function) {
            function = offset = start;
            functions++;
            is_reached = true;
            continue;
        }
        bool is_call = executed.control == KP_CONTROL_CALL;
        if (is_covered && functions % stride == 0) {
            if (is_reached)
                compare(survey, offset, false);
            if (is_call)
                compare(survey, offset + executed.size, true);
        }
        is_reached = executed.control == KP_CONTROL_BRANCH ||
                     (is_reached && executed.control < KP_CONTROL_CALL);
        offset += executed.size;
    }
}

TEST(agrees_with_the_compiler)
{
    struct kp_error err;
    struct kp_modules *modules = kp_modules_new_live();
    struct survey survey = {.module = kp_modules_open(modules, path, &err)};
    assert_non_null(survey.module);
    Elf *elf = kp_module_elf(survey.module);
    GElf_Ehdr header;
    assert_non_null(gelf_getehdr(elf, &header));
    survey.isa = header.e_machine == EM_AARCH64 ? &kp_isa_arm64 : &kp_isa_x86_64;
    GElf_Shdr text = {0}, section;
    for (Elf_Scn *each = NULL; (each = elf_nextscn(elf, each)) && gelf_getshdr(each, &section);) {
        if (section.sh_flags & SHF_EXECINSTR && section.sh_size > text.sh_size)
            text = section;
    }
    survey_code(&survey, text.sh_offset, text.sh_offset + text.sh_size);
    printf("%u right, %u absent, %u wrong\n", survey.right, survey.absent, survey.wrong);
    assert_true(survey.right > 5000);
    assert_in_range(survey.absent, 0, survey.right / 20);
    assert_in_range(survey.wrong, 0, survey.right / 200);
    kp_module_release(survey.module);
    kp_modules_free(modules);
}

int main(int argc, char **argv)
{
    Dl_info library;
    dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library);
    path = argc > 1 ? argv[1] : library.dli_fname;
    stride = argc > 2 ? strtoul(argv[2], NULL, 10) : stride;
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_the_compiler)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
