// A thread's stack mostly differs from its last one only in the innermost few of many frames. So
// the addresses are compared as they are, from the outermost in, and only the rest become frames
// and are looked up in the store.
#include "resolve/chains.h"

#include "base/hash.h"

// In place of a space's version, for the kernel's addresses.
#define KERNEL_VERSION UINT32_MAX

// One chain, as it is interned.
struct work {
    struct kp_resolver *resolver;
    struct kp_stacks *stacks;
    struct kp_known_return *returns;
    uint32_t version;
    size_t fleeting; // the outermost user address that may mean something else later, plus 1
    bool is_lasting;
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
    if (last->version != resolver->space->code_version || last->reusable == 0 || user.count == 0)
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
        raw->user.count > KP_UNWIND_MAX_FRAMES || resolver->time_ns < space->changed_ns ||
        space->version >= KERNEL_VERSION)
        return;
    if (!chains->threads)
        chains->threads = kp_alloc(KP_CHAIN_THREADS, sizeof(*chains->threads));
    resolver->last_chain = &chains->threads[(uint32_t)raw->tid % KP_CHAIN_THREADS];
    resolver->shared_count = shared_with_last(resolver, raw->user);
}

// The id of the location of user code; 0 if the address is in none.
static uint32_t find_code(struct work *work, uint64_t address, uint32_t flags, bool *is_lasting)
{
    struct kp_code_region region;
    if (!kp_resolver_find_code(work->resolver, address, &region))
        return 0;
    *is_lasting = !kp_module_is_jit(region.module);
    return kp_stacks_location(work->stacks,
                              (struct kp_location){region.module, region.bias, flags});
}

static uint32_t find_kernel(struct work *work, uint64_t address, bool is_return, bool *is_lasting)
{
    const struct kp_resolver *resolver = work->resolver;
    struct kp_location location = {
        .module = kp_resolver_kernel(resolver, address - is_return, resolver->time_ns),
        .flags = KP_LOCATION_KERNEL | (is_return ? KP_LOCATION_RETURN : 0)};
    *is_lasting = location.module == resolver->kernel;
    return kp_stacks_location(work->stacks, location);
}

// The slow half of the next one.
__attribute__((noinline)) static uint32_t learn_return(struct work *work,
                                                       struct kp_known_return *slot,
                                                       uint64_t address, bool is_kernel,
                                                       bool *is_lasting)
{
    uint32_t location = is_kernel ? find_kernel(work, address, true, is_lasting)
                                  : find_code(work, address, KP_LOCATION_RETURN, is_lasting);
    uint32_t frame = location ? kp_stacks_add_frame(work->stacks, location, address) : 0;
    if (frame && *is_lasting)
        *slot =
            (struct kp_known_return){address, is_kernel ? KERNEL_VERSION : work->version, frame};
    return frame;
}

// 0 for a user address that is no code.
static inline uint32_t frame_of_return(struct work *work, uint64_t address, bool is_kernel,
                                       bool *is_lasting)
{
    uint32_t version = is_kernel ? KERNEL_VERSION : work->version;
    struct kp_known_return *slot =
        &work->returns[kp_hash_u64(address + version) % KP_CHAIN_RETURNS];
    *is_lasting = true;
    if (slot->address == address && slot->version == version && slot->frame)
        return slot->frame;
    return learn_return(work, slot, address, is_kernel, is_lasting);
}

static void make_room(struct kp_last_chain *last, size_t count)
{
    if (count <= last->capacity)
        return;
    size_t capacity = 2 * count;
    last->addresses = kp_realloc(last->addresses, capacity, sizeof(*last->addresses));
    memmove(last->addresses + capacity - last->reusable,
            last->addresses + last->capacity - last->reusable,
            last->reusable * sizeof(*last->addresses));
    last->frames = kp_realloc(last->frames, capacity, sizeof(*last->frames));
    last->stacks = kp_realloc(last->stacks, capacity, sizeof(*last->stacks));
    last->capacity = capacity;
}

// Sets the frames of the return addresses that are not shared. The chain is taken on trust up to
// the first that is no code. Returns how many addresses that leaves, and may lower `*shared`.
static size_t find_callers(struct work *work, struct kp_addresses user, size_t *shared)
{
    uint32_t *frames = work->resolver->last_chain->frames;
    for (size_t i = 1; i + *shared < user.count; i++) {
        bool is_lasting;
        uint32_t frame = frame_of_return(work, user.items[i], false, &is_lasting);
        if (!frame) {
            memmove(frames, frames + user.count - i, (i - 1) * sizeof(*frames));
            *shared = 0;
            return i;
        }
        frames[user.count - 1 - i] = frame;
        work->fleeting = is_lasting ? work->fleeting : i + 1;
    }
    return user.count;
}

// Sets the frames of the user side, and returns how many there are.
static size_t find_user_frames(struct work *work, const struct kp_raw_stack *raw, size_t *shared,
                               enum kp_unwind_end *end)
{
    struct kp_last_chain *last = work->resolver->last_chain;
    size_t count = find_callers(work, raw->user, shared);
    if (count < raw->user.count)
        *end = raw->user.items[count] ? KP_UNWIND_NO_CALLER : KP_UNWIND_WHOLE;
    else
        *end = raw->user_is_cut ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE;
    last->version = work->version;
    last->reusable = count - KP_MIN(count, KP_MAX(work->fleeting, 1));
    if (count == 0)
        return 0;
    memcpy(last->addresses + last->capacity - count, raw->user.items,
           (count - *shared) * sizeof(*last->addresses));

    uint32_t location = find_code(work, raw->user.items[0], 0, &work->is_lasting);
    work->is_lasting &= !work->fleeting;
    // Inside an exec, the registers are still those of a program that is no more.
    if (!location && count == 1 && raw->kernel.count > 0) {
        *end = KP_UNWIND_WHOLE;
        return 0;
    }
    location = location ? location : kp_stacks_location(work->stacks, (struct kp_location){0});
    last->frames[count - 1] = kp_stacks_add_frame(work->stacks, location, raw->user.items[0]);
    return count;
}

// `frames` gets them outermost first.
static void find_kernel_frames(struct work *work, struct kp_addresses kernel, uint32_t *frames)
{
    for (size_t i = kernel.count; i-- > 0;) {
        bool is_lasting;
        uint64_t address = kernel.items[i];
        *frames++ =
            i > 0 ? frame_of_return(work, address, true, &is_lasting)
                  : kp_stacks_add_frame(work->stacks,
                                        find_kernel(work, address, false, &is_lasting), address);
        work->is_lasting &= is_lasting;
    }
}

static uint32_t truncation_mark(struct kp_last_chains *chains, struct kp_stacks *stacks)
{
    if (!chains->truncated) {
        struct kp_location location = {.flags = KP_LOCATION_TRUNCATED};
        chains->truncated = kp_stacks_push(stacks, 0, kp_stacks_location(stacks, location), 0);
    }
    return chains->truncated;
}

uint32_t kp_chain_intern(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                         enum kp_unwind_end *end, bool *is_lasting)
{
    struct kp_last_chains *chains = &resolver->last_chains;
    struct kp_last_chain *last = resolver->last_chain;
    if (!chains->returns)
        chains->returns = kp_alloc(KP_CHAIN_RETURNS, sizeof(*chains->returns));
    struct work work = {.resolver = resolver,
                        .stacks = resolver->recent_stacks,
                        .returns = chains->returns,
                        .version = (uint32_t)resolver->space->code_version,
                        .is_lasting = true};
    make_room(last, raw->user.count + raw->kernel.count);
    size_t shared = resolver->shared_count;
    size_t count = find_user_frames(&work, raw, &shared, end);
    find_kernel_frames(&work, raw->kernel, last->frames + count);
    count += raw->kernel.count;

    uint32_t root = *end == KP_UNWIND_WHOLE ? 0 : truncation_mark(chains, work.stacks);
    shared = root == last->root ? shared : 0;
    last->root = root;
    kp_stacks_extend(work.stacks, shared ? last->stacks[shared - 1] : root, last->frames + shared,
                     count - shared, last->stacks + shared);
    *is_lasting = work.is_lasting;
    return last->stacks[count - 1];
}
