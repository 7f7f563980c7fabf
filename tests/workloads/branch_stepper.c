// Runs a command, single-steps it from its first SIGWINCH to its second, and prints what a CPU's
// branch records would hold: "FROM TO" for each taken branch. Its /proc/PID/maps comes first.
#include <elf.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned long counter_of(pid_t child)
{
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &(struct iovec){&registers, sizeof(registers)});
#ifdef __x86_64__
    return registers.rip;
#else
    return registers.pc;
#endif
}

static bool is_taken(pid_t child, unsigned long from, unsigned long to)
{
#ifdef __x86_64__
    long word = ptrace(PTRACE_PEEKTEXT, child, from, NULL);
    const uint8_t *code = (const uint8_t *)&word;
    unsigned long at = 0;
    while (at < 4 &&
           (code[at] == 0xf2 || code[at] == 0xf3 || code[at] == 0x3e || code[at] >> 4 == 4))
        at++;
    uint8_t opcode = code[at], extension = code[at + 1] >> 3 & 7;
    if (opcode >> 4 == 7)
        return to != from + at + 2;
    if (opcode == 0x0f && code[at + 1] >> 4 == 8)
        return to != from + at + 6;
    return opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb || opcode == 0xc3 ||
           (opcode == 0xff && (extension == 2 || extension == 4));
#else
    (void)child;
    return to != from + 4;
#endif
}

// The signal that next stops it, or 0 if it ends.
static int next_stop(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child && WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static void print_maps(pid_t child)
{
    char line[4096];
    snprintf(line, sizeof(line), "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof(line), maps))
        fputs(line, stdout);
    if (maps)
        fclose(maps);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    pid_t child = fork();
    if (child == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    if (next_stop(child) != SIGTRAP || ptrace(PTRACE_CONT, child, NULL, NULL) != 0 ||
        next_stop(child) != SIGWINCH)
        return 1;
    print_maps(child);
    for (unsigned long from = counter_of(child), to;
         ptrace(PTRACE_SINGLESTEP, child, NULL, NULL) == 0 && next_stop(child) == SIGTRAP;
         from = to) {
        to = counter_of(child);
        if (is_taken(child, from, to))
            printf("%lx %lx\n", from, to);
    }
    ptrace(PTRACE_CONT, child, NULL, NULL);
    return next_stop(child);
}
