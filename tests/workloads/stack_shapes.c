// Spends its time under stacks of known shapes.
//
//     stack_shapes SHAPE MILLISECONDS [KIB]    computes under one shape for this much CPU time
//     stack_shapes tour                        stops itself, then passes once through most of them
//
// flags: -O2 -fomit-frame-pointer
// flags(aarch64): -mbranch-protection=standard
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

// An arm64 frame record does not tell where the caller's frame starts, so that needs one too.
#if defined(__aarch64__)
#define BEFORE_BARE_FRAME() KEEP(__builtin_frame_address(0))
#else
#define BEFORE_BARE_FRAME()
#endif

// Each takes a function to call, or a number of turns to spin for.
void bare_framed(void (*callee)(void)); // a frame pointer and no CFI
void bare_leaf(long turns);             // neither
void switched(void (*callee)(void));    // its CFA is an expression, as in OpenSSL
extern const char bare_framed_end[], bare_leaf_end[];

#define BEGIN(name) ".text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n" #name ":\n"
#define END(name) ".globl " #name "_end\n" #name "_end:\n.size " #name ", . - " #name "\n"

// clang-format off
#if defined(__x86_64__)
__asm__(BEGIN(bare_framed)
        "push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret\n"
        END(bare_framed)
        BEGIN(bare_leaf)
        "1: dec %rdi; jnz 1b; ret\n"
        END(bare_leaf)
        BEGIN(switched)
        ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
        "sub $200, %rsp; and $-64, %rsp; mov %rax, 8(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8\n" // *(rsp + 8) + 8
        "xor %eax, %eax; call *%rdi; mov 8(%rsp), %rsi; .cfi_def_cfa %rsi, 8\n"
        "mov %rsi, %rsp; .cfi_def_cfa_register %rsp; ret; .cfi_endproc\n"
        END(switched));
#elif defined(__aarch64__)
__asm__(BEGIN(bare_framed)
        "stp x29, x30, [sp, -48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 48; ret\n"
        END(bare_framed)
        BEGIN(bare_leaf)
        "1: subs x0, x0, 1; b.ne 1b; ret\n"
        END(bare_leaf)
        BEGIN(switched)
        ".cfi_startproc; hint 25; .cfi_negate_ra_state\n" // paciasp
        "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8\n"
        "mov x9, sp; .cfi_def_cfa_register 9; sub x10, x9, 200; and sp, x10, -64; str x9, [sp, 8]\n"
        ".cfi_escape 0x0f, 5, 0x8f, 8, 0x06, 0x23, 16\n" // *(sp + 8) + 16
        "blr x0; ldr x9, [sp, 8]; mov sp, x9; .cfi_def_cfa 31, 16; ldp x29, x30, [sp], 16\n"
        ".cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30\n"
        "hint 29; .cfi_negate_ra_state; ret; .cfi_endproc\n" // autiasp
        END(switched));
#endif
// clang-format on

static long milliseconds;
static long turns = 2;
static long kib;

static FRAME int has_time_left(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000 + used.tv_nsec / 1000000 < milliseconds;
}

static FRAME void leaf(void)
{
    for (long i = 0; i < turns; i++)
        KEEP(i);
}

static FRAME void inner(void)
{
    do
        leaf();
    while (has_time_left());
}

static FRAME void plain(void)
{
    inner();
    KEEP(0);
}

// With both, gcc finds the frame through a register that the prologue sets aside.
static FRAME void realigned(void)
{
    _Alignas(128) char fixed[128];
    char *varying = alloca(16 + (size_t)kib);
    KEEP(fixed);
    KEEP(varying);
    inner();
    KEEP(0);
}

static FRAME void handler(int number)
{
    inner();
    KEEP(number);
}

static FRAME void signalled(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    kill(getpid(), SIGUSR1);
    KEEP(0);
}

static FRAME void signal_stack(void)
{
    enum {
        SIZE = 128 * 1024
    };
    char *memory = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, SIZE, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = SIZE}, NULL);
    signalled();
    KEEP(0);
}

static FRAME void descend(uintptr_t floor) // NOLINT(misc-no-recursion): that is the shape
{
    char filling[200];
    memset(filling, 1, sizeof(filling));
    if ((uintptr_t)filling > floor)
        descend(floor);
    else
        inner();
    KEEP(filling);
}

static FRAME void deep(void)
{
    char here;
    descend((uintptr_t)&here - (uintptr_t)kib * 1024);
    KEEP(&here);
}

static FRAME void untouched(void)
{
    char buffer[40 * 1024];
    // The dynamic loader has been this deep before.
    madvise(buffer + (-(uintptr_t)buffer & 16383), 16384, MADV_DONTNEED);
    inner();
    KEEP(buffer);
}

static FRAME void *thread_main(void *unused)
{
    inner();
    KEEP(unused);
    return NULL;
}

static FRAME void threaded(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, thread_main, NULL);
    pthread_join(thread, NULL);
}

static FRAME void in_vdso(void)
{
    struct timespec now;
    do
        for (long i = 0; i < turns / 100 + 1; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
    while (has_time_left());
}

static FRAME void expression(void)
{
    switched(inner);
    KEEP(0);
}

static FRAME void assembly(void)
{
    BEFORE_BARE_FRAME();
    bare_framed(inner);
    KEEP(0);
}

static FRAME void assembly_leaf(void)
{
    do
        bare_leaf(turns);
    while (has_time_left());
}

static FRAME void *copy_code(const char *start, const char *end)
{
    size_t size = (size_t)(end - start);
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, start, size);
    mprotect(code, size, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(code, code + size);
    return code;
}

static FRAME void jit(void)
{
    void (*code)(void (*)(void)) = copy_code((const char *)bare_framed, bare_framed_end);
    BEFORE_BARE_FRAME();
    code(inner);
    KEEP(0);
}

static FRAME void jit_leaf(void)
{
    void (*code)(long) = copy_code((const char *)bare_leaf, bare_leaf_end);
    do
        code(turns);
    while (has_time_left());
}

static FRAME void tour(void)
{
    kill(getpid(), SIGSTOP);
    plain();
    realigned();
    signalled();
    in_vdso();
    expression();
    assembly();
    assembly_leaf();
    jit();
    jit_leaf();
    KEEP(0);
}

// Direct calls, as most programs make.
#define SHAPE(name)                    \
    if (strcmp(argv[1], #name) == 0) { \
        name();                        \
        return 0;                      \
    }

int main(int argc, char **argv)
{
    if (argc < 2) {
        fputs("usage: stack_shapes SHAPE MILLISECONDS [KIB]\n", stderr);
        return 2;
    }
    SHAPE(tour)
    milliseconds = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    kib = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    turns = 500000;
    SHAPE(plain)
    SHAPE(realigned)
    SHAPE(signalled)
    SHAPE(signal_stack)
    SHAPE(deep)
    SHAPE(untouched)
    SHAPE(threaded)
    SHAPE(in_vdso)
    SHAPE(expression)
    SHAPE(assembly)
    SHAPE(assembly_leaf)
    SHAPE(jit)
    SHAPE(jit_leaf)
    fprintf(stderr, "stack_shapes: no shape is called %s\n", argv[1]);
    return 2;
}
