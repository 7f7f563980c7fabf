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

// One thread on one CPU.
struct counted {
    struct kp_count_origin origin;
    struct kp_counter_set set;
    bool may_lead; // no report of its process's first thread is to come
};

struct kp_later {
    const struct kp_count_plan *plan;
    int epoll;
    size_t max_counted;
    KP_VEC(int) watchers;
    KP_VEC(struct birth_ring) rings;
    KP_VEC(struct counted) counted;
    struct kp_map roots; // by pid: whether its threads are counted already
    struct kp_map born;  // from tid to pid
    struct kp_reading *changes;
};

// A PERF_RECORD_FORK. No other record that is read here is longer.
struct fork_record {
    struct perf_event_header header;
    uint32_t pid, ppid, tid, ptid;
    uint64_t time_ns;
};

struct kp_later *kp_later_new(const struct kp_count_plan *plan, int epoll)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    size_t descriptors = KP_MIN(limit.rlim_cur / DESCRIPTOR_DIVISOR, (rlim_t)MAX_DESCRIPTORS);
    struct kp_later *later = KP_NEW(struct kp_later);
    later->plan = plan;
    later->epoll = epoll;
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

bool kp_later_watch(struct kp_later *later, struct kp_perf_site site, pid_t pid,
                    bool counts_process, struct kp_error *err)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = true,
        .task = true,
        .inherit = true,
        .inherit_thread = !later->plan->target->children,
    };
    kp_map_put(&later->roots, (uint64_t)pid)->number = counts_process;
    int fd = kp_perf_open(&attr, site, -1);
    if (fd >= 0)
        KP_VEC_PUSH(&later->watchers, fd);
    return (fd >= 0 && connect_ring(later, fd, site.cpu)) ||
           kp_fail_errno(err, errno == ENODEV ? ESRCH : errno, "cannot listen for later threads");
}

void kp_later_sweep(struct kp_later *later)
{
    KP_VEC_EACH (ring, &later->rings) {
        struct fork_record scratch;
        struct kp_ring_reader reader = kp_ring_reader_begin(ring->page, &scratch, sizeof(scratch));
        for (const struct perf_event_header *record; (record = kp_ring_reader_next(&reader));) {
            if (record->type != PERF_RECORD_FORK)
                continue;
            const struct fork_record *birth = (const struct fork_record *)record;
            const struct kp_map_entry *root = kp_map_find(&later->roots, birth->pid);
            if (!root || !root->number)
                kp_map_put(&later->born, birth->tid)->number = birth->pid;
        }
        kp_ring_reader_end(&reader);
    }
}

// What cannot be opened is left to the thread's report at exit. Returns whether to try it again.
static bool attach_thread(struct kp_map_entry *thread, void *context)
{
    struct kp_later *later = context;
    if (later->counted.count + later->rings.count > later->max_counted)
        return true;
    KP_VEC_EACH (ring, &later->rings) {
        struct counted counted = {
            .origin = {.cpu = ring->cpu, .pid = (pid_t)thread->number, .tid = (pid_t)thread->key},
            .may_lead = kp_map_find(&later->roots, thread->number) != NULL,
        };
        struct kp_perf_site site = {counted.origin.tid, ring->cpu, -1};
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

static void read_one(struct kp_later *later, struct counted *counted, struct kp_tally *tally)
{
    kp_counter_set_read(&counted->set, later->plan, later->changes);
    kp_counter_set_retime(&counted->set, later->changes);
    kp_tally_add(tally, &counted->origin, later->changes, false);
}

void kp_later_read(struct kp_later *later, struct kp_tally *tally)
{
    KP_VEC_EACH (counted, &later->counted)
        read_one(later, counted, tally);
}

// Takes as much of a set's totals off `readings` as they have, and leaves the rest in the set.
static void deduct(struct kp_counter_set *set, struct kp_reading *readings)
{
    for (size_t i = 0; i < set->size; i++) {
        struct kp_reading given = set->totals[i];
        set->totals[i] = kp_reading_since(given, readings[i]);
        readings[i] = kp_reading_since(readings[i], given);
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
    deduct(&counted->set, readings);
    kp_counter_set_close(&counted->set);
    *counted = later->counted.items[--later->counted.count];
}

void kp_later_deduct(struct kp_later *later, int cpu, struct kp_reading *readings)
{
    KP_VEC_EACH (counted, &later->counted) {
        if (counted->origin.cpu == cpu)
            deduct(&counted->set, readings);
    }
}
