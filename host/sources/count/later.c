#include "sources/count/later.h"

#include "base/map.h"
#include "base/sysfs.h"
#include "perf/ring_reader.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BIRTH_PAGES = 4, // a page holds the births and exits of 64 threads
    MAX_DESCRIPTORS = 16384,
    DESCRIPTOR_DIVISOR = 4, // of `ulimit -n`: the rest is for the host's other work
};

// The births on one CPU.
struct birth_ring {
    int cpu;
    int fd;
    struct perf_event_mmap_page *page;
};

// One thread on one CPU, or on any.
struct counted {
    struct kp_count_origin origin;
    struct kp_counter_set set;
    bool may_lead;   // no report of its process's first thread is to come
    bool has_exited; // and will make no report
};

struct kp_later {
    const struct kp_count_plan *plan;
    int epoll;
    bool by_cpu;
    bool reports_exits;
    size_t max_counted;
    KP_VEC(int) watchers;
    KP_VEC(struct birth_ring) rings;
    KP_VEC(struct counted) counted;
    struct kp_map roots; // by pid: whether its threads are counted already
    struct kp_map born;  // from tid to pid
    struct kp_map given; // by CPU + 1: the readings that were given and are yet to be taken off
    struct kp_reading *changes;
};

// A PERF_RECORD_FORK or PERF_RECORD_EXIT. No other record that is read here is longer.
struct fork_record {
    struct perf_event_header header;
    uint32_t pid, ppid, tid, ptid;
    uint64_t time_ns;
};

struct kp_later *kp_later_new(const struct kp_count_plan *plan, int epoll, bool by_cpu,
                              bool reports_exits)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t descriptors = KP_MIN(limit.rlim_cur / DESCRIPTOR_DIVISOR, (rlim_t)MAX_DESCRIPTORS);
    struct kp_later *later = KP_NEW(struct kp_later);
    later->plan = plan;
    later->epoll = epoll;
    later->by_cpu = by_cpu;
    later->reports_exits = reports_exits;
    later->max_counted = descriptors / (plan->slots.count + 1);
    later->changes = kp_alloc(plan->slots.count + 1, sizeof(struct kp_reading));
    return later;
}

void kp_later_free(struct kp_later *later)
{
    if (!later)
        return;
    KP_VEC_EACH (counted, &later->counted)
        kp_counter_set_close(&counted->set);
    KP_VEC_EACH (ring, &later->rings)
        munmap(ring->page, ring->page->data_offset + ring->page->data_size);
    KP_VEC_EACH (fd, &later->watchers)
        kp_fd_close(fd);
    KP_VEC_FREE(&later->counted);
    KP_VEC_FREE(&later->rings);
    KP_VEC_FREE(&later->watchers);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&later->given, entry));)
        free(entry->pointer);
    kp_map_free(&later->given);
    kp_map_free(&later->roots);
    kp_map_free(&later->born);
    free(later->changes);
    free(later);
}

// Sends an event's records to its CPU's ring, which the first event there makes.
static bool connect_ring(struct kp_later *later, int fd, int cpu)
{
    KP_VEC_EACH (ring, &later->rings) {
        if (ring->cpu == cpu)
            return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
    }
    size_t size = (BIRTH_PAGES + 1) * (size_t)getpagesize();
    void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return false;
    KP_VEC_PUSH(&later->rings, ((struct birth_ring){cpu, fd, page}));
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(later->epoll, EPOLL_CTL_ADD, fd, &wake) == 0;
}

bool kp_later_watch(struct kp_later *later, struct kp_task_id thread, bool counts_process,
                    struct kp_error *err)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
        .task = true,
        .inherit = true,
        .inherit_thread = !later->plan->target->children,
    };
    kp_map_put(&later->roots, (uint64_t)thread.pid)->number = counts_process;
    KP_CPUSET_EACH (cpu, &later->plan->cpus) {
        int fd = kp_perf_open(&attr, (struct kp_perf_site){thread.tid, cpu, -1}, -1);
        if (fd >= 0)
            KP_VEC_PUSH(&later->watchers, fd);
        // The thread may have gone, or the CPU.
        if ((fd < 0 || !connect_ring(later, fd, cpu)) && errno != ESRCH && errno != ENODEV)
            return kp_fail_errno(err, errno, "cannot listen for later threads");
    }
    return true;
}

static void note_record(struct kp_later *later, const struct fork_record *record)
{
    if (record->header.type == PERF_RECORD_FORK) {
        const struct kp_map_entry *root = kp_map_find(&later->roots, record->pid);
        if (!root || !root->number)
            kp_map_put(&later->born, record->tid)->number = record->pid;
    } else if (record->header.type == PERF_RECORD_EXIT && !later->reports_exits) {
        kp_map_remove(&later->born, record->tid);
        KP_VEC_EACH (counted, &later->counted)
            counted->has_exited |= counted->origin.tid == (pid_t)record->tid;
    }
}

void kp_later_sweep(struct kp_later *later)
{
    KP_VEC_EACH (ring, &later->rings) {
        struct fork_record scratch;
        struct kp_ring_reader reader = kp_ring_reader_begin(ring->page, &scratch, sizeof(scratch));
        for (const struct perf_event_header *record; (record = kp_ring_reader_next(&reader));)
            note_record(later, (const struct fork_record *)record);
        kp_ring_reader_end(&reader);
    }
}

// What cannot be opened is left to the inherited events. Returns whether to try it again.
static bool attach_thread(struct kp_map_entry *thread, void *context)
{
    struct kp_later *later = context;
    size_t sets = later->by_cpu ? later->rings.count : 1;
    if (later->counted.count + sets > later->max_counted)
        return true;
    for (size_t i = 0; i < sets; i++) {
        int cpu = later->by_cpu ? later->rings.items[i].cpu : -1;
        struct counted counted = {
            .origin = {.cpu = cpu, .pid = (pid_t)thread->number, .tid = (pid_t)thread->key},
            .may_lead = kp_map_find(&later->roots, thread->number) != NULL,
        };
        struct kp_perf_site site = {counted.origin.tid, cpu, -1};
        if (!kp_counter_set_open(&counted.set, later->plan, site, (struct kp_counter_options){0},
                                 &(struct kp_error){0}))
            break;
        // A member that joins a running group may not count until its thread is next scheduled.
        kp_counter_set_enable(&counted.set, later->plan, true);
        KP_VEC_PUSH(&later->counted, counted);
    }
    return false;
}

void kp_later_attach(struct kp_later *later)
{
    kp_map_filter(&later->born, attach_thread, later);
}

void kp_later_enable(struct kp_later *later, bool on)
{
    KP_VEC_EACH (counted, &later->counted)
        kp_counter_set_enable(&counted->set, later->plan, on);
}

static struct kp_reading *given_on(struct kp_later *later, int cpu)
{
    struct kp_map_entry *entry = kp_map_put(&later->given, (uint64_t)cpu + 1);
    if (!entry->pointer)
        entry->pointer = kp_alloc(later->plan->slots.count + 1, sizeof(struct kp_reading));
    return entry->pointer;
}

static void read_one(struct kp_later *later, struct counted *counted, struct kp_tally *tally)
{
    kp_counter_set_read(&counted->set, later->plan, later->changes);
    struct kp_reading *given = given_on(later, counted->origin.cpu);
    for (size_t i = 0; i < counted->set.size; i++)
        given[i] = kp_reading_sum(given[i], later->changes[i]);
    kp_counter_set_retime(&counted->set, later->changes);
    kp_tally_add(tally, &counted->origin, later->changes, false);
}

static void forget(struct kp_later *later, struct counted *counted)
{
    kp_counter_set_close(&counted->set);
    *counted = later->counted.items[--later->counted.count];
}

void kp_later_read(struct kp_later *later, struct kp_tally *tally)
{
    for (size_t i = later->counted.count; i > 0; i--) {
        struct counted *counted = &later->counted.items[i - 1];
        read_one(later, counted, tally);
        if (counted->has_exited)
            forget(later, counted);
    }
}

// A thread that calls exec outlives the others of its process, and takes the id of the first.
static struct counted *find_exited(struct kp_later *later, const struct kp_count_origin *origin)
{
    struct counted *same = NULL;
    struct counted *renamed = NULL;
    KP_VEC_EACH (counted, &later->counted) {
        if (counted->origin.cpu != origin->cpu || counted->origin.pid != origin->pid)
            continue;
        if (counted->origin.tid == origin->tid)
            same = counted;
        if (origin->tid == origin->pid) {
            renamed = counted->may_lead ? counted : renamed;
            counted->may_lead = true;
        }
    }
    return same ? same : renamed;
}

void kp_later_note_exit(struct kp_later *later, const struct kp_count_origin *origin,
                        struct kp_reading *readings, struct kp_tally *tally)
{
    kp_map_remove(&later->born, (uint64_t)origin->tid);
    struct counted *counted = find_exited(later, origin);
    if (!counted)
        return;
    read_one(later, counted, tally);
    struct kp_reading *given = given_on(later, origin->cpu);
    for (size_t i = 0; i < counted->set.size; i++) {
        readings[i] = kp_reading_since(readings[i], counted->set.totals[i]);
        given[i] = kp_reading_since(given[i], counted->set.totals[i]);
    }
    forget(later, counted);
}

void kp_later_deduct(struct kp_later *later, int cpu, struct kp_reading *readings)
{
    struct kp_reading *given = given_on(later, cpu);
    for (size_t i = 0; i <= later->plan->slots.count; i++) {
        struct kp_reading left = kp_reading_since(given[i], readings[i]);
        readings[i] = kp_reading_since(readings[i], given[i]);
        given[i] = left;
    }
}
