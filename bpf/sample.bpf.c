// The programs of a sampler. Each has a taker (taker.h) send the stacks of the target's samples.
#include "sample.h"

#include "ask_stack.h"
#include "ring_maps.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct kp_sample_settings settings SEC(".rodata.settings");

// An event keeps its program for life, so the taker is in here, where the host can replace it.
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} taker_map SEC(".maps");

// Runs at each overflow, before the kernel writes the sample, and drops those of other tasks.
SEC("perf_event")
int on_sample(void *registers)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    if (!scope || (settings.filters && !kp_scope_has_current(scope)))
        return false;
    if (settings.walks)
        bpf_tail_call(registers, &taker_map, 0);
    return true;
}

#if !KP_BASELINE
#define FIRED_SLOTS 256

// When each thread last fired the tracepoint on this CPU. Threads share slots.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, FIRED_SLOTS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u64));
} fired_map SEC(".maps");

// A launched command's events start early in its exec, before it is in the scope.
static __always_inline bool may_be_sampled(const struct kp_scope_state *scope)
{
    return kp_scope_has_current(scope) ||
           (settings.samples_host && bpf_get_current_pid_tgid() >> 32 == scope->host_tgid) ||
           (scope->awaited_pid && kp_current_ids(scope) >> 32 == scope->awaited_pid);
}

// Runs at a sampled tracepoint, once perf has written the sample.
SEC("raw_tp")
int on_tracepoint(struct bpf_raw_tracepoint_args *event)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    struct kp_ring_state *state = bpf_map_lookup_elem(&state_map, &(__u32){0});
    if (!scope || !state || !state->enabled || !may_be_sampled(scope))
        return 0;
    if (settings.syscall_offset &&
        KP_PEEK(__u32, event->args[0], settings.syscall_offset) != settings.syscall)
        return 0;
    __u64 *fired_ns =
        bpf_map_lookup_elem(&fired_map, &(__u32){bpf_get_current_pid_tgid() % FIRED_SLOTS});
    if (!fired_ns)
        return 0;
    __u64 now_ns = bpf_ktime_get_ns(), quiet_ns = now_ns - *fired_ns;
    *fired_ns = now_ns;
    // The stack's slot tells the host which samples are too early to be its own.
    kp_ask_taker(
        event, &taker_map, state,
        &(struct kp_stack_request){now_ns, quiet_ns >> 32 ? ~0u : quiet_ns, KP_STACK_USER});
    return 0;
}
#endif
