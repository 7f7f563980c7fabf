#include "symbol/jit/watch.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/sysfs.h"
#include "base/thread.h"
#include "symbol/jit/log.h"
#include "symbol/paths.h"
#include "symbol/spans.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_NS (10 * KP_NS_PER_MS)
// Most processes with generated code never write a map, so after a while they are asked less often.
#define IDLE_POLL_NS (250 * KP_NS_PER_MS)
#define EXPECTANT_NS KP_NS_PER_S

// File times and a process's start are both kept in coarse ticks.
#define TICK_NS (10 * KP_NS_PER_MS)

// A growth takes in all that follows within a span, which doubles after every so many growths. So
// the epochs last for years, and are never much longer than a 500th of the time so far.
#define GROWTHS_PER_ROUND 480
#define FIRST_SPAN_NS (KP_NS_PER_MS / 2)

#define TAIL_BYTES 128

struct growth {
    struct kp_time_span seen; // the map grew within it; those of two growths never overlap
    uint64_t earliest_ns;     // the code that it announces was loaded after this
    uint64_t size;            // of the map after it
};

struct kp_map_watch {
    const struct kp_file *process;
    pid_t pid;
    char *name;
    int fd;
    ino_t inode;
    bool is_succeeded, has_exited;
    uint64_t began_ns, seen_ns, seen_alive_ns;
    uint64_t size, tail_hash, rewrites;
    uint64_t modified_ns;
    KP_VEC(struct growth) growths;
    size_t first_growth; // of the map's present content
};

static struct {
    pthread_mutex_t lock; // guards the watches too
    pthread_cond_t added;
    KP_VEC(struct kp_map_watch *) all;
    bool is_running;
} watches = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, {0}, false};

// A map last written before the process began was left by an earlier one with its pid.
static bool is_own_map(const struct kp_map_watch *watch, const struct stat *status)
{
    uint64_t age_ns = kp_clock_ns(CLOCK_BOOTTIME) - watch->process->started_ns;
    return kp_timespec_ns(status->st_mtim) + TICK_NS >= kp_clock_ns(CLOCK_REALTIME) - age_ns;
}

// Turns to the file that has the map's name now, if that is another. One that is deleted is kept.
static void follow_name(struct kp_map_watch *watch)
{
    const struct kp_file *tmp = watch->process->parent;
    struct stat status;
    if (!tmp || fstatat(tmp->fd, watch->name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        (watch->fd >= 0 && status.st_ino == watch->inode) || !is_own_map(watch, &status))
        return;
    int fd = kp_path_open(tmp->fd, watch->name);
    if (fd < 0)
        return;
    kp_fd_close(&watch->fd);
    watch->fd = fd;
    watch->inode = status.st_ino;
}

// Of the last bytes before `size`.
static uint64_t hash_tail(int fd, uint64_t size)
{
    char tail[TAIL_BYTES];
    size_t wanted = KP_MIN(size, sizeof tail);
    ssize_t got = pread(fd, tail, wanted, (off_t)(size - wanted));
    return got > 0 ? kp_hash_bytes(tail, (size_t)got) : 0;
}

// A JIT that last flushed a whole buffer may have held the new entries back since then.
static uint64_t earliest_load(const struct kp_map_watch *watch)
{
    if (watch->size == 0)
        return 0;
    return kp_jit_map_may_be_buffered(watch->size)
               ? watch->growths.items[watch->growths.count - 1].seen.from_ns
               : watch->seen_ns;
}

static void add_growth(struct kp_map_watch *watch, uint64_t size, uint64_t now_ns)
{
    size_t count = watch->growths.count;
    struct growth *last = count ? &watch->growths.items[count - 1] : NULL;
    uint64_t earliest_ns = earliest_load(watch);
    if (last && (now_ns <= last->seen.to_ns || 2 * count + 2 >= KP_MAX_MAP_EPOCHS)) {
        last->earliest_ns = KP_MIN(last->earliest_ns, earliest_ns);
        last->seen.to_ns = KP_MAX(last->seen.to_ns, now_ns);
        last->size = size;
        return;
    }
    struct kp_time_span seen = {KP_MAX(watch->seen_ns, last ? last->seen.to_ns : 0),
                                now_ns + (FIRST_SPAN_NS << count / GROWTHS_PER_ROUND)};
    KP_VEC_PUSH(&watch->growths, (struct growth){seen, earliest_ns, size});
}

static void look(struct kp_map_watch *watch)
{
    uint64_t began_ns = kp_now_ns();
    if (!watch->is_succeeded)
        follow_name(watch);
    struct stat status;
    if (watch->fd >= 0 && fstat(watch->fd, &status) == 0 &&
        ((uint64_t)status.st_size != watch->size ||
         kp_timespec_ns(status.st_mtim) != watch->modified_ns)) {
        uint64_t size = (uint64_t)status.st_size;
        bool is_rewritten =
            size < watch->size || hash_tail(watch->fd, watch->size) != watch->tail_hash;
        if (is_rewritten)
            watch->size = 0;
        if (is_rewritten || size > watch->size)
            add_growth(watch, size, kp_now_ns());
        if (is_rewritten) {
            watch->first_growth = watch->growths.count - 1;
            watch->rewrites++;
        }
        watch->size = size;
        watch->modified_ns = kp_timespec_ns(status.st_mtim);
        watch->tail_hash = hash_tail(watch->fd, size);
    }
    watch->seen_ns = began_ns;
}

// Returns when to poll it next, or UINT64_MAX.
static uint64_t poll_one(struct kp_map_watch *watch, uint64_t now_ns)
{
    if (now_ns - watch->seen_alive_ns > KP_NS_PER_S && !watch->has_exited) {
        KP_AUTO_FREE char *path = kp_format("/proc/%d", watch->pid);
        watch->has_exited = access(path, F_OK) != 0;
        watch->seen_alive_ns = now_ns;
    }
    if (watch->has_exited)
        return UINT64_MAX;
    uint64_t period_ns =
        watch->fd >= 0 || now_ns - watch->began_ns < EXPECTANT_NS ? POLL_NS : IDLE_POLL_NS;
    // Times are rounded, so that all watches share their wake-ups.
    if (now_ns / period_ns > watch->seen_ns / period_ns)
        look(watch);
    return (now_ns / period_ns + 1) * period_ns;
}

static void *poll_all(void *unused)
{
    pthread_setname_np(pthread_self(), "kperf-jit-maps");
    pthread_mutex_lock(&watches.lock);
    for (;;) {
        uint64_t now_ns = kp_now_ns(), due_ns = UINT64_MAX;
        KP_VEC_EACH (watch, &watches.all) {
            uint64_t next_ns = poll_one(*watch, now_ns);
            due_ns = KP_MIN(due_ns, next_ns);
        }
        // The wait goes by the clock of our time namespace.
        struct timespec due = kp_ns_timespec(due_ns + (uint64_t)kp_clock_own_offset_ns);
        if (due_ns == UINT64_MAX)
            pthread_cond_wait(&watches.added, &watches.lock);
        else
            pthread_cond_clockwait(&watches.added, &watches.lock, CLOCK_MONOTONIC, &due);
    }
    return unused;
}

static void end_watch(struct kp_map_watch *watch)
{
    pthread_mutex_lock(&watches.lock);
    size_t index = 0;
    while (watches.all.items[index] != watch)
        index++;
    watches.all.items[index] = watches.all.items[--watches.all.count];
    pthread_mutex_unlock(&watches.lock);
    kp_fd_close(&watch->fd);
    KP_VEC_FREE(&watch->growths);
    free(watch->name);
    free(watch);
}

void kp_map_watch_start(struct kp_file *process, pid_t pid)
{
    struct kp_map_watch *watch = process->watch = KP_NEW(struct kp_map_watch);
    process->end_watch = end_watch;
    uint64_t now_ns = kp_now_ns();
    *watch = (struct kp_map_watch){.process = process,
                                   .pid = pid,
                                   .name = kp_format("perf-%d.map", process->inner_pid),
                                   .fd = -1,
                                   .began_ns = now_ns,
                                   .seen_alive_ns = now_ns};
    look(watch);
    pthread_mutex_lock(&watches.lock);
    KP_VEC_PUSH(&watches.all, watch);
    // Without the thread, a map is looked at only when it is asked about, and more names are in
    // doubt.
    pthread_t thread;
    if (!watches.is_running && kp_thread_start(&thread, poll_all, NULL) == 0)
        watches.is_running = pthread_detach(thread) == 0;
    pthread_cond_signal(&watches.added);
    pthread_mutex_unlock(&watches.lock);
}

void kp_map_watch_give_way(struct kp_map_watch *watch)
{
    pthread_mutex_lock(&watches.lock);
    watch->is_succeeded = watch->has_exited = true;
    struct stat status;
    if (watch->fd >= 0 && fstat(watch->fd, &status) == 0 && status.st_nlink > 0)
        kp_fd_close(&watch->fd);
    pthread_mutex_unlock(&watches.lock);
}

int kp_map_watch_open(struct kp_map_watch *watch, uint64_t *rewrites)
{
    pthread_mutex_lock(&watches.lock);
    look(watch);
    *rewrites = watch->rewrites;
    int fd = watch->fd >= 0 ? fcntl(watch->fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&watches.lock);
    return fd;
}

struct kp_time_span kp_map_watch_loaded(struct kp_map_watch *watch, uint64_t offset)
{
    pthread_mutex_lock(&watches.lock);
    if (offset >= watch->size)
        look(watch);
    size_t low = watch->first_growth;
    for (size_t high = watch->growths.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (watch->growths.items[middle].size > offset)
            high = middle;
        else
            low = middle + 1;
    }
    struct kp_time_span span = {0, UINT64_MAX};
    if (low < watch->growths.count)
        span = (struct kp_time_span){watch->growths.items[low].earliest_ns,
                                     watch->growths.items[low].seen.to_ns};
    pthread_mutex_unlock(&watches.lock);
    return span;
}

uint32_t kp_map_watch_epoch(struct kp_map_watch *watch, uint64_t time_ns)
{
    pthread_mutex_lock(&watches.lock);
    if (time_ns > watch->seen_ns)
        look(watch);
    size_t begun = KP_VEC_COUNT_UP_TO(&watch->growths, time_ns - 1);
    bool is_within = begun > 0 && time_ns <= watch->growths.items[begun - 1].seen.to_ns;
    pthread_mutex_unlock(&watches.lock);
    return (uint32_t)(2 * begun - is_within);
}

struct kp_time_span kp_map_watch_span(struct kp_map_watch *watch, uint32_t epoch)
{
    pthread_mutex_lock(&watches.lock);
    const struct growth *growths = watch->growths.items;
    size_t next = epoch / 2;
    struct kp_time_span span = {next > 0 ? growths[next - 1].seen.to_ns : 0,
                                next < watch->growths.count ? growths[next].seen.from_ns
                                                            : watch->seen_ns};
    if (epoch % 2)
        span = growths[next].seen;
    pthread_mutex_unlock(&watches.lock);
    return span;
}
