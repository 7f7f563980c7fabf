// Tells the host where the running kernel has what taking a stack needs.
#include "kernel.h"
#include "ring.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

struct kp_stack_offsets offsets;

SEC("raw_tp")
int learn(void)
{
    offsets.flags = bpf_core_field_offset(struct task_struct, flags);
    offsets.mm = bpf_core_field_offset(struct task_struct, mm);
    offsets.start_stack = bpf_core_field_offset(struct mm_struct, start_stack);
    if (bpf_core_field_exists(struct task_struct, thread.fsbase))
        offsets.thread_pointer = bpf_core_field_offset(struct task_struct, thread.fsbase);
    else
        offsets.thread_pointer = bpf_core_field_offset(struct task_struct, thread.uw.tp_value);
    return 0;
}
