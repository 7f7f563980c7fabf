#include "sources/heap/inbox.h"

#include "base/clock.h"
#include "base/embedded.h"
#include "base/sysfs.h"
#include "process/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LEAST_RING_BYTES = 4 * KP_CHANNEL_DUMP_BYTES,
    MOST_RING_BYTES = 1 << 28,
    BUSY_POLL_NS = 2000000,
    IDLE_POLL_NS = 20000000,
};

extern const struct kp_embedded kp_preloaded_libraries[];

static size_t channel_bytes(const struct kp_inbox *inbox)
{
    return KP_CHANNEL_HEADER_BYTES + KP_CHANNEL_RINGS * inbox->ring_bytes;
}

// Copies the whole records of a ring. Whatever follows a damaged one is dropped.
static struct kp_chunk *empty_ring(struct kp_inbox *inbox, uint32_t index, uint64_t head)
{
    const char *bytes =
        (char *)inbox->channel + KP_CHANNEL_HEADER_BYTES + index * inbox->ring_bytes;
    uint64_t tail = inbox->tails[index];
    struct kp_chunk *chunk = kp_chunk_new(index, KP_MIN(head - tail, inbox->ring_bytes));
    size_t filled = 0;
    while (tail < head && head - inbox->tails[index] <= inbox->ring_bytes) {
        size_t at = tail & (inbox->ring_bytes - 1), to_end = inbox->ring_bytes - at;
        uint64_t size = *(const volatile uint64_t *)(bytes + at);
        if (size == 0) {
            tail += to_end;
            continue;
        }
        if (size < sizeof(struct kp_channel_record) || size % 8 ||
            size > KP_MIN(to_end, head - tail))
            break;
        memcpy(chunk->bytes + filled, bytes + at, size);
        memcpy(chunk->bytes + filled, &size, sizeof(size));
        filled += size;
        tail += size;
    }
    inbox->channel->lost += tail != head;
    chunk->size = filled;
    inbox->channel->rings[index].tail = inbox->tails[index] = head;
    return chunk;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_inbox *inbox = KP_CONTAINER(feed, struct kp_inbox, feed);
    // All rings are emptied or none, since a block's free may be in another than its allocation.
    inbox->is_behind = room == 0;
    size_t moved = 0;
    for (uint32_t i = 0; i < KP_CHANNEL_RINGS && room > 0; i++) {
        struct kp_channel_ring *ring = &inbox->channel->rings[i];
        uint64_t head = ring->head & ~(uint64_t)7;
        int32_t writer = ring->writer;
        if (head != inbox->tails[i]) {
            struct kp_chunk *chunk = empty_ring(inbox, i, head);
            moved += chunk->size;
            kp_chunks_push(out, chunk);
        } else if (writer > 0 && kill(writer, 0) != 0 && errno == ESRCH) {
            atomic_compare_exchange_strong(&ring->writer, &writer, 0);
        }
    }
    if (room > 0) {
        feed->complete_ns = now_ns;
        inbox->channel->is_stalled = false;
    }
    bool is_busy = moved > inbox->ring_bytes / 8 || inbox->is_behind;
    struct itimerspec next = {.it_value.tv_nsec = is_busy ? BUSY_POLL_NS : IDLE_POLL_NS};
    timerfd_settime(inbox->timer, 0, &next, NULL);
}

static int take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

// The path by which the command can open a descriptor of ours. `launch` takes that over.
static char *share(struct kp_launch *launch, int *fd)
{
    char *path = kp_format("/proc/%d/fd/%d", getpid(), *fd);
    kp_launch_keep(launch, take(fd));
    return path;
}

bool kp_inbox_open(struct kp_inbox *inbox, size_t bytes, uint64_t period, bool wants_stack,
                   struct kp_launch *launch, struct kp_error *err)
{
    inbox->ring_bytes = LEAST_RING_BYTES;
    while (inbox->ring_bytes * KP_CHANNEL_RINGS < bytes && inbox->ring_bytes < MOST_RING_BYTES)
        inbox->ring_bytes *= 2;
    const struct kp_embedded *image = kp_preloaded_libraries;
    KP_AUTO_CLOSE int library = memfd_create("kperf-heap.so", MFD_CLOEXEC);
    KP_AUTO_CLOSE int memory = memfd_create("kperf-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    KP_AUTO_CLOSE int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    void *mapped = MAP_FAILED;
    if (library >= 0 && memory >= 0 && timer >= 0 &&
        write(library, image->begin, (size_t)(image->end - image->begin)) ==
            image->end - image->begin &&
        ftruncate(memory, (off_t)channel_bytes(inbox)) == 0 &&
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        mapped = mmap(NULL, channel_bytes(inbox), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (mapped == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot share memory with the command");

    inbox->channel = mapped;
    inbox->channel->period = period;
    inbox->channel->ring_bytes = inbox->ring_bytes;
    inbox->channel->wants_stack = wants_stack;
    inbox->channel->is_open = true;
    inbox->timer = take(&timer);
    inbox->feed.drain = drain;
    if (!kp_collector_add(&inbox->feed, &inbox->timer, 1, err))
        return false;
    kp_collector_sync(&inbox->feed);

    KP_AUTO_FREE char *library_path = share(launch, &library);
    KP_AUTO_FREE char *memory_path = share(launch, &memory);
    kp_launch_prepend(launch, "LD_PRELOAD", library_path);
    // Else AddressSanitizer insists on being the first library.
    kp_launch_prepend(launch, "ASAN_OPTIONS", "verify_asan_link_order=0");
    kp_launch_set(launch, KP_CHANNEL_VARIABLE, memory_path);
    return true;
}

void kp_inbox_close(struct kp_inbox *inbox)
{
    if (!inbox->channel)
        return;
    kp_collector_remove(&inbox->feed);
    close(inbox->timer);
    inbox->channel->is_enabled = inbox->channel->is_open = false;
    // The command may go on, with the memory mapped.
    madvise((char *)inbox->channel + KP_CHANNEL_HEADER_BYTES, KP_CHANNEL_RINGS * inbox->ring_bytes,
            MADV_REMOVE);
    munmap(inbox->channel, channel_bytes(inbox));
    inbox->channel = NULL;
}
