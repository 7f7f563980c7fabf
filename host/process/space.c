#include "process/space.h"

static void note_change(struct kp_space *space, uint64_t time_ns)
{
    static uint64_t last_version;
    space->version = ++last_version;
    space->code_version = space->code_version ? space->code_version : space->version;
    space->changed_ns = KP_MAX(space->changed_ns, time_ns);
}

struct kp_space *kp_space_new(struct kp_space *previous, uint64_t born_ns)
{
    struct kp_space *space = KP_NEW(struct kp_space);
    space->previous = previous;
    space->born_ns = born_ns;
    return space;
}

void kp_space_free(struct kp_space *space)
{
    while (space) {
        KP_VEC_EACH (mapping, &space->current)
            kp_module_release_mapped(mapping->module);
        KP_VEC_EACH (mapping, &space->replaced)
            kp_module_release_mapped(mapping->module);
        kp_module_release_mapped(space->program.module);
        KP_VEC_FREE(&space->current);
        KP_VEC_FREE(&space->replaced);
        struct kp_space *previous = space->previous;
        free(space);
        space = previous;
    }
}

// A part of `mapping`, with a reference of its own.
static struct kp_mapping part_of(struct kp_mapping mapping, uint64_t start, uint64_t end)
{
    mapping.start = start;
    mapping.end = end;
    kp_module_retain_mapped(mapping.module);
    return mapping;
}

void kp_space_inherit(struct kp_space *space, const struct kp_space *parent)
{
    space->complete = parent->complete;
    space->program = part_of(parent->program, parent->program.start, parent->program.end);
    note_change(space, parent->changed_ns);
    KP_VEC_RESERVE(&space->current, parent->current.count);
    KP_VEC_EACH (mapping, &parent->current)
        KP_VEC_PUSH(&space->current, part_of(*mapping, mapping->start, mapping->end));
}

// The index of the first current mapping that ends above `address`.
static size_t search(const struct kp_space *space, uint64_t address)
{
    const struct kp_mapping *mappings = space->current.items;
    size_t low = 0, count = space->current.count;
    // No branch depends on the address, which could not be predicted.
    for (; count > 1; count -= count / 2)
        low += mappings[low + count / 2 - 1].end <= address ? count / 2 : 0;
    return low + (count > 0 && mappings[low].end <= address);
}

bool kp_space_overlaps(const struct kp_space *space, uint64_t start, uint64_t end)
{
    size_t index = search(space, start);
    return index < space->current.count && space->current.items[index].start < end;
}

void kp_space_map(struct kp_space *space, struct kp_mapping mapping)
{
    struct kp_mapping added[3];
    size_t added_count = 0;
    struct kp_mapping above = {0};
    note_change(space, mapping.born_ns);
    kp_module_release(kp_module_retain_mapped(mapping.module));

    size_t first = search(space, mapping.start);
    size_t last = first;
    for (; last < space->current.count && space->current.items[last].start < mapping.end; last++) {
        struct kp_mapping old = space->current.items[last];
        if (old.start < mapping.start)
            added[added_count++] = part_of(old, old.start, mapping.start);
        if (old.end > mapping.end)
            above = part_of(old, mapping.end, old.end);
        if (old.executable &&
            !(mapping.executable && mapping.module == old.module && mapping.bias == old.bias))
            space->code_version = space->version;
        old.died_ns = mapping.born_ns;
        KP_VEC_PUSH(&space->replaced, old);
    }
    added[added_count++] = mapping;
    if (above.module)
        added[added_count++] = above;

    KP_VEC_SPLICE(&space->current, first, last - first, added_count);
    memcpy(space->current.items + first, added, added_count * sizeof(*added));
}

const struct kp_mapping *kp_space_find(const struct kp_space *space, uint64_t address,
                                       uint64_t time_ns)
{
    // Nothing is ever unmapped, only covered: a gap now has always been one.
    size_t index = search(space, address);
    if (index == space->current.count || space->current.items[index].start > address)
        return NULL;
    if (space->current.items[index].born_ns <= time_ns)
        return &space->current.items[index];

    for (size_t i = space->replaced.count; i-- > 0;) {
        const struct kp_mapping *old = &space->replaced.items[i];
        if (old->died_ns <= time_ns)
            break;
        if (old->born_ns <= time_ns && old->start <= address && address < old->end)
            return old;
    }
    return NULL;
}

void kp_space_note_program(struct kp_space *space, uint64_t address)
{
    const struct kp_mapping *mapping = kp_space_find(space, address, UINT64_MAX);
    if (mapping)
        space->program = part_of(*mapping, mapping->start, mapping->end);
    space->awaits_program = false;
}

void kp_space_forget(struct kp_space *space, uint64_t time_ns)
{
    while (space->born_ns > time_ns && space->previous)
        space = space->previous;
    kp_space_free(space->previous);
    space->previous = NULL;

    size_t count = 0;
    for (; count < space->replaced.count && space->replaced.items[count].died_ns <= time_ns;
         count++)
        kp_module_release_mapped(space->replaced.items[count].module);
    if (count > 0)
        KP_VEC_SPLICE(&space->replaced, 0, count, 0);
}
