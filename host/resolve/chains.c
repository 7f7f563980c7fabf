// A thread's stack mostly differs from its last one only in the innermost few of many frames. So
// the addresses are compared as they are, from the outermost in, and only the rest become frames
// and go to the interner.
#include "resolve/chains.h"

// One chain, as it is interned.
struct work {
    struct kp_resolver *resolver;
    struct kp_stacks *stacks;
    uint64_t code_key;
    size_t fleeting; // the outermost user address that may mean something else later, plus 1
    bool is_lasting; // all of the kernel's mean the same
};

// How many addresses before the two ends are equal, up to `most`.
static size_t count_shared(const uint64_t *a, const uint64_t *b, size_t most)
{
    size_t count = 0;
    while (count + 4 <= most && memcmp(a - count - 4, b - count - 4, 4 * sizeof(*a)) == 0)
        count += 4;
    while (count < most && *(a - count - 1) == *(b - count - 1))
        count++;
    return count;
}

static size_t shared_with_last(const struct kp_resolver *resolver, struct kp_addresses user)
{
    const struct kp_last_chain *last = resolver->last_chain;
    if (last->code_version != resolver->space->code_version || last->reusable == 0 ||
        user.count == 0)
        return 0;
    // The innermost address is no return address.
    return count_shared(user.items + user.count, last->addresses + last->capacity,
                        KP_MIN(last->reusable, user.count - 1));
}

void kp_chain_compare(struct kp_resolver *resolver, const struct kp_raw_stack *raw)
{
    const struct kp_space *space = resolver->space;
    struct kp_last_chains *chains = &resolver->last_chains;
    resolver->last_chain = NULL;
    if (raw->dump || raw->walk || raw->kernel.count + raw->user.count == 0 ||
        raw->user.count > KP_UNWIND_MAX_FRAMES || resolver->time_ns < space->changed_ns)
        return;
    if (!chains->threads)
        chains->threads = kp_alloc(KP_CHAIN_THREADS, sizeof(*chains->threads));
    resolver->last_chain = &chains->threads[(uint32_t)raw->tid % KP_CHAIN_THREADS];
    resolver->shared_count = shared_with_last(resolver, raw->user);
}

// The id of the location of the user address at `index`; 0 if that is no code.
static inline uint32_t find_code(struct work *work, uint64_t address, size_t index)
{
    const struct kp_code *code =
        kp_resolver_user_code(work->resolver, work->code_key, address, index > 0);
    if (code && code->size == 0)
        work->fleeting = KP_MAX(work->fleeting, index + 1);
    return code ? code->location : 0;
}

static uint32_t find_kernel(struct work *work, uint64_t address, bool is_return)
{
    struct kp_resolver *resolver = work->resolver;
    struct kp_location location = {
        .module = kp_resolver_kernel(resolver, address - is_return, resolver->time_ns),
        .flags = KP_LOCATION_KERNEL | (is_return ? KP_LOCATION_RETURN : 0)};
    if (location.module != resolver->kernel) {
        work->is_lasting = false;
        return kp_stacks_location(work->stacks, location);
    }
    uint32_t *id = is_return ? &resolver->last_chains.kernel_returns : &resolver->kernel_location;
    return *id ? *id : (*id = kp_stacks_location(work->stacks, location));
}

static void remember(struct kp_last_chain *last, struct kp_addresses user, size_t shared)
{
    if (user.count > last->capacity) {
        size_t capacity = 2 * user.count;
        last->addresses = kp_realloc(last->addresses, capacity, sizeof(*last->addresses));
        last->capacity = capacity;
        shared = 0;
    }
    if (user.count > 0)
        memcpy(last->addresses + last->capacity - user.count, user.items,
               (user.count - shared) * sizeof(*last->addresses));
}

// Sets the frames of the first `count` user addresses backward from `end`, but for the innermost.
// The chain is taken on trust up to the first return that is no code. Returns how many that leaves.
static size_t find_callers(struct work *work, const uint64_t *addresses, size_t count,
                           struct kp_stack_node *end)
{
    for (size_t i = 1; i < count; i++) {
        uint32_t location = find_code(work, addresses[i], i);
        if (!location)
            return i;
        *(end - 1 - i) = (struct kp_stack_node){.ip = addresses[i], .location = location};
    }
    return count;
}

// Sets the frames of the user side that are not among the `*shared`, which it may lower. Returns
// how many there are.
static size_t find_user_frames(struct work *work, const struct kp_raw_stack *raw, size_t *shared,
                               struct kp_stack_node *frames, enum kp_unwind_end *end)
{
    struct kp_last_chain *last = work->resolver->last_chain;
    struct kp_addresses user = raw->user;
    size_t wanted = user.count - *shared;
    size_t count = find_callers(work, user.items, wanted, frames + wanted);
    *end = raw->user_is_cut ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE;
    if (count < wanted) {
        memmove(frames, frames + wanted - count, (count - 1) * sizeof(*frames));
        *end = user.items[count] ? KP_UNWIND_NO_CALLER : KP_UNWIND_WHOLE;
        user.count = count;
        *shared = 0;
    }
    remember(last, user, *shared);
    last->code_version = work->resolver->space->code_version;
    last->reusable = user.count - KP_MIN(user.count, KP_MAX(work->fleeting, 1));
    if (count == 0)
        return 0;

    uint32_t location = find_code(work, user.items[0], 0);
    // Inside an exec, the registers are still those of a program that is no more.
    if (!location && user.count == 1 && raw->kernel.count > 0) {
        *end = KP_UNWIND_WHOLE;
        return 0;
    }
    location = location ? location : kp_stacks_location(work->stacks, (struct kp_location){0});
    frames[count - 1] = (struct kp_stack_node){.ip = user.items[0], .location = location};
    return count;
}

bool kp_chain_add(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                  enum kp_unwind_end *end)
{
    struct kp_last_chains *chains = &resolver->last_chains;
    struct kp_last_chain *last = resolver->last_chain;
    if (!chains->interner)
        chains->interner = kp_stack_interner_new(resolver->recent_stacks);
    struct work work = {.resolver = resolver,
                        .stacks = resolver->recent_stacks,
                        .code_key = kp_code_key(resolver->space, resolver->time_ns),
                        .is_lasting = true};
    // Frames can be kept only below the same root.
    size_t shared = raw->user_is_cut == last->is_truncated ? resolver->shared_count : 0;
    struct kp_stack_node *frames =
        kp_stack_interner_room(chains->interner, 1 + raw->user.count + raw->kernel.count);
    size_t count = find_user_frames(&work, raw, &shared, frames, end);
    for (size_t i = raw->kernel.count; i-- > 0;) {
        uint64_t address = raw->kernel.items[i];
        frames[count++] =
            (struct kp_stack_node){.ip = address, .location = find_kernel(&work, address, i > 0)};
    }
    last->is_truncated = *end != KP_UNWIND_WHOLE;
    if (last->is_truncated && shared == 0) {
        struct kp_location mark = {.flags = KP_LOCATION_TRUNCATED};
        memmove(frames + 1, frames, count++ * sizeof(*frames));
        frames[0] = (struct kp_stack_node){.location = kp_stacks_location(work.stacks, mark)};
    }
    kp_stack_interner_add(chains->interner,
                          (struct kp_stack_change){
                              .thread = (uint32_t)(last - chains->threads),
                              .kept = (uint32_t)(shared ? shared + last->is_truncated : 0),
                              .added = (uint32_t)count,
                          });
    return work.is_lasting && !work.fleeting;
}
