// A caller's id is below its callee's, among stacks and among calls. So one pass over the stacks in
// order finds each one's call from its caller's, and a few passes over the calls put them in order.
// None follows a chain of pointers, which among millions would miss the cache at each step.
#include "stack/call_merge.h"

#include "table/index.h"

struct merger {
    KP_VEC(struct kp_call) calls; // in the order that they were met
    struct kp_index index;        // leaves out each call that directly follows its caller
};

struct lookup {
    const struct kp_call *calls;
    uint32_t caller;
    uint32_t label;
};

static inline bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    return lookup->calls[id].caller == lookup->caller && lookup->calls[id].label == lookup->label;
}

static inline uint32_t callee_of(struct merger *merger, uint32_t caller, struct kp_call_step step)
{
    const struct kp_call *calls = merger->calls.items;
    struct lookup lookup = {calls, caller, step.label};
    uint32_t id = caller + 1, fresh = (uint32_t)merger->calls.count;
    if (id < fresh && !matches(&lookup, id))
        id = kp_index_intern(&merger->index, kp_hash_add(step.label, caller), fresh, matches,
                             &lookup);
    if (id == fresh)
        KP_VEC_PUSH(&merger->calls,
                    (struct kp_call){caller, step.label, calls[caller].depth + 1U, step.kernel});
    return id;
}

static inline uint32_t follow(struct merger *merger, const struct kp_call_step *steps,
                              uint32_t call, uint32_t frame)
{
    for (uint32_t step = frame; step; step = steps[step].inlined)
        call = callee_of(merger, call, steps[step]);
    return call;
}

// Replaces the paths at `ids` by their calls.
static void find_calls(struct merger *merger, struct kp_call_paths paths, uint32_t *ids,
                       size_t count)
{
    KP_AUTO_FREE uint32_t *calls =
        kp_alloc_dense(paths.stack_count + paths.address_count, sizeof(*calls));
    for (uint32_t id = 1; id < paths.stack_count; id++) {
        if (paths.reach.has_stack[id]) {
            struct kp_stack_link link = kp_link_at(&paths.links, id);
            calls[id] = follow(merger, paths.steps.items, calls[link.caller], link.frame);
        }
    }
    for (uint32_t i = 0; i < paths.address_count; i++)
        calls[paths.stack_count + i] = follow(merger, paths.steps.items, 0, paths.frame_count + i);
    for (size_t i = 0; i < count; i++)
        ids[i] = calls[ids[i]];
}

// The calls that have siblings, by a counting sort. `sizes` has how many lie below each.
static uint32_t *sort_siblings(const struct merger *merger, const uint32_t *sizes,
                               size_t label_count, size_t *count)
{
    const struct kp_call *calls = merger->calls.items;
    KP_AUTO_FREE uint32_t *siblings = kp_realloc(NULL, merger->calls.count, sizeof(*siblings));
    KP_AUTO_FREE uint32_t *starts = kp_alloc(label_count + 1, sizeof(*starts));
    size_t found = 0;
    for (uint32_t id = 1; id < merger->calls.count; id++) {
        bool has_siblings = sizes[calls[id].caller] > sizes[id] + 1;
        siblings[found] = id;
        found += has_siblings;
        starts[calls[id].label + 1] += has_siblings;
    }
    for (size_t label = 0; label < label_count; label++)
        starts[label + 1] += starts[label];
    uint32_t *sorted = kp_realloc(NULL, found, sizeof(*sorted));
    for (size_t i = 0; i < found; i++)
        sorted[starts[calls[siblings[i]].label]++] = siblings[i];
    *count = found;
    return sorted;
}

// For each call, how many lie between it and its caller in the end. The caller frees it.
static uint32_t *find_gaps(const struct merger *merger, size_t label_count)
{
    const struct kp_call *calls = merger->calls.items;
    size_t count = merger->calls.count, sorted_count;
    KP_AUTO_FREE uint32_t *sizes = kp_alloc_dense(count, sizeof(*sizes));
    for (size_t id = count; --id > 0;)
        sizes[calls[id].caller] += sizes[id] + 1;
    KP_AUTO_FREE uint32_t *sorted = sort_siblings(merger, sizes, label_count, &sorted_count);
    KP_AUTO_FREE uint32_t *filled = kp_alloc_dense(count, sizeof(*filled));
    uint32_t *gaps = kp_alloc_dense(count, sizeof(*gaps));
    for (const uint32_t *id = sorted; id < sorted + sorted_count; id++) {
        gaps[*id] = filled[calls[*id].caller];
        filled[calls[*id].caller] += sizes[*id] + 1;
    }
    return gaps;
}

struct kp_call *kp_calls_merge(const struct kp_call_paths *paths, size_t label_count,
                               size_t *call_count, uint32_t *ids, size_t count)
{
    // Without inlined functions that is room for all, and what is not used is never touched.
    size_t room = paths->stack_count + paths->address_count;
    struct merger merger = {.calls = {kp_alloc_dense(room, sizeof(struct kp_call)), 1, room}};
    find_calls(&merger, *paths, ids, count);
    kp_index_free(&merger.index);

    KP_AUTO_FREE uint32_t *places = find_gaps(&merger, label_count);
    struct kp_call *ordered = kp_alloc_dense(merger.calls.count, sizeof(*ordered));
    for (size_t id = 1; id < merger.calls.count; id++) {
        struct kp_call call = merger.calls.items[id];
        call.caller = places[call.caller];
        ordered[places[id] += call.caller + 1] = call;
    }
    for (size_t i = 0; i < count; i++)
        ids[i] = places[ids[i]];
    *call_count = merger.calls.count;
    KP_VEC_FREE(&merger.calls);
    return ordered;
}
