// Single-steps a program, and at every instruction compares the unwound stack with the calls and
// returns that were seen to happen. Given a path, it steps that build of stack_shapes.
#include "base/vec.h"
#include "process/maps.h"
#include "symbol/loader/modules.h"
#include "symbol/loader/opener.h"
#include "symbol/names.h"
#include "unit.h"
#include "unwind/unwind.h"

#include <elf.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_FRAMES = 64,
    PAGE = 4096
};

struct moment {
    uint64_t ip;
    uint64_t sp;
    uint64_t link; // the return address, if a call has just been made
    uint64_t registers[33];
    uint8_t dump[4 * PAGE];
    size_t dump_size;
};

// Where execution will go on, and the least stack pointer that it will have there.
struct pending {
    uint64_t ip;
    uint64_t sp;
};

struct tracee {
    pid_t pid;
    struct kp_opener *opener;
    struct kp_modules *modules;
    KP_VEC(struct kp_code_region) regions;
    KP_VEC(struct pending) callers;
    struct moment now;
    unsigned whole, cut, wrong;
};

static char *program;
static unsigned long may_be_cut;

#if defined(__x86_64__)
enum {
    PUSHED_BY_CALL = 8
};

static void take_registers(struct moment *now, const struct user_regs_struct *r)
{
    uint64_t values[] = {r->rax, r->rbx, r->rcx, r->rdx, r->rsi, r->rdi, r->rbp, r->rsp, r->rip,
                         r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    memcpy(now->registers, values, sizeof(values));
    now->ip = r->rip;
    now->sp = r->rsp;
}
#else
enum {
    PUSHED_BY_CALL = 0
};

static void take_registers(struct moment *now, const struct user_regs_struct *r)
{
    memcpy(now->registers, r, sizeof(now->registers));
    now->ip = r->pc;
    now->sp = r->sp;
    now->link = r->regs[30];
}
#endif

static void observe(struct tracee *tracee)
{
    struct moment *now = &tracee->now;
    struct user_regs_struct registers;
    struct iovec into = {&registers, sizeof(registers)};
    assert_int_equal(ptrace(PTRACE_GETREGSET, tracee->pid, NT_PRSTATUS, &into), 0);
    take_registers(now, &registers);

    into = (struct iovec){now->dump, sizeof(now->dump)};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    struct iovec from = {(void *)now->sp, sizeof(now->dump)};
    ssize_t size = process_vm_readv(tracee->pid, &into, 1, &from, 1, 0);
    now->dump_size = size > 0 ? (size_t)size : 0;
    if (PUSHED_BY_CALL)
        memcpy(&now->link, now->dump, sizeof(now->link));
}

static bool find_region(const struct tracee *tracee, uint64_t address, struct kp_code_region *out)
{
    KP_VEC_EACH (region, &tracee->regions) {
        if (address >= region->start && address < region->end) {
            *out = *region;
            return true;
        }
    }
    return false;
}

static void add_region(const struct kp_mapped *mapped, void *context)
{
    struct tracee *tracee = context;
    struct kp_code_region known;
    if (!mapped->executable || find_region(tracee, mapped->start, &known))
        return;
    struct kp_file *file = kp_opener_catch(tracee->opener, mapped);
    KP_VEC_PUSH(&tracee->regions,
                (struct kp_code_region){mapped->start, mapped->end,
                                        kp_modules_get(tracee->modules, mapped, file),
                                        mapped->start - mapped->file_offset});
    kp_file_release(file);
}

static bool locate(void *context, uint64_t address, struct kp_code_region *out)
{
    return find_region(context, address, out);
}

static struct kp_unwind_result unwind(struct tracee *tracee, struct kp_unwind_frame *frames)
{
    struct kp_code_region region;
    struct kp_error err;
    if (!find_region(tracee, tracee->now.ip, &region))
        assert_true(kp_maps_walk(tracee->pid, add_region, tracee, &err));
    struct kp_unwind_input input = {
        .arch = KP_ARCH_HOST,
        .register_abi = PERF_SAMPLE_REGS_ABI_64,
        .register_mask = kp_unwind_register_mask(KP_ARCH_HOST),
        .registers = tracee->now.registers,
        .dump = tracee->now.dump,
        .dump_size = tracee->now.dump_size,
        .dump_limit = sizeof(tracee->now.dump),
        .locate = locate,
        .context = tracee,
    };
    return kp_unwind(&input, frames, MAX_FRAMES);
}

static void report(const char *verdict, const struct kp_unwind_frame *frame)
{
    uint64_t offset = frame->ip - frame->location.bias;
    const char *function = kp_module_function(frame->location.module, offset);
    printf("%s in %s (%s+%#" PRIx64 ")\n", verdict, function ? function : "?",
           kp_module_name(frame->location.module, offset), offset);
}

static void judge(struct tracee *tracee)
{
    struct kp_unwind_frame frames[MAX_FRAMES];
    struct kp_unwind_result result = unwind(tracee, frames);
    size_t depth = tracee->callers.count;
    bool right = result.count >= 1 && result.count <= depth + 1 && frames[0].ip == tracee->now.ip;
    for (size_t i = 1; right && i < result.count; i++)
        right = frames[i].ip == tracee->callers.items[depth - i].ip;

    if (!right || (result.end == KP_UNWIND_WHOLE && result.count != depth + 1)) {
        tracee->wrong++;
        report("wrong", &frames[0]);
    } else if (result.end == KP_UNWIND_WHOLE) {
        tracee->whole++;
    } else {
        tracee->cut++;
        report("cut", &frames[result.count - 1]);
    }
}

// The signal that it stopped with, or 0 once it has ended.
static int resume(struct tracee *tracee, enum __ptrace_request how, long signal_number)
{
    int status;
    assert_int_equal(ptrace(how, tracee->pid, NULL, signal_number), 0);
    assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
    if (!WIFSTOPPED(status)) {
        assert_int_equal(status, 0);
        return 0;
    }
    observe(tracee);
    return WSTOPSIG(status);
}

// Runs one instruction, and keeps the list of callers. False once the program has ended.
static bool step(struct tracee *tracee, int *stopped_with)
{
    const struct moment *now = &tracee->now;
    uint64_t ip = now->ip, sp = now->sp;
    bool enters_handler = *stopped_with == SIGUSR1;
    *stopped_with = resume(tracee, PTRACE_SINGLESTEP, enters_handler ? SIGUSR1 : 0);
    if (!*stopped_with)
        return false;

    uint64_t call_length = now->link - ip;
    bool has_called = now->sp == sp - PUSHED_BY_CALL && now->ip != now->link &&
                      (PUSHED_BY_CALL ? call_length >= 2 && call_length <= 8 : call_length == 4);
    if (enters_handler)
        KP_VEC_PUSH(&tracee->callers, (struct pending){ip, sp});
    if (enters_handler || has_called) {
        KP_VEC_PUSH(&tracee->callers, (struct pending){now->link, now->sp + PUSHED_BY_CALL});
    } else if (tracee->callers.count) {
        const struct pending *last = &tracee->callers.items[tracee->callers.count - 1];
        tracee->callers.count -= now->ip == last->ip && now->sp >= last->sp;
    }
    return true;
}

static int start(void **state)
{
    struct tracee *tracee = *state = KP_NEW(struct tracee);
    tracee->opener = kp_opener_new();
    tracee->modules = kp_modules_new_live();
    tracee->pid = fork();
    if (tracee->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execve(program, (char *[]){program, "tour", NULL}, (char *[]){NULL});
        _exit(127);
    }
    int status;
    waitpid(tracee->pid, &status, 0);
    return !WIFSTOPPED(status) || ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, PTRACE_O_EXITKILL);
}

static int finish(void **state)
{
    struct tracee *tracee = *state;
    if (waitpid(tracee->pid, NULL, WNOHANG) == 0) {
        kill(tracee->pid, SIGKILL);
        waitpid(tracee->pid, NULL, 0);
    }
    KP_VEC_EACH (region, &tracee->regions)
        kp_module_release(region->module);
    KP_VEC_FREE(&tracee->regions);
    KP_VEC_FREE(&tracee->callers);
    kp_modules_free(tracee->modules);
    kp_opener_free(tracee->opener);
    free(tracee);
    return 0;
}

static void is_right_from_the_first_instruction(void **state)
{
    enum {
        STEPS = 3000
    };
    struct tracee *tracee = *state;
    observe(tracee);
    for (int i = 0, stopped_with = 0; i < STEPS && step(tracee, &stopped_with); i++)
        judge(tracee);
    assert_int_equal(tracee->wrong, 0);
    assert_in_range(tracee->whole, STEPS * 99 / 100, STEPS);
}

static void is_right_at_every_instruction_of_main(void **state)
{
    struct tracee *tracee = *state;
    assert_int_equal(resume(tracee, PTRACE_CONT, 0), SIGSTOP);
    // The callers so far are taken on trust, and proved as the program returns to them.
    struct kp_unwind_frame frames[MAX_FRAMES];
    struct kp_unwind_result result = unwind(tracee, frames);
    assert_int_equal(result.end, KP_UNWIND_WHOLE);
    for (size_t i = result.count - 1; i > 0; i--)
        KP_VEC_PUSH(&tracee->callers, (struct pending){frames[i].ip, 0});

    // Past main come the compiler's start files, which have neither CFI nor frame pointers.
    size_t above_main = result.count - 3;
    for (int stopped_with = 0; step(tracee, &stopped_with) && tracee->callers.count >= above_main;)
        judge(tracee);
    printf("%u whole, %u cut, %u wrong\n", tracee->whole, tracee->cut, tracee->wrong);
    assert_int_equal(tracee->wrong, 0);
    assert_true(tracee->whole > 400);
    // glibc's CFI for lazy binding on arm64 is wrong at its first and last instructions.
    assert_in_range(tracee->cut, 0,
                    may_be_cut + (KP_ARCH_HOST == KP_ARCH_ARM64 ? tracee->whole / 200 : 0));
}

// The kernel emulates a push that a uprobe is on, and may be sampled between moving the stack
// pointer and the program counter.
static void is_whole_in_the_middle_of_a_push(void **state)
{
    enum {
        PUSHES = 100,
        PC = 8
    };
    if (!PUSHED_BY_CALL)
        skip();
    struct tracee *tracee = *state;
    struct moment *now = &tracee->now;
    observe(tracee);
    for (int stopped_with = 0; tracee->whole + tracee->cut + tracee->wrong < PUSHES;) {
        uint64_t ip = now->ip, sp = now->sp;
        assert_true(step(tracee, &stopped_with));
        uint64_t next = now->ip;
        if (now->sp != sp - sizeof(sp) || next - ip > 2)
            continue;
        now->ip = now->registers[PC] = ip;
        judge(tracee);
        now->ip = now->registers[PC] = next;
    }
    // A saved register that holds an old return address can pass for the true one.
    assert_in_range(tracee->whole, PUSHES * 95 / 100, PUSHES);
}

int main(int argc, char **argv)
{
    KP_AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    *strrchr(self, '/') = '\0';
    KP_AUTO_FREE char *prebuilt = kp_format("%s/../workloads/stack_shapes", self);
    program = argc > 1 ? argv[1] : prebuilt;

    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(is_right_from_the_first_instruction, start, finish),
        cmocka_unit_test_setup_teardown(is_right_at_every_instruction_of_main, start, finish),
        cmocka_unit_test_setup_teardown(is_whole_in_the_middle_of_a_push, start, finish),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    if (argc > 1)
        return failed;

    // Without CFI, one instruction of a realigned frame is about to store what its epilogue loads.
    KP_AUTO_FREE char *bare = kp_format("%s_bare", prebuilt);
    program = bare;
    may_be_cut = 1;
    const struct CMUnitTest without_cfi[] = {
        cmocka_unit_test_setup_teardown(is_right_at_every_instruction_of_main, start, finish),
    };
    return failed + cmocka_run_group_tests(without_cfi, NULL, NULL);
}
