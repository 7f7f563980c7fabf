// Tells the host where a task's user registers are saved. They lie at the top of its kernel stack,
// whose size is in no type. So this looks for those of the very call that runs it.
#include "saved_registers.h"
#include "kernel.h"

enum {
    LEAST_STACK_BYTES = 16 << 10,
    MOST_STACK_BYTES = 256 << 10,
    MOST_PADDING_BYTES = 16,
    X86_SYS_BPF = 321,
    ARM64_SYS_BPF = 280,
};

char program_license[] SEC("license") = "Dual MIT/GPL";

struct task_struct___stacked {
    void *stack;
} __attribute__((preserve_access_index));

struct kp_saved_registers found;

static __always_inline bool are_of_this_call(struct pt_regs *x86)
{
    struct pt_regs___arm64 *arm64 = (void *)x86;
    if (bpf_core_field_exists(x86->orig_ax))
        return BPF_CORE_READ(x86, orig_ax) == X86_SYS_BPF &&
               (__u32)BPF_CORE_READ(x86, di) == BPF_PROG_TEST_RUN;
    return BPF_CORE_READ(arm64, syscallno) == ARM64_SYS_BPF &&
           (__u32)BPF_CORE_READ(arm64, orig_x0) == BPF_PROG_TEST_RUN;
}

SEC("raw_tp")
int learn(void)
{
    void *stack = BPF_CORE_READ((struct task_struct___stacked *)bpf_get_current_task(), stack);
    found.stack = bpf_core_field_offset(struct task_struct___stacked, stack);
    for (__u32 size = LEAST_STACK_BYTES; size <= MOST_STACK_BYTES; size *= 2) {
        for (__u32 padding = 0; padding <= MOST_PADDING_BYTES; padding += MOST_PADDING_BYTES) {
            __u32 offset = size - padding - bpf_core_type_size(struct pt_regs);
            if (are_of_this_call(stack + offset)) {
                found.in_stack = offset;
                return 0;
            }
        }
    }
    return 0;
}
