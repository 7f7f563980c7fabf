// Writes records to the channel, and remembers which blocks were sampled.
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum {
    BUCKET_SLOTS = 8,
    OVERFLOWED = 0x80, // in a bucket's count: from then on all of its frees are reported
    NAP_NS = 200000,
    MOST_NAPS = 10000,
    LEAST_STACK_GAP = 128 << 20, // that the kernel leaves between the main stack and other mappings
};

__thread struct kp_thread_state kp_thread;
uint64_t kp_period;
_Atomic uint8_t kp_bucket_counts[1 << KP_BUCKET_BITS];

static _Atomic uintptr_t buckets[1 << KP_BUCKET_BITS][BUCKET_SLOTS];
static struct kp_channel *channel;
static uint64_t ring_bytes;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's
extern void *__libc_stack_end __attribute__((weak));

static uint64_t now_ns(void)
{
    struct timespec now;
    // A sanitizer hooks the function, and allocates before its hooks work.
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t kp_seed(void)
{
    return (now_ns() ^ (uintptr_t)&kp_thread) * 0x9e3779b97f4a7c15 | 1;
}

// These are raw system calls, since the C library's are hooked, or are cancellation points.
void kp_connect(void)
{
    const char *path = getenv(KP_CHANNEL_VARIABLE);
    if (channel || !path)
        return;
    int errnum = errno;
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    // Only the host's file has these seals, should the path have come to mean another.
    if (fd >= 0 &&
        syscall(SYS_fcntl, fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
        long size = syscall(SYS_lseek, fd, 0L, SEEK_END);
        struct kp_channel *mapped =
            (void *)syscall(SYS_mmap, 0L, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
        if (mapped != MAP_FAILED && mapped->is_open) {
            channel = mapped;
            ring_bytes = mapped->ring_bytes;
            kp_report((struct kp_heap_event){.action = KP_HEAP_EXEC}, (struct kp_heap_caller){0});
            kp_period = mapped->period;
        }
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    errno = errnum;
}

void kp_count_untraced(void)
{
    if (channel)
        channel->untraced++;
}

// How much of the stack above `sp` may hold frames, and whether all of that is sure to be readable.
static size_t measure_stack(uintptr_t sp, bool *is_readable)
{
    uintptr_t top = &__libc_stack_end ? (uintptr_t)__libc_stack_end + 64 : 0;
    *is_readable = top - sp < LEAST_STACK_GAP;
    if (!*is_readable) {
        // A thread's descriptor is at the top of its stack.
        top = (uintptr_t)pthread_self();
        *is_readable = kp_thread.stack_floor && sp >= kp_thread.stack_floor && sp < top;
    }
    return (top - sp < KP_CHANNEL_DUMP_BYTES ? top - sp : KP_CHANNEL_DUMP_BYTES) & ~(size_t)7;
}

// A coroutine's stack may end anywhere, so the kernel reads what is not known to be there.
static size_t copy_stack(void *to, uintptr_t sp, size_t size, bool is_readable)
{
    if (is_readable || size == 0) {
        // AddressSanitizer's memcpy would object to the red zones.
        for (size_t i = 0; i < size / sizeof(uint64_t); i++)
            ((uint64_t *)to)[i] = ((const volatile uint64_t *)sp)[i];
        return size;
    }
    struct iovec local = {to, size}, remote = {(void *)sp, size};
    long copied = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &local, 1L, &remote, 1L, 0L);
    if (copied == (long)size && size < KP_CHANNEL_DUMP_BYTES)
        kp_thread.stack_floor = sp;
    return copied > 0 ? (size_t)copied & ~(size_t)7 : 0;
}

// Allocations leave the last eighth of a ring to frees, whose loss would look like a leak.
static bool try_ring(size_t index, const struct kp_channel_record *record, size_t dump_bytes,
                     bool is_readable)
{
    struct kp_channel_ring *ring = &channel->rings[index];
    int32_t nobody = 0;
    if (!atomic_compare_exchange_strong(&ring->writer, &nobody, (int32_t)record->event.head.tid))
        return false;
    char *bytes = (char *)channel + KP_CHANNEL_HEADER_BYTES + index * ring_bytes;
    uint64_t head = ring->head, size = sizeof(*record) + dump_bytes;
    uint64_t to_end = ring_bytes - (head & (ring_bytes - 1)), skipped = to_end < size ? to_end : 0;
    uint64_t room = record->site.sp ? ring_bytes - ring_bytes / 8 : ring_bytes;
    bool fits = head + skipped + size - ring->tail <= room;
    if (fits) {
        if (skipped)
            memset(bytes + ring_bytes - to_end, 0, sizeof(record->size));
        struct kp_channel_record *written = (void *)(bytes + ((head + skipped) & (ring_bytes - 1)));
        *written = *record;
        size = sizeof(*record) + copy_stack(written + 1, record->site.sp, dump_bytes, is_readable);
        written->size = size;
        atomic_store_explicit(&ring->head, head + skipped + size, memory_order_release);
    }
    atomic_store_explicit(&ring->writer, 0, memory_order_release);
    return fits;
}

// Only an exact count is worth waiting for, and only while the host keeps reading.
static bool write_record(const struct kp_channel_record *record)
{
    bool is_readable = true;
    size_t dump_bytes =
        record->site.sp && channel->wants_stack ? measure_stack(record->site.sp, &is_readable) : 0;
    for (int naps = 0; channel->is_open; naps++) {
        for (size_t i = 0; i < KP_CHANNEL_RINGS; i++) {
            if (try_ring((record->event.head.tid + i) % KP_CHANNEL_RINGS, record, dump_bytes,
                         is_readable))
                return true;
        }
        if (naps == MOST_NAPS)
            channel->is_stalled = true;
        if (kp_period != 1 || channel->is_stalled)
            break;
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return false;
}

void kp_report(struct kp_heap_event event, struct kp_heap_caller site)
{
    if (!channel || !channel->is_open || (event.action == KP_HEAP_MAP && !channel->is_enabled))
        return;
    int errnum = errno;
    // They are asked for each time, since a raw fork or clone runs no handler.
    event.head.pid = (uint32_t)syscall(SYS_getpid);
    event.head.tid = (uint32_t)syscall(SYS_gettid);
    event.head.time_ns = now_ns();
    // A forked child would otherwise go on to draw the same numbers as its parent.
    kp_thread.random += event.head.time_ns;
    if (!write_record(&(struct kp_channel_record){.event = event, .site = site}))
        channel->lost++;
    errno = errnum;
}

static bool replace_in_bucket(size_t bucket, uintptr_t old, uintptr_t new)
{
    for (size_t i = 0; i < BUCKET_SLOTS; i++) {
        uintptr_t expected = old;
        if (buckets[bucket][i] == old &&
            atomic_compare_exchange_strong(&buckets[bucket][i], &expected, new))
            return true;
    }
    return false;
}

void kp_report_block(void *block, size_t size, struct kp_heap_caller site)
{
    if (!channel->is_enabled)
        return;
    size_t bucket = kp_bucket_of(block);
    if (replace_in_bucket(bucket, 0, (uintptr_t)block))
        kp_bucket_counts[bucket]++;
    else
        kp_bucket_counts[bucket] |= OVERFLOWED;
    kp_report((struct kp_heap_event){.action = KP_HEAP_ALLOCATE,
                                     .address = (uintptr_t)block,
                                     .size = size},
              site);
}

void kp_report_free(void *block)
{
    size_t bucket = kp_bucket_of(block);
    if (replace_in_bucket(bucket, (uintptr_t)block, 0))
        kp_bucket_counts[bucket]--;
    else if (!(kp_bucket_counts[bucket] & OVERFLOWED))
        return;
    kp_report((struct kp_heap_event){.action = KP_HEAP_FREE, .address = (uintptr_t)block},
              (struct kp_heap_caller){0});
}
