#include "resolve/sideband.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/map.h"
#include "collect/collector.h"
#include "collect/merge.h"
#include "perf/fanout.h"
#include "perf/open.h"
#include "perf/parse.h"
#include "resolve/heaps.h"
#include "resolve/members.h"
#include "runtime/processes.h"
#include "symbol/loader/opener.h"

enum {
    RING_BYTES = 256 << 10,
    // Without privilege, all of a user's rings on one CPU may have to fit into 516 KiB.
    MODEST_RING_BYTES = 64 << 10,
    LEAST_RING_BYTES = 16 << 10,
    MOST_NEWCOMERS = 1024,
};

#define FORGET_EVERY_NS (500 * KP_NS_PER_MS)

// A target that has just started a process or mapped code is likely to map more, and its files are
// then caught at once. Otherwise the records of the rest of the machine are read in batches.
#define ALERT_NS KP_NS_PER_S

static const struct perf_event_attr LAYOUT = {
    .type = PERF_TYPE_SOFTWARE,
    .config = PERF_COUNT_SW_DUMMY,
    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
    .sample_id_all = true,
    .exclude_kernel = true,
    .exclude_hv = true,
};

// What runs on the collector thread: it passes on the target's records, and catches their files.
struct sideband_reader {
    struct kp_feed feed;
    struct kp_rings rings;
    struct kp_merge merge;
    struct kp_opener *opener;
    bool filters; // the rings also get records of processes outside the target
    bool follows_children;
    struct kp_map followed; // pids
    uint64_t alerted_ns;    // when the target last started a process or mapped code
    struct kp_heaps heaps;
    _Atomic bool expects_runtimes;
    struct kp_map with_runtimes; // as for brings_runtime
};

struct kp_sideband {
    struct sideband_reader reader;
    struct kp_target *target;
    bool cpu_wide;
    struct kp_fanout code_events;
    struct kp_fanout data_events;
    char *symbols;              // or NULL
    struct kp_modules *modules; // its own only with `symbols`
    struct kp_model *model;
    struct kp_members members; // of a target of tasks
    KP_VEC(struct kp_sideband_user *) users;
    struct kp_map with_runtimes; // likewise, on the loop thread
    kp_pids newcomers;
    uint64_t applied_ns;
    uint64_t forgotten_ns;
};

static bool belongs_to_target(struct sideband_reader *reader, const struct kp_change *change)
{
    if (!reader->filters)
        return change->pid > 0;
    // A pid stays in the set until it is used again, so the set is bounded by kernel.pid_max.
    if (change->kind == KP_CHANGE_FORK && change->pid != change->parent_pid) {
        if (reader->follows_children &&
            kp_map_find(&reader->followed, (uint64_t)change->parent_pid))
            kp_map_put(&reader->followed, (uint64_t)change->pid);
        else
            kp_map_remove(&reader->followed, (uint64_t)change->pid);
    }
    return kp_map_find(&reader->followed, (uint64_t)change->pid);
}

static bool heralds_files(const struct kp_change *change)
{
    return change->kind == KP_CHANGE_MAP
               ? change->mapped.executable
               : change->kind == KP_CHANGE_FORK && change->pid != change->parent_pid;
}

// Whether a process gets a runtime by this change. `pids` keeps those that have one.
static bool brings_runtime(struct kp_map *pids, const struct kp_change *change)
{
    bool brings = false;
    if (change->kind == KP_CHANGE_MAP)
        brings = change->mapped.executable && kp_runtimes_expect(change->mapped.path);
    else if (change->kind == KP_CHANGE_FORK && change->pid != change->parent_pid)
        brings = kp_map_find(pids, (uint64_t)change->parent_pid);
    else if (change->kind != KP_CHANGE_RENAME && change->pid == change->tid)
        kp_map_remove(pids, (uint64_t)change->pid);
    if (brings)
        kp_map_put(pids, (uint64_t)change->pid);
    return brings;
}

static void reader_drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    // Dropping one of these would cost more than it saves: every later name could be wrong.
    (void)room;
    struct sideband_reader *reader = KP_CONTAINER(feed, struct sideband_reader, feed);
    kp_opener_sweep(reader->opener);
    struct kp_chunks drained = {0};
    kp_rings_drain(&reader->rings, &LAYOUT, SIZE_MAX, &drained);
    bool any = drained.first;
    kp_merge_add(&reader->merge, &drained);

    KP_AUTO_BUFFER struct kp_buffer kept = {0};
    struct kp_chunk caught = {0};
    for (const struct perf_event_header *record;
         (record = kp_merge_next(&reader->merge, now_ns));) {
        struct kp_change change;
        bool is_change = kp_parse_change(&LAYOUT, record, &change);
        if (is_change ? !belongs_to_target(reader, &change) : record->type != PERF_RECORD_LOST)
            continue;
        if (is_change && heralds_files(&change))
            reader->alerted_ns = now_ns;
        // The two names are of one length, and the record is our own copy.
        if (is_change && kp_heaps_observe(&reader->heaps, &change))
            memcpy((char *)change.mapped.path, "[heap]", sizeof("[heap]"));
        if (is_change && reader->expects_runtimes &&
            brings_runtime(&reader->with_runtimes, &change))
            feed->hurries = true;
        kp_buffer_append(&kept, record, record->size);
        if (is_change && change.kind == KP_CHANGE_MAP)
            KP_VEC_PUSH(&caught.files, kp_opener_catch(reader->opener, &change.mapped));
    }
    feed->rests = (any || feed->rests) && reader->filters && now_ns > reader->alerted_ns + ALERT_NS;
    if (kept.size > 0) {
        struct kp_chunk *chunk = kp_chunk_new(0, kept.size);
        memcpy(chunk->bytes, kept.bytes, kept.size);
        chunk->files = caught.files;
        kp_chunks_push(out, chunk);
    }
}

static void apply_chunk(struct kp_sideband *sideband, const struct kp_chunk *chunk)
{
    size_t files_used = 0;
    for (size_t offset = 0; offset < chunk->size;) {
        const struct perf_event_header *record = (const void *)(chunk->bytes + offset);
        offset += record->size;
        struct kp_change change;
        if (!kp_parse_change(&LAYOUT, record, &change)) {
            // The loss began at some time after the last record that we have.
            kp_model_distrust(sideband->model, sideband->applied_ns);
            continue;
        }
        bool has_file = change.kind == KP_CHANGE_MAP;
        kp_model_apply(sideband->model, &change,
                       has_file ? chunk->files.items[files_used++] : NULL);
        if (sideband->target->kind == KP_TARGET_TASKS)
            kp_members_apply(&sideband->members, &change);
        if (sideband->reader.expects_runtimes &&
            brings_runtime(&sideband->with_runtimes, &change) &&
            sideband->newcomers.count < MOST_NEWCOMERS)
            KP_VEC_PUSH(&sideband->newcomers, change.pid);
        sideband->applied_ns = change.time_ns;
    }
}

void kp_sideband_update(struct kp_sideband *sideband)
{
    struct kp_chunks chunks = {0};
    uint64_t needed_ns = kp_collector_take(&sideband->reader.feed, &chunks);
    for (const struct kp_chunk *chunk = chunks.first; chunk; chunk = chunk->next)
        apply_chunk(sideband, chunk);
    kp_chunks_free(&chunks);

    KP_VEC_EACH (user, &sideband->users)
        needed_ns = KP_MIN(needed_ns, (*user)->needs_from_ns);
    if (needed_ns > sideband->forgotten_ns + FORGET_EVERY_NS) {
        kp_model_forget(sideband->model, needed_ns);
        kp_members_forget(&sideband->members, needed_ns);
        sideband->forgotten_ns = needed_ns;
    }
}

void kp_sideband_sync(struct kp_sideband *sideband)
{
    kp_collector_sync(&sideband->reader.feed);
}

bool kp_sideband_includes(const struct kp_sideband *sideband, pid_t tid, uint64_t time_ns)
{
    return kp_members_include(&sideband->members, tid, time_ns);
}

void kp_sideband_expect_runtimes(struct kp_sideband *sideband)
{
    sideband->reader.expects_runtimes = true;
}

pid_t kp_sideband_take_newcomer(struct kp_sideband *sideband)
{
    return sideband->newcomers.count ? sideband->newcomers.items[--sideband->newcomers.count] : 0;
}

uint64_t kp_sideband_lost(const struct kp_sideband *sideband)
{
    return sideband->reader.rings.reported_lost;
}

static bool open_events(struct kp_sideband *sideband, bool data, struct kp_error *err)
{
    struct kp_fanout_event event = {.attr = LAYOUT, .is_leader = true};
    event.attr.mmap2 = true;
    event.attr.mmap_data = data;
    event.attr.mmap = event.attr.comm = event.attr.comm_exec = event.attr.task = !data;
    struct kp_fanout_plan plan = {
        .events = &event,
        .event_count = 1,
        .target = sideband->cpu_wide ? NULL : sideband->target,
        .whole_processes = true,
        .enabled = true,
        .before_exec = true,
    };
    return kp_fanout_open(data ? &sideband->data_events : &sideband->code_events, &plan,
                          &sideband->reader.rings, err);
}

static bool add_first_members(struct kp_sideband *sideband, const kp_pids *pids,
                              struct kp_error *err)
{
    const struct kp_target *target = sideband->target;
    if (target->kind != KP_TARGET_TASKS || target->held)
        return true;
    kp_tasks threads = {0};
    bool ok = kp_target_is_threads(target) ? kp_target_threads(target, &threads, err)
                                           : kp_threads_of(pids, &threads, err);
    KP_VEC_EACH (thread, &threads)
        kp_members_add(&sideband->members, thread->tid);
    KP_VEC_FREE(&threads);
    return ok;
}

static bool start(struct kp_sideband *sideband, struct kp_error *err)
{
    struct sideband_reader *reader = &sideband->reader;
    const struct kp_target *target = sideband->target;
    if (sideband->symbols && !kp_modules_search(sideband->modules, sideband->symbols, err))
        return false;
    bool privileged = kp_perf_may_watch_cpus();
    // Events on whole CPUs cost nothing per thread, and miss none that starts while we attach.
    // A held command has just one thread.
    sideband->cpu_wide = privileged && !target->held;
    reader->filters = target->kind == KP_TARGET_TASKS &&
                      (sideband->cpu_wide || (!target->children && !kp_perf_has_inherit_thread()));
    reader->follows_children = target->children;
    reader->alerted_ns = kp_now_ns();

    // A task on the target's CPUs may do its mapping on any other.
    struct kp_cpuset online;
    struct kp_ring_sizes sizes = {privileged ? RING_BYTES : MODEST_RING_BYTES, LEAST_RING_BYTES,
                                  .eager = true};
    kp_pids pids = {0};
    bool ok = kp_cpuset_online(&online, err) && kp_rings_map(&reader->rings, &online, sizes, err) &&
              open_events(sideband, false, err) && kp_target_processes(target, &pids, err);
    KP_VEC_EACH (pid, &pids)
        kp_map_put(&reader->followed, (uint64_t)*pid);
    ok = ok &&
         kp_collector_add(&reader->feed, reader->rings.fds.items, reader->rings.fds.count, err);

    ok = ok && add_first_members(sideband, &pids, err);
    for (size_t i = 0; ok && !target->held && i < pids.count; i++)
        kp_model_snapshot(sideband->model, pids.items[i]);
    KP_VEC_FREE(&pids);
    return ok;
}

static void free_sideband(struct kp_sideband *sideband)
{
    struct sideband_reader *reader = &sideband->reader;
    kp_collector_remove(&reader->feed);
    kp_fanout_close(&sideband->code_events);
    kp_fanout_close(&sideband->data_events);
    kp_rings_unmap(&reader->rings);
    kp_merge_clear(&reader->merge);
    kp_map_free(&reader->followed);
    kp_map_free(&reader->with_runtimes);
    kp_map_free(&sideband->with_runtimes);
    KP_VEC_FREE(&sideband->newcomers);
    kp_model_free(sideband->model);
    kp_members_free(&sideband->members);
    if (sideband->symbols)
        kp_modules_free(sideband->modules);
    free(sideband->symbols);
    kp_opener_free(reader->opener);
    sideband->target->sideband = NULL;
    kp_target_release(sideband->target);
    KP_VEC_FREE(&sideband->users);
    free(sideband);
}

// Sharing these, the Tables of a thousand runs of a program hold and index its files once.
static struct kp_modules *common_modules(void)
{
    static struct kp_modules *modules;
    if (!modules)
        modules = kp_modules_new_live();
    return modules;
}

static struct kp_sideband *new_sideband(struct kp_target *target, const char *symbols)
{
    struct kp_sideband *sideband = KP_NEW(struct kp_sideband);
    sideband->reader.feed = (struct kp_feed){.drain = reader_drain, .leads = true};
    sideband->reader.merge = (struct kp_merge){.time_of = kp_parse_time, .context = &LAYOUT};
    sideband->reader.opener = kp_opener_new();
    sideband->target = kp_target_retain(target);
    sideband->symbols = symbols ? kp_strdup(symbols) : NULL;
    sideband->modules = symbols ? kp_modules_new_live() : common_modules();
    sideband->model = kp_model_new(sideband->modules, true);
    target->sideband = sideband;
    return sideband;
}

bool kp_sideband_join(struct kp_sideband_user *user, struct kp_target *target, bool data,
                      struct kp_error *err)
{
    const char *symbols = user->symbols;
    bool is_new = !target->sideband;
    struct kp_sideband *sideband = is_new ? new_sideband(target, symbols) : target->sideband;
    if (symbols && (!sideband->symbols || strcmp(symbols, sideband->symbols) != 0)) {
        kp_fail(err, KP_ERROR_USAGE, "the sources of one target cannot differ in `symbols`");
        return kp_error_advise(err, "give it to the first of them, and the rest share it");
    }
    *user =
        (struct kp_sideband_user){sideband, sideband->model, sideband->modules, kp_now_ns(), NULL};
    KP_VEC_PUSH(&sideband->users, user);

    bool adds_data = data && sideband->data_events.leaders.count == 0;
    if (adds_data)
        kp_model_include_data(sideband->model);
    if ((!is_new || start(sideband, err)) && (!adds_data || open_events(sideband, true, err)))
        return true;
    kp_sideband_leave(user);
    return false;
}

void kp_sideband_leave(struct kp_sideband_user *user)
{
    struct kp_sideband *sideband = user->sideband;
    if (!sideband)
        return;
    size_t index = 0;
    while (sideband->users.items[index] != user)
        index++;
    KP_VEC_SPLICE(&sideband->users, index, 1, 0);
    if (sideband->users.count == 0)
        free_sideband(sideband);
    *user = (struct kp_sideband_user){0};
}
