// Works out, as a bio is submitted, what it is for and who caused it.
#pragma once

#include "dirty_pages.h"
#include "stack_sides.h"

#define S_IFMT 0170000
#define S_IFBLK 0060000

enum {
    // The host keeps one stack for each slot, so these many can wait for their rows.
    BIO_SLOTS = 1 << 16,
    DIRTY_SLOTS = 1 << 18,
};

// A write is the one after its read.
enum type {
    DATA_READ,
    DATA_WRITE,
    META_READ,
    META_WRITE,
    PAGE_IN,
    PAGE_OUT,
    FLUSH,
    DISCARD,
    OTHER
};

struct origin {
    struct culprit culprit;
    struct bio *bio;
    void *on_end; // the bio's callback
    struct block_device *device;
    struct inode___block *inode; // of a file in the page cache
    struct file *file;           // of direct I/O
    __u64 queued_ns;
    __u64 sector;
    __s64 bytes_left;
    __u32 size;
    __u16 tier;
    __u8 type;
    bool delayed;
    bool cloned; // a stacking driver has passed its memory on to another device
};

__u64 bio_stacks;
__u64 dirty_stacks;

static __always_inline void blame_current(const struct kp_tracer *tracer, struct culprit *culprit)
{
    culprit->ids = kp_current_ids(tracer->scope);
    struct task_struct *task = bpf_get_current_task_btf();
    culprit->process_start = task->group_leader->start_time;
    culprit->thread_start = task->start_time;
    culprit->goroutine = kp_current_goroutine(tracer->state);
    culprit->namespace = namespace_of_current();
    bpf_get_current_comm(culprit->comm, sizeof(culprit->comm));
}

static __always_inline struct kp_stack_request current_stack(__u32 slot)
{
    return (struct kp_stack_request){bpf_ktime_get_ns(), slot,
                                     stack_sides(bpf_get_current_task_btf(), false, true)};
}

// A thread's stack is taken once for each stretch of a file that it dirties.
static __always_inline void note_dirtier(const struct kp_tracer *tracer, void *context,
                                         struct page_range *range)
{
    const struct culprit *last = last_dirtier(range);
    blame_current(tracer, &range->culprit);
    if (last && last->ids == range->culprit.ids && last->goroutine == range->culprit.goroutine)
        range->culprit.stack = last->stack;
    else if (wants_stack)
        range->culprit.stack = kp_tracer_stack(
            tracer, context,
            current_stack(1 + BIO_SLOTS + __sync_fetch_and_add(&dirty_stacks, 1) % DIRTY_SLOTS), 0);
    if (!mark_dirty(range))
        kp_tracer_miss(tracer);
}

static __always_inline enum type type_of(__u32 flags, __u32 size)
{
    switch (flags & REQ_OP_MASK) {
    case REQ_OP_READ:
        return HAS_REQUEST_FLAG(flags, __REQ_META) ? META_READ : DATA_READ;
    case REQ_OP_WRITE:
        if (size == 0)
            return FLUSH;
        if (HAS_REQUEST_FLAG(flags, __REQ_SWAP))
            return PAGE_OUT;
        return HAS_REQUEST_FLAG(flags, __REQ_META) ? META_WRITE : DATA_WRITE;
    case REQ_OP_DISCARD:
        return DISCARD;
    default:
        return OTHER;
    }
}

// Learns what it can from the bio's first page. Gives true if it has thereby found the culprit.
static __always_inline bool study_page(struct bio *bio, struct origin *origin)
{
    struct bio_vec *vector = BPF_CORE_READ(bio, bi_io_vec);
    struct folio___block *folio = folio_of(BPF_CORE_READ(vector, bv_page));
    struct address_space___block *mapping = BPF_CORE_READ(folio, mapping);
    bool writes = origin->type & 1;
    if (!mapping && !writes && HAS_PAGE_FLAG(folio, PG_swapbacked))
        origin->type = PAGE_IN;
    if (!mapping || (__u64)mapping & MAPPING_IS_NO_FILE)
        return false;

    struct inode___block *inode = BPF_CORE_READ(mapping, host);
    struct block_device *device = origin->device;
    if ((BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFBLK) {
        // File systems keep their own records in the cache of the device that they hold.
        if (BPF_CORE_READ(device, bd_holder))
            origin->type = META_READ + writes;
    } else if (writes ? HAS_PAGE_FLAG(folio, PG_writeback) : HAS_PAGE_FLAG(folio, PG_locked)) {
        origin->inode = inode;
    } else {
        // A mapped file is just the buffer of some direct I/O.
        return false;
    }
    if (!writes)
        return false;

    __u64 position = position_of(vector, folio);
    struct page_range range = {mapping, position / page_bytes,
                               (position + origin->size + page_bytes - 1) / page_bytes};
    if (!clear_dirty(&range))
        return false;
    origin->culprit = range.culprit;
    return true;
}

// Fills in a zeroed origin. False if the bio is none of the target's doing. If it names a new
// stack, `stack` is set for the caller to send that.
static __always_inline bool find_origin(const struct kp_tracer *tracer,
                                        struct kp_stack_request *stack, struct bio *bio,
                                        struct origin *origin)
{
    origin->bio = bio;
    origin->on_end = BPF_CORE_READ(bio, bi_end_io);
    origin->device = BPF_CORE_READ(bio, bi_bdev);
    origin->sector = BPF_CORE_READ(bio, bi_iter.bi_sector);
    origin->bytes_left = origin->size = BPF_CORE_READ(bio, bi_iter.bi_size);
    origin->tier = BPF_CORE_READ(bio, bi_ioprio);
    origin->type = type_of(BPF_CORE_READ(bio, bi_opf), origin->size);
    bool was_dirtied = false;
    if (origin->type <= META_WRITE) {
        origin->file = direct_file_of(bio);
        was_dirtied = !origin->file && study_page(bio, origin);
    }
    if (was_dirtied) {
        origin->delayed = origin->culprit.ids != kp_current_ids(tracer->scope);
    } else {
        if (!kp_tracer_watches(tracer))
            return false;
        blame_current(tracer, &origin->culprit);
        if (wants_stack) {
            *stack = current_stack(1 + __sync_fetch_and_add(&bio_stacks, 1) % BIO_SLOTS);
            origin->culprit.stack = kp_stack_token(stack);
        }
    }
    origin->queued_ns = bpf_ktime_get_ns();
    return true;
}
