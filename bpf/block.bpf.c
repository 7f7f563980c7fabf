// A row for each block request that the target causes, or for each file's part of a merged one.
//
// Who caused a bio is known only as it is submitted, and is kept under the address of its list of
// pages, which its splits and clones share. A request still has all of its bios as it completes,
// however they were merged, so that is when its rows are made.
#include "block_origin.h"
#include "inode_path.h"

#include <linux/errno.h>

enum {
    MOST_BIOS = 8192
};

struct block_row {
    struct kp_row head;
    __u64 block;
    __u64 dur_per_4k;
    __u64 queued;
    __u64 request;
    __u32 size;
    __u32 type;
    __u32 tier;
    __u32 errno;
    bool delayed;
    char device[32];
    struct kp_path path;
};

KP_ROW_TYPE(struct block_row);

// Of the bios in flight.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 131072);
    __type(key, __u64);
    __type(value, struct origin);
} origins SEC(".maps");

// When each request in flight was issued.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u64);
    __type(value, __u64);
} issues SEC(".maps");

// These programs can interrupt each other.
enum user {
    FOR_REQUESTS,
    FOR_BIOS,
    FOR_THE_END,
    USER_COUNT
};

// A row in the making.
struct draft {
    struct origin origin;
    struct block_row row;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, USER_COUNT);
    __type(key, __u32);
    __type(value, struct draft);
} drafts SEC(".maps");

// What the statuses that every kernel numbers alike stand for.
static const __u8 ERRNOS[] = {0,       EOPNOTSUPP, ETIMEDOUT, ENOSPC, ENOLINK, EREMOTEIO, EBADE,
                              ENODATA, EILSEQ,     ENOMEM,    EIO,    EIO,     EAGAIN};

__u64 requests_seen;

static __always_inline struct draft *draft_for(__u32 user)
{
    return bpf_map_lookup_elem(&drafts, &user);
}

static __always_inline __u64 key_of(struct bio *bio)
{
    return (__u64)BPF_CORE_READ(bio, bi_io_vec) ?: (__u64)bio;
}

// The splits of a bio without pages lead to it.
static __always_inline struct origin *origin_of(struct bio *bio, __u64 *key)
{
    __u64 pages = (__u64)BPF_CORE_READ(bio, bi_io_vec);
    *key = pages ? pages : (__u64)bio;
    struct origin *origin = bpf_map_lookup_elem(&origins, key);
    if (origin)
        return origin;
    // Later clangs would join the two tests by or-ing the pointer, which the verifier refuses.
    barrier_var(pages);
    if (pages)
        return 0;
    *key = (__u64)BPF_CORE_READ(bio, bi_private);
    return bpf_map_lookup_elem(&origins, key);
}

static __always_inline bool has_requests(struct block_device *device)
{
    return BPF_CORE_READ(device, bd_disk, queue, mq_ops);
}

static __always_inline void open_row(struct draft *draft, const struct origin *origin,
                                     struct block_device *device, __u64 sector, __u8 status)
{
    struct block_row *row = &draft->row;
    draft->origin = *origin;
    __builtin_memset(row, 0, __builtin_offsetof(struct block_row, path));
    row->head.pid = origin->culprit.ids >> 32;
    row->head.tid = origin->culprit.ids;
    row->head.process_start = origin->culprit.process_start;
    row->head.thread_start = origin->culprit.thread_start;
    row->head.goroutine = origin->culprit.goroutine;
    row->head.stack = origin->culprit.stack;
    __builtin_memcpy(row->head.comm, origin->culprit.comm, sizeof(row->head.comm));
    row->block = sector;
    row->type = origin->type;
    row->tier = origin->tier;
    row->delayed = origin->delayed;
    row->errno = status < sizeof(ERRNOS) ? ERRNOS[status] : EIO;
    BPF_CORE_READ_STR_INTO(&row->device, device, bd_disk, disk_name);
    if (origin->type == FLUSH)
        KP_OMIT(row, block);
}

// Gives the draft its times and its path, and sends it. Without `issued_ns` it counts from its
// submission. `whole` is the size of all that was done in that time.
__noinline int send_row(__u32 user, __u64 issued_ns, __u64 now, __u64 whole)
{
    struct kp_tracer tracer;
    struct draft *draft = draft_for(user);
    if (!draft || !kp_tracer_find(&tracer))
        return 0;
    struct block_row *row = &draft->row;
    row->head.time_ns = issued_ns ? issued_ns : draft->origin.queued_ns;
    row->head.dur_ns = now - row->head.time_ns;
    if (!kp_tracer_wants(&tracer, row->head.dur_ns))
        return 0;
    row->queued = row->head.time_ns - draft->origin.queued_ns;
    if (!issued_ns)
        KP_OMIT(row, queued);
    if (whole)
        row->dur_per_4k = row->head.dur_ns * 4096 / whole;
    else
        KP_OMIT(row, dur_per_4k);
    if (!row->request)
        row->request = __sync_fetch_and_add(&requests_seen, 1) + 1;
    if (draft->origin.inode)
        path_of_inode(&row->path, draft->origin.inode, draft->origin.culprit.namespace);
    else
        kp_path_of_file(&row->path, draft->origin.file);
    kp_tracer_send(&tracer, row, KP_BYTES_WITH_PATH(row));
    return 0;
}

// The way through a completed request's bios.
struct walk {
    struct bio *bio;
    __u64 issued_ns;
    __u64 now;
    __u64 request;
    __u32 whole;
    __u32 bytes_left;
    __u8 status;
    bool drafting;
};

static __always_inline void close_row(struct walk *walk, const struct draft *draft)
{
    if (walk->drafting) {
        bool issued = walk->issued_ns >= draft->origin.queued_ns;
        send_row(FOR_REQUESTS, issued ? walk->issued_ns : 0, walk->now, walk->whole);
        walk->request = draft->row.request;
    }
    walk->drafting = false;
}

static __always_inline bool are_alike(const struct origin *one, const struct origin *other)
{
    return one->culprit.ids == other->culprit.ids && one->inode == other->inode &&
           one->file == other->file && one->type == other->type;
}

static long complete_bio(__u32 index, struct walk *walk)
{
    struct draft *draft = draft_for(FOR_REQUESTS);
    struct bio *bio = walk->bio;
    if (!draft || !bio)
        return 1;
    __u32 size = BPF_CORE_READ(bio, bi_iter.bi_size);
    size = size < walk->bytes_left ? size : walk->bytes_left;
    walk->bytes_left -= size;
    walk->bio = walk->bytes_left ? BPF_CORE_READ(bio, bi_next) : 0;

    __u64 key;
    struct origin *origin = origin_of(bio, &key);
    // A write that needed a flush completes a second time, with nothing left.
    if (origin && size == 0 && origin->size != 0)
        origin = 0;
    if (!origin || !are_alike(origin, &draft->origin))
        close_row(walk, draft);
    if (!origin)
        return 0;
    if (!walk->drafting) {
        open_row(draft, origin, BPF_CORE_READ(bio, bi_bdev), BPF_CORE_READ(bio, bi_iter.bi_sector),
                 walk->status);
        draft->row.request = walk->request;
        walk->drafting = true;
    }
    draft->row.size += size;
    if (origin->queued_ns < draft->origin.queued_ns)
        draft->origin.queued_ns = origin->queued_ns;
    if (!origin->cloned && __sync_fetch_and_add(&origin->bytes_left, -(__s64)size) <= size)
        bpf_map_delete_elem(&origins, &key);
    return 0;
}

SEC("raw_tp/writeback_dirty_folio")
int on_dirty(struct bpf_raw_tracepoint_args *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer))
        return 0;
    struct page_range range = range_of((void *)event->args[0]);
    if (kp_tracer_watches(&tracer))
        note_dirtier(&tracer, event, &range);
    else
        clear_dirty(&range);
    return 0;
}

SEC("raw_tp/mm_filemap_delete_from_page_cache")
int on_evict(struct bpf_raw_tracepoint_args *event)
{
    struct page_range range = range_of((void *)event->args[0]);
    clear_dirty(&range);
    return 0;
}

// A frame that holds an origin is too large to ask for a stack from.
static __noinline int note_origin(const struct kp_tracer *tracer, struct bio *bio, __u64 key,
                                  struct kp_stack_request *stack)
{
    struct origin origin;
    __builtin_memset(&origin, 0, sizeof(origin));
    if (find_origin(tracer, stack, bio, &origin) &&
        bpf_map_update_elem(&origins, &key, &origin, BPF_ANY) != 0)
        kp_tracer_miss(tracer);
    return 0;
}

SEC("raw_tp/block_bio_queue")
int on_submit(struct bpf_raw_tracepoint_args *event)
{
    struct kp_tracer tracer;
    struct bio *bio = (void *)event->args[0];
    if (!kp_tracer_find(&tracer))
        return 0;
    __u64 key = key_of(bio);
    struct origin *known = bpf_map_lookup_elem(&origins, &key);
    if (known && known->bio != bio && BPF_CORE_READ(bio, bi_max_vecs) == 0) {
        // On the same device, it is a second user of memory that io_uring has registered.
        if (known->device == BPF_CORE_READ(bio, bi_bdev))
            __sync_fetch_and_add(&known->bytes_left, BPF_CORE_READ(bio, bi_iter.bi_size));
        else
            known->cloned = true;
        return 0;
    }
    // The earlier bio's end went unreported.
    if (known && bpf_map_delete_elem(&origins, &key) == 0)
        kp_tracer_miss(&tracer);

    struct kp_stack_request stack = {0};
    note_origin(&tracer, bio, key, &stack);
    if (stack.slot)
        kp_tracer_stack(&tracer, event, stack, 0);
    return 0;
}

SEC("raw_tp/block_rq_issue")
int on_issue(struct bpf_raw_tracepoint_args *event)
{
    __u64 request = event->args[0];
    __u64 now = bpf_ktime_get_ns();
    bpf_map_update_elem(&issues, &request, &now, BPF_ANY);
    return 0;
}

SEC("raw_tp/block_rq_complete")
int on_complete(struct bpf_raw_tracepoint_args *event)
{
    struct request *request = (void *)event->args[0];
    const __u64 *issued_ns = bpf_map_lookup_elem(&issues, &request);
    struct walk walk = {.bio = BPF_CORE_READ(request, bio),
                        .issued_ns = issued_ns ? *issued_ns : 0,
                        .now = bpf_ktime_get_ns(),
                        .whole = event->args[2],
                        .bytes_left = event->args[2],
                        .status = event->args[1]};
    if (walk.whole >= BPF_CORE_READ(request, __data_len))
        bpf_map_delete_elem(&issues, &request);
    KP_BLUR(walk);
    bpf_loop(MOST_BIOS, complete_bio, &walk, 0);
    const struct draft *draft = draft_for(FOR_REQUESTS);
    if (draft)
        close_row(&walk, draft);
    return 0;
}

// The end of a bio that became no request: it failed early, or its driver takes bios as they are.
SEC("raw_tp/block_bio_complete")
int on_bio_complete(struct bpf_raw_tracepoint_args *event)
{
    __u64 key;
    struct bio *bio = (void *)event->args[1];
    const struct origin *origin = origin_of(bio, &key);
    struct draft *draft = draft_for(FOR_BIOS);
    __u8 status = BPF_CORE_READ(bio, bi_status);
    if (!origin || !draft || origin->bio != bio ||
        (!status && has_requests(BPF_CORE_READ(bio, bi_bdev))))
        return 0;
    if (!origin->cloned) {
        open_row(draft, origin, origin->device, origin->sector, status);
        draft->row.size = origin->bytes_left;
        send_row(FOR_BIOS, 0, bpf_ktime_get_ns(), origin->size);
    }
    bpf_map_delete_elem(&origins, &key);
    return 0;
}

// The kernel does not run a program at every completion, so an origin may outlive its bio. A bio
// loses its cgroup in bio_endio, and its memory may since have been put to any use.
static __always_inline bool is_in_flight(const struct origin *origin, __u64 key)
{
    struct bio *bio = origin->bio;
    return key_of(bio) == key && BPF_CORE_READ(bio, bi_end_io) == origin->on_end &&
           (!bpf_core_field_exists(bio->bi_blkg) || BPF_CORE_READ(bio, bi_blkg));
}

static long send_unfinished(void *map, const __u64 *key, const struct origin *origin, void *unused)
{
    struct kp_tracer tracer;
    struct draft *draft = draft_for(FOR_THE_END);
    if (!draft || !kp_tracer_find(&tracer))
        return 1;
    if (!is_in_flight(origin, *key)) {
        kp_tracer_miss(&tracer);
        return 0;
    }
    open_row(draft, origin, origin->device, origin->sector, 0);
    draft->row.head.unfinished = true;
    draft->row.size = origin->bytes_left;
    send_row(FOR_THE_END, 0, bpf_ktime_get_ns(), 0);
    return 0;
}

SEC("raw_tp")
int at_end(void)
{
    bpf_for_each_map_elem(&origins, send_unfinished, 0, 0);
    return 0;
}
