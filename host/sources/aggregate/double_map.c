#include "sources/aggregate/double_map.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/maps.h"
#include "programs/aggregate.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

// An add that was preempted may take long. Its buffer is then left for the next drain, unless the
// script is waiting for it.
#define PATIENCE_NS (50 * KP_NS_PER_MS)
#define DEMANDED_PATIENCE_NS (5 * KP_NS_PER_S)

static size_t control_size(const struct kp_double_map *double_map)
{
    return sizeof(struct kp_control) + double_map->cpu_count * sizeof(struct kp_gate);
}

static struct kp_gate *gate_of(const struct kp_double_map *double_map, size_t cpu)
{
    return (struct kp_gate *)(double_map->control + 1) + cpu;
}

static uint64_t departures(struct kp_gate *gate)
{
    return __atomic_load_n(&gate->left[0], __ATOMIC_ACQUIRE) +
           __atomic_load_n(&gate->left[1], __ATOMIC_ACQUIRE);
}

static void flip_in_baseline(struct kp_double_map *double_map)
{
    for (size_t cpu = 0; cpu < double_map->cpu_count; cpu++) {
        struct kp_gate *gate = gate_of(double_map, cpu);
        uint64_t before = departures(gate);
        uint64_t entered = __atomic_fetch_xor(&gate->entered, 1, __ATOMIC_SEQ_CST) & ~UINT64_C(1);
        double_map->is_waiting |= entered != double_map->expected[cpu];
        double_map->expected[cpu] = before;
    }
}

static bool have_all_left(const struct kp_double_map *double_map, size_t cpu, unsigned buffer)
{
    struct kp_gate *gate = gate_of(double_map, cpu);
    if (!kp_bpf_is_baseline())
        return __atomic_load_n(&gate->left[buffer], __ATOMIC_ACQUIRE) == double_map->expected[cpu];
    uint64_t left = departures(gate);
    return left == (__atomic_load_n(&gate->entered, __ATOMIC_ACQUIRE) & ~UINT64_C(1));
}

static void flip(struct kp_double_map *double_map)
{
    double_map->filling ^= 1;
    if (kp_bpf_is_baseline()) {
        flip_in_baseline(double_map);
        return;
    }
    for (size_t cpu = 0; cpu < double_map->cpu_count; cpu++) {
        __u64 *entered = &gate_of(double_map, cpu)->entered;
        double_map->expected[cpu] =
            __atomic_exchange_n(entered, double_map->filling, __ATOMIC_SEQ_CST) & ~UINT64_C(1);
        double_map->is_waiting |= double_map->expected[cpu] > 0;
    }
}

static bool await_adds(const struct kp_double_map *double_map, unsigned buffer)
{
    uint64_t deadline_ns =
        kp_now_ns() + (double_map->is_demanded ? DEMANDED_PATIENCE_NS : PATIENCE_NS);
    for (size_t cpu = 0; cpu < double_map->cpu_count; cpu++) {
        while (!have_all_left(double_map, cpu, buffer)) {
            if (kp_now_ns() > deadline_ns)
                return false;
            usleep(1);
        }
    }
    return true;
}

// Empties the buffer that is not being filled. False if it cannot yet.
static bool empty_idle_buffer(struct kp_double_map *double_map, struct kp_buffer *into)
{
    unsigned buffer = !double_map->filling;
    if (!double_map->is_waiting)
        return true;
    if (!await_adds(double_map, buffer) ||
        !kp_bpf_map_copy(double_map->maps[buffer], double_map->key_size, double_map->value_size,
                         true, into))
        return false;
    for (size_t cpu = 0; !kp_bpf_is_baseline() && cpu < double_map->cpu_count; cpu++)
        gate_of(double_map, cpu)->left[buffer] = 0;
    double_map->control->own[buffer] = 0;
    double_map->is_waiting = false;
    return true;
}

// Returns the adds that were lost meanwhile.
static uint64_t harvest(struct kp_double_map *double_map, struct kp_buffer *into)
{
    if (empty_idle_buffer(double_map, into)) {
        flip(double_map);
        empty_idle_buffer(double_map, into);
    }
    uint64_t before = double_map->lost_seen;
    double_map->lost_seen = __atomic_load_n(&double_map->control->lost, __ATOMIC_RELAXED);
    return double_map->lost_seen - before;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_double_map *double_map = KP_CONTAINER(feed, struct kp_double_map, feed);
    uint64_t ticks = 0;
    bool ends_interval =
        double_map->timer >= 0 && read(double_map->timer, &ticks, sizeof(ticks)) > 0;
    // Without room, the buffer goes on filling, and counts what it cannot take.
    if (!double_map->running || (room == 0 && !double_map->is_demanded))
        return;
    struct kp_harvest head = {double_map->drained_ns, KP_MAX(now_ns, double_map->drained_ns),
                              ends_interval};
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    kp_buffer_append(&bytes, &head, sizeof(head));
    double_map->lost += harvest(double_map, &bytes);
    double_map->drained_ns = double_map->is_waiting ? head.from_ns : head.to_ns;
    struct kp_chunk *chunk = kp_chunk_new(0, bytes.size);
    memcpy(chunk->bytes, bytes.bytes, bytes.size);
    kp_chunks_push(out, chunk);
}

void kp_double_map_sync(struct kp_double_map *double_map)
{
    double_map->is_demanded = true;
    kp_collector_sync(&double_map->feed);
    double_map->is_demanded = false;
}

// What the last drain had to leave behind will never be taken.
static void write_off(struct kp_double_map *double_map)
{
    for (size_t cpu = 0; double_map->is_waiting && cpu < double_map->cpu_count; cpu++) {
        uint64_t entered = gate_of(double_map, cpu)->entered / 2;
        double_map->lost += kp_bpf_is_baseline() ? entered - double_map->expected[cpu] / 2
                                                 : entered + double_map->expected[cpu] / 2;
    }
}

static void toggle(void *context)
{
    struct kp_double_map *double_map = context;
    double_map->running = !double_map->running;
    KP_AUTO_BUFFER struct kp_buffer dropped = {0};
    if (double_map->running)
        harvest(double_map, &dropped);
    else
        write_off(double_map);
    double_map->drained_ns = kp_now_ns();
    uint64_t next_ns = double_map->running ? double_map->drained_ns + double_map->every_ns : 0;
    if (double_map->timer >= 0)
        kp_timer_set(double_map->timer, next_ns, double_map->every_ns);
}

void kp_double_map_run(struct kp_double_map *double_map, bool on)
{
    if (on == double_map->running)
        return;
    double_map->is_demanded = true;
    kp_collector_call(toggle, double_map);
    double_map->is_demanded = false;
}

static bool make_maps(struct kp_double_map *double_map, struct kp_error *err)
{
    struct kp_map_shape control = {BPF_MAP_TYPE_ARRAY, sizeof(uint32_t),
                                   (uint32_t)control_size(double_map), 1};
    struct kp_map_shape buffer = {BPF_MAP_TYPE_HASH, double_map->key_size, double_map->value_size,
                                  double_map->entries};
    if ((double_map->control_map = kp_bpf_map_new(control, err)) < 0 ||
        (double_map->maps[0] = kp_bpf_map_new(buffer, err)) < 0 ||
        (double_map->maps[1] = kp_bpf_map_new(buffer, err)) < 0)
        return false;
    void *mapped = mmap(NULL, control_size(double_map), PROT_READ | PROT_WRITE, MAP_SHARED,
                        double_map->control_map, 0);
    if (mapped == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map an aggregation");
    double_map->control = mapped;
    return true;
}

bool kp_double_map_open(struct kp_double_map *double_map, struct kp_error *err)
{
    double_map->control_map = double_map->maps[0] = double_map->maps[1] = double_map->timer = -1;
    double_map->cpu_count = (size_t)KP_MAX(libbpf_num_possible_cpus(), 1);
    double_map->expected = kp_alloc(double_map->cpu_count, sizeof(*double_map->expected));
    double_map->feed.drain = drain;
    if (double_map->every_ns &&
        (double_map->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return kp_fail_errno(err, errno, "cannot make a timer");
    return make_maps(double_map, err) &&
           kp_collector_add(&double_map->feed, &double_map->timer, double_map->timer >= 0, err);
}

void kp_double_map_close(struct kp_double_map *double_map)
{
    if (!double_map->expected)
        return;
    kp_collector_remove(&double_map->feed);
    if (double_map->control)
        munmap(double_map->control, control_size(double_map));
    kp_fd_close(&double_map->timer);
    kp_fd_close(&double_map->control_map);
    kp_fd_close(&double_map->maps[0]);
    kp_fd_close(&double_map->maps[1]);
    free(double_map->expected);
    double_map->expected = NULL;
}
