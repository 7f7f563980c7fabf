// Turns raw stacks into interned ones, in two steps. The user side becomes a list of frames, as
// user_frames.h says. Then those frames and the kernel's are interned from the outermost in.
//
// Most stacks have been seen before, or differ from one only in the innermost address. So a stack
// of addresses alone is hashed, and its result is cached with and without that address. A plain
// call chain needs no unwinder, and takes the shorter way of chains.h.
#include "base/hash.h"
#include "resolve/chains.h"
#include "resolve/resolver.h"
#include "resolve/user_frames.h"

// So few new addresses are interned sooner than a whole chain is hashed and looked up.
#define FEW_ADDRESSES 6

static uint64_t innermost_address(const struct kp_raw_stack *raw)
{
    return raw->kernel.count ? raw->kernel.items[0] : raw->user.items[0];
}

// Of all that decides a stack's callers; 0 if they may depend on more.
static uint64_t hash_callers(const struct kp_resolver *resolver, const struct kp_raw_stack *raw)
{
    const struct kp_addresses *inner = raw->kernel.count ? &raw->kernel : &raw->user;
    if (raw->dump || (raw->walk && raw->walk->present) || raw->kernel.count + raw->user.count < 2 ||
        resolver->time_ns < resolver->space->changed_ns)
        return 0;
    uint64_t hash = kp_hash_bytes(inner->items + 1, (inner->count - 1) * sizeof(uint64_t));
    if (raw->kernel.count && raw->user.count)
        hash =
            kp_hash_add(hash, kp_hash_bytes(raw->user.items, raw->user.count * sizeof(uint64_t)));
    uint64_t shape = raw->kernel.count << 2 | (raw->walk ? 2 : 0) | raw->user_is_cut;
    return kp_hash_add(hash ^ shape, resolver->space->version) | 1;
}

void kp_resolver_turn_to_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw)
{
    resolver->time_ns = raw->time_ns;
    resolver->space = kp_model_space(resolver->model, raw->pid, raw->time_ns);
    if (raw->walk && resolver->has_runtimes)
        kp_runtimes_visit(raw->walk->runtimes, &(struct kp_runtime_view){raw->pid, resolver->space},
                          raw->walk->start_stack);
    kp_chain_compare(resolver, raw);
    bool is_near = resolver->last_chain && resolver->shared_count > 2 * FEW_ADDRESSES &&
                   raw->kernel.count + raw->user.count - resolver->shared_count <= FEW_ADDRESSES;
    resolver->callers_hash = is_near ? 0 : hash_callers(resolver, raw);
    if (!resolver->callers_hash)
        return;
    resolver->chain_hash = kp_hash_add(resolver->callers_hash, innermost_address(raw)) | 1;
    kp_known_chains_expect(&resolver->known_chains, resolver->chain_hash);
    kp_known_chains_expect(&resolver->known_chains, resolver->callers_hash);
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

static uint32_t intern_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                             enum kp_unwind_end *end)
{
    struct kp_unwind_result user = kp_find_user_frames(resolver, raw);
    *end = user.end;
    size_t depth = 0;
    if (user.end != KP_UNWIND_WHOLE)
        intern(resolver, depth++,
               &(struct kp_unwind_frame){.location.flags = KP_LOCATION_TRUNCATED});
    for (size_t i = user.count; i-- > 0;)
        intern(resolver, depth++, &resolver->frames[i]);
    for (size_t i = raw->kernel.count; i-- > 0;) {
        struct kp_location location = {
            .module = kp_resolver_kernel(resolver, raw->kernel.items[i] - (i > 0), raw->time_ns),
            .flags = KP_LOCATION_KERNEL | (i > 0 ? KP_LOCATION_RETURN : 0)};
        intern(resolver, depth++, &(struct kp_unwind_frame){raw->kernel.items[i], location});
    }
    if (user.count + raw->kernel.count == 0 && raw->ip)
        intern(
            resolver, depth++,
            &(struct kp_unwind_frame){raw->ip, kp_resolver_locate(resolver, raw->ip, raw->mode)});
    return depth ? resolver->recent.items[depth - 1].stack : 0;
}

static bool is_timeless(const struct kp_resolver *resolver, struct kp_location location)
{
    if (location.flags & KP_LOCATION_KERNEL)
        return location.module == resolver->kernel;
    return !location.module || !kp_module_is_jit(location.module);
}

// Whether the same addresses will always come to the recent stack.
static bool may_recur(const struct kp_resolver *resolver)
{
    const struct kp_location *checked = NULL;
    KP_VEC_EACH (recent, &resolver->recent) {
        const struct kp_location *location = &recent->frame.location;
        if (!(checked && same_location(checked, location)) && !is_timeless(resolver, *location))
            return false;
        checked = location;
    }
    return true;
}

static struct kp_location innermost_location(struct kp_resolver *resolver,
                                             const struct kp_raw_stack *raw)
{
    if (raw->kernel.count)
        return kp_resolver_locate(resolver, raw->kernel.items[0], KP_MODE_KERNEL);
    struct kp_code_region region = {0};
    kp_resolver_find_code(resolver, raw->user.items[0], &region);
    return (struct kp_location){.module = region.module, .bias = region.bias};
}

// What is cached holds ids of one store.
static inline void use_store(struct kp_resolver *resolver, struct kp_stacks *stacks)
{
    if (resolver->recent_serial == kp_stacks_serial(stacks))
        return;
    resolver->recent_stacks = stacks;
    resolver->recent_serial = kp_stacks_serial(stacks);
    resolver->recent.count = 0;
    kp_known_code_free(&resolver->known_code);
    resolver->kernel_location = 0;
    kp_known_chains_free(&resolver->known_chains);
    kp_last_chains_forget(&resolver->last_chains);
    resolver->script_frames.count = 0;
    resolver->shared_count = 0;
}

uint32_t kp_resolver_code(struct kp_resolver *resolver, uint64_t address, enum kp_cpu_mode mode,
                          struct kp_stacks *stacks)
{
    use_store(resolver, stacks);
    if (mode == KP_MODE_USER) {
        uint64_t key = kp_code_key(resolver->space, resolver->time_ns);
        const struct kp_code *code = kp_resolver_user_code(resolver, key, address, false);
        if (code)
            return code->location;
    } else if (mode == KP_MODE_KERNEL && resolver->kernel_location &&
               kp_resolver_kernel(resolver, address, resolver->time_ns) == resolver->kernel) {
        return resolver->kernel_location;
    }
    struct kp_location location = kp_resolver_locate(resolver, address, mode);
    uint32_t id = kp_stacks_location(stacks, location);
    if (mode == KP_MODE_KERNEL && is_timeless(resolver, location))
        resolver->kernel_location = id;
    return id;
}

static uint32_t intern_chain(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                             enum kp_unwind_end *end, bool *is_lasting)
{
    size_t count;
    *is_lasting = kp_chain_add(resolver, raw, end);
    return *kp_resolver_queued_stacks(resolver, &count);
}

uint32_t kp_resolver_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                           struct kp_stacks *stacks, enum kp_unwind_end *end)
{
    use_store(resolver, stacks);
    bool is_plain = resolver->last_chain, is_lasting = false;
    if (!resolver->callers_hash)
        return is_plain ? intern_chain(resolver, raw, end, &is_lasting)
                        : intern_stack(resolver, raw, end);

    struct kp_known_chains *known = &resolver->known_chains;
    const struct kp_known_chain *whole = kp_known_chains_find(known, resolver->chain_hash);
    if (whole) {
        *end = whole->end;
        return whole->stack;
    }
    const struct kp_known_chain *callers = kp_known_chains_find(known, resolver->callers_hash);
    if (callers) {
        *end = callers->end;
        struct kp_location innermost = innermost_location(resolver, raw);
        uint32_t stack = kp_stacks_push(
            stacks, callers->stack, kp_stacks_location(stacks, innermost), innermost_address(raw));
        if (is_timeless(resolver, innermost))
            kp_known_chains_add(known, (struct kp_known_chain){resolver->chain_hash, stack, *end});
        return stack;
    }
    uint32_t stack =
        is_plain ? intern_chain(resolver, raw, end, &is_lasting) : intern_stack(resolver, raw, end);
    if (is_plain ? is_lasting : may_recur(resolver))
        kp_known_chains_add(known,
                            (struct kp_known_chain){resolver->callers_hash,
                                                    kp_stacks_link(stacks, stack).caller, *end});
    return stack;
}

// A chain that is far from its thread's last one may well be among those that were queued earlier.
static void queue_chain(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                        enum kp_unwind_end *end)
{
    struct kp_last_chains *chains = &resolver->last_chains;
    uint32_t index = chains->queued_count++;
    if (raw->kernel.count + raw->user.count - resolver->shared_count <= 2 * FEW_ADDRESSES) {
        kp_chain_add(resolver, raw, end);
        return;
    }
    if (!chains->queued)
        chains->queued = kp_alloc(KP_QUEUED_CHAINS, sizeof(*chains->queued));
    uint64_t hash =
        kp_hash_add(hash_callers(resolver, raw) + chains->series, innermost_address(raw));
    struct kp_known_chain *known = &chains->queued[hash % KP_QUEUED_CHAINS];
    if (known->hash == (hash | 1)) {
        kp_stack_interner_repeat(chains->interner, known->stack);
        *end = known->end;
    } else if (!kp_chain_add(resolver, raw, end)) {
        return;
    }
    *known = (struct kp_known_chain){hash | 1, index, *end};
}

bool kp_resolver_queue_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                             struct kp_stacks *stacks, enum kp_unwind_end *end)
{
    use_store(resolver, stacks);
    kp_chain_compare(resolver, raw);
    if (resolver->last_chain)
        queue_chain(resolver, raw, end);
    return resolver->last_chain;
}

const uint32_t *kp_resolver_queued_stacks(struct kp_resolver *resolver, size_t *count)
{
    resolver->last_chains.queued_count = 0;
    resolver->last_chains.series++;
    return kp_stack_interner_finish(resolver->last_chains.interner, count);
}

static uint32_t stack_of_script(struct kp_resolver *resolver, uint32_t location, uint64_t address)
{
    while (resolver->script_frames.count <= location)
        KP_VEC_PUSH(&resolver->script_frames, (struct kp_script_frame){0});
    struct kp_script_frame *frame = &resolver->script_frames.items[location];
    if (!frame->stack || frame->address != address)
        *frame = (struct kp_script_frame){
            address, kp_stacks_push(resolver->recent_stacks, 0, location, address)};
    return frame->stack;
}

uint32_t kp_resolver_script_frame(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                                  struct kp_stacks *stacks)
{
    use_store(resolver, stacks);
    uint64_t key = kp_code_key(resolver->space, resolver->time_ns);
    for (size_t i = 0; i < raw->user.count; i++) {
        uint64_t address = raw->user.items[i];
        // A runtime's frame has the same location, whether or not it is a caller.
        const struct kp_code *code = kp_resolver_user_code(resolver, key, address, false);
        if (code && code->is_script)
            return stack_of_script(resolver, code->location, address);
        // As in chains.c, the first return address that is no code ends the chain.
        if (!code && i > 0)
            break;
    }
    return 0;
}

void kp_resolver_study(struct kp_resolver *resolver, const struct kp_raw_stack *raw)
{
    kp_resolver_turn_to_stack(resolver, raw);
    if (raw->dump)
        kp_find_user_frames(resolver, raw);
}
