#include "formats/perfdata/walk.h"

#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/learn.h"
#include "formats/perfdata/open.h"
#include "formats/perfdata/order.h"
#include "symbol/script_path.h"

// A ring's own records may be a little out of order, as when one interrupts the writing of another.
#define PART_SLACK_RECORDS 256
// What is read ahead, of all parts together.
#define BATCH_BYTES (2 << 20)
#define FORGET_EVERY_CHANGES 16384
// What forks may copy of their parents' mappings: this many, and some more for each record.
#define FIRST_INHERITANCE (1 << 22)
#define INHERITANCE_PER_RECORD 256

struct queue {
    struct kp_record_reader reader;
    uint64_t last_ns;    // of the latest record that had a time
    uint64_t reached_ns; // what it has yet to give is taken to be later than this
    bool has_ended;
};

struct kp_walk {
    struct kp_perfdata *file;
    size_t memory;
    KP_VEC(struct queue) queues;
    struct kp_order order;
    uint64_t watermark_ns;
    uint64_t latest_ns;     // that was read
    uint64_t last_round_ns; // the latest that had been read when the last round ended
    uint64_t time_ns;       // that was given
    bool has_rounds, has_ended, was_idle, has_failed;
    struct kp_error failure;
    struct kp_map deferred; // copies of call chains that were read but not given, by cookie

    struct kp_resolver resolver;
    size_t changes; // since the model last forgot
    uint64_t inheritance;
    bool has_scripts;
    struct kp_walk_totals totals;
    uint64_t lost_in_rings, lost_by_events;
    uint64_t aligned[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

struct kp_walk *kp_walk_new(struct kp_perfdata *file, size_t memory)
{
    struct kp_walk *walk = KP_NEW(struct kp_walk);
    walk->file = kp_perfdata_retain(file);
    walk->memory = KP_MAX(memory, 8 * KP_BLOCK_BYTES);
    walk->inheritance = FIRST_INHERITANCE;
    kp_resolver_replay(&walk->resolver, file->modules, file->kernel, file->arch);
    size_t count = file->parts.count;
    KP_VEC_RESERVE(&walk->queues, count);
    for (size_t i = 0; i < count; i++) {
        KP_VEC_PUSH(&walk->queues, (struct queue){0});
        kp_record_reader_open(&walk->queues.items[i].reader, file, &file->parts.items[i],
                              KP_MIN(walk->memory / 8, BATCH_BYTES) / count);
    }
    return walk;
}

void kp_walk_free(struct kp_walk *walk)
{
    kp_order_free(&walk->order);
    KP_VEC_EACH (queue, &walk->queues)
        kp_record_reader_close(&queue->reader);
    KP_VEC_FREE(&walk->queues);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&walk->deferred, entry));)
        free(entry->pointer);
    kp_map_free(&walk->deferred);
    kp_resolver_close(&walk->resolver);
    kp_perfdata_release(walk->file);
    free(walk);
}

static const struct perf_event_header *align(struct kp_walk *walk, const char *bytes)
{
    if ((uintptr_t)bytes % sizeof(uint64_t) == 0)
        return (const struct perf_event_header *)bytes;
    struct perf_event_header header;
    memcpy(&header, bytes, sizeof(header));
    return memcpy(walk->aligned, bytes, header.size);
}

static uint64_t cookie_of(const struct perf_event_header *deferred)
{
    struct kp_scan body = kp_scan_body(deferred);
    return kp_scan_u64(&body);
}

// Keeps a copy of `deferred` under its cookie, or if that is NULL, none.
static void keep_deferred(struct kp_walk *walk, uint64_t cookie,
                          const struct perf_event_header *deferred)
{
    free(kp_map_get(&walk->deferred, cookie));
    if (deferred)
        kp_map_put(&walk->deferred, cookie)->pointer = kp_memdup(deferred, deferred->size);
    else
        kp_map_remove(&walk->deferred, cookie);
}

const struct perf_event_header *kp_walk_deferred(const struct kp_walk *walk, uint64_t cookie)
{
    return kp_map_get(&walk->deferred, cookie);
}

static void enqueue(struct kp_walk *walk, struct queue *queue,
                    const struct kp_stored_record *stored)
{
    struct kp_ordered record = {0, stored->bytes, NULL, stored->offset};
    uint32_t type = stored->header.type;
    if (type != KP_RECORD_AUXTRACE) {
        record.event = kp_perfdata_event_of(walk->file, stored->bytes);
        if (!record.event) {
            walk->totals.orphaned += type == PERF_RECORD_SAMPLE;
            return;
        }
        const struct perf_event_attr *attr = &record.event->attr;
        const struct perf_event_header *header = align(walk, stored->bytes);
        bool has_time = (attr->sample_type & PERF_SAMPLE_TIME) &&
                        (type == PERF_RECORD_SAMPLE || attr->sample_id_all);
        record.time_ns = has_time ? kp_parse_time(header, attr) : queue->last_ns;
        // perf writes all ones where it has no time to give.
        record.time_ns = record.time_ns == UINT64_MAX ? 0 : record.time_ns;
        queue->last_ns = record.time_ns ? record.time_ns : queue->last_ns;
        walk->latest_ns = KP_MAX(walk->latest_ns, record.time_ns);
        if (type == KP_RECORD_CALLCHAIN_DEFERRED)
            keep_deferred(walk, cookie_of(header), header);
    }
    kp_order_add(&walk->order, stored->block, queue->reader.part->input, &record);
}

// Reads up to the end of a round, or a few hundred records.
static bool read_queue(struct kp_walk *walk, struct queue *queue, struct kp_error *err)
{
    uint64_t before_ns = queue->last_ns;
    for (int count = 0; count < PART_SLACK_RECORDS; count++) {
        const struct kp_stored_record *stored;
        enum kp_read read = kp_record_reader_next(&queue->reader, &stored, err);
        queue->has_ended = read == KP_READ_END;
        if (read != KP_READ_RECORD)
            return queue->has_ended;
        uint32_t type = stored->header.type;
        if (type < KP_RECORD_FIRST_OF_TOOLS || type == KP_RECORD_AUXTRACE)
            enqueue(walk, queue, stored);
        if (type == KP_RECORD_FINISHED_ROUND && walk->queues.count == 1) {
            // Every ring has been visited since the round before this one.
            walk->watermark_ns = walk->last_round_ns;
            walk->last_round_ns = walk->latest_ns;
            walk->has_rounds = true;
            break;
        }
    }
    queue->reached_ns = before_ns;
    return true;
}

static struct queue *hindmost(const struct kp_walk *walk)
{
    struct queue *found = NULL;
    KP_VEC_EACH (queue, &walk->queues) {
        if (!queue->has_ended && (!found || queue->reached_ns < found->reached_ns))
            found = queue;
    }
    return found;
}

static enum kp_walk_step read_more(struct kp_walk *walk, struct kp_error *err)
{
    struct queue *queue = hindmost(walk);
    walk->was_idle = !walk->was_idle && kp_record_reader_would_wait(&queue->reader);
    if (walk->was_idle)
        return KP_WALK_IDLE;
    if (!read_queue(walk, queue, err))
        return KP_WALK_FAILED;
    // A directory has no rounds, but a file for each ring.
    queue = hindmost(walk);
    walk->has_ended = !queue;
    if (!queue || walk->queues.count > 1)
        walk->watermark_ns = queue ? queue->reached_ns : UINT64_MAX;
    return KP_WALK_RECORD;
}

static bool follow_change(struct kp_walk *walk, const struct kp_walk_record *record,
                          struct kp_error *err)
{
    const struct perf_event_header *header = record->header;
    struct kp_model *model = walk->resolver.model;
    struct kp_change change;
    if (kp_perfdata_maps_kernel(header) ||
        (header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_GUEST_USER)
        return true;
    if (!kp_parse_change(&record->event->attr, header, &change))
        return kp_perfdata_fail(record->input, record->offset, err,
                                "a record of type %u is too short", header->type);
    change.time_ns = change.mapped.time_ns = change.time_ns == UINT64_MAX ? 0 : change.time_ns;
    // perf describes a process that was there already as a fork, and then gives all its mappings.
    if (change.kind == KP_CHANGE_FORK && (header->misc & PERF_RECORD_MISC_FORK_EXEC))
        change.parent_pid = change.pid;
    if (change.kind == KP_CHANGE_FORK && change.parent_pid != change.pid) {
        size_t copied = kp_model_space(model, change.parent_pid, UINT64_MAX)->current.count;
        if (copied > walk->inheritance)
            return kp_perfdata_fail(record->input, record->offset, err,
                                    "its processes have too many mappings");
        walk->inheritance -= copied;
    }
    // An exit that has no time would count as none.
    if (change.kind == KP_CHANGE_EXIT && !change.time_ns)
        change.time_ns = walk->time_ns;
    kp_model_apply(model, &change, NULL);
    if (!walk->has_scripts && change.kind == KP_CHANGE_MAP)
        walk->has_scripts = kp_is_script_path(change.mapped.path);
    walk->changes++;
    return true;
}

static bool follow(struct kp_walk *walk, const struct kp_walk_record *record, struct kp_error *err)
{
    walk->totals.late += record->time_ns && record->time_ns < walk->time_ns &&
                         record->header->type == PERF_RECORD_SAMPLE;
    walk->time_ns = KP_MAX(walk->time_ns, record->time_ns);
    walk->inheritance += INHERITANCE_PER_RECORD;
    switch (record->header->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return follow_change(walk, record, err);
    case PERF_RECORD_LOST:
        walk->lost_in_rings += kp_parse_lost(record->header);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        // At its end perf adds each event's own count, without a time, of the same losses.
        if (!(record->header->misc & KP_MISC_FILTERED_BY_BPF))
            *(record->time_ns ? &walk->totals.lost : &walk->lost_by_events) +=
                kp_parse_lost(record->header);
        break;
    case PERF_RECORD_THROTTLE:
        walk->totals.throttled++;
        break;
    case KP_RECORD_CALLCHAIN_DEFERRED:
        keep_deferred(walk, cookie_of(record->header), NULL);
        break;
    default:
        break;
    }
    return true;
}

static enum kp_walk_step step(struct kp_walk *walk, struct kp_walk_record *record,
                              struct kp_error *err)
{
    for (;;) {
        // Without rounds nothing says how far to look ahead, and all of `memory` would be used.
        bool is_bounded = walk->has_rounds || walk->queues.count > 1;
        bool is_full = walk->order.bytes > (is_bounded ? walk->memory : walk->memory / 4);
        struct kp_ordered next;
        if (kp_order_next(&walk->order, is_full ? UINT64_MAX : walk->watermark_ns, &next,
                          &record->input)) {
            record->header = align(walk, next.bytes);
            record->event = next.event;
            record->time_ns = next.time_ns;
            record->offset = next.offset;
            return follow(walk, record, err) ? KP_WALK_RECORD : KP_WALK_FAILED;
        }
        enum kp_walk_step read = walk->has_ended ? KP_WALK_END : read_more(walk, err);
        if (read != KP_WALK_RECORD)
            return read;
    }
}

enum kp_walk_step kp_walk_next(struct kp_walk *walk, struct kp_walk_record *record,
                               struct kp_error *err)
{
    enum kp_walk_step result =
        walk->has_failed ? KP_WALK_FAILED : step(walk, record, &walk->failure);
    walk->has_failed = result == KP_WALK_FAILED;
    if (walk->has_failed)
        *err = walk->failure;
    return result;
}

struct kp_resolver *kp_walk_resolver(struct kp_walk *walk)
{
    return &walk->resolver;
}

bool kp_walk_forget(struct kp_walk *walk, uint64_t time_ns)
{
    if (walk->changes < FORGET_EVERY_CHANGES)
        return false;
    kp_model_forget(walk->resolver.model, time_ns);
    walk->changes = 0;
    return true;
}

bool kp_walk_has_scripts(const struct kp_walk *walk)
{
    return walk->has_scripts;
}

uint64_t kp_walk_time(const struct kp_walk *walk)
{
    return walk->time_ns;
}

struct kp_walk_totals kp_walk_totals(const struct kp_walk *walk)
{
    struct kp_walk_totals totals = walk->totals;
    totals.lost += KP_MAX(walk->lost_in_rings, walk->lost_by_events);
    return totals;
}

double kp_walk_progress(const struct kp_walk *walk)
{
    double done = 0, all = 0;
    KP_VEC_EACH (queue, &walk->queues) {
        const struct kp_perfdata_part *part = queue->reader.part;
        if (part->input->pipe >= 0)
            return -1;
        done += (double)kp_record_reader_done(&queue->reader);
        all += (double)(KP_MIN(part->end, part->input->size) - part->start);
    }
    return walk->has_ended || done >= all ? 1 : done / all;
}
