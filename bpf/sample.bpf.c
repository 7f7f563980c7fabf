// Runs at each overflow of a sampled event, before the kernel writes the sample. It drops those of
// tasks outside the target, and has a taker (taker.h) send the stack of the others.
#include "sample.h"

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
