// bpf_spin [NAME]: loads a BPF program named NAME or "spinner" that is attached to nothing, runs it
// for 200 ms of CPU time, prints "done", and keeps it loaded until killed. Prints "refused" if the
// kernel will not have it.
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LENGTH 2000

int main(int argc, char **argv)
{
    static struct bpf_insn code[LENGTH] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1}};
    for (int i = 1; i < LENGTH - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_X};
    code[LENGTH - 1].code = BPF_JMP | BPF_EXIT;

    static union bpf_attr load, run;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insn_cnt = LENGTH;
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "Dual MIT/GPL";
    snprintf(load.prog_name, sizeof load.prog_name, "%s", argc > 1 ? argv[1] : "spinner");
    long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);

    static char packet[64];
    run.test.prog_fd = (uint32_t)program;
    run.test.data_in = (uintptr_t)packet;
    run.test.data_size_in = sizeof packet;
    run.test.repeat = 1000;
    long status = 0;
    for (clock_t end = clock() + 200000; status == 0 && clock() < end;)
        status = syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run);
    puts(status == 0 ? "done" : "refused");
    fflush(stdout);
    return pause();
}
