#include "sources/sample/raw_stack.h"

// The addresses from `first` up to the next PERF_CONTEXT_ mark, or to `end`.
static inline struct kp_addresses up_to_mark(const uint64_t *first, const uint64_t *end)
{
    const uint64_t *at = first;
    // A mark has all its upper bits set, so one test passes four addresses of a process.
    while (end - at >= 4 && (at[0] | at[1] | at[2] | at[3]) < PERF_CONTEXT_MAX)
        at += 4;
    while (at < end && *at < PERF_CONTEXT_MAX)
        at++;
    return (struct kp_addresses){first, (size_t)(at - first)};
}

static void split_chain(const struct kp_sample *sample, struct kp_raw_stack *raw)
{
    const uint64_t *at = sample->chain, *end = at + sample->chain_length;
    while (at < end) {
        // Some tools leave out the first mark.
        uint64_t mark = *at >= PERF_CONTEXT_MAX       ? *at++
                        : raw->mode == KP_MODE_KERNEL ? PERF_CONTEXT_KERNEL
                                                      : PERF_CONTEXT_USER;
        struct kp_addresses part = up_to_mark(at, end);
        if (mark == PERF_CONTEXT_KERNEL && !raw->kernel.items)
            raw->kernel = part;
        else if (mark == PERF_CONTEXT_USER && raw->user.items && at == end)
            raw->user_is_cut = true;
        // A tool that has unwound a dump adds its result after the kernel's own attempt.
        else if (mark == PERF_CONTEXT_USER)
            raw->user = part;
        at += part.count;
    }
}

void kp_sample_raw_stack(const struct perf_event_attr *attr, const struct kp_sample *sample,
                         struct kp_raw_stack *raw, struct kp_stack_dump *dump)
{
    *raw = (struct kp_raw_stack){.pid = sample->pid,
                                 .tid = sample->tid,
                                 .time_ns = sample->time_ns,
                                 .ip = sample->ip,
                                 .mode = kp_sample_mode(sample)};
    if (sample->chain_length)
        split_chain(sample, raw);
    size_t limit = attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH;
    raw->user_is_cut |= raw->kernel.count + raw->user.count == limit;
    if (sample->dump_capacity) {
        *dump = (struct kp_stack_dump){
            sample->regs_abi,  attr->sample_regs_user,  sample->regs, sample->dump.data,
            sample->dump.size, attr->sample_stack_user, .red_zone = 0};
        raw->dump = dump;
    }
}
