// Sends a sample's stack through a ring of its own. The program in sample.bpf.c jumps here.
#include "ring_maps.h"
#include "send_stack.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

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

    struct kp_stack_request request = {bpf_ktime_get_ns(), 1, KP_STACK_USER | KP_STACK_KERNEL};
    if (kp_ring_send_stack((void *)registers, &ring_map, state, scope, &request, NULL, ip) !=
        KP_STACK_LOST)
        return true;
    __sync_fetch_and_add(&state->lost, 1);
    return false;
}
