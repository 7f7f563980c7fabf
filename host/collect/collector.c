#include "collect/collector.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "base/thread.h"
#include "base/workers.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    // Even a quiet feed is drained this often, so that its watermark moves.
    SWEEP_MS = 250,
    // Beside a counter that is read every 10 ms, a rest never needs a wake-up of its own.
    REST_MS = 15,
    // Where allowed: a target that keeps every CPU busy must not starve the copying.
    NICENESS = -10,
    // Once one part in so many of a feed's memory is waiting, the loop thread has fallen behind.
    BACKLOG_PART = 16,
};

// A trigger learns of a moment somewhat later, and then asks for the history before that moment.
#define KEEP_SLACK_NS KP_NS_PER_S

struct command {
    void (*function)(void *context);
    void *context;
};

static struct {
    int epoll;
    int wake_collector;
    int wake_loop;
    struct command *_Atomic command; // the loop thread waits for it, so there is at most one
    sem_t command_done;
    pthread_mutex_t queues;         // guards each feed's queue and watermark
    KP_VEC(struct kp_feed *) feeds; // the collector thread's
} collector = {
    .epoll = -1,
    .wake_collector = -1,
    .wake_loop = -1,
    .queues = PTHREAD_MUTEX_INITIALIZER,
};

static void drop_oldest(struct kp_feed *feed, uint64_t now_ns, struct kp_chunks *dropped)
{
    while (feed->queue.first) {
        uint64_t age_ns = now_ns - feed->queue.first->to_ns;
        if (feed->queue.bytes <= feed->memory && age_ns <= feed->keep_ns + KEEP_SLACK_NS)
            break;
        if (age_ns < feed->keep_ns)
            feed->short_by_ns = KP_MAX(feed->short_by_ns, feed->keep_ns - age_ns);
        kp_chunks_push(dropped, kp_chunks_pop(&feed->queue));
    }
}

// An empty mask would not do: perf wakes its waiters without saying for what. Should a descriptor
// fail to be added again, the sweeps still drain its feed.
static void watch(struct kp_feed *feed, bool on)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = feed};
    KP_VEC_EACH (fd, &feed->fds)
        epoll_ctl(collector.epoll, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, *fd, &event);
}

// Ends the rests that are over. Returns how long the collector may sleep, in milliseconds.
static int end_rests(void)
{
    uint64_t now_ns = kp_now_ns();
    int timeout_ms = collector.feeds.count ? SWEEP_MS : -1;
    KP_VEC_EACH (each, &collector.feeds) {
        struct kp_feed *feed = *each;
        if (feed->rests_until_ns && (!feed->rests || now_ns >= feed->rests_until_ns)) {
            watch(feed, true);
            feed->rests = false;
            feed->rests_until_ns = 0;
        }
        if (feed->rests_until_ns)
            timeout_ms =
                KP_MIN(timeout_ms, (int)((feed->rests_until_ns - now_ns - 1) / KP_NS_PER_MS) + 1);
    }
    return timeout_ms;
}

// Returns whether the loop thread should be woken for the new records.
static bool drain(struct kp_feed *feed, uint64_t now_ns)
{
    pthread_mutex_lock(&collector.queues);
    size_t waiting = feed->keep_ns ? 0 : feed->backlog.bytes + feed->queue.bytes;
    size_t room = feed->memory - KP_MIN(waiting, feed->memory);
    pthread_mutex_unlock(&collector.queues);

    struct kp_chunks chunks = {0};
    feed->due = feed->hurries = false;
    feed->drain(feed, now_ns, room, &chunks);
    if (feed->rests) {
        if (!feed->rests_until_ns)
            watch(feed, false);
        feed->rests_until_ns = now_ns + REST_MS * KP_NS_PER_MS;
    }
    bool any = chunks.first;
    for (struct kp_chunk *chunk = chunks.first; chunk; chunk = chunk->next) {
        chunk->from_ns = feed->watermark_ns;
        chunk->to_ns = now_ns;
        feed->compresses |= chunk->has_dumps && !feed->keep_ns;
    }

    pthread_mutex_lock(&collector.queues);
    kp_chunks_move(&feed->queue, &chunks);
    feed->watermark_ns = feed->complete_ns ? feed->complete_ns : now_ns;
    bool enough =
        feed->backlog.first || feed->queue.bytes >= KP_MIN(feed->batch_bytes, feed->memory / 4);
    if (feed->keep_ns)
        drop_oldest(feed, now_ns, &chunks);
    pthread_mutex_unlock(&collector.queues);
    kp_chunks_free(&chunks);
    return feed->hurries || (any && (enough || feed->urgent) && !feed->keep_ns);
}

static void drain_due_feeds(bool all)
{
    uint64_t now_ns = kp_now_ns();
    bool any = false;
    KP_VEC_EACH (feed, &collector.feeds) {
        if ((*feed)->leads)
            any |= drain(*feed, now_ns);
    }
    KP_VEC_EACH (feed, &collector.feeds) {
        if (!(*feed)->leads && (all || (*feed)->due))
            any |= drain(*feed, now_ns);
    }
    if (any || all)
        eventfd_write(collector.wake_loop, 1);
}

// A thread's dumps differ mostly in their innermost frames, so compression lets a feed outlast a
// stall of the loop thread that is many times as long. It takes a chunk at a time, since the rings
// come first. Returns whether there may be more to do.
static bool compress_backlogs(void)
{
    bool any = false;
    pthread_mutex_lock(&collector.queues);
    KP_VEC_EACH (each, &collector.feeds) {
        struct kp_feed *feed = *each;
        if (!feed->compresses || feed->queue.bytes <= feed->memory / BACKLOG_PART)
            continue;
        kp_chunks_push(&feed->backlog, kp_chunk_compress(kp_chunks_pop(&feed->queue)));
        any = true;
    }
    pthread_mutex_unlock(&collector.queues);
    return any;
}

static void *collect(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "kperf-collector");
    if (getpriority(PRIO_PROCESS, (id_t)gettid()) == 0)
        setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);

    uint64_t swept_ns = kp_now_ns();
    for (;;) {
        struct epoll_event events[64];
        bool is_busy = compress_backlogs();
        int timeout_ms = end_rests();
        int count = epoll_wait(collector.epoll, events, KP_COUNT(events), is_busy ? 0 : timeout_ms);
        bool any_due = false;
        for (int i = 0; i < count; i++) {
            struct kp_feed *feed = events[i].data.ptr;
            if (feed)
                any_due = feed->due = true;
            else
                eventfd_read(collector.wake_collector, &(eventfd_t){0});
        }
        bool sweep = kp_now_ns() - swept_ns >= SWEEP_MS * KP_NS_PER_MS;
        if (sweep)
            swept_ns = kp_now_ns();
        if (sweep || any_due)
            drain_due_feeds(sweep);

        // Last, since a command may remove a feed that `events` points to.
        const struct command *command = atomic_exchange(&collector.command, NULL);
        if (command) {
            command->function(command->context);
            sem_post(&collector.command_done);
        }
    }
    return NULL;
}

// Returns 0 or an errno.
static int start_thread(void)
{
    collector.epoll = epoll_create1(EPOLL_CLOEXEC);
    collector.wake_collector = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    collector.wake_loop = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (collector.epoll < 0 || collector.wake_collector < 0 || collector.wake_loop < 0 ||
        epoll_ctl(collector.epoll, EPOLL_CTL_ADD, collector.wake_collector,
                  &(struct epoll_event){.events = EPOLLIN}) != 0)
        return errno;
    sem_init(&collector.command_done, 0, 0);

    pthread_t thread;
    int errnum = kp_thread_start(&thread, collect, NULL);
    return errnum ? errnum : pthread_detach(thread);
}

static bool ensure_started(struct kp_error *err)
{
    int errnum = collector.epoll < 0 ? start_thread() : 0;
    if (errnum == 0)
        return true;
    kp_fd_close(&collector.epoll);
    kp_fd_close(&collector.wake_collector);
    kp_fd_close(&collector.wake_loop);
    kp_fail_errno(err, errnum, "cannot start the collector thread");
    if (errnum == EAGAIN)
        kp_error_advise(err,
                        "raise the limit on memory or on threads: `ulimit -v`, `ulimit -u`, or "
                        "the cgroup's pids.max");
    return false;
}

void kp_collector_call(void (*function)(void *context), void *context)
{
    struct command command = {function, context};
    collector.command = &command;
    eventfd_write(collector.wake_collector, 1);
    TEMP_FAILURE_RETRY(sem_wait(&collector.command_done));
}

static void enlist(void *feed)
{
    KP_VEC_PUSH(&collector.feeds, feed);
}

static void discharge(void *context)
{
    struct kp_feed *feed = context;
    watch(feed, false);
    size_t index = 0;
    while (collector.feeds.items[index] != feed)
        index++;
    KP_VEC_SPLICE(&collector.feeds, index, 1, 0);
}

bool kp_collector_add(struct kp_feed *feed, const int *fds, size_t fd_count, struct kp_error *err)
{
    if (!ensure_started(err))
        return false;
    KP_VEC_RESERVE(&feed->fds, fd_count);
    kp_collector_call(enlist, feed);
    if (!feed->leads)
        kp_workers_hold();
    for (size_t i = 0; i < fd_count; i++) {
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = feed};
        if (epoll_ctl(collector.epoll, EPOLL_CTL_ADD, fds[i], &event) != 0) {
            kp_fail_errno(err, errno, "cannot watch a buffer");
            kp_collector_remove(feed);
            return false;
        }
        KP_VEC_PUSH(&feed->fds, fds[i]);
    }
    return true;
}

void kp_collector_remove(struct kp_feed *feed)
{
    if (!feed->fds.items)
        return;
    kp_collector_call(discharge, feed);
    if (!feed->leads)
        kp_workers_release();
    KP_VEC_FREE(&feed->fds);
    kp_chunks_free(&feed->backlog);
    kp_chunks_free(&feed->queue);
}

static void drain_now(void *feed)
{
    ((struct kp_feed *)feed)->due = true;
    drain_due_feeds(false);
}

void kp_collector_sync(struct kp_feed *feed)
{
    kp_collector_call(drain_now, feed);
}

uint64_t kp_collector_take(struct kp_feed *feed, struct kp_chunks *into)
{
    pthread_mutex_lock(&collector.queues);
    kp_chunks_move(into, &feed->backlog);
    kp_chunks_move(into, &feed->queue);
    uint64_t watermark_ns = feed->watermark_ns;
    pthread_mutex_unlock(&collector.queues);
    return watermark_ns;
}

uint64_t kp_collector_oldest(const struct kp_feed *feed)
{
    pthread_mutex_lock(&collector.queues);
    uint64_t arrived_ns = feed->queue.first ? feed->queue.first->from_ns : feed->watermark_ns;
    pthread_mutex_unlock(&collector.queues);
    return arrived_ns;
}

uint64_t kp_collector_short_by(const struct kp_feed *feed)
{
    pthread_mutex_lock(&collector.queues);
    uint64_t short_by_ns = feed->short_by_ns;
    pthread_mutex_unlock(&collector.queues);
    return short_by_ns;
}

int kp_collector_fd(void)
{
    return collector.wake_loop;
}

void kp_collector_acknowledge(void)
{
    eventfd_read(collector.wake_loop, &(eventfd_t){0});
}
