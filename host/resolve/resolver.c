// Opening a resolver, and single addresses. stacks.c has the rest.
#include "resolve/resolver.h"

#include "base/clock.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

bool kp_resolver_follow(struct kp_resolver *resolver, struct kp_target *target,
                        enum kp_following following, const char *symbols, struct kp_error *err)
{
    resolver->sideband.symbols = symbols;
    if (!kp_sideband_join(&resolver->sideband, target, following == KP_FOLLOW_DATA, err))
        return false;
    resolver->model = resolver->sideband.model;
    resolver->arch = KP_ARCH_HOST;
    resolver->following = following;
    resolver->has_runtimes = kp_runtimes_known();
    if (following != KP_FOLLOW_THREADS)
        resolver->kernel = kp_modules_kernel(resolver->sideband.modules);
    return true;
}

bool kp_resolver_add_target(struct kp_resolver *resolver, struct kp_target *target,
                            struct kp_error *err)
{
    if (!resolver->sideband.sideband || target->sideband == resolver->sideband.sideband)
        return true;
    KP_VEC_EACH (further, &resolver->further) {
        if ((*further)->target == target)
            return true;
    }
    struct kp_further_target *added = KP_NEW(struct kp_further_target);
    added->target = target;
    if (!kp_sideband_join(&added->sideband, target, resolver->following == KP_FOLLOW_DATA, err)) {
        free(added);
        return false;
    }
    KP_VEC_PUSH(&resolver->further, added);
    return true;
}

void kp_resolver_end_target(struct kp_resolver *resolver, const struct kp_target *target)
{
    KP_VEC_EACH (further, &resolver->further) {
        if ((*further)->target == target)
            (*further)->ended_ns = kp_now_ns();
    }
}

static void leave_further(struct kp_resolver *resolver, size_t index)
{
    kp_sideband_leave(&resolver->further.items[index]->sideband);
    free(resolver->further.items[index]);
    KP_VEC_SPLICE(&resolver->further, index, 1, 0);
}

void kp_resolver_replay(struct kp_resolver *resolver, struct kp_modules *modules,
                        struct kp_module *kernel, enum kp_arch arch)
{
    resolver->model = kp_model_new(modules, false);
    resolver->kernel = kp_module_retain(kernel);
    resolver->arch = arch;
}

void kp_resolver_close(struct kp_resolver *resolver)
{
    while (resolver->further.count > 0)
        leave_further(resolver, 0);
    KP_VEC_FREE(&resolver->further);
    free(resolver->frames);
    free(resolver->stack_pointers);
    KP_VEC_FREE(&resolver->spliced);
    resolver->recent_serial = 0;
    KP_VEC_FREE(&resolver->recent);
    kp_known_chains_free(&resolver->known_chains);
    kp_last_chains_free(&resolver->last_chains);
    kp_known_code_free(&resolver->known_code);
    KP_VEC_FREE(&resolver->script_frames);
    if (resolver->sideband.sideband)
        kp_sideband_leave(&resolver->sideband);
    else if (resolver->model)
        kp_model_free(resolver->model);
    if (resolver->kernel)
        kp_module_release(resolver->kernel);
    *resolver = (struct kp_resolver){.lost_mappings = resolver->lost_mappings};
}

void kp_resolver_update(struct kp_resolver *resolver)
{
    if (!resolver->sideband.sideband)
        return;
    kp_sideband_update(resolver->sideband.sideband);
    resolver->lost_mappings = kp_sideband_lost(resolver->sideband.sideband);
    uint64_t from_ns = resolver->sideband.needs_from_ns;
    for (size_t i = resolver->further.count; i-- > 0;) {
        struct kp_further_target *further = resolver->further.items[i];
        further->sideband.needs_from_ns = KP_MAX(further->sideband.needs_from_ns, from_ns);
        kp_sideband_update(further->sideband.sideband);
        resolver->lost_mappings += kp_sideband_lost(further->sideband.sideband);
        if (further->ended_ns && further->ended_ns < from_ns)
            leave_further(resolver, i);
    }
}

void kp_resolver_forget_before(struct kp_resolver *resolver, uint64_t time_ns)
{
    resolver->sideband.needs_from_ns = KP_MAX(resolver->sideband.needs_from_ns, time_ns);
}

// A model would ask /proc about a process that it does not follow, and never hear of a change.
static struct kp_model *model_of(const struct kp_resolver *resolver, pid_t pid)
{
    for (size_t i = resolver->further.count; i-- > 0;) {
        struct kp_model *model = resolver->further.items[i]->sideband.model;
        if (kp_model_remembers(model, pid))
            return model;
    }
    return resolver->model;
}

void kp_resolver_turn_to(struct kp_resolver *resolver, pid_t pid, uint64_t time_ns)
{
    resolver->time_ns = time_ns;
    resolver->space = kp_model_space(model_of(resolver, pid), pid, time_ns);
    resolver->callers_hash = 0;
}

static uint64_t bias_at(const struct kp_resolver *resolver, const struct kp_mapping *mapping,
                        uint64_t address)
{
    if (!kp_module_is_jit(mapping->module))
        return mapping->bias;
    return address - kp_module_jit_offset(mapping->module, address, resolver->time_ns);
}

struct kp_location kp_resolver_locate(const struct kp_resolver *resolver, uint64_t address,
                                      enum kp_cpu_mode mode)
{
    if (mode == KP_MODE_KERNEL)
        return (struct kp_location){.module =
                                        kp_resolver_kernel(resolver, address, resolver->time_ns),
                                    .flags = KP_LOCATION_KERNEL};
    const struct kp_mapping *mapping =
        mode == KP_MODE_USER ? kp_space_find(resolver->space, address, resolver->time_ns) : NULL;
    if (!mapping)
        return (struct kp_location){0};
    return (struct kp_location){.module = mapping->module,
                                .bias = bias_at(resolver, mapping, address)};
}

// A loader starts by mapping room for all of a program's segments, from offset 0. Within that, an
// address tells the ELF's virtual address, which past the first segment is not the file's offset.
static struct kp_location location_in_image(const struct kp_mapping *mapping, uint64_t address)
{
    uint64_t base, offset = address - mapping->bias;
    bool found = mapping->from_start ? kp_module_vaddr(mapping->module, 0, &base) &&
                                           kp_module_offset(mapping->module, base + offset, &offset)
                                     : kp_module_vaddr(mapping->module, offset, &base);
    return found ? (struct kp_location){.module = mapping->module, .bias = address - offset}
                 : (struct kp_location){0};
}

struct kp_location kp_resolver_data(const struct kp_resolver *resolver, uint64_t address)
{
    const struct kp_mapping *mapping = kp_space_find(resolver->space, address, resolver->time_ns);
    if (mapping && !kp_module_elf(mapping->module)) {
        const struct kp_mapping *below =
            kp_space_find(resolver->space, mapping->start - 1, resolver->time_ns);
        struct kp_location location = {0};
        if (below && kp_module_elf(below->module))
            location = location_in_image(below, address);
        if (location.module)
            return location;
    } else if (mapping && mapping->from_start && mapping->executable) {
        return location_in_image(mapping, address);
    }
    return kp_resolver_locate(resolver, address, kp_mode_of(address));
}

bool kp_resolver_find_code(void *context, uint64_t address, struct kp_code_region *out)
{
    const struct kp_resolver *resolver = context;
    const struct kp_mapping *mapping = kp_space_find(resolver->space, address, resolver->time_ns);
    if (!mapping || !mapping->executable)
        return false;
    // In JIT code a bias holds for just one address.
    bool jit = kp_module_is_jit(mapping->module);
    *out = (struct kp_code_region){jit ? address : mapping->start, jit ? address + 1 : mapping->end,
                                   mapping->module, bias_at(resolver, mapping, address)};
    return true;
}

const struct kp_code *kp_resolver_learn_code(struct kp_resolver *resolver, uint64_t key,
                                             uint64_t address, bool is_return)
{
    struct kp_code_region region;
    if (!kp_resolver_find_code(resolver, address, &region))
        return NULL;
    struct kp_stacks *stacks = resolver->recent_stacks;
    uint32_t location =
        kp_stacks_location(stacks, (struct kp_location){region.module, region.bias,
                                                        is_return ? KP_LOCATION_RETURN : 0});
    struct kp_code code = {
        .start = region.start,
        .size = key && !kp_module_is_jit(region.module) ? region.end - region.start : 0,
        .key = key + is_return,
        .location = location,
        .is_script = kp_location_is_script(kp_stacks_get_location(stacks, location)),
    };
    return kp_known_code_add(&resolver->known_code, address, code);
}
