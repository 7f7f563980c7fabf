// The programs that take stacks for others: see ask_stack.h. The host picks one, links it to a ring
// and loads it with the type of its callers (host/bpf/takers.h).
//
// The verifier's work goes by a program's length, dead code included. So this file is compiled
// several times, after these two are defined:
//
//   KP_WALKS   whether it has the walker; if not, every stack is a dump
//   KP_HOOKS   a bit for each runtime whose hooks it has
#pragma once

#include "ring_maps.h"
#include "take_stack.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

// For kp_ask_taker.
SEC("raw_tp")
int take_stack(void *context)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    struct kp_ring_state *state = bpf_map_lookup_elem(&state_map, &(__u32){0});
    if (!scope || !state)
        return 0;
    __u64 cpu = bpf_get_smp_processor_id();
    struct kp_mailbox *mailbox;
#pragma nounroll
    for (__u64 attempt = 0;; attempt++) {
        if (attempt == KP_BORROW_TRIES)
            return 0;
        mailbox = kp_mailbox_at(state, cpu, attempt);
        if (mailbox->context == (__u64)context)
            break;
    }
    struct kp_stack_request request = mailbox->request;
    __sync_lock_test_and_set(&mailbox->context, 0);

    kp_skip_own_frame(&request);
    kp_send_stack(context, &ring_map, state, scope, &request, NULL);
    return 0;
}

// For kp_ask_for_task: a function that is appended to its caller.
SEC("raw_tp")
int take_task_stack(void *task, const struct kp_stack_request *request)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    struct kp_ring_state *state = bpf_map_lookup_elem(&state_map, &(__u32){0});
    if (scope && state && task)
        kp_send_stack(NULL, &ring_map, state, scope, request, task);
    return 0;
}

// A word of struct bpf_perf_event_data. The verifier wants each offset to be in its instruction.
#define KP_SAMPLE_WORD(sample, index)                                                       \
    ({                                                                                      \
        __u64 word_;                                                                        \
        asm volatile("%0 = *(u64 *)(%1 + %2)" : "=r"(word_) : "r"(sample), "i"((index)*8)); \
        word_;                                                                              \
    })

// The program in sample.bpf.c jumps here. The result says whether perf is to write the sample.
SEC("perf_event")
int take_sample(void *sample)
{
    const struct kp_scope_state *scope = bpf_map_lookup_elem(&scope_map, &(__u32){0});
    struct kp_ring_state *state = bpf_map_lookup_elem(&state_map, &(__u32){0});
    if (!scope || !state)
        return false;
    struct kp_stack_request request = {bpf_ktime_get_ns(), 1, KP_STACK_USER};
    struct kp_walk *walk = kp_begin_stack(scope, &request, NULL);
    if (walk) {
        // The period follows the registers.
        if (stack_settings.is_arm64) {
            walk->record.ip = KP_SAMPLE_WORD(sample, KP_REGISTER_PC(true));
            walk->record.period = KP_SAMPLE_WORD(sample, KP_REGISTER_COUNT(true));
        } else {
            walk->record.ip = KP_SAMPLE_WORD(sample, KP_REGISTER_PC(false));
            walk->record.period = KP_SAMPLE_WORD(sample, KP_REGISTER_COUNT(false));
        }
        if ((__s64)walk->record.ip < 0)
            kp_take_kernel_stack(sample, walk, NULL, 0);
        if (kp_finish_stack(sample, walk, NULL, &ring_map, state))
            return !stack_settings.sends_samples;
    }
    __sync_fetch_and_add(&state->lost, 1);
    return false;
}
