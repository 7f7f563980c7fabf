#include "assembled.h"
#include "symbol/cfi/cfi.h"

#include <elf.h>
#include <fcntl.h>

enum {
    RBP = 6,
    RSP,
    RIP
};

#define FUNCTIONS                                                                              \
    "function start; .cfi_startproc; .cfi_undefined %rip; call framed\n"                       \
    "function in_start; hlt; .cfi_endproc\n"                                                   \
    "function framed; .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16\n"                     \
    ".cfi_offset %rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register %rbp; call *%rax\n"          \
    "function in_framed; nop; nop; nop; nop; nop; nop; nop; nop\n"                             \
    "function after_no_call; hlt; .cfi_endproc\n"                                              \
    "function forked; .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16\n"                     \
    ".cfi_offset %rbp, -16; call *8(%rax, %rbx)\n"                                             \
    "function in_forked; pop %rbp; .cfi_remember_state; .cfi_def_cfa_offset 8\n"               \
    "function first_exit; ret; .cfi_restore_state\n"                                           \
    "function second_branch; nop; .cfi_endproc\n"                                              \
    "function bare; push %rbx; push %rbx\n"                                                    \
    ".type in_bare, %object; .size in_bare, 1; in_bare: nop; jmp *%rax\n"                      \
    "function looping; .cfi_startproc; .cfi_escape 0x0f, 4, 0x30, 0x2f, 0xfd, 0xff\n"          \
    "nop; .cfi_endproc\n"                                                                      \
    "function branching; .cfi_startproc\n" /* rsp + (rax ? 8 * 3 : 8) */                       \
    ".cfi_escape 0x0f, 14, 0x77, 0, 0x38, 0x70, 0, 0x30, 0x29, 0x28, 2, 0, 0x33, 0x1e, 0x16, " \
    "0x22; nop; .cfi_endproc\n"                                                                \
    "function in_place; .cfi_startproc; .cfi_def_cfa_offset 0; .cfi_offset %rip, 0\n"          \
    "call in_place; function again; nop; .cfi_endproc\n"

// In `forked`, under `framed` and `start`.
static struct sample *stopped_at(void **state, const char *symbol)
{
    struct sample *sample = assemble(state, KP_ARCH_X86_64, ASSEMBLY(FUNCTIONS));
    sample->registers[RIP] = at(sample, symbol);
    sample->registers[RSP] = SLOT(0);
    sample->stack[0] = SLOT(10);
    sample->stack[1] = at(sample, "in_framed");
    sample->stack[11] = at(sample, "in_start");
    return sample;
}

static void keeps_rows_apart_around_a_restored_state(void **state)
{
    struct sample *sample = stopped_at(state, "second_branch");
    assert_unwinds(sample, "second_branch in_framed in_start", KP_UNWIND_WHOLE);

    // The frame pointer has been popped, though its rule still stands.
    sample->registers[RIP] = at(sample, "first_exit");
    sample->registers[RBP] = SLOT(10);
    sample->stack[0] = at(sample, "in_framed");
    sample->stack[1] = 0;
    assert_unwinds(sample, "first_exit in_framed in_start", KP_UNWIND_WHOLE);
}

static void tells_why_a_stack_was_cut(void **state)
{
    struct sample *sample = stopped_at(state, "in_forked");
    sample->input.dump_size = 8 * 11 + 7;
    assert_unwinds(sample, "in_forked in_framed", KP_UNWIND_UNREADABLE);
    sample->input.dump_limit = sample->input.dump_size;
    assert_unwinds(sample, "in_forked in_framed", KP_UNWIND_TOO_DEEP);
    sample->input.dump_size = 0;
    assert_unwinds(sample, "in_forked", KP_UNWIND_UNREADABLE);

    sample->input.dump_size = sizeof(sample->stack);
    struct kp_unwind_result result = kp_unwind(&sample->input, sample->frames, 2);
    assert_int_equal(result.count, 2);
    assert_int_equal(result.end, KP_UNWIND_TOO_DEEP);
}

static void takes_no_address_that_follows_no_call(void **state)
{
    struct sample *sample = stopped_at(state, "in_forked");
    sample->stack[1] = at(sample, "after_no_call");
    assert_unwinds(sample, "in_forked", KP_UNWIND_NO_CALLER);
    sample->stack[1] = SLOT(5);
    assert_unwinds(sample, "in_forked", KP_UNWIND_NO_CALLER);
    sample->stack[1] = 0;
    assert_unwinds(sample, "in_forked", KP_UNWIND_NO_CALLER);
}

static void does_not_skip_to_the_record_of_an_outer_function(void **state)
{
    struct sample *sample = stopped_at(state, "in_bare");
    sample->stack[0] = 7;
    sample->registers[RBP] = SLOT(10);
    assert_unwinds(sample, "in_bare", KP_UNWIND_NO_CALLER);
    sample->registers[RBP] = 0;
    assert_unwinds(sample, "in_bare", KP_UNWIND_NO_CALLER);
}

static void takes_back_a_guess_that_leads_nowhere(void **state)
{
    struct sample *sample = stopped_at(state, "in_bare");
    sample->stack[0] = at(sample, "in_forked");
    assert_unwinds(sample, "in_bare", KP_UNWIND_NO_CALLER);
}

static void follows_the_kernels_chain_only_through_frame_pointers(void **state)
{
    struct sample *sample = stopped_at(state, "in_framed");
    uint64_t framed = at(sample, "in_framed"), start = at(sample, "in_start");
    uint64_t chain[] = {framed, framed, framed, start};
    sample->registers[RBP] = SLOT(0);
    sample->stack[0] = SLOT(5000);
    sample->input.chain = chain;
    sample->input.chain_count = KP_COUNT(chain);
    assert_unwinds(sample, "in_framed in_framed in_framed in_start", KP_UNWIND_WHOLE);

    chain[2] = at(sample, "in_forked");
    assert_unwinds(sample, "in_framed in_framed in_forked", KP_UNWIND_TOO_DEEP);
}

static void gives_the_chain_for_a_32_bit_process(void **state)
{
    struct sample *sample = stopped_at(state, "in_forked");
    uint64_t chain[] = {at(sample, "in_forked"), at(sample, "in_start")};
    sample->input.register_abi = PERF_SAMPLE_REGS_ABI_32;
    sample->input.chain = chain;
    sample->input.chain_count = 2;
    assert_unwinds(sample, "in_forked in_start", KP_UNWIND_WHOLE);
    sample->input.chain_count = 1;
    assert_unwinds(sample, "in_forked", KP_UNWIND_NO_CALLER);
}

static void runs_expressions_that_branch(void **state)
{
    struct sample *sample = stopped_at(state, "branching");
    sample->stack[2] = at(sample, "in_start");
    sample->stack[0] = at(sample, "in_framed");
    sample->registers[RBP] = SLOT(10);
    assert_unwinds(sample, "branching in_framed in_start", KP_UNWIND_WHOLE);
    sample->registers[0] = 1;
    assert_unwinds(sample, "branching in_start", KP_UNWIND_WHOLE);
}

static void ends_where_rules_go_round_in_circles(void **state)
{
    struct sample *sample = stopped_at(state, "looping");
    assert_unwinds(sample, "looping", KP_UNWIND_NO_CALLER);
    sample->registers[RIP] = at(sample, "in_place");
    sample->stack[0] = at(sample, "again");
    assert_unwinds(sample, "in_place again", KP_UNWIND_NO_CALLER);
}

static void finds_where_a_function_starts(void **state)
{
    struct sample *sample = stopped_at(state, "start");
    static const char *const pairs[][2] = {{"start", "start"},
                                           {"in_framed", "framed"},
                                           {"forked", "forked"},
                                           {"second_branch", "forked"},
                                           {"again", "in_place"}};
    uint64_t start;
    for (size_t i = 0; i < KP_COUNT(pairs); i++) {
        assert_true(
            kp_cfi_function_start(sample->module, at(sample, pairs[i][0]) - CODE_BASE, &start));
        assert_int_equal(CODE_BASE + start, at(sample, pairs[i][1]));
    }
    assert_false(kp_cfi_function_start(sample->module, at(sample, "bare") - CODE_BASE, &start));
    assert_false(kp_cfi_function_start(sample->module, 0, &start));
}

// The file offsets of .eh_frame_hdr and .eh_frame, which lld puts right before the code.
static void find_tables(const struct sample *sample, int fd, uint64_t *start, uint64_t *end)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    assert_int_equal(pread(fd, &header, sizeof(header), 0), sizeof(header));
    for (off_t next = (off_t)header.e_phoff; segment.p_type != PT_GNU_EH_FRAME;
         next += sizeof(segment))
        assert_int_equal(pread(fd, &segment, sizeof(segment), next), sizeof(segment));
    *start = segment.p_offset;
    *end = at(sample, "start") - CODE_BASE;
    assert_in_range(*end - *start, 100, 1000);
}

static void survives_damaged_cfi(void **state)
{
    struct sample *sample = stopped_at(state, "in_forked");
    uint64_t truth[] = {at(sample, "in_forked"), at(sample, "in_framed"), at(sample, "in_start")};
    int fd = open(sample->path, O_RDWR);
    uint64_t start, end, seed = 1;
    find_tables(sample, fd, &start, &end);
    unsigned cut = 0;
    for (int round = 0; round < 3000; round++) {
        off_t place = (off_t)(start + next_random(&seed) % (end - start));
        uint8_t sound, damaged = (uint8_t)next_random(&seed);
        assert_int_equal(pread(fd, &sound, 1, place), 1);
        assert_int_equal(pwrite(fd, &damaged, 1, place), 1);
        reopen(sample);
        struct kp_unwind_result result =
            kp_unwind(&sample->input, sample->frames, KP_COUNT(sample->frames));
        cut += result.end != KP_UNWIND_WHOLE;
        assert_in_range(result.count, 1, KP_COUNT(truth));
        for (size_t i = 0; i < result.count; i++)
            assert_in_set(sample->frames[i].ip, truth, KP_COUNT(truth));
        assert_int_equal(pwrite(fd, &sound, 1, place), 1);
    }
    close(fd);
    assert_in_range(cut, 100, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLE_TEST(keeps_rows_apart_around_a_restored_state),
        SAMPLE_TEST(tells_why_a_stack_was_cut),
        SAMPLE_TEST(takes_no_address_that_follows_no_call),
        SAMPLE_TEST(does_not_skip_to_the_record_of_an_outer_function),
        SAMPLE_TEST(takes_back_a_guess_that_leads_nowhere),
        SAMPLE_TEST(follows_the_kernels_chain_only_through_frame_pointers),
        SAMPLE_TEST(gives_the_chain_for_a_32_bit_process),
        SAMPLE_TEST(runs_expressions_that_branch),
        SAMPLE_TEST(ends_where_rules_go_round_in_circles),
        SAMPLE_TEST(finds_where_a_function_starts),
        SAMPLE_TEST(survives_damaged_cfi),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
