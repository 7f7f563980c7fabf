#include "bpf/ring.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/object.h"
#include "programs/stack.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 1 << 20,
    LESSON_BYTES = 256 << 10,
    DUMP_BYTES = 1 << 10, // records that are so long on average are mostly dumps
    MOST_RING_BYTES = 1 << 30,
};

// The longest to wait for a writer that is in the middle of a record.
#define BUSY_NS (2 * KP_NS_PER_MS)

_Static_assert(sizeof(struct kp_ring_entry) == BPF_RINGBUF_HDR_SZ, "records are copied whole");

static const char *record_at(const struct kp_ring *ring, unsigned long position)
{
    return ring->data + (position & (ring->size - 1));
}

// The header's first word, once its record is complete or the wait is over.
static uint32_t await_record(const char *header, uint64_t now_ns)
{
    for (;; sched_yield()) {
        uint32_t word = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
        if (!(word & BPF_RINGBUF_BUSY_BIT) || kp_now_ns() > now_ns + BUSY_NS)
            return word;
    }
}

struct stretch {
    size_t bytes;
    size_t records;
    uint64_t rows;
    bool has_stacks;
};

// The complete records from `start` on that make one chunk.
static struct stretch measure(const struct kp_ring *ring, unsigned long start, unsigned long end,
                              uint64_t now_ns)
{
    struct stretch stretch = {0};
    while (start + stretch.bytes < end && stretch.bytes < CHUNK_BYTES) {
        const char *header = record_at(ring, start + stretch.bytes);
        __builtin_prefetch(header + 1024);
        uint32_t word = await_record(header, now_ns);
        if (word & BPF_RINGBUF_BUSY_BIT)
            break;
        // Only a header is sure not to wrap around.
        bool is_row = *record_at(ring, start + stretch.bytes + BPF_RINGBUF_HDR_SZ) == KP_RECORD_ROW;
        stretch.rows += (is_row || ring->stacks_are_rows) && !(word & BPF_RINGBUF_DISCARD_BIT);
        stretch.has_stacks |= !is_row;
        stretch.records++;
        stretch.bytes += kp_ring_entry_bytes(word & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
    }
    return stretch;
}

// The ring could be mapped twice in a row, but would then count twice in the host's resident size.
static struct kp_chunk *copy_out(const struct kp_ring *ring, uint32_t queue, size_t size)
{
    struct kp_chunk *chunk = kp_chunk_new(queue, size);
    const char *from = record_at(ring, *ring->consumer);
    size_t first = KP_MIN(size, (size_t)(ring->data + ring->size - from));
    memcpy(chunk->bytes, from, first);
    memcpy(chunk->bytes + first, ring->data, size - first);
    return chunk;
}

// It takes the first stack, by which a runtime may be found, and those with dumps. The sideband may
// not know of the mappings of any from after `now_ns`.
static void prepare_lesson(struct kp_ring *ring, const struct kp_chunk *chunk, uint64_t now_ns)
{
    KP_AUTO_BUFFER struct kp_buffer chosen = {0};
    for (size_t at = 0, stride; at < chunk->size && chosen.size < LESSON_BYTES; at += stride) {
        const struct kp_ring_entry *entry = (const void *)(chunk->bytes + at);
        const struct kp_stack_record *stack = (const void *)(entry + 1);
        stride = kp_ring_entry_bytes(entry->size & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
        if (!(entry->size & BPF_RINGBUF_DISCARD_BIT) && stack->head.kind == KP_RECORD_STACK &&
            stack->head.time_ns < now_ns && (stack->blocks || chosen.size == 0))
            kp_buffer_append(&chosen, entry, stride);
    }
    if (chosen.size == 0)
        return;
    struct kp_chunk *lesson = kp_chunk_new(0, chosen.size);
    memcpy(lesson->bytes, chosen.bytes, chosen.size);
    ring->lesson = lesson;
}

struct kp_chunk *kp_ring_take_lesson(struct kp_ring *ring)
{
    return atomic_exchange(&ring->lesson, NULL);
}

// The kernel fills in a mapping's page tables at once, and a short run uses little of its ring. So
// that is mapped as records reach it. Returns false for want of memory.
static bool map_up_to(struct kp_ring *ring, unsigned long end)
{
    if (ring->mapped >= KP_MIN(end, ring->size))
        return true;
    size_t mapped = KP_MIN((end / CHUNK_BYTES + 1) * CHUNK_BYTES, ring->size);
    off_t offset = 2 * (off_t)getpagesize() + (off_t)ring->mapped;
    if (mmap((void *)(ring->data + ring->mapped), mapped - ring->mapped, PROT_READ,
             MAP_SHARED | MAP_FIXED, ring->map, offset) == MAP_FAILED)
        return false;
    ring->mapped = mapped;
    return true;
}

void kp_ring_drain(struct kp_ring *ring, struct kp_feed *feed, uint32_t queue, uint64_t now_ns,
                   size_t room, struct kp_chunks *out)
{
    epoll_wait(ring->wakeups, &(struct epoll_event){0}, 1, 0);
    feed->hurries = __atomic_exchange_n(&ring->state->hurried, false, __ATOMIC_RELAXED);
    unsigned long end = *ring->producer;
    if (!map_up_to(ring, end))
        end = *ring->consumer;
    for (struct stretch stretch; (stretch = measure(ring, *ring->consumer, end, now_ns)).bytes;) {
        if (out->bytes < room || feed->keep_ns) {
            kp_chunks_push(out, copy_out(ring, queue, stretch.bytes));
            out->last->has_dumps =
                stretch.has_stacks && stretch.bytes / stretch.records >= DUMP_BYTES;
            if (feed->keep_ns && stretch.has_stacks && !ring->lesson)
                prepare_lesson(ring, out->last, now_ns);
        } else {
            ring->dropped += stretch.rows;
            ring->drops_stacks |= stretch.has_stacks;
        }
        *ring->consumer += stretch.bytes;
    }
    ring->state->signalled = false;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    kp_ring_drain(KP_CONTAINER(feed, struct kp_ring, feed), feed, 0, now_ns, room, out);
}

static void visit_records(char *bytes, size_t size, struct kp_buffer *held_back,
                          uint64_t watermark_ns, kp_record_visitor *visit, void *context)
{
    for (char *end = bytes + size; bytes < end;) {
        const struct kp_ring_entry *entry = (const void *)bytes;
        struct kp_row *record = (void *)(bytes + sizeof(*entry));
        size_t stride = kp_ring_entry_bytes(entry->size & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
        bytes += stride;
        if (entry->size & BPF_RINGBUF_DISCARD_BIT || entry->size < sizeof(*record))
            continue;
        if (record->time_ns + record->dur_ns >= watermark_ns)
            kp_buffer_append(held_back, entry, stride);
        else
            visit(context, record, entry->size);
    }
}

void kp_ring_decode(struct kp_chunks *chunks, struct kp_buffer *held_back, uint64_t watermark_ns,
                    kp_record_visitor *visit, void *context)
{
    KP_AUTO_BUFFER struct kp_buffer due = *held_back;
    *held_back = (struct kp_buffer){0};
    if (due.size > 0)
        visit_records(due.bytes, due.size, held_back, watermark_ns, visit, context);
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks)); kp_chunk_free(chunk))
        visit_records(chunk->bytes, chunk->size, held_back, watermark_ns, visit, context);
}

static void *map_or_null(int fd, size_t size, int protection, size_t offset)
{
    void *pages = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
    return pages == MAP_FAILED ? NULL : pages;
}

static bool make_maps(struct kp_ring *ring, struct kp_error *err)
{
    size_t page = (size_t)getpagesize();
    LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);
    ring->state_map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "kperf_state", sizeof(__u32),
                                     sizeof(*ring->state), 1, &mappable);
    if (ring->state_map >= 0)
        ring->map =
            bpf_map_create(BPF_MAP_TYPE_RINGBUF, "kperf_ring", 0, 0, (__u32)ring->size, NULL);
    if (ring->map < 0)
        return kp_bpf_explain(err, errno, "make a buffer for");

    ring->state = map_or_null(ring->state_map, sizeof(*ring->state), PROT_READ | PROT_WRITE, 0);
    ring->consumer = map_or_null(ring->map, page, PROT_READ | PROT_WRITE, 0);
    ring->producer = map_or_null(ring->map, page, PROT_READ, page);
    void *reserved = mmap(NULL, ring->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ring->data = reserved == MAP_FAILED ? NULL : reserved;
    if (!ring->state || !ring->consumer || !ring->producer || !ring->data)
        return kp_fail_errno(err, errno, "cannot map a BPF ring buffer");
    ring->state->wake_bytes = KP_MIN(ring->size / 8, (size_t)CHUNK_BYTES);
    return !kp_bpf_is_baseline() ||
           kp_bpf_saved_registers((struct kp_saved_registers *)&ring->state->registers, err);
}

bool kp_ring_map(struct kp_ring *ring, size_t size, struct kp_error *err)
{
    ring->map = ring->state_map = -1;
    ring->size = (size_t)getpagesize();
    while (ring->size < KP_MIN(size, (size_t)MOST_RING_BYTES))
        ring->size *= 2;

    // The ring itself is readable while it holds anything. Through this it is so only when woken.
    ring->wakeups = epoll_create1(EPOLL_CLOEXEC);
    if (!make_maps(ring, err))
        return false;
    struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
    if (ring->wakeups < 0 || epoll_ctl(ring->wakeups, EPOLL_CTL_ADD, ring->map, &edge) != 0)
        return kp_fail_errno(err, errno, "cannot watch a BPF ring buffer");
    return true;
}

bool kp_ring_open(struct kp_ring *ring, size_t size, struct kp_error *err)
{
    ring->feed.drain = drain;
    ring->feed.batch_bytes = 2 << 20;
    return kp_ring_map(ring, size, err) && kp_collector_add(&ring->feed, &ring->wakeups, 1, err);
}

void kp_ring_close(struct kp_ring *ring)
{
    if (ring->size == 0)
        return;
    kp_collector_remove(&ring->feed);
    if (ring->lesson)
        kp_chunk_free(kp_ring_take_lesson(ring));
    size_t page = (size_t)getpagesize();
    if (ring->state)
        munmap((void *)ring->state, sizeof(*ring->state));
    if (ring->consumer)
        munmap((void *)ring->consumer, page);
    if (ring->producer)
        munmap((void *)ring->producer, page);
    if (ring->data)
        munmap((void *)ring->data, ring->size);
    kp_fd_close(&ring->wakeups);
    kp_fd_close(&ring->map);
    kp_fd_close(&ring->state_map);
    ring->state = NULL;
    ring->data = NULL;
    ring->size = ring->mapped = 0;
}
