#include "resolve/resolver.h"

#include "base/hash.h"
#include "symbol/names.h"

// The parts of a call chain, without their marks.
struct chain {
    const uint64_t *kernel;
    size_t kernel_count;
    const uint64_t *user;
    size_t user_count;
    bool is_cut;
};

void kp_resolver_free(struct kp_resolver *resolver)
{
    free(resolver->frames);
    resolver->frames = NULL;
    kp_stacks_release(resolver->recent_stacks);
    resolver->recent_stacks = NULL;
    KP_VEC_FREE(&resolver->recent);
    kp_known_chains_free(&resolver->known_chains);
}

// Of all that decides a chain's callers, but for the event; 0 if they may depend on more.
static uint64_t hash_callers(const struct kp_resolver *resolver, const struct kp_sample *sample)
{
    if (sample->chain_length < 3 || sample->chain[1] >= PERF_CONTEXT_MAX || sample->dump_capacity ||
        resolver->time_ns < resolver->space->changed_ns)
        return 0;
    uint64_t hash = kp_hash_bytes(sample->chain + 2, (sample->chain_length - 2) * sizeof(uint64_t));
    return kp_hash_add(hash ^ sample->chain[0], resolver->space->version) | 1;
}

void kp_resolver_begin(struct kp_resolver *resolver, const struct kp_sample *sample)
{
    resolver->time_ns = sample->time_ns;
    resolver->space = kp_model_space(resolver->model, sample->pid, sample->time_ns);
    resolver->callers_hash = hash_callers(resolver, sample);
    if (!resolver->callers_hash)
        return;
    resolver->chain_hash = kp_hash_add(resolver->callers_hash, sample->chain[1]) | 1;
    kp_known_chains_expect(&resolver->known_chains, resolver->chain_hash);
}

static uint64_t bias_at(const struct kp_resolver *resolver, const struct kp_mapping *mapping,
                        uint64_t address)
{
    if (!kp_module_is_jit(mapping->module))
        return mapping->bias;
    return address - kp_module_jit_offset(mapping->module, address, resolver->time_ns);
}

struct kp_location kp_resolver_locate(const struct kp_resolver *resolver, uint64_t address,
                                      bool kernel)
{
    if (kernel)
        return (struct kp_location){.module = resolver->kernel, .flags = KP_LOCATION_KERNEL};
    const struct kp_mapping *mapping = kp_space_find(resolver->space, address, resolver->time_ns);
    if (!mapping)
        return (struct kp_location){0};
    return (struct kp_location){.module = mapping->module,
                                .bias = bias_at(resolver, mapping, address)};
}

static struct kp_location location_of_code(const struct kp_resolver *resolver,
                                           const struct kp_sample *sample)
{
    if (sample->cpu_mode != PERF_RECORD_MISC_KERNEL && sample->cpu_mode != PERF_RECORD_MISC_USER)
        return (struct kp_location){0};
    return kp_resolver_locate(resolver, sample->ip, sample->cpu_mode == PERF_RECORD_MISC_KERNEL);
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
    return kp_resolver_locate(resolver, address, kp_is_kernel_address(address));
}

static bool locate_code(void *context, uint64_t address, struct kp_code_region *out)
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

static struct chain split_chain(const struct kp_sample *sample)
{
    struct chain chain = {0};
    size_t *count = NULL;
    // Some tools leave out the first mark.
    if (sample->chain_length && sample->chain[0] < PERF_CONTEXT_MAX) {
        bool in_kernel = sample->cpu_mode == PERF_RECORD_MISC_KERNEL;
        *(in_kernel ? &chain.kernel : &chain.user) = sample->chain;
        count = in_kernel ? &chain.kernel_count : &chain.user_count;
    }
    for (size_t i = 0; i < sample->chain_length; i++) {
        uint64_t entry = sample->chain[i];
        if (entry == PERF_CONTEXT_KERNEL && !chain.kernel) {
            chain.kernel = sample->chain + i + 1;
            count = &chain.kernel_count;
        } else if (entry == PERF_CONTEXT_USER && chain.user && i + 1 == sample->chain_length) {
            chain.is_cut = true;
        } else if (entry == PERF_CONTEXT_USER) {
            // A tool that has unwound a dump adds its result after the kernel's own attempt.
            chain.user = sample->chain + i + 1;
            chain.user_count = 0;
            count = &chain.user_count;
        } else if (entry >= PERF_CONTEXT_MAX) {
            count = NULL;
        } else if (count) {
            ++*count;
        }
    }
    return chain;
}

static struct kp_unwind_result unwind(struct kp_resolver *resolver,
                                      const struct perf_event_attr *attr,
                                      const struct kp_sample *sample, const struct chain *chain)
{
    size_t limit = attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH;
    struct kp_unwind_input input = {
        .arch = resolver->arch,
        .register_abi = sample->regs_abi,
        .register_mask = attr->sample_regs_user,
        .registers = sample->regs,
        .dump = sample->dump.data,
        .dump_size = sample->dump.size,
        .dump_limit = sample->dump_capacity ? attr->sample_stack_user : 0,
        .chain = chain->user,
        .chain_count = chain->user_count,
        .chain_is_full = chain->is_cut || chain->kernel_count + chain->user_count == limit,
        .locate = locate_code,
        .context = resolver,
    };
    if (!resolver->frames)
        resolver->frames = kp_realloc(NULL, KP_UNWIND_MAX_FRAMES, sizeof(*resolver->frames));
    struct kp_unwind_result user = kp_unwind(&input, resolver->frames, KP_UNWIND_MAX_FRAMES);

    // Inside an exec, the registers are still those of a program that is no more.
    if (chain->kernel_count > 0 && user.count == 1 && !resolver->frames[0].location.module)
        return (struct kp_unwind_result){0, KP_UNWIND_WHOLE};
    return user;
}

static bool same_location(const struct kp_location *a, const struct kp_location *b)
{
    return a->module == b->module && a->bias == b->bias && a->flags == b->flags;
}

// Makes `frame` the one at `depth` of the recent stack. If it differs, those inside it are dropped.
static inline void intern(struct kp_resolver *resolver, size_t depth,
                          const struct kp_unwind_frame *frame)
{
    const struct kp_interned_frame *recent = resolver->recent.items;
    if (depth < resolver->recent.count && recent[depth].frame.ip == frame->ip &&
        same_location(&recent[depth].frame.location, &frame->location))
        return;
    const struct kp_interned_frame *caller = depth ? &recent[depth - 1] : NULL;
    uint32_t location = caller && same_location(&caller->frame.location, &frame->location)
                            ? caller->location
                            : kp_stacks_location(resolver->recent_stacks, frame->location);
    uint32_t stack =
        kp_stacks_push(resolver->recent_stacks, caller ? caller->stack : 0, location, frame->ip);
    resolver->recent.count = depth;
    KP_VEC_PUSH(&resolver->recent, (struct kp_interned_frame){*frame, location, stack});
}

static uint32_t intern_stack(struct kp_resolver *resolver, const struct perf_event_attr *attr,
                             const struct kp_sample *sample, struct chain chain,
                             enum kp_unwind_end *end)
{
    struct kp_unwind_result user = unwind(resolver, attr, sample, &chain);
    *end = user.end;
    size_t depth = 0;
    if (user.end != KP_UNWIND_WHOLE)
        intern(resolver, depth++,
               &(struct kp_unwind_frame){.location.flags = KP_LOCATION_TRUNCATED});
    for (size_t i = user.count; i-- > 0;)
        intern(resolver, depth++, &resolver->frames[i]);
    for (size_t i = chain.kernel_count; i-- > 0;) {
        struct kp_unwind_frame frame = {chain.kernel[i],
                                        kp_resolver_locate(resolver, chain.kernel[i], true)};
        frame.location.flags |= i > 0 ? KP_LOCATION_RETURN : 0;
        intern(resolver, depth++, &frame);
    }
    if (user.count + chain.kernel_count == 0 && sample->ip)
        intern(resolver, depth++,
               &(struct kp_unwind_frame){sample->ip, location_of_code(resolver, sample)});
    return depth ? resolver->recent.items[depth - 1].stack : 0;
}

static bool is_timeless(struct kp_location location)
{
    return !location.module || !kp_module_is_jit(location.module);
}

// Whether the recent stack is the sample's chain, under a first address that any could replace.
static bool may_recur(const struct kp_resolver *resolver, const struct kp_sample *sample,
                      const struct chain *chain)
{
    bool in_kernel = chain->kernel == sample->chain + 1 && chain->kernel_count > 0;
    bool in_user = chain->user == sample->chain + 1 && chain->user_count > 0 && !chain->kernel;
    KP_VEC_EACH (recent, &resolver->recent) {
        if (!is_timeless(recent->frame.location))
            return false;
    }
    return in_kernel || in_user;
}

static struct kp_location innermost_location(struct kp_resolver *resolver,
                                             const struct kp_sample *sample)
{
    struct kp_code_region region = {0};
    if (sample->chain[0] == PERF_CONTEXT_KERNEL)
        return kp_resolver_locate(resolver, sample->chain[1], true);
    locate_code(resolver, sample->chain[1], &region);
    return (struct kp_location){.module = region.module, .bias = region.bias};
}

static inline void turn_to(struct kp_resolver *resolver, struct kp_stacks *stacks)
{
    if (resolver->recent_stacks == stacks)
        return;
    kp_stacks_release(resolver->recent_stacks);
    resolver->recent_stacks = kp_stacks_retain(stacks);
    resolver->recent.count = 0;
    resolver->recent_code = (struct kp_recent_code){0};
    kp_known_chains_free(&resolver->known_chains);
}

uint32_t kp_resolver_code(struct kp_resolver *resolver, const struct kp_sample *sample,
                          struct kp_stacks *stacks)
{
    turn_to(resolver, stacks);
    const struct kp_space *space = resolver->space;
    if (sample->cpu_mode != PERF_RECORD_MISC_USER || resolver->time_ns < space->changed_ns)
        return kp_stacks_location(stacks, location_of_code(resolver, sample));
    struct kp_recent_code *recent = &resolver->recent_code;
    if (recent->version == space->version && sample->ip >= recent->start &&
        sample->ip < recent->end)
        return recent->location;
    struct kp_code_region region;
    if (!locate_code(resolver, sample->ip, &region))
        return kp_stacks_location(stacks, location_of_code(resolver, sample));
    struct kp_location location = {.module = region.module, .bias = region.bias};
    *recent = (struct kp_recent_code){space->version, region.start,
                                      is_timeless(location) ? region.end : 0,
                                      kp_stacks_location(stacks, location)};
    return recent->location;
}

uint32_t kp_resolver_stack(struct kp_resolver *resolver, const struct perf_event_attr *attr,
                           const struct kp_sample *sample, struct kp_stacks *stacks,
                           enum kp_unwind_end *end)
{
    turn_to(resolver, stacks);
    if (!resolver->callers_hash)
        return intern_stack(resolver, attr, sample, split_chain(sample), end);

    // The event's limit says whether a chain was cut.
    uint64_t limit = (uint64_t)attr->sample_max_stack << 48;
    uint64_t hash = resolver->chain_hash ^ limit, callers_hash = resolver->callers_hash ^ limit;
    struct kp_known_chains *known = &resolver->known_chains;
    const struct kp_known_chain *whole = kp_known_chains_find(known, hash);
    if (whole) {
        *end = whole->end;
        return whole->stack;
    }
    const struct kp_known_chain *callers = kp_known_chains_find(known, callers_hash);
    if (callers) {
        *end = callers->end;
        struct kp_location innermost = innermost_location(resolver, sample);
        uint32_t stack = kp_stacks_push(stacks, callers->stack,
                                        kp_stacks_location(stacks, innermost), sample->chain[1]);
        if (is_timeless(innermost))
            kp_known_chains_add(known, (struct kp_known_chain){hash, stack, *end});
        return stack;
    }
    struct chain chain = split_chain(sample);
    uint32_t stack = intern_stack(resolver, attr, sample, chain, end);
    if (may_recur(resolver, sample, &chain))
        kp_known_chains_add(known, (struct kp_known_chain){
                                       callers_hash, kp_stacks_node(stacks, stack).caller, *end});
    return stack;
}

uint32_t kp_resolver_branches(const struct kp_resolver *resolver, const struct kp_sample *sample,
                              struct kp_stacks *stacks)
{
    uint32_t stack = 0;
    for (size_t i = sample->branch_count * 2; i-- > 0;) {
        uint64_t address = i % 2 ? sample->branches[i / 2].from : sample->branches[i / 2].to;
        struct kp_location location =
            kp_resolver_locate(resolver, address, kp_is_kernel_address(address));
        stack = kp_stacks_push(stacks, stack, kp_stacks_location(stacks, location), address);
    }
    return stack;
}
