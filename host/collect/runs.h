// The merge by time, for live capture and recordings alike: a binary heap of runs, each of which is
// in order already, at O(log runs) a record. What a run holds is its owner's affair, who tells the
// time of its next record.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

// Embed it in a struct of your own, which must not move while it is in the heap.
struct kp_run {
    uint64_t number;
};

struct kp_run_head {
    uint64_t time_ns;
    struct kp_run *run;
};

// Zeroed, it is empty. It does not own the runs.
struct kp_runs {
    KP_VEC(struct kp_run_head) heap;
    bool is_stable; // at equal times, the run that was added first comes first
    uint64_t added;
};

static inline bool kp_run_precedes(const struct kp_runs *runs, const struct kp_run_head *a,
                                   const struct kp_run_head *b)
{
    if (runs->is_stable && a->time_ns == b->time_ns)
        return a->run->number < b->run->number;
    return a->time_ns < b->time_ns;
}

// `time_ns` is that of its first record.
static inline void kp_runs_add(struct kp_runs *runs, struct kp_run *run, uint64_t time_ns)
{
    run->number = runs->added++;
    struct kp_run_head head = {time_ns, run};
    KP_VEC_PUSH(&runs->heap, head);
    struct kp_run_head *heap = runs->heap.items;
    size_t at = runs->heap.count - 1;
    for (; at > 0 && kp_run_precedes(runs, &head, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = head;
}

// The run with the earliest record, or NULL if there is none.
static inline const struct kp_run_head *kp_runs_earliest(const struct kp_runs *runs)
{
    return runs->heap.count ? runs->heap.items : NULL;
}

static inline void kp_runs_replace_earliest(struct kp_runs *runs, struct kp_run_head head)
{
    struct kp_run_head *heap = runs->heap.items;
    size_t at = 0, count = runs->heap.count;
    for (size_t child = 1; child < count; child = 2 * at + 1) {
        if (child + 1 < count && kp_run_precedes(runs, &heap[child + 1], &heap[child]))
            child++;
        if (!kp_run_precedes(runs, &heap[child], &head))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = head;
}

// The earliest run has given a record, and its next is of that time.
static inline void kp_runs_advance(struct kp_runs *runs, uint64_t time_ns)
{
    kp_runs_replace_earliest(runs, (struct kp_run_head){time_ns, runs->heap.items[0].run});
}

// The earliest run has given its last record.
static inline void kp_runs_remove_earliest(struct kp_runs *runs)
{
    kp_runs_replace_earliest(runs, runs->heap.items[--runs->heap.count]);
}

// It can be used again.
static inline void kp_runs_free(struct kp_runs *runs)
{
    KP_VEC_FREE(&runs->heap);
}
