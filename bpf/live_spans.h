// Tells a call that is still going on from one that an exception or a longjmp has left: the first
// is within the thread's stack, and its return address is still there.
#pragma once

#include "open_spans.h"

enum {
    MOST_FRAME_WORDS = 512,
    ADDRESS_BITS = 48
};

struct inspection {
    struct place place;
    struct task_struct *task;
    __u64 stack_pointer;
    __u64 link;
    __u64 return_address;
    bool is_live;
};

// The upper bits may hold a signature.
static __always_inline bool is_return_address(const struct inspection *inspection, __u64 word)
{
    return (word ^ inspection->return_address) << (64 - ADDRESS_BITS) == 0;
}

// x86 has it at the position, and arm64 somewhere in the frame below. In doubt, the call is live.
static __always_inline long inspect_word(__u32 index, struct inspection *inspection,
                                         bool is_current)
{
    __u64 word;
    void *address = (void *)inspection->place.position - index * sizeof(word);
    if ((__u64)address < inspection->stack_pointer || (index > 0 && !link_register)) {
        inspection->is_live = false;
        return 1;
    }
    return (is_current ? bpf_probe_read_user(&word, sizeof(word), address)
                       : bpf_copy_from_user_task(&word, sizeof(word), address, inspection->task,
                                                 0)) != 0 ||
           is_return_address(inspection, word);
}

static long inspect_own_word(__u32 index, struct inspection *inspection)
{
    return inspect_word(index, inspection, true);
}

static long inspect_others_word(__u32 index, struct inspection *inspection)
{
    return inspect_word(index, inspection, false);
}

static __always_inline long inspect_span(struct inspection *inspection, void *inspect)
{
    const struct span *span = bpf_map_lookup_elem(&spans, &inspection->place);
    if (!span)
        return 1;
    __u64 outer = span->outer;
    inspection->return_address = span->return_address;
    inspection->is_live = inspection->place.position >= inspection->stack_pointer;
    if (inspection->is_live && !is_return_address(inspection, inspection->link))
        bpf_loop(MOST_FRAME_WORDS, inspect, inspection, 0);
    if (!inspection->is_live)
        inspection->place.position = outer;
    return inspection->place.position != outer;
}

static long inspect_own_span(__u32 index, struct inspection *inspection)
{
    return inspect_span(inspection, inspect_own_word);
}

static long inspect_others_span(__u32 index, struct inspection *inspection)
{
    return inspect_span(inspection, inspect_others_word);
}

// Moves `place` outwards to the first call that is live. Unless `is_current`, it may sleep.
static __always_inline void skip_abandoned(struct place *place, struct task_struct *task,
                                           bool is_current)
{
    __u64 registers = bpf_task_pt_regs(task);
    registers = KP_PEEK(__u64, &registers, 0);
    struct inspection inspection = {
        .place = *place,
        .task = task,
        .stack_pointer = register_of((void *)registers, stack_register),
        .link = link_register ? register_of((void *)registers, link_register) : 0,
    };
    bpf_loop(MOST_DEPTH, is_current ? inspect_own_span : inspect_others_span, &inspection, 0);
    place->position = inspection.place.position;
}
