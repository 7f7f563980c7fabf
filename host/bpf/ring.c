#include "bpf/ring.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "bpf/object.h"
#include "programs/ring.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 1 << 20,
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
    uint64_t rows;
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
        stretch.bytes += kp_ring_entry_bytes(word & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
        stretch.rows += header[BPF_RINGBUF_HDR_SZ] == KP_RECORD_ROW;
    }
    return stretch;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_ring *ring = KP_CONTAINER(feed, struct kp_ring, feed);
    epoll_wait(ring->wakeups, &(struct epoll_event){0}, 1, 0);
    unsigned long end = *ring->producer;
    for (struct stretch stretch; (stretch = measure(ring, *ring->consumer, end, now_ns)).bytes;) {
        if (out->bytes < room || feed->keep_ns) {
            // The ring is mapped twice in a row, so no stretch wraps around.
            struct kp_chunk *chunk = kp_chunk_new(0, stretch.bytes);
            memcpy(chunk->bytes, record_at(ring, *ring->consumer), stretch.bytes);
            kp_chunks_push(out, chunk);
        } else {
            ring->dropped += stretch.rows;
        }
        *ring->consumer += stretch.bytes;
    }
    ring->state->signalled = false;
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
    ring->producer = map_or_null(ring->map, page + 2 * ring->size, PROT_READ, page);
    if (!ring->state || !ring->consumer || !ring->producer)
        return kp_fail_errno(err, errno, "cannot map a BPF ring buffer");
    ring->data = (const char *)ring->producer + page;
    ring->state->wake_bytes = KP_MIN(ring->size / 8, (size_t)CHUNK_BYTES);
    return true;
}

bool kp_ring_open(struct kp_ring *ring, size_t size, struct kp_error *err)
{
    ring->map = ring->state_map = -1;
    ring->size = (size_t)getpagesize();
    while (ring->size < KP_MIN(size, (size_t)MOST_RING_BYTES))
        ring->size *= 2;
    ring->feed.drain = drain;
    ring->feed.batch_bytes = 2 << 20;

    // The ring itself is readable while it holds anything. Through this it is so only when woken.
    ring->wakeups = epoll_create1(EPOLL_CLOEXEC);
    if (!make_maps(ring, err))
        return false;
    struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
    if (ring->wakeups < 0 || epoll_ctl(ring->wakeups, EPOLL_CTL_ADD, ring->map, &edge) != 0)
        return kp_fail_errno(err, errno, "cannot watch a BPF ring buffer");
    return kp_collector_add(&ring->feed, &ring->wakeups, 1, err);
}

void kp_ring_close(struct kp_ring *ring)
{
    if (ring->size == 0)
        return;
    kp_collector_remove(&ring->feed);
    size_t page = (size_t)getpagesize();
    if (ring->state)
        munmap((void *)ring->state, sizeof(*ring->state));
    if (ring->consumer)
        munmap((void *)ring->consumer, page);
    if (ring->producer)
        munmap((void *)ring->producer, page + 2 * ring->size);
    kp_fd_close(&ring->wakeups);
    kp_fd_close(&ring->map);
    kp_fd_close(&ring->state_map);
    ring->state = NULL;
    ring->size = 0;
}
