// Looking a stack up in the store takes a step for each frame, and each step waits for the last
// one's memory. So every stack on the way to a frame is hashed instead, which needs no memory, and
// a cache by those hashes gives the longest that is known. The rest is only planned, until a whole
// batch is; then what its frames and links need can be fetched well ahead.
//
// The cache takes stacks with equal hashes for equal, since comparing them is the walk that it
// saves. A slot's index uses 15 of the 64 bits, so about one look-up in 2^49 finds a wrong stack.
#include "stack/interner.h"

#include "base/hash.h"
#include "base/prefetch.h"
#include "base/workers.h"

enum {
    KNOWN_STACKS = 1 << 15,
    BATCH_FRAMES = 1 << 16,
    BATCH_CHANGES = 1 << 13,
    PREFETCHED_BYTES = 2048,
    PREFETCHED_STACKS = 8,
};

struct batch {
    KP_VEC(struct kp_stack_change) changes; // one that adds nothing repeats the stack at `kept`
    KP_VEC(struct kp_stack_node) frames;    // that they add
};

struct hashed_frame {
    uint64_t hash; // of the stack that ends in it
    uint64_t ip;
    uint32_t location;
};

// A stack's id; or while it is only planned, the index of its innermost frame among the unknown.
struct reference {
    uint32_t number;
    bool is_planned;
};

// Zeroed, it is right for the empty stack.
struct known_stack {
    uint64_t hash;
    struct reference stack;
};

// A stack: `caller`, and the next so many unknown frames.
struct extension {
    struct reference caller;
    uint32_t count;
};

// All of it is the task's while that runs.
struct work {
    struct kp_task task;
    struct kp_stacks *stacks;
    struct batch batch;
    KP_VEC(uint32_t) ids;

    // Of the batch. The last two are in step with `unknown`.
    KP_VEC(struct extension) extensions;
    KP_VEC(struct kp_stack_node) unknown;
    KP_VEC(uint64_t) hashes;
    KP_VEC(uint32_t) found;

    KP_VEC(struct hashed_frame) last[KP_INTERNER_THREADS]; // outermost first
    struct known_stack known[KNOWN_STACKS];
};

struct kp_stack_interner {
    struct work work;
    struct batch gathered;
    bool is_working;
};

// Hashes the stack that a change leads to. Returns all of its frames.
static const struct hashed_frame *apply(struct work *work, struct kp_stack_change change,
                                        const struct kp_stack_node *added)
{
    size_t depth = (size_t)change.kept + change.added;
    KP_VEC_RESERVE(&work->last[change.thread], depth);
    struct hashed_frame *frames = work->last[change.thread].items;
    uint64_t hash = change.kept ? frames[change.kept - 1].hash : 0;
    for (size_t i = change.kept; i < depth; i++, added++) {
        hash = kp_hash_u64(hash + kp_hash_add(added->location, added->ip));
        frames[i] = (struct hashed_frame){hash, added->ip, added->location};
        __builtin_prefetch(&work->known[hash % KNOWN_STACKS]);
    }
    return frames;
}

static void plan(struct work *work, const struct hashed_frame *frames, size_t depth)
{
    struct extension extension = {0};
    size_t first = depth;
    for (; first > 0; first--) {
        const struct known_stack *known = &work->known[frames[first - 1].hash % KNOWN_STACKS];
        if (known->hash == frames[first - 1].hash) {
            extension.caller = known->stack;
            break;
        }
    }
    extension.count = (uint32_t)(depth - first);
    KP_VEC_PUSH(&work->extensions, extension);
    size_t at = work->unknown.count;
    work->unknown.count += extension.count;
    KP_VEC_RESERVE(&work->unknown, work->unknown.count);
    KP_VEC_RESERVE(&work->hashes, work->unknown.count);
    for (const struct hashed_frame *frame = frames + first; frame < frames + depth; frame++, at++) {
        work->unknown.items[at] =
            (struct kp_stack_node){.ip = frame->ip, .location = frame->location};
        work->hashes.items[at] = frame->hash;
        work->known[frame->hash % KNOWN_STACKS] =
            (struct known_stack){frame->hash, {(uint32_t)at, .is_planned = true}};
    }
}

static uint32_t id_of(const struct work *work, struct reference stack)
{
    return stack.is_planned ? work->found.items[stack.number] : stack.number;
}

// Turns `found` from frames into the stacks that they end.
static void extend_all(struct work *work)
{
    const struct extension *extensions = work->extensions.items;
    size_t count = work->extensions.count;
    uint32_t *found = work->found.items;
    KP_VEC_RESERVE(&work->ids, work->ids.count + count);
    for (size_t i = 0, at = 0, next = 0, next_at = 0; i < count; at += extensions[i++].count) {
        for (; next < KP_MIN(count, i + PREFETCHED_STACKS); next_at += extensions[next++].count) {
            struct reference caller = extensions[next].caller;
            if (extensions[next].count && !(caller.is_planned && caller.number >= at))
                kp_stacks_expect_link(work->stacks,
                                      (struct kp_stack_link){id_of(work, caller), found[next_at]});
        }
        const struct kp_stack_change *change = &work->batch.changes.items[i];
        uint32_t stack =
            change->added ? id_of(work, extensions[i].caller) : work->ids.items[change->kept];
        if (extensions[i].count) {
            kp_stacks_extend(work->stacks, stack, found + at, extensions[i].count, found + at);
            stack = found[at + extensions[i].count - 1];
        }
        work->ids.items[work->ids.count++] = stack;
    }
}

static void intern_batch(struct kp_task *task)
{
    struct work *work = KP_CONTAINER(task, struct work, task);
    const struct kp_stack_node *added = work->batch.frames.items;
    KP_VEC_EACH (change, &work->batch.changes) {
        if (change->added)
            plan(work, apply(work, *change, added), (size_t)change->kept + change->added);
        else
            KP_VEC_PUSH(&work->extensions, (struct extension){0});
        added += change->added;
    }
    KP_VEC_RESERVE(&work->found, work->unknown.count);
    kp_stacks_add_frames(work->stacks, work->unknown.items, work->unknown.count, work->found.items);
    extend_all(work);
    for (size_t i = 0; i < work->unknown.count; i++) {
        uint64_t hash = work->hashes.items[i];
        work->known[hash % KNOWN_STACKS] =
            (struct known_stack){hash, {work->found.items[i], false}};
    }
    work->batch.changes.count = work->batch.frames.count = 0;
    work->extensions.count = work->unknown.count = 0;
}

struct kp_stack_interner *kp_stack_interner_new(struct kp_stacks *stacks)
{
    struct kp_stack_interner *interner = KP_NEW(struct kp_stack_interner);
    interner->work.task.run = intern_batch;
    interner->work.stacks = stacks;
    return interner;
}

static void wait_for_work(struct kp_stack_interner *interner)
{
    if (interner->is_working)
        kp_task_wait(&interner->work.task);
    interner->is_working = false;
}

static void free_batch(struct batch *batch)
{
    KP_VEC_FREE(&batch->changes);
    KP_VEC_FREE(&batch->frames);
}

void kp_stack_interner_free(struct kp_stack_interner *interner)
{
    if (!interner)
        return;
    wait_for_work(interner);
    struct work *work = &interner->work;
    free_batch(&interner->gathered);
    free_batch(&work->batch);
    KP_VEC_FREE(&work->ids);
    KP_VEC_FREE(&work->extensions);
    KP_VEC_FREE(&work->unknown);
    KP_VEC_FREE(&work->hashes);
    KP_VEC_FREE(&work->found);
    for (size_t i = 0; i < KP_INTERNER_THREADS; i++)
        KP_VEC_FREE(&work->last[i]);
    free(interner);
}

struct kp_stack_node *kp_stack_interner_room(struct kp_stack_interner *interner, size_t count)
{
    struct batch *batch = &interner->gathered;
    KP_VEC_RESERVE(&batch->frames, batch->frames.count + count);
    return batch->frames.items + batch->frames.count;
}

static void hand_over(struct kp_stack_interner *interner)
{
    wait_for_work(interner);
    struct batch empty = interner->work.batch;
    interner->work.batch = interner->gathered;
    interner->gathered = empty;
}

void kp_stack_interner_add(struct kp_stack_interner *interner, struct kp_stack_change change)
{
    struct batch *batch = &interner->gathered;
    KP_VEC_PUSH(&batch->changes, change);
    kp_prefetch_to_write(&batch->changes.items[batch->changes.count], PREFETCHED_BYTES / 8);
    for (size_t at = 0; at < change.added * sizeof(struct kp_stack_node); at += KP_CACHE_LINE_BYTES)
        kp_prefetch_to_write(&batch->frames.items[batch->frames.count], PREFETCHED_BYTES + at);
    batch->frames.count += change.added;
    if (batch->frames.count < BATCH_FRAMES && batch->changes.count < BATCH_CHANGES)
        return;
    hand_over(interner);
    interner->is_working = true;
    kp_task_start(&interner->work.task);
}

void kp_stack_interner_repeat(struct kp_stack_interner *interner, uint32_t index)
{
    // A batch's frames are never NULL.
    kp_stack_interner_room(interner, 0);
    kp_stack_interner_add(interner, (struct kp_stack_change){.kept = index});
}

const uint32_t *kp_stack_interner_finish(struct kp_stack_interner *interner, size_t *count)
{
    hand_over(interner);
    intern_batch(&interner->work.task);
    *count = interner->work.ids.count;
    interner->work.ids.count = 0;
    return interner->work.ids.items;
}
