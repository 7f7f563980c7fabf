#include "sources/spe/finder.h"

#define SET_BYTES (UINT64_C(1) << KP_SPE_SET_SHIFT)

void kp_spe_look_up_thread(struct kp_spe_finder *finder, struct kp_spe_thread *slot, pid_t pid,
                           pid_t tid, uint64_t time_ns)
{
    *slot = (struct kp_spe_thread){.span_ns = UINT64_MAX, .tid = tid, .pid = tid ? pid : 0};
    struct kp_model *model = finder->resolver ? finder->resolver->model : NULL;
    if (!model || tid < 0 || (slot->pid < 0 && !kp_model_remembers(model, tid)))
        return;

    uint64_t until_ns = UINT64_MAX;
    const struct kp_thread *thread = kp_model_thread(model, slot->pid, tid, UINT64_MAX);
    for (; thread && thread->since_ns > time_ns; thread = thread->previous)
        until_ns = thread->since_ns;
    slot->from_ns = thread ? thread->since_ns : 0;
    slot->span_ns = until_ns - slot->from_ns;
    if (thread) {
        slot->pid = thread->pid;
        slot->named = thread->named;
        slot->comm = kp_strings_intern_text(finder->strings, thread->comm);
    }
}

static void narrow_times(struct kp_spe_range *range, uint64_t from_ns, uint64_t until_ns)
{
    until_ns = KP_MIN(until_ns, range->from_ns + range->span_ns);
    range->from_ns = KP_MAX(from_ns, range->from_ns);
    range->span_ns = until_ns - KP_MIN(range->from_ns, until_ns);
}

// Turns the resolver to the address space of that moment, and narrows `range` to its life.
static void enter_space(struct kp_resolver *resolver, struct kp_spe_range *range, uint64_t time_ns)
{
    kp_resolver_turn_to(resolver, range->pid, time_ns);
    const struct kp_space *space = kp_model_space(resolver->model, range->pid, UINT64_MAX);
    for (; space && space->born_ns > time_ns; space = space->previous)
        narrow_times(range, 0, space->born_ns);
    narrow_times(range, space ? space->born_ns : 0, UINT64_MAX);
}

static void narrow_to_gap(const struct kp_space *space, struct kp_spe_range *range,
                          uint64_t address)
{
    // What is mapped only later leaves no gap to remember.
    for (range->size = SET_BYTES; range->size > 0; range->size /= 2) {
        range->start = address - address % range->size;
        if (!kp_space_overlaps(space, range->start, range->start + range->size))
            break;
    }
}

static bool is_data_at(const struct kp_resolver *resolver, uint64_t address,
                       struct kp_location location)
{
    struct kp_location there = kp_resolver_data(resolver, address);
    return there.module == location.module && there.bias == location.bias;
}

// One mapping can hold several segments, or the end of a .bss: `range` is cut to the side of
// `address`.
static void narrow_to_data(const struct kp_resolver *resolver, struct kp_spe_range *range,
                           uint64_t address, struct kp_location location)
{
    uint64_t ends[2] = {range->start, range->start + range->size - 1};
    for (size_t side = 0; side < KP_COUNT(ends); side++) {
        if (is_data_at(resolver, ends[side], location))
            continue;
        uint64_t inside = address, outside = ends[side];
        for (int64_t distance; (distance = (int64_t)(outside - inside) / 2) != 0;) {
            uint64_t middle = inside + (uint64_t)distance;
            *(is_data_at(resolver, middle, location) ? &inside : &outside) = middle;
        }
        ends[side] = inside;
    }
    range->start = ends[0];
    range->size = ends[1] - ends[0] + 1;
}

static struct kp_location user_location(struct kp_resolver *resolver, struct kp_spe_range *range,
                                        uint64_t address, uint64_t time_ns, bool is_code)
{
    enter_space(resolver, range, time_ns);
    struct kp_location location = is_code ? kp_resolver_locate(resolver, address, KP_MODE_USER)
                                          : kp_resolver_data(resolver, address);
    const struct kp_mapping *mapping = kp_space_find(resolver->space, address, time_ns);
    if (!mapping) {
        narrow_to_gap(resolver->space, range, address);
    } else if (!location.module || kp_module_is_jit(mapping->module)) {
        range->size = 0;
    } else {
        range->start = mapping->start;
        range->size = mapping->end - mapping->start;
        narrow_times(range, mapping->born_ns, mapping->died_ns ? mapping->died_ns : UINT64_MAX);
        if (!is_code)
            narrow_to_data(resolver, range, address, location);
    }
    return location;
}

uint32_t kp_spe_look_up_location(struct kp_spe_finder *finder, struct kp_spe_range *set, pid_t pid,
                                 uint64_t address, uint64_t time_ns, bool is_code)
{
    struct kp_spe_range range = {address - address % SET_BYTES, SET_BYTES, 0, UINT64_MAX, pid, 0};
    struct kp_location location = {0};
    if (finder->resolver && kp_is_kernel_address(address)) {
        location =
            (struct kp_location){.module = kp_resolver_kernel(finder->resolver, address, time_ns),
                                 .flags = KP_LOCATION_KERNEL};
        range.size = location.module == finder->resolver->kernel ? range.size : 0;
    } else if (finder->resolver && pid >= 0) {
        location = user_location(finder->resolver, &range, address, time_ns, is_code);
    }
    range.location = kp_stacks_location(finder->stacks, location);
    if (range.size > 0) {
        memmove(set + 1, set, (KP_SPE_RANGE_WAYS - 1) * sizeof(*set));
        *set = range;
    }
    return range.location;
}
