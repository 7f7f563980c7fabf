#include "pmu/counter_heirs.h"

#include "base/map.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

// An heir whose events have not all reported yet.
struct departure {
    struct kp_task task;
    size_t awaited;
    struct kp_reading readings[];
};

struct kp_heirs {
    const struct kp_count_plan *plan;
    struct kp_counter_set own; // a borrowed copy
    struct kp_counter_set all;
    int cpu;
    size_t open_count;
    // A ring takes no lock, and heirs exit on many CPUs at once. But the kernel lets the copies of
    // one event go one at a time, so each event has a ring of its own.
    struct perf_event_mmap_page **rings;
    struct kp_map departures;    // by tid
    struct kp_reading *reported; // the sums, by slot
};

union record {
    struct perf_event_header header;
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        struct kp_reading reading;
    } read;
    struct {
        struct perf_event_header header;
        uint64_t id, count;
    } lost;
};

static bool map_ring(struct kp_heirs *heirs, size_t slot, size_t pages, int epoll,
                     struct kp_error *err)
{
    int fd = heirs->all.fds[slot];
    void *ring = MAP_FAILED;
    for (; ring == MAP_FAILED && pages > 0; pages /= 2)
        ring = mmap(NULL, (pages + 1) * (size_t)getpagesize(), PROT_READ | PROT_WRITE, MAP_SHARED,
                    fd, 0);
    if (ring == MAP_FAILED)
        return kp_fail_errno(err, errno == ENODEV ? ESRCH : errno,
                             "cannot map a buffer for the counts of later threads");
    heirs->rings[slot] = ring;
    heirs->open_count++;
    // By edges, since an event hangs up for good when its last thread exits.
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &wake) == 0 ||
           kp_fail_errno(err, errno, "cannot follow the counts of later threads");
}

struct kp_heirs *kp_heirs_open(const struct kp_count_plan *plan, const struct kp_counter_set *own,
                               struct kp_perf_site site, struct kp_counter_options options,
                               size_t pages, int epoll, struct kp_error *err)
{
    struct kp_heirs *heirs = KP_NEW(struct kp_heirs);
    heirs->plan = plan;
    heirs->own = *own;
    heirs->cpu = site.cpu;
    heirs->rings = kp_alloc(own->size, sizeof(void *));
    heirs->reported = kp_alloc(own->size, sizeof(struct kp_reading));
    options.inherit = options.report_exits = true;
    bool ok = kp_counter_set_open(&heirs->all, plan, site, options, err);
    for (size_t i = 0; ok && i < own->size; i++)
        ok = own->fds[i] < 0 || map_ring(heirs, i, pages, epoll, err);
    if (ok)
        return heirs;
    kp_heirs_close(heirs);
    return NULL;
}

void kp_heirs_close(struct kp_heirs *heirs)
{
    if (!heirs)
        return;
    kp_counter_set_close(&heirs->all);
    for (size_t i = 0; i < heirs->own.size; i++) {
        struct perf_event_mmap_page *ring = heirs->rings[i];
        if (ring)
            munmap(ring, ring->data_offset + ring->data_size);
    }
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&heirs->departures, entry));)
        free(entry->pointer);
    kp_map_free(&heirs->departures);
    free(heirs->rings);
    free(heirs->reported);
    free(heirs);
}

void kp_heirs_enable(struct kp_heirs *heirs, bool on)
{
    kp_counter_set_enable(&heirs->all, heirs->plan, on);
}

static void report(struct kp_heirs *heirs, struct kp_task task, struct kp_reading *readings,
                   struct kp_tally *tally)
{
    for (size_t i = 0; i < heirs->all.size; i++) {
        heirs->reported[i].value += readings[i].value;
        heirs->reported[i].enabled_ns += readings[i].enabled_ns;
        heirs->reported[i].running_ns += readings[i].running_ns;
    }
    kp_counter_set_retime(&heirs->all, readings);
    struct kp_count_origin origin = {.cpu = heirs->cpu, .pid = task.pid, .tid = task.tid};
    kp_tally_add(tally, &origin, readings, false);
}

static void note_exit(struct kp_heirs *heirs, size_t slot, const union record *record,
                      struct kp_tally *tally)
{
    struct kp_map_entry *entry = kp_map_put(&heirs->departures, record->read.tid);
    struct departure *departure = entry->pointer;
    if (!departure) {
        departure = kp_alloc(1, sizeof(*departure) + heirs->all.size * sizeof(struct kp_reading));
        departure->task = (struct kp_task){(pid_t)record->read.pid, (pid_t)record->read.tid};
        departure->awaited = heirs->open_count;
        entry->pointer = departure;
    }
    departure->readings[slot] = record->read.reading;
    if (--departure->awaited > 0)
        return;
    report(heirs, departure->task, departure->readings, tally);
    kp_map_remove(&heirs->departures, record->read.tid);
    free(departure);
}

static union record record_at(const struct perf_event_mmap_page *ring, uint64_t position)
{
    const char *data = (const char *)ring + ring->data_offset;
    size_t offset = position & (ring->data_size - 1);
    size_t before_end = KP_MIN(sizeof(union record), ring->data_size - offset);
    union record record;
    memcpy(&record, data + offset, before_end);
    memcpy((char *)&record + before_end, data, sizeof(record) - before_end);
    return record;
}

uint64_t kp_heirs_sweep(struct kp_heirs *heirs, struct kp_tally *tally)
{
    uint64_t lost = 0;
    for (size_t slot = 0; slot < heirs->all.size; slot++) {
        struct perf_event_mmap_page *ring = heirs->rings[slot];
        if (!ring)
            continue;
        uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t tail = ring->data_tail; tail < head;) {
            union record record = record_at(ring, tail);
            if (record.header.type == PERF_RECORD_READ)
                note_exit(heirs, slot, &record, tally);
            else if (record.header.type == PERF_RECORD_LOST)
                lost += record.lost.count;
            tail += KP_MAX(record.header.size, sizeof(record.header));
        }
        __atomic_store_n(&ring->data_tail, head, __ATOMIC_RELEASE);
    }
    return lost;
}

void kp_heirs_report_rest(struct kp_heirs *heirs, struct kp_task whose, struct kp_tally *tally)
{
    KP_AUTO_FREE struct kp_reading *rest = kp_alloc(heirs->all.size, sizeof(*rest));
    kp_counter_set_read(&heirs->all, heirs->plan, rest);
    for (size_t i = 0; i < heirs->all.size; i++) {
        rest[i] = kp_reading_since(heirs->all.totals[i], heirs->own.totals[i]);
        rest[i] = kp_reading_since(rest[i], heirs->reported[i]);
    }
    report(heirs, whose, rest, tally);
}
