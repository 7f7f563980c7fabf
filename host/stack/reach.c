#include "stack/reach.h"

#include "base/memory.h"
#include "stack/symbolizer.h"

// A caller's id is below its callee's, so one pass from the last stack down finds them all.
struct kp_stack_reach kp_reach_of(const struct kp_stacks *stacks, const uint32_t *ids, size_t count)
{
    bool *has_stack = kp_alloc(kp_stacks_count(stacks), sizeof(*has_stack));
    bool *has_frame = kp_alloc(kp_stacks_frame_count(stacks), sizeof(*has_frame));
    uint32_t last = 0;
    for (size_t i = 0; i < count; i++) {
        has_stack[ids[i]] = true;
        last = KP_MAX(last, ids[i]);
    }
    struct kp_stack_links links = kp_stacks_links(stacks);
    has_stack[0] = true;
    for (uint32_t id = last; id > 0;) {
        struct kp_stack_link link = kp_link_at(&links, id);
        has_stack[link.caller] = has_frame[link.frame] = true;
        // A few rows of a large store leave long gaps.
        if (!has_stack[--id])
            id = (uint32_t)((const bool *)memrchr(has_stack, true, id) - has_stack);
    }
    has_stack[0] = false;
    return (struct kp_stack_reach){has_stack, has_frame};
}

uint32_t *kp_reach_locate(const struct kp_stack_reach *reach, struct kp_stacks *stacks,
                          bool with_frames)
{
    uint32_t frame_count = kp_stacks_frame_count(stacks);
    KP_AUTO_FREE struct kp_stack_node *nodes = kp_realloc(NULL, frame_count, sizeof(*nodes));
    size_t count = 0;
    for (uint32_t frame = 0; frame < frame_count; frame++) {
        if (reach->has_frame[frame])
            nodes[count++] = kp_stacks_frame(stacks, frame);
    }
    KP_AUTO_FREE uint32_t *numbers =
        kp_symbolizer_locate(kp_stacks_symbolizer(stacks), nodes, count, with_frames);
    uint32_t *by_frame = kp_alloc(frame_count, sizeof(*by_frame));
    for (uint32_t frame = 0, next = 0; frame < frame_count; frame++) {
        if (reach->has_frame[frame])
            by_frame[frame] = numbers[next++];
    }
    return by_frame;
}

void kp_reach_free(struct kp_stack_reach *reach)
{
    free(reach->has_stack);
    free(reach->has_frame);
}
