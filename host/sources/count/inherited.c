#include "sources/count/inherited.h"

#include "base/map.h"
#include "base/sysfs.h"
#include "perf/parse.h"
#include "perf/ring_reader.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SKEW_NS = 50000,
    SKEW_DIVISOR = 10000,
};

// A descendant whose events have not all reported yet.
struct departure {
    struct kp_task_id task;
    size_t awaited;
    struct kp_reading readings[];
};

struct kp_inherited {
    const struct kp_count_plan *plan;
    struct kp_counter_set own; // a borrowed copy
    struct kp_counter_set all;
    struct kp_later *later; // borrowed; or NULL
    int cpu;
    pid_t own_pid; // the process that `own` counts whole, or 0
    size_t open_count;
    // A ring takes no lock, and descendants exit on many CPUs at once. But the kernel lets the
    // copies of one event go one at a time, so each event has a ring of its own.
    struct perf_event_mmap_page **rings;
    struct kp_map departures;    // by tid
    struct kp_reading *reported; // the sums, by slot
};

// A PERF_RECORD_READ. No other record that is read here is longer.
struct exit_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    struct kp_reading reading;
};

static void *note_tid(void *tid)
{
    *(pid_t *)tid = gettid();
    return NULL;
}

bool kp_inherited_can_report(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
        .inherit = true,
        .inherit_stat = true,
    };
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, (struct kp_perf_site){0, sched_getcpu(), -1}, -1);
    size_t size = 2 * (size_t)getpagesize();
    struct perf_event_mmap_page *ring = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return false;
    pthread_t thread;
    pid_t tid = 0;
    if (pthread_create(&thread, NULL, note_tid, &tid) == 0)
        pthread_join(thread, NULL);
    // A thread can be joined a little before it has gone.
    for (int tries = 0; tid && tries < 1000 && tgkill(getpid(), tid, 0) == 0; tries++)
        usleep(100);
    bool reported = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) > 0;
    munmap(ring, size);
    return reported;
}

static bool map_ring(struct kp_inherited *inherited, size_t slot, size_t pages, int epoll,
                     struct kp_error *err)
{
    int fd = inherited->all.fds[slot];
    void *ring = MAP_FAILED;
    for (; ring == MAP_FAILED && pages > 0; pages /= 2)
        ring = mmap(NULL, (pages + 1) * (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED,
                    fd, 0);
    if (ring == MAP_FAILED)
        return kp_fail_errno(err, errno == ENODEV ? ESRCH : errno,
                             "cannot map a buffer for the counts of later threads");
    inherited->rings[slot] = ring;
    inherited->open_count++;
    // By edges, since an event hangs up for good when its last thread exits.
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &wake) == 0 ||
           kp_fail_errno(err, errno, "cannot follow the counts of later threads");
}

struct kp_inherited *kp_inherited_open(const struct kp_count_plan *plan,
                                       const struct kp_counter_set *own, struct kp_perf_site site,
                                       struct kp_counter_options options, pid_t pid,
                                       struct kp_later *later, bool report_exits,
                                       struct kp_error *err)
{
    struct kp_inherited *inherited = KP_NEW(struct kp_inherited);
    inherited->plan = plan;
    inherited->own = *own;
    inherited->cpu = site.cpu;
    inherited->rings = kp_alloc(own->size, sizeof(void *));
    inherited->reported = kp_alloc(own->size, sizeof(struct kp_reading));
    inherited->own_pid = options.inherit ? pid : 0;
    options.inherit = true;
    options.children = plan->target->children;
    options.report_exits = report_exits;
    inherited->later = later;
    if (kp_counter_set_open(&inherited->all, plan, site, options, err))
        return inherited;
    kp_inherited_close(inherited);
    return NULL;
}

bool kp_inherited_listen(struct kp_inherited *inherited, size_t pages, int epoll,
                         struct kp_error *err)
{
    for (size_t i = 0; i < inherited->all.size; i++) {
        if (inherited->all.fds[i] >= 0 && !map_ring(inherited, i, pages, epoll, err))
            return false;
    }
    return true;
}

void kp_inherited_close(struct kp_inherited *inherited)
{
    if (!inherited)
        return;
    kp_counter_set_close(&inherited->all);
    for (size_t i = 0; i < inherited->own.size; i++) {
        struct perf_event_mmap_page *ring = inherited->rings[i];
        if (ring)
            munmap(ring, ring->data_offset + ring->data_size);
    }
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&inherited->departures, entry));)
        free(entry->pointer);
    kp_map_free(&inherited->departures);
    free(inherited->rings);
    free(inherited->reported);
    free(inherited);
}

void kp_inherited_enable(struct kp_inherited *inherited, bool on)
{
    kp_counter_set_enable(&inherited->all, inherited->plan, on);
}

static void add_to_reported(struct kp_inherited *inherited, const struct kp_reading *readings)
{
    for (size_t i = 0; i < inherited->all.size; i++)
        inherited->reported[i] = kp_reading_sum(inherited->reported[i], readings[i]);
}

static void report(struct kp_inherited *inherited, struct kp_task_id task,
                   struct kp_reading *readings, struct kp_tally *tally)
{
    kp_counter_set_retime(&inherited->all, readings);
    struct kp_count_origin origin = {.cpu = inherited->cpu, .pid = task.pid, .tid = task.tid};
    kp_tally_add(tally, &origin, readings, false);
}

static void note_exit(struct kp_inherited *inherited, size_t slot, const struct exit_record *record,
                      struct kp_tally *tally)
{
    if ((pid_t)record->pid == inherited->own_pid)
        return;
    struct kp_map_entry *entry = kp_map_put(&inherited->departures, record->tid);
    struct departure *departure = entry->pointer;
    if (!departure) {
        departure =
            kp_alloc(1, sizeof(*departure) + inherited->all.size * sizeof(struct kp_reading));
        departure->task = (struct kp_task_id){(pid_t)record->pid, (pid_t)record->tid};
        departure->awaited = inherited->open_count;
        entry->pointer = departure;
    }
    departure->readings[slot] = record->reading;
    if (--departure->awaited > 0)
        return;
    add_to_reported(inherited, departure->readings);
    struct kp_count_origin origin = {
        .cpu = inherited->cpu, .pid = departure->task.pid, .tid = departure->task.tid};
    kp_later_note_exit(inherited->later, &origin, departure->readings, tally);
    report(inherited, departure->task, departure->readings, tally);
    kp_map_remove(&inherited->departures, record->tid);
    free(departure);
}

uint64_t kp_inherited_sweep(struct kp_inherited *inherited, struct kp_tally *tally)
{
    uint64_t lost = 0;
    for (size_t slot = 0; slot < inherited->all.size; slot++) {
        struct perf_event_mmap_page *ring = inherited->rings[slot];
        if (!ring)
            continue;
        struct exit_record scratch;
        struct kp_ring_reader reader = kp_ring_reader_begin(ring, &scratch, sizeof(scratch));
        for (const struct perf_event_header *record; (record = kp_ring_reader_next(&reader));) {
            if (record->type == PERF_RECORD_READ)
                note_exit(inherited, slot, (const struct exit_record *)record, tally);
            else if (record->type == PERF_RECORD_LOST)
                lost += kp_parse_lost(record);
        }
        kp_ring_reader_end(&reader);
    }
    return lost;
}

void kp_inherited_read(struct kp_inherited *inherited)
{
    KP_AUTO_FREE struct kp_reading *changes = kp_alloc(inherited->all.size, sizeof(*changes));
    kp_counter_set_read(&inherited->all, inherited->plan, changes);
}

// The kernel stops an exiting thread's events one by one, so two sets differ a little in time, and
// in whatever grows with it, even without a descendant.
static bool shows_a_descendant(const struct kp_inherited *inherited, size_t slot,
                               struct kp_reading rest)
{
    if (slot == inherited->plan->slots.count)
        return false;
    const struct kp_count_slot *event = &inherited->plan->slots.items[slot];
    bool is_clock = kp_perf_is_clock(&event->attr);
    if (!event->multiplexed && !is_clock)
        return rest.value > 0;
    return rest.enabled_ns > SKEW_NS + inherited->own.totals[slot].enabled_ns / SKEW_DIVISOR;
}

bool kp_inherited_report_rest(struct kp_inherited *inherited, struct kp_task_id whose,
                              struct kp_tally *tally)
{
    KP_AUTO_FREE struct kp_reading *rest = kp_alloc(inherited->all.size, sizeof(*rest));
    for (size_t i = 0; i < inherited->all.size; i++) {
        rest[i] = kp_reading_since(inherited->all.totals[i], inherited->own.totals[i]);
        rest[i] = kp_reading_since(rest[i], inherited->reported[i]);
    }
    if (inherited->later) {
        // What is taken off has been reported, by the threads' own events.
        add_to_reported(inherited, rest);
        kp_later_deduct(inherited->later, inherited->cpu, rest);
        for (size_t i = 0; i < inherited->all.size; i++)
            inherited->reported[i] = kp_reading_since(inherited->reported[i], rest[i]);
    }
    bool any_ran = false;
    for (size_t i = 0; i < inherited->all.size; i++)
        any_ran |= shows_a_descendant(inherited, i, rest[i]);
    if (any_ran) {
        add_to_reported(inherited, rest);
        report(inherited, whose, rest, tally);
    }
    return any_ran;
}
