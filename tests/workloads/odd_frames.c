// Computes under a frame of hand-written or generated code that keeps no frame pointer.
//
//     odd_frames saving              assembly without CFI, which uses the frame pointer for data
//     odd_frames red_zone            x86-64 assembly that keeps its caller's stack pointer below
//     its own odd_frames jitdump FILE        generated code, which a jitdump's unwinding record
//     describes odd_frames late_jitdump FILE   the same, but the records are buffered until the end
//
// flags: -O2 -fomit-frame-pointer
#include <elf.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FUNCTION(name, body)                                                             \
    ".text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" body \
    "\n.globl " #name "_end\n" #name "_end:\n.size " #name ", . - " #name "\n"

enum {
    MILLISECONDS = 60,
    TURNS = 500000,
};

void saving(void (*callee)(void));
void in_red_zone(long turns);
extern const char saving_end[];

// clang-format off
#if defined(__x86_64__)
__asm__(FUNCTION(saving,
        "push %rbp; push %rbx; sub $40, %rsp; mov $1, %ebp; call *%rdi\n"
        "add $40, %rsp; pop %rbx; pop %rbp; ret")
        FUNCTION(in_red_zone,
        ".cfi_startproc; lea -16(%rsp), %r11; .cfi_def_cfa %r11, 24; sub $512, %rsp; and $-128, %rsp\n"
        "mov %r11, -24(%rsp); .cfi_escape 0x0f, 5, 0x77, 0x68, 0x06, 0x23, 24\n" // *(rsp - 24) + 24
        "1: dec %rdi; jnz 1b\n"
        "lea 16(%r11), %rsp; .cfi_def_cfa %rsp, 8; ret; .cfi_endproc"));
#define MACHINE EM_X86_64
#define RETURN_REGISTER 16
// The CFI of `saving` at its call: the CFA is rsp + 64, with the return address, rbp and rbx below.
#define RULES 0x0c, 7, 64, 0x90, 1, 0x86, 2, 0x83, 3, 0, 0
#else
__asm__(FUNCTION(saving,
        "sub sp, sp, 64; stp x19, x29, [sp, 32]; str x30, [sp, 56]; mov x29, 1; blr x0\n"
        "ldr x30, [sp, 56]; ldp x19, x29, [sp, 32]; add sp, sp, 64; ret")
        FUNCTION(in_red_zone, "ret"));
#define MACHINE EM_AARCH64
#define RETURN_REGISTER 30
#define RULES 0x0c, 31, 64, 0x9e, 1, 0x9d, 3, 0x93, 4, 0, 0
#endif
// clang-format on

static uint64_t now_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static FRAME int has_time_left(void)
{
    return now_ns(CLOCK_THREAD_CPUTIME_ID) / 1000000 < MILLISECONDS;
}

static FRAME void leaf(void)
{
    do
        for (long i = 0; i < TURNS; i++)
            KEEP(i);
    while (has_time_left());
}

static void put_words(FILE *dump, const uint64_t *words, size_t count)
{
    fwrite(words, sizeof(*words), count, dump);
}

#define PUT(dump, ...) \
    put_words(dump, (uint64_t[]){__VA_ARGS__}, sizeof((uint64_t[]){__VA_ARGS__}) / 8)
#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))

// A jitdump's unwinding record, without the optional header, and the record of the code's load.
static void announce(FILE *dump, const char *code, size_t size)
{
    static const char NAME[8] = "copied";
    struct {
        uint8_t cie[20];
        uint32_t length, cie_distance;
        int32_t start;
        uint32_t size;
        uint8_t rules[12];
    } eh_frame = {
        .cie = {16, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, RETURN_REGISTER, 1, 0x1b},
        .length = 24,
        .cie_distance = 24,
        .start = -(int32_t)((size + 7) / 8 * 8 + 28),
        .size = (uint32_t)size,
        .rules = {0, RULES},
    };
    uint64_t time_ns = now_ns(CLOCK_MONOTONIC), address = (uintptr_t)code;
    PUT(dump, PAIR(4, 40 + sizeof(eh_frame)), time_ns, sizeof(eh_frame), 0, 0);
    fwrite(&eh_frame, sizeof(eh_frame), 1, dump);
    PUT(dump, PAIR(0, 56 + sizeof(NAME) + size), time_ns, PAIR(getpid(), getpid()), address,
        address, size, 0);
    fwrite(NAME, sizeof(NAME), 1, dump);
    fwrite(code, size, 1, dump);
}

static FRAME int run_copy(const char *path, int is_late)
{
    FILE *dump = fopen(path, "w+");
    if (!dump)
        return 1;
    PUT(dump, PAIR(0x4a695444, 1), PAIR(40, MACHINE), PAIR(0, getpid()), now_ns(CLOCK_MONOTONIC),
        0);
    fflush(dump);
    KEEP(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0));

    size_t size = (size_t)(saving_end - (const char *)saving);
    char *code =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (const char *)saving, size);
    __builtin___clear_cache(code, code + size);
    announce(dump, code, size);
    if (!is_late)
        fflush(dump);
    ((void (*)(void (*)(void)))code)(leaf);
    // So that the samples are decoded while the records are still buffered.
    if (is_late)
        pause();
    return fclose(dump);
}

int main(int argc, char **argv)
{
    int status = 0;
    if (argc > 2) {
        status = run_copy(argv[2], strcmp(argv[1], "late_jitdump") == 0);
    } else if (argc > 1 && strcmp(argv[1], "saving") == 0) {
        saving(leaf);
    } else {
        while (has_time_left())
            in_red_zone(TURNS);
    }
    KEEP(status);
    return status;
}
