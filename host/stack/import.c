#include "stack/import.h"

#include "base/vec.h"

// Ids that are close were made at about the same time, and are mostly imported so too.
enum {
    SLOTS = 1 << 16
};

struct imported {
    uint32_t series;
    uint32_t from;
    uint32_t to;
};

// What the latest series of calls has imported, by id.
static struct {
    uint64_t to_serial, from_serial;
    uint32_t series;
    struct imported stacks[SLOTS], frames[SLOTS];
} recent;

static void join_series(const struct kp_stacks *to, const struct kp_stacks *from)
{
    if (recent.to_serial == kp_stacks_serial(to) && recent.from_serial == kp_stacks_serial(from))
        return;
    if (recent.series == UINT32_MAX)
        memset(&recent, 0, sizeof(recent));
    recent.to_serial = kp_stacks_serial(to);
    recent.from_serial = kp_stacks_serial(from);
    recent.series++;
}

// 0 if it is not remembered.
static uint32_t recall(const struct imported *slots, uint32_t id)
{
    const struct imported *slot = &slots[id % SLOTS];
    return slot->series == recent.series && slot->from == id ? slot->to : 0;
}

static uint32_t remember(struct imported *slots, uint32_t id, uint32_t imported)
{
    slots[id % SLOTS] = (struct imported){recent.series, id, imported};
    return imported;
}

uint32_t kp_stacks_import_location(struct kp_stacks *to, const struct kp_stacks *from, uint32_t id)
{
    return id ? kp_stacks_location(to, kp_stacks_get_location(from, id)) : 0;
}

static uint32_t import_frame(struct kp_stacks *to, const struct kp_stacks *from, uint32_t id)
{
    uint32_t known = recall(recent.frames, id);
    if (known)
        return known;
    struct kp_stack_node frame = kp_stacks_frame(from, id);
    uint32_t location = kp_stacks_import_location(to, from, frame.location);
    return remember(recent.frames, id, kp_stacks_add_frame(to, location, frame.ip));
}

uint32_t kp_stacks_import(struct kp_stacks *to, const struct kp_stacks *from, uint32_t stack)
{
    join_series(to, from);
    KP_VEC(uint32_t) path = {0};
    uint32_t result = 0;
    for (; stack && !(result = recall(recent.stacks, stack));
         stack = kp_stacks_link(from, stack).caller)
        KP_VEC_PUSH(&path, stack);
    while (path.count) {
        stack = path.items[--path.count];
        uint32_t frame = import_frame(to, from, kp_stacks_link(from, stack).frame);
        kp_stacks_extend(to, result, &frame, 1, &result);
        remember(recent.stacks, stack, result);
    }
    KP_VEC_FREE(&path);
    return result;
}
