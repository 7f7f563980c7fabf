#include "probe/halves.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "probe/maps.h"
#include "programs/aggregate.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

// An add that was preempted may take long. Its half is then left for the next drain, unless the
// script is waiting for it.
#define PATIENCE_NS (50 * KP_NS_PER_MS)
#define DEMANDED_PATIENCE_NS (5 * KP_NS_PER_S)

static size_t control_size(const struct kp_halves *halves)
{
    return sizeof(struct kp_control) + halves->cpu_count * sizeof(struct kp_gate);
}

static struct kp_gate *gate_of(const struct kp_halves *halves, size_t cpu)
{
    return (struct kp_gate *)(halves->control + 1) + cpu;
}

static void flip(struct kp_halves *halves)
{
    halves->filling ^= 1;
    for (size_t cpu = 0; cpu < halves->cpu_count; cpu++) {
        __u64 *entered = &gate_of(halves, cpu)->entered;
        halves->expected[cpu] =
            __atomic_exchange_n(entered, halves->filling, __ATOMIC_SEQ_CST) & ~UINT64_C(1);
        halves->is_waiting |= halves->expected[cpu] > 0;
    }
}

static bool await_adds(const struct kp_halves *halves, unsigned half)
{
    uint64_t deadline_ns = kp_now_ns() + (halves->is_demanded ? DEMANDED_PATIENCE_NS : PATIENCE_NS);
    for (size_t cpu = 0; cpu < halves->cpu_count; cpu++) {
        while (__atomic_load_n(&gate_of(halves, cpu)->left[half], __ATOMIC_ACQUIRE) !=
               halves->expected[cpu]) {
            if (kp_now_ns() > deadline_ns)
                return false;
            usleep(1);
        }
    }
    return true;
}

// Empties the half that is not being filled. False if it cannot yet.
static bool empty_idle_half(struct kp_halves *halves, struct kp_buffer *into)
{
    unsigned half = !halves->filling;
    if (!halves->is_waiting)
        return true;
    if (!await_adds(halves, half) ||
        !kp_bpf_map_copy(halves->maps[half], halves->key_size, halves->value_size, true, into))
        return false;
    for (size_t cpu = 0; cpu < halves->cpu_count; cpu++)
        gate_of(halves, cpu)->left[half] = 0;
    halves->control->own[half] = 0;
    halves->is_waiting = false;
    return true;
}

// Returns the adds that were lost meanwhile.
static uint64_t harvest(struct kp_halves *halves, struct kp_buffer *into)
{
    if (empty_idle_half(halves, into)) {
        flip(halves);
        empty_idle_half(halves, into);
    }
    uint64_t before = halves->lost_seen;
    halves->lost_seen = __atomic_load_n(&halves->control->lost, __ATOMIC_RELAXED);
    return halves->lost_seen - before;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_halves *halves = KP_CONTAINER(feed, struct kp_halves, feed);
    uint64_t ticks = 0;
    bool ends_interval = halves->timer >= 0 && read(halves->timer, &ticks, sizeof(ticks)) > 0;
    // Without room, the half goes on filling, and counts what it cannot take.
    if (!halves->running || (room == 0 && !halves->is_demanded))
        return;
    struct kp_harvest head = {halves->drained_ns, KP_MAX(now_ns, halves->drained_ns),
                              ends_interval};
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    kp_buffer_append(&bytes, &head, sizeof(head));
    halves->lost += harvest(halves, &bytes);
    halves->drained_ns = halves->is_waiting ? head.from_ns : head.to_ns;
    struct kp_chunk *chunk = kp_chunk_new(0, bytes.size);
    memcpy(chunk->bytes, bytes.bytes, bytes.size);
    kp_chunks_push(out, chunk);
}

void kp_halves_sync(struct kp_halves *halves)
{
    halves->is_demanded = true;
    kp_collector_sync(&halves->feed);
    halves->is_demanded = false;
}

// What the last drain had to leave behind will never be taken.
static void write_off(struct kp_halves *halves)
{
    for (size_t cpu = 0; halves->is_waiting && cpu < halves->cpu_count; cpu++)
        halves->lost += halves->expected[cpu] / 2 + gate_of(halves, cpu)->entered / 2;
}

static void toggle(void *context)
{
    struct kp_halves *halves = context;
    halves->running = !halves->running;
    KP_AUTO_BUFFER struct kp_buffer dropped = {0};
    if (halves->running)
        harvest(halves, &dropped);
    else
        write_off(halves);
    halves->drained_ns = kp_now_ns();
    struct itimerspec ticks = {kp_ns_timespec(halves->every_ns),
                               kp_ns_timespec(halves->drained_ns + halves->every_ns)};
    if (halves->timer >= 0)
        timerfd_settime(halves->timer, TFD_TIMER_ABSTIME,
                        halves->running ? &ticks : &(struct itimerspec){0}, NULL);
}

void kp_halves_run(struct kp_halves *halves, bool on)
{
    if (on == halves->running)
        return;
    halves->is_demanded = true;
    kp_collector_call(toggle, halves);
    halves->is_demanded = false;
}

static bool make_maps(struct kp_halves *halves, struct kp_error *err)
{
    struct kp_map_shape control = {BPF_MAP_TYPE_ARRAY, sizeof(uint32_t),
                                   (uint32_t)control_size(halves), 1};
    struct kp_map_shape half = {BPF_MAP_TYPE_HASH, halves->key_size, halves->value_size,
                                halves->entries};
    if ((halves->control_map = kp_bpf_map_new(control, err)) < 0 ||
        (halves->maps[0] = kp_bpf_map_new(half, err)) < 0 ||
        (halves->maps[1] = kp_bpf_map_new(half, err)) < 0)
        return false;
    void *mapped = mmap(NULL, control_size(halves), PROT_READ | PROT_WRITE, MAP_SHARED,
                        halves->control_map, 0);
    if (mapped == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map an aggregation");
    halves->control = mapped;
    return true;
}

bool kp_halves_open(struct kp_halves *halves, struct kp_error *err)
{
    halves->control_map = halves->maps[0] = halves->maps[1] = halves->timer = -1;
    halves->cpu_count = (size_t)KP_MAX(libbpf_num_possible_cpus(), 1);
    halves->expected = kp_alloc(halves->cpu_count, sizeof(*halves->expected));
    halves->feed.drain = drain;
    if (halves->every_ns &&
        (halves->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return kp_fail_errno(err, errno, "cannot make a timer");
    return make_maps(halves, err) &&
           kp_collector_add(&halves->feed, &halves->timer, halves->timer >= 0, err);
}

void kp_halves_close(struct kp_halves *halves)
{
    if (!halves->expected)
        return;
    kp_collector_remove(&halves->feed);
    if (halves->control)
        munmap(halves->control, control_size(halves));
    kp_fd_close(&halves->timer);
    kp_fd_close(&halves->control_map);
    kp_fd_close(&halves->maps[0]);
    kp_fd_close(&halves->maps[1]);
    free(halves->expected);
    halves->expected = NULL;
}
