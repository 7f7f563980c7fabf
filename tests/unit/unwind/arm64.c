#include "assembled.h"

enum {
    FP = 29,
    LR,
    SP,
    PC
};

#define FUNCTIONS                                                          \
    "function start; .cfi_startproc; .cfi_undefined 30; bl signing\n"      \
    "function in_start; brk 0; .cfi_endproc\n"                             \
    "function signing; .cfi_startproc; hint 25; .cfi_negate_ra_state\n"    \
    "function signed; stp x29, x30, [sp, -48]!; .cfi_def_cfa_offset 48\n"  \
    ".cfi_offset 29, -48; .cfi_offset 30, -40; mov x29, sp; bl leaf\n"     \
    "function in_signing; bl bare_leaf\n"                                  \
    "function after_bare_leaf; bl bare\n"                                  \
    "function after_bare; brk 0; .cfi_endproc\n"                           \
    "function leaf; .cfi_startproc; bl leaf\n"                             \
    "function in_leaf; ret; .cfi_endproc\n"                                \
    "function bare_leaf; nop\n"                                            \
    "function in_bare_leaf; nop; ret\n"                                    \
    "function bare; stp x29, x30, [sp, -32]!; mov x29, sp; bl bare_leaf\n" \
    "function in_bare; nop; ldp x29, x30, [sp], 32; ret; nop\n"            \
    "function sigreturn; mov x8, 139; svc 0\n"

static struct sample *stopped_in_leaf(void **state, const char *source)
{
    struct sample *sample = assemble(state, KP_ARCH_ARM64, source);
    sample->registers[PC] = at(sample, "in_leaf");
    sample->registers[LR] = at(sample, "in_signing");
    sample->registers[SP] = sample->registers[FP] = SLOT(0);
    sample->stack[1] = at(sample, "in_start");
    return sample;
}

static void finds_the_caller_of_a_leaf_in_the_link_register(void **state)
{
    struct sample *sample = stopped_in_leaf(state, ASSEMBLY(FUNCTIONS));
    assert_unwinds(sample, "in_leaf in_signing in_start", KP_UNWIND_WHOLE);
    assert_int_equal(sample->frames[0].location.flags, 0);
    assert_int_equal(sample->frames[1].location.flags, KP_LOCATION_RETURN);

    sample->registers[PC] = at(sample, "in_bare_leaf");
    sample->registers[LR] = at(sample, "after_bare_leaf");
    assert_unwinds(sample, "in_bare_leaf after_bare_leaf in_start", KP_UNWIND_WHOLE);
}

static void uses_the_link_register_only_once(void **state)
{
    struct sample *sample = stopped_in_leaf(state, ASSEMBLY(FUNCTIONS));
    sample->registers[LR] = at(sample, "in_leaf");
    assert_unwinds(sample, "in_leaf in_leaf", KP_UNWIND_NO_CALLER);
}

static void check_signatures(struct sample *sample)
{
    // Those of a 48-bit and of a 39-bit address space.
    static const uint64_t signatures[] = {UINT64_C(0x5b) << 48, UINT64_C(0xa5f3) << 39};
    for (size_t i = 0; i < KP_COUNT(signatures); i++) {
        sample->stack[1] = at(sample, "in_start") | signatures[i];
        assert_unwinds(sample, "in_leaf in_signing in_start", KP_UNWIND_WHOLE);
    }
    sample->registers[PC] = at(sample, "signed");
    sample->registers[LR] = at(sample, "in_start") | signatures[0];
    sample->stack[1] = 0;
    assert_unwinds(sample, "signed in_start", KP_UNWIND_WHOLE);
}

static void strips_signatures(void **state)
{
    check_signatures(stopped_in_leaf(state, ASSEMBLY(FUNCTIONS)));
}

static void strips_signatures_under_debug_frame(void **state)
{
    check_signatures(stopped_in_leaf(state, ASSEMBLY(".cfi_sections .debug_frame\n" FUNCTIONS)));
}

static void finds_the_stack_pointer_again_after_a_frame_without_cfi(void **state)
{
    struct sample *sample = stopped_in_leaf(state, ASSEMBLY(FUNCTIONS));
    // The link register still has what the function's own last call left there.
    sample->registers[PC] = sample->registers[LR] = at(sample, "in_bare");
    sample->stack[0] = SLOT(4);
    sample->stack[1] = at(sample, "after_bare");
    sample->stack[3] = at(sample, "in_signing"); // stale, where a frame of 16 bytes would lead
    sample->stack[5] = at(sample, "in_start");
    assert_unwinds(sample, "in_bare after_bare in_start", KP_UNWIND_WHOLE);
}

static void passes_through_a_signal_frame_to_a_leaf(void **state)
{
    struct sample *sample = stopped_in_leaf(state, ASSEMBLY(FUNCTIONS));
    uint64_t *interrupted = &sample->stack[(128 + 184) / 8];
    sample->registers[LR] = at(sample, "sigreturn");
    interrupted[PC] = at(sample, "leaf");
    interrupted[LR] = at(sample, "in_signing");
    interrupted[SP] = interrupted[FP] = SLOT(100);
    sample->stack[101] = at(sample, "in_start");
    assert_unwinds(sample, "in_leaf sigreturn leaf in_signing in_start", KP_UNWIND_WHOLE);
    assert_int_equal(sample->frames[1].location.flags, 0);
    assert_int_equal(sample->frames[2].location.flags, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(finds_the_caller_of_a_leaf_in_the_link_register),
        SAMPLE_TEST(uses_the_link_register_only_once),
        SAMPLE_TEST(strips_signatures),
        SAMPLE_TEST(strips_signatures_under_debug_frame),
        SAMPLE_TEST(finds_the_stack_pointer_again_after_a_frame_without_cfi),
        SAMPLE_TEST(passes_through_a_signal_frame_to_a_leaf),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
