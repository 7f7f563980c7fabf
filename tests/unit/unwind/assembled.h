// A shared object assembled for either architecture, and made-up samples of it.
#pragma once

#include "base/memory.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "unit.h"
#include "unwind/unwind.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CODE_BASE UINT64_C(0x5500000000)
#define STACK_BASE UINT64_C(0x7f00000000)

// The address of a word of the made-up stack.
#define SLOT(index) (STACK_BASE + UINT64_C(8) * (index))

// `function NAME` starts a symbol, and so names the address of the next instruction.
#define ASSEMBLY(text) \
    ".macro function name; .type \\name, %function; .size \\name, 1; \\name:; .endm\n.text\n" text

struct sample {
    char path[32];
    struct kp_modules *modules;
    struct kp_module *module;
    struct kp_unwind_input input;
    uint64_t registers[33]; // in perf's order
    uint64_t stack[128];
    struct kp_unwind_frame frames[16];
};

static inline bool locate_assembled(void *context, uint64_t address, struct kp_code_region *out)
{
    const struct sample *sample = context;
    *out = (struct kp_code_region){CODE_BASE, CODE_BASE + 0x100000, sample->module, CODE_BASE};
    return address >= out->start && address < out->end;
}

static inline void reopen(struct sample *sample)
{
    struct kp_error err;
    if (sample->module) {
        kp_module_release(sample->module);
        kp_modules_free(sample->modules);
    }
    sample->modules = kp_modules_new_live();
    sample->module = kp_modules_open(sample->modules, sample->path, &err);
    assert_non_null(sample->module);
}

// Skips the test where there is no clang.
static inline struct sample *assemble(void **state, enum kp_arch arch, const char *source)
{
    struct sample *sample = *state = KP_NEW(struct sample);
    strcpy(sample->path, "/tmp/kperf-unit-XXXXXX");
    close(mkstemp(sample->path));
    KP_AUTO_FREE char *command =
        kp_format("clang --target=%s-linux-gnu -fuse-ld=lld -shared -nostdlib -o %s -x assembler -",
                  arch == KP_ARCH_ARM64 ? "aarch64" : "x86_64", sample->path);
    signal(SIGPIPE, SIG_IGN);
    FILE *assembler = popen(command, "w"); // NOLINT(cert-env33-c): the command is the test's own
    fputs(source, assembler);
    int status = pclose(assembler);
    if (WEXITSTATUS(status) == 127) {
        print_message("clang is not installed\n");
        skip();
    }
    assert_int_equal(status, 0);
    reopen(sample);
    sample->input = (struct kp_unwind_input){
        .arch = arch,
        .register_abi = PERF_SAMPLE_REGS_ABI_64,
        .register_mask = kp_unwind_register_mask(arch),
        .registers = sample->registers,
        .dump = (const uint8_t *)sample->stack,
        .dump_size = sizeof(sample->stack),
        .dump_limit = sizeof(sample->stack),
        .locate = locate_assembled,
        .context = sample,
    };
    return sample;
}

static inline int discard_sample(void **state)
{
    struct sample *sample = *state;
    if (sample->module) {
        kp_module_release(sample->module);
        kp_modules_free(sample->modules);
    }
    unlink(sample->path);
    free(sample);
    return 0;
}

#define SAMPLE_TEST(name) cmocka_unit_test_teardown(name, discard_sample)

static inline uint64_t at(const struct sample *sample, const char *symbol)
{
    uint64_t offset;
    assert_true(kp_module_find(sample->module, symbol, &offset));
    return CODE_BASE + offset;
}

// `symbols` name the frames' addresses, innermost first, with a space between them.
static inline void assert_unwinds(struct sample *sample, const char *symbols,
                                  enum kp_unwind_end end)
{
    struct kp_unwind_result result =
        kp_unwind(&sample->input, sample->frames, KP_COUNT(sample->frames));
    KP_AUTO_FREE char *list = kp_strdup(symbols);
    size_t count = 0;
    for (char *rest = list, *symbol; (symbol = strsep(&rest, " ")); count++)
        if (count >= result.count || sample->frames[count].ip != at(sample, symbol))
            fail_msg("frame %zu is not %s in: %s", count, symbol, symbols);
    assert_int_equal(result.count, count);
    assert_int_equal(result.end, end);
}
