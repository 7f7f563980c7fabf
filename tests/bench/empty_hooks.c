// empty_hooks: attaches a program that does nothing to the start and the end of every system call,
// says "ready", and waits. That is the least that any tracer of calls can cost others.
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    static const struct bpf_insn NOTHING[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                              {.code = BPF_JMP | BPF_EXIT}};
    static const char *const POINTS[] = {"sys_enter", "sys_exit"};
    static union bpf_attr load;
    static union bpf_attr attach;
    load.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    load.insns = (__u64)NOTHING;
    load.insn_cnt = 2;
    load.license = (__u64) "Dual MIT/GPL";
    for (int i = 0; i < 2; i++) {
        attach.raw_tracepoint.name = (__u64)POINTS[i];
        attach.raw_tracepoint.prog_fd = (__u32)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
        if (syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &attach, sizeof(attach)) < 0) {
            perror("empty_hooks");
            return 1;
        }
    }
    puts("ready");
    fflush(stdout);
    pause();
    return 0;
}
