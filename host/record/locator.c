#include "record/locator.h"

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

void kp_locator_free(struct kp_locator *locator)
{
    free(locator->frames);
    locator->frames = NULL;
    kp_stacks_release(locator->recent_stacks);
    locator->recent_stacks = NULL;
    KP_VEC_FREE(&locator->recent);
    kp_known_chains_free(&locator->known_chains);
}

// Of all that decides a chain's callers, but for the event; 0 if they may depend on more.
static uint64_t hash_callers(const struct kp_locator *locator, const struct kp_sample *sample)
{
    if (sample->chain_length < 3 || sample->chain[1] >= PERF_CONTEXT_MAX || sample->dump_capacity ||
        locator->time_ns < locator->space->changed_ns)
        return 0;
    uint64_t hash = kp_hash_bytes(sample->chain + 2, (sample->chain_length - 2) * sizeof(uint64_t));
    return kp_hash_add(hash ^ sample->chain[0], locator->space->version) | 1;
}

void kp_locator_begin(struct kp_locator *locator, const struct kp_sample *sample)
{
    locator->time_ns = sample->time_ns;
    locator->space = kp_model_space(locator->model, sample->pid, sample->time_ns);
    locator->callers_hash = hash_callers(locator, sample);
    if (!locator->callers_hash)
        return;
    locator->chain_hash = kp_hash_add(locator->callers_hash, sample->chain[1]) | 1;
    kp_known_chains_expect(&locator->known_chains, locator->chain_hash);
}

static uint64_t bias_at(const struct kp_locator *locator, const struct kp_mapping *mapping,
                        uint64_t address)
{
    if (!kp_module_is_jit(mapping->module))
        return mapping->bias;
    return address - kp_module_jit_offset(mapping->module, address, locator->time_ns);
}

struct kp_place kp_locator_place(const struct kp_locator *locator, uint64_t address, bool kernel)
{
    if (kernel)
        return (struct kp_place){.module = locator->kernel, .flags = KP_PLACE_KERNEL};
    const struct kp_mapping *mapping = kp_space_find(locator->space, address, locator->time_ns);
    if (!mapping)
        return (struct kp_place){0};
    return (struct kp_place){.module = mapping->module, .bias = bias_at(locator, mapping, address)};
}

static struct kp_place place_of_code(const struct kp_locator *locator,
                                     const struct kp_sample *sample)
{
    if (sample->cpu_mode != PERF_RECORD_MISC_KERNEL && sample->cpu_mode != PERF_RECORD_MISC_USER)
        return (struct kp_place){0};
    return kp_locator_place(locator, sample->ip, sample->cpu_mode == PERF_RECORD_MISC_KERNEL);
}

// A loader starts by mapping room for all of a program's segments, from offset 0. Within that, an
// address tells the ELF's virtual address, which past the first segment is not the file's offset.
static struct kp_place place_in_image(const struct kp_mapping *mapping, uint64_t address)
{
    uint64_t base, offset = address - mapping->bias;
    bool found = mapping->from_start ? kp_module_vaddr(mapping->module, 0, &base) &&
                                           kp_module_offset(mapping->module, base + offset, &offset)
                                     : kp_module_vaddr(mapping->module, offset, &base);
    return found ? (struct kp_place){.module = mapping->module, .bias = address - offset}
                 : (struct kp_place){0};
}

struct kp_place kp_locator_data(const struct kp_locator *locator, uint64_t address)
{
    const struct kp_mapping *mapping = kp_space_find(locator->space, address, locator->time_ns);
    if (mapping && !kp_module_elf(mapping->module)) {
        const struct kp_mapping *below =
            kp_space_find(locator->space, mapping->start - 1, locator->time_ns);
        struct kp_place place = {0};
        if (below && kp_module_elf(below->module))
            place = place_in_image(below, address);
        if (place.module)
            return place;
    } else if (mapping && mapping->from_start && mapping->executable) {
        return place_in_image(mapping, address);
    }
    return kp_locator_place(locator, address, kp_is_kernel_address(address));
}

static bool locate_code(void *context, uint64_t address, struct kp_code_region *out)
{
    const struct kp_locator *locator = context;
    const struct kp_mapping *mapping = kp_space_find(locator->space, address, locator->time_ns);
    if (!mapping || !mapping->executable)
        return false;
    // In JIT code a bias holds for just one address.
    bool jit = kp_module_is_jit(mapping->module);
    *out = (struct kp_code_region){jit ? address : mapping->start, jit ? address + 1 : mapping->end,
                                   mapping->module, bias_at(locator, mapping, address)};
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

static struct kp_unwind_result unwind(struct kp_locator *locator,
                                      const struct perf_event_attr *attr,
                                      const struct kp_sample *sample, const struct chain *chain)
{
    size_t limit = attr->sample_max_stack ? attr->sample_max_stack : PERF_MAX_STACK_DEPTH;
    struct kp_unwind_input input = {
        .arch = locator->arch,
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
        .context = locator,
    };
    if (!locator->frames)
        locator->frames = kp_realloc(NULL, KP_UNWIND_MAX_FRAMES, sizeof(*locator->frames));
    struct kp_unwind_result user = kp_unwind(&input, locator->frames, KP_UNWIND_MAX_FRAMES);

    // Inside an exec, the registers are still those of a program that is no more.
    if (chain->kernel_count > 0 && user.count == 1 && !locator->frames[0].place.module)
        return (struct kp_unwind_result){0, KP_UNWIND_WHOLE};
    return user;
}

static bool same_place(const struct kp_place *a, const struct kp_place *b)
{
    return a->module == b->module && a->bias == b->bias && a->flags == b->flags;
}

// Makes `frame` the one at `depth` of the recent stack. If it differs, those inside it are dropped.
static inline void intern(struct kp_locator *locator, size_t depth,
                          const struct kp_unwind_frame *frame)
{
    const struct kp_interned_frame *recent = locator->recent.items;
    if (depth < locator->recent.count && recent[depth].frame.ip == frame->ip &&
        same_place(&recent[depth].frame.place, &frame->place))
        return;
    const struct kp_interned_frame *caller = depth ? &recent[depth - 1] : NULL;
    uint32_t place = caller && same_place(&caller->frame.place, &frame->place)
                         ? caller->place
                         : kp_stacks_place(locator->recent_stacks, frame->place);
    uint32_t stack =
        kp_stacks_push(locator->recent_stacks, caller ? caller->stack : 0, place, frame->ip);
    locator->recent.count = depth;
    KP_VEC_PUSH(&locator->recent, (struct kp_interned_frame){*frame, place, stack});
}

static uint32_t intern_stack(struct kp_locator *locator, const struct perf_event_attr *attr,
                             const struct kp_sample *sample, struct chain chain,
                             enum kp_unwind_end *end)
{
    struct kp_unwind_result user = unwind(locator, attr, sample, &chain);
    *end = user.end;
    size_t depth = 0;
    if (user.end != KP_UNWIND_WHOLE)
        intern(locator, depth++, &(struct kp_unwind_frame){.place.flags = KP_PLACE_TRUNCATED});
    for (size_t i = user.count; i-- > 0;)
        intern(locator, depth++, &locator->frames[i]);
    for (size_t i = chain.kernel_count; i-- > 0;) {
        struct kp_unwind_frame frame = {chain.kernel[i],
                                        kp_locator_place(locator, chain.kernel[i], true)};
        frame.place.flags |= i > 0 ? KP_PLACE_RETURN : 0;
        intern(locator, depth++, &frame);
    }
    if (user.count + chain.kernel_count == 0 && sample->ip)
        intern(locator, depth++,
               &(struct kp_unwind_frame){sample->ip, place_of_code(locator, sample)});
    return depth ? locator->recent.items[depth - 1].stack : 0;
}

static bool is_timeless(struct kp_place place)
{
    return !place.module || !kp_module_is_jit(place.module);
}

// Whether the recent stack is the sample's chain, under a first address that any could replace.
static bool may_recur(const struct kp_locator *locator, const struct kp_sample *sample,
                      const struct chain *chain)
{
    bool in_kernel = chain->kernel == sample->chain + 1 && chain->kernel_count > 0;
    bool in_user = chain->user == sample->chain + 1 && chain->user_count > 0 && !chain->kernel;
    KP_VEC_EACH (recent, &locator->recent) {
        if (!is_timeless(recent->frame.place))
            return false;
    }
    return in_kernel || in_user;
}

static struct kp_place innermost_place(struct kp_locator *locator, const struct kp_sample *sample)
{
    struct kp_code_region region = {0};
    if (sample->chain[0] == PERF_CONTEXT_KERNEL)
        return kp_locator_place(locator, sample->chain[1], true);
    locate_code(locator, sample->chain[1], &region);
    return (struct kp_place){.module = region.module, .bias = region.bias};
}

static inline void turn_to(struct kp_locator *locator, struct kp_stacks *stacks)
{
    if (locator->recent_stacks == stacks)
        return;
    kp_stacks_release(locator->recent_stacks);
    locator->recent_stacks = kp_stacks_retain(stacks);
    locator->recent.count = 0;
    locator->recent_code = (struct kp_recent_code){0};
    kp_known_chains_free(&locator->known_chains);
}

uint32_t kp_locator_code(struct kp_locator *locator, const struct kp_sample *sample,
                         struct kp_stacks *stacks)
{
    turn_to(locator, stacks);
    const struct kp_space *space = locator->space;
    if (sample->cpu_mode != PERF_RECORD_MISC_USER || locator->time_ns < space->changed_ns)
        return kp_stacks_place(stacks, place_of_code(locator, sample));
    struct kp_recent_code *recent = &locator->recent_code;
    if (recent->version == space->version && sample->ip >= recent->start &&
        sample->ip < recent->end)
        return recent->place;
    struct kp_code_region region;
    if (!locate_code(locator, sample->ip, &region))
        return kp_stacks_place(stacks, place_of_code(locator, sample));
    struct kp_place place = {.module = region.module, .bias = region.bias};
    *recent =
        (struct kp_recent_code){space->version, region.start, is_timeless(place) ? region.end : 0,
                                kp_stacks_place(stacks, place)};
    return recent->place;
}

uint32_t kp_locator_stack(struct kp_locator *locator, const struct perf_event_attr *attr,
                          const struct kp_sample *sample, struct kp_stacks *stacks,
                          enum kp_unwind_end *end)
{
    turn_to(locator, stacks);
    if (!locator->callers_hash)
        return intern_stack(locator, attr, sample, split_chain(sample), end);

    // The event's limit says whether a chain was cut.
    uint64_t limit = (uint64_t)attr->sample_max_stack << 48;
    uint64_t hash = locator->chain_hash ^ limit, callers_hash = locator->callers_hash ^ limit;
    struct kp_known_chains *known = &locator->known_chains;
    const struct kp_known_chain *whole = kp_known_chains_find(known, hash);
    if (whole) {
        *end = whole->end;
        return whole->stack;
    }
    const struct kp_known_chain *callers = kp_known_chains_find(known, callers_hash);
    if (callers) {
        *end = callers->end;
        struct kp_place innermost = innermost_place(locator, sample);
        uint32_t stack = kp_stacks_push(stacks, callers->stack, kp_stacks_place(stacks, innermost),
                                        sample->chain[1]);
        if (is_timeless(innermost))
            kp_known_chains_add(known, (struct kp_known_chain){hash, stack, *end});
        return stack;
    }
    struct chain chain = split_chain(sample);
    uint32_t stack = intern_stack(locator, attr, sample, chain, end);
    if (may_recur(locator, sample, &chain))
        kp_known_chains_add(known, (struct kp_known_chain){
                                       callers_hash, kp_stacks_node(stacks, stack).caller, *end});
    return stack;
}

uint32_t kp_locator_branches(const struct kp_locator *locator, const struct kp_sample *sample,
                             struct kp_stacks *stacks)
{
    uint32_t stack = 0;
    for (size_t i = sample->branch_count * 2; i-- > 0;) {
        uint64_t address = i % 2 ? sample->branches[i / 2].from : sample->branches[i / 2].to;
        struct kp_place place = kp_locator_place(locator, address, kp_is_kernel_address(address));
        stack = kp_stacks_push(stacks, stack, kp_stacks_place(stacks, place), address);
    }
    return stack;
}
