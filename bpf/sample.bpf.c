// Runs at each overflow of a sampled event, before the kernel writes the sample. It drops those of
// tasks outside the target, and sends the stack of the others through a ring of its own.
#include "sample.h"

#include "ring_maps.h"
#include "send_stack.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct kp_sample_settings settings SEC(".rodata.settings");

// An event keeps its program for life, so the one that it runs is in here, where the host can
// replace it with one that knows more runtimes.
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} walker_map SEC(".maps");

SEC("perf_event")
int on_sample(void *registers)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    if (!scope || (settings.filters && !kp_scope_has_current(scope)))
        return false;
    if (settings.stack_flags)
        bpf_tail_call(registers, &walker_map, 0);
    return true;
}

SEC("perf_event")
int take_stack(const volatile __u64 *registers)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    struct kp_ring_state *state = bpf_map_lookup_elem(&state_map, &(__u32){0});
    if (!scope || !state)
        return false;
    // The verifier wants each offset into the context to be a constant.
    __u64 ip = registers[KP_REGISTER_PC(false)];
    if (stack_settings.is_arm64)
        asm volatile("%0 = *(u64 *)(%1 + %2)"
                     : "=r"(ip)
                     : "r"(registers), "i"(KP_REGISTER_PC(true) * sizeof(__u64)));

    struct kp_stack_request request = {bpf_ktime_get_ns(), 1, settings.stack_flags};
    if (kp_ring_send_stack((void *)registers, &ring_map, state, scope, &request, NULL, ip) !=
        KP_STACK_LOST)
        return true;
    __sync_fetch_and_add(&state->lost, 1);
    return false;
}
