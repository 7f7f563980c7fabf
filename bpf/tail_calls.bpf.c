// Stands between a return probe and the return instructions of the functions that its own function
// jumps to. Those return for other callers too, so only a return from the very frame of a noted
// call is let through.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

// Without the bits in which arm64 signs a return address.
#define ADDRESS_MASK 0xffffffffffffULL

// Places in struct pt_regs.
enum {
    X86_IP = 16,
    X86_SP = 19,
    ARM64_LR = 30,
    ARM64_SP = 31,
    ARM64_PC = 32,
};

const volatile int is_arm64 SEC(".rodata.settings");

struct frame {
    __u64 thread;
    __u64 sp;
};

// The return address of each call under way. One that an exception ended stays until it is old.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __type(key, struct frame);
    __type(value, __u64);
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} probe SEC(".maps");

// Gives the return address. At a return instruction, both are as they were at the entry.
static __always_inline __u64 read_frame(const __u64 *registers, struct frame *frame)
{
    __u64 address = 0;
    frame->thread = bpf_get_current_pid_tgid();
    bpf_probe_read_kernel(&frame->sp, sizeof(frame->sp),
                          registers + (is_arm64 ? ARM64_SP : X86_SP));
    if (is_arm64)
        address = registers[ARM64_LR];
    else
        bpf_probe_read_user(&address, sizeof(address), (void *)frame->sp);
    return address & ADDRESS_MASK;
}

SEC("uprobe")
int on_entry(void *registers)
{
    struct frame frame;
    __u64 address = read_frame(registers, &frame);
    bpf_map_update_elem(&calls, &frame, &address, BPF_ANY);
    return 0;
}

static __always_inline int take_call(const struct frame *frame, __u64 return_address)
{
    const __u64 *noted = bpf_map_lookup_elem(&calls, frame);
    return noted && *noted == return_address && bpf_map_delete_elem(&calls, frame) == 0;
}

SEC("uprobe")
int on_return(void *registers)
{
    struct frame frame;
    __u64 address = read_frame(registers, &frame);
    if (!take_call(&frame, address)) {
        // The kernel's return probe fires in the caller, once x86 has popped the address.
        bpf_probe_read_kernel(&address, sizeof(address),
                              (__u64 *)registers + (is_arm64 ? ARM64_PC : X86_IP));
        frame.sp -= is_arm64 ? 0 : sizeof(address);
        if (!take_call(&frame, address & ADDRESS_MASK))
            return 0;
    }
    bpf_tail_call(registers, &probe, 0);
    return 0;
}

char program_license[] SEC("license") = "Dual MIT/GPL";
