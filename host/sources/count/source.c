#include "sources/count/source.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "collect/collector.h"
#include "sources/count/table.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/timerfd.h>
#include <unistd.h>

// What reads the counters. It is the collector thread's while there is a feed; a source without
// intervals or sweeps needs none, and starts no thread.
struct meter {
    KP_VEC(struct kp_count_backend *) backends;
    struct kp_tally *tally;
    int timer;
    bool running;
    uint64_t since_ns;  // when the tally's rows begin
    uint64_t read_ns;   // up to when they go
    uint64_t active_ns; // how much of that was not paused
    struct kp_chunks cut;
    _Atomic uint64_t lost;
    _Atomic bool merged;
    _Atomic uint64_t skipped; // ticks that made no rows of their own
    _Atomic uint64_t idle_ns; // of the intervals in which no task ran
};

struct source {
    struct kp_source base;
    struct kp_count_plan *plan;
    struct meter meter;
    struct kp_feed feed;
    bool fed;
    bool stopped;
    struct kp_thread_name_finder *finder;
    struct kp_cgroup_names cgroups;
    struct kp_chunks queue;
    uint64_t rows;
    uint64_t unscheduled; // rows in which an event never got a turn
    uint64_t multiplexed; // rows with an estimate
    uint64_t uncertain;
};

static struct source *unwrap(struct kp_source *base)
{
    return KP_CONTAINER(base, struct source, base);
}

static void on_meter(struct source *source, void (*function)(void *source))
{
    if (source->fed)
        kp_collector_call(function, source);
    else
        function(source);
}

static void note_losses(struct meter *meter)
{
    uint64_t lost = 0;
    KP_VEC_EACH (backend, &meter->backends) {
        lost += (*backend)->lost;
        meter->merged = meter->merged || (*backend)->merged;
    }
    meter->lost = lost;
}

static void advance_clock(struct meter *meter)
{
    uint64_t now_ns = kp_now_ns();
    if (meter->running)
        meter->active_ns += now_ns - meter->read_ns;
    else if (meter->active_ns == 0)
        meter->since_ns = now_ns;
    meter->read_ns = now_ns;
}

static void read_counters(void *context)
{
    struct source *source = context;
    struct meter *meter = &source->meter;
    advance_clock(meter);
    kp_tally_drop_levels(meter->tally);
    // There is a row even if no thread is left, or the script does all the counting itself.
    if (source->plan->per == 0) {
        KP_AUTO_FREE struct kp_reading *none =
            kp_alloc(source->plan->slots.count + 1, sizeof(*none));
        kp_tally_add(meter->tally, &KP_COUNT_ANYWHERE, none, false);
    }
    KP_VEC_EACH (backend, &meter->backends)
        (*backend)->ops->read(*backend, meter->tally);
    note_losses(meter);
}

static void copy_rows(void *context)
{
    struct meter *meter = &((struct source *)context)->meter;
    kp_chunks_push(&meter->cut, kp_tally_rows(meter->tally, meter->since_ns, meter->active_ns));
}

static void cut_rows(void *context)
{
    struct meter *meter = &((struct source *)context)->meter;
    copy_rows(context);
    if (meter->cut.last->size == 0)
        meter->idle_ns += meter->active_ns;
    kp_tally_clear(meter->tally);
    meter->since_ns = meter->read_ns;
    meter->active_ns = 0;
}

// Ticks fall on multiples of the interval from now, however late each is served.
static void set_timer(struct source *source)
{
    struct meter *meter = &source->meter;
    uint64_t every_ns = source->plan->every_ns;
    if (meter->timer >= 0)
        kp_timer_set(meter->timer, meter->running ? meter->read_ns + every_ns : 0, every_ns);
}

static void toggle(void *context)
{
    struct source *source = context;
    struct meter *meter = &source->meter;
    bool on = !meter->running;
    if (on)
        advance_clock(meter);
    KP_VEC_EACH (backend, &meter->backends)
        (*backend)->ops->enable(*backend, on);
    if (!on)
        read_counters(source);
    if (!on && source->plan->every_ns && !source->stopped)
        cut_rows(source);
    meter->running = on;
    set_timer(source);
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    (void)now_ns;
    struct source *source = KP_CONTAINER(feed, struct source, feed);
    struct meter *meter = &source->meter;
    uint64_t ticks = 0;
    if (meter->timer >= 0 && read(meter->timer, &ticks, sizeof(ticks)) > 0 && room > 0) {
        read_counters(source);
        cut_rows(source);
        ticks--;
    } else {
        KP_VEC_EACH (backend, &meter->backends) {
            if ((*backend)->sweeps)
                (*backend)->ops->sweep(*backend, meter->tally);
        }
        note_losses(meter);
    }
    meter->skipped += ticks;
    if (source->plan->every_ns)
        kp_chunks_move(out, &meter->cut);
}

static void name_rows(struct source *source, struct kp_chunk *chunk, bool peeked)
{
    if (source->finder)
        source->finder->name(source->finder, chunk, peeked);
    if (source->plan->per & KP_PER_CGROUP)
        kp_cgroup_names_learn(&source->cgroups, source->plan, chunk);
}

static void enqueue(struct source *source, struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));) {
        name_rows(source, chunk, false);
        for (struct kp_count_row *row = NULL;
             (row = kp_count_row_next(chunk, source->plan, row));) {
            source->rows++;
            source->unscheduled += row->coverage == 0;
            source->multiplexed += row->coverage < 1;
        }
        kp_chunks_push(&source->queue, chunk);
    }
}

static void pump(struct kp_source *base)
{
    struct source *source = unwrap(base);
    struct kp_chunks chunks = {0};
    if (source->fed)
        kp_collector_take(&source->feed, &chunks);
    enqueue(source, &chunks);
}

static void catch_up(struct kp_source *base, uint64_t lag_ns)
{
    (void)lag_ns;
    struct source *source = unwrap(base);
    if (!source->plan->every_ns)
        on_meter(source, read_counters);
    if (source->fed)
        kp_collector_sync(&source->feed);
    pump(base);
}

static struct kp_table *read_rows(struct kp_source *base, bool take)
{
    struct source *source = unwrap(base);
    // Without intervals only this thread's calls touch `cut`.
    bool on_demand = !source->plan->every_ns && !source->stopped;
    if (on_demand)
        on_meter(source, take ? cut_rows : copy_rows);
    if (on_demand && take)
        enqueue(source, &source->meter.cut);
    else if (on_demand)
        name_rows(source, source->meter.cut.first, true);

    struct kp_chunks *chunks = on_demand && !take ? &source->meter.cut : &source->queue;
    struct kp_table *table = kp_count_table(source->plan, chunks->first, &source->cgroups);
    if (take || on_demand)
        kp_chunks_free(chunks);
    if (take)
        kp_cgroup_names_free(&source->cgroups);
    return table;
}

static bool enable(struct kp_source *base, bool on, struct kp_error *err)
{
    (void)err;
    struct source *source = unwrap(base);
    if (on != source->meter.running)
        on_meter(source, toggle);
    return true;
}

static void release_kernel(struct source *source)
{
    kp_collector_remove(&source->feed);
    source->fed = false;
    KP_VEC_EACH (backend, &source->meter.backends)
        (*backend)->ops->free(*backend);
    KP_VEC_FREE(&source->meter.backends);
    kp_fd_close(&source->meter.timer);
    if (source->finder)
        source->finder->free(source->finder);
    source->finder = NULL;
}

static void halt(void *context)
{
    struct source *source = context;
    source->stopped = true;
    if (source->meter.running)
        toggle(source);
    else
        read_counters(source);
}

static void stop(struct kp_source *base)
{
    struct source *source = unwrap(base);
    struct meter *meter = &source->meter;
    on_meter(source, halt);
    if (source->fed)
        kp_collector_sync(&source->feed);
    pump(base);
    kp_collector_remove(&source->feed);

    KP_VEC_EACH (backend, &meter->backends) {
        if ((*backend)->ops->finish)
            (*backend)->ops->finish(*backend, meter->tally);
    }
    note_losses(meter);
    if (meter->active_ns > 0 || !source->plan->every_ns || source->plan->per & KP_PER_ANY_TASK)
        cut_rows(source);
    enqueue(source, &meter->cut);
    release_kernel(source);
}

static void stats(struct kp_source *base, kp_stat_visitor *visit, void *context)
{
    const struct source *source = unwrap(base);
    visit("rows", (double)source->rows, context);
    visit("lost", (double)source->meter.lost, context);
    visit("skipped", (double)source->meter.skipped, context);
    visit("multiplexed", (double)source->multiplexed, context);
    visit("unscheduled", (double)source->unscheduled, context);
    visit("uncertain", (double)source->uncertain, context);
    visit("merged", source->meter.merged, context);
    if (source->plan->every_ns && source->plan->per & KP_PER_ANY_TASK)
        visit("idle", (double)source->meter.idle_ns, context);
}

static void free_source(struct kp_source *base)
{
    struct source *source = unwrap(base);
    release_kernel(source);
    kp_chunks_free(&source->meter.cut);
    kp_chunks_free(&source->queue);
    kp_cgroup_names_free(&source->cgroups);
    kp_tally_free(source->meter.tally);
    kp_count_plan_free(source->plan);
    free(source);
}

static bool add_uncore(struct source *source, struct kp_error *err)
{
    for (size_t i = 0; i < source->plan->slots.count; i++) {
        if (kp_count_slot_is_uncore(source->plan, i)) {
            struct kp_count_backend *backend = kp_count_uncore_open(source->plan, err);
            if (backend)
                KP_VEC_PUSH(&source->meter.backends, backend);
            return backend;
        }
    }
    return true;
}

static bool add_feed(struct source *source, const struct kp_count_backend *backend,
                     struct kp_error *err)
{
    int fds[2] = {-1, -1};
    size_t count = 0;
    if (source->plan->every_ns) {
        source->meter.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        if (source->meter.timer < 0)
            return kp_fail_errno(err, errno, "cannot make a timer");
        fds[count++] = source->meter.timer;
    }
    if (backend && backend->sweep_fd >= 0)
        fds[count++] = backend->sweep_fd;
    if (count == 0 && !source->finder && !(backend && backend->sweeps))
        return true;
    source->feed =
        (struct kp_feed){.drain = drain, .memory = source->plan->memory, .batch_bytes = SIZE_MAX};
    source->base.feed = &source->feed;
    source->fed = kp_collector_add(&source->feed, fds, count, err);
    return source->fed;
}

struct kp_source *kp_count_source_open(struct kp_count_plan *plan, struct kp_count_backend *backend,
                                       struct kp_thread_name_finder *finder, struct kp_error *err)
{
    static const struct kp_source_ops OPS = {pump, catch_up, read_rows,  enable,
                                             stop, stats,    free_source};
    struct source *source = KP_NEW(struct source);
    source->base.ops = &OPS;
    source->plan = plan;
    source->finder = finder;
    source->meter.timer = -1;
    source->meter.tally = kp_tally_new(plan);
    if (backend) {
        KP_VEC_PUSH(&source->meter.backends, backend);
        source->uncertain = backend->uncertain;
    }
    if (!add_uncore(source, err) || !add_feed(source, backend, err)) {
        free_source(&source->base);
        return NULL;
    }
    kp_count_plan_end_trials(plan);
    enable(&source->base, !plan->paused && !plan->target->held, err);
    return &source->base;
}
