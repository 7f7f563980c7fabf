#include "sources/trace/user_ring.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "bpf/maps.h"
#include "bpf/ring.h"
#include "programs/ring.h"
#include "resolve/pump.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>

enum {
    PAGES_PER_CPU = 256,
    // Programs may write as fast as they are read, and other feeds need their turn.
    MOST_PER_DRAIN = 16 << 20,
};

struct user_ring {
    struct kp_source source;
    struct kp_feed feed;
    struct kp_pump pump;
    int map;
    struct ring_buffer *ring;
    size_t ring_bytes;
    struct perf_buffer *perf;
    struct kp_ring_rows *rows;
    size_t pid_offset; // 0 if no field tells the process
    uint64_t row_count;
    _Atomic bool enabled;
    _Atomic uint64_t lost_in_kernel;
    _Atomic uint64_t lost_to_memory;

    // The collector's.
    struct kp_buffer arrived;
    size_t room;
    size_t seen;
    uint64_t now_ns;
};

static struct user_ring *unwrap(struct kp_source *source)
{
    return KP_CONTAINER(source, struct user_ring, source);
}

static int take_record(void *context, void *bytes, size_t size)
{
    struct user_ring *self = context;
    struct kp_ring_entry entry = {.size = (uint32_t)(sizeof(struct kp_row) + size)};
    if (self->enabled && self->arrived.size + kp_ring_entry_bytes(entry.size) > self->room) {
        self->lost_to_memory++;
    } else if (self->enabled) {
        kp_buffer_append(&self->arrived, &entry, sizeof(entry));
        kp_buffer_append(&self->arrived, &(struct kp_row){.time_ns = self->now_ns},
                         sizeof(struct kp_row));
        kp_buffer_append(&self->arrived, bytes, size);
        kp_buffer_append(&self->arrived, &(uint64_t){0}, kp_padded(size) - size);
    }
    self->seen += size + sizeof(entry);
    return self->seen > MOST_PER_DRAIN ? -EAGAIN : 0;
}

static void take_sample(void *context, int cpu, void *bytes, __u32 size)
{
    (void)cpu;
    take_record(context, bytes, size);
}

static void count_lost(void *context, int cpu, __u64 count)
{
    (void)cpu;
    ((struct user_ring *)context)->lost_in_kernel += count;
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct user_ring *self = KP_CONTAINER(feed, struct user_ring, feed);
    self->arrived.size = self->seen = 0;
    self->room = room;
    self->now_ns = now_ns;
    if (self->ring) {
        ring_buffer__consume(self->ring);
    } else {
        // Only polling makes its descriptor quiet again.
        perf_buffer__poll(self->perf, 0);
        perf_buffer__consume(self->perf);
    }
    if (self->arrived.size > 0) {
        struct kp_chunk *chunk = kp_chunk_new(0, self->arrived.size);
        memcpy(chunk->bytes, self->arrived.bytes, chunk->size);
        kp_chunks_push(out, chunk);
    }
}

static void add_row(struct user_ring *self, struct kp_row *row, size_t size)
{
    pid_t pid;
    if (self->pid_offset && self->pid_offset + sizeof(pid) <= size) {
        memcpy(&pid, (const char *)row + self->pid_offset, sizeof(pid));
        row->pid = kp_ring_rows_follows(self->rows, pid) ? (__u32)pid : 0;
    }
    kp_ring_rows_add(self->rows, row, size);
}

// A record's time is that of the drain that brought it, so none is held back.
static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    (void)watermark_ns;
    struct user_ring *self = KP_CONTAINER(pump, struct user_ring, pump);
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks)); kp_chunk_free(chunk)) {
        for (size_t at = 0; at < chunk->size; self->row_count++) {
            struct kp_ring_entry *entry = (void *)(chunk->bytes + at);
            add_row(self, (void *)(entry + 1), entry->size);
            at += kp_ring_entry_bytes(entry->size);
        }
    }
}

static void pump(struct kp_source *source)
{
    kp_pump_run(&unwrap(source)->pump);
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    (void)lag_ns;
    struct user_ring *self = unwrap(source);
    // Each drain stops at its quota, so a large buffer takes several.
    for (size_t asked = 0; asked <= self->ring_bytes; asked += MOST_PER_DRAIN) {
        pump(source);
        kp_collector_sync(&self->feed);
    }
    pump(source);
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_ring_rows_read(unwrap(source)->rows, take);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    (void)err;
    catch_up(source, 0);
    unwrap(source)->enabled = on;
    return true;
}

static void let_go_of_kernel(struct user_ring *self)
{
    kp_collector_remove(&self->feed);
    ring_buffer__free(self->ring);
    perf_buffer__free(self->perf);
    self->ring = NULL;
    self->perf = NULL;
    kp_fd_close(&self->map);
    kp_buffer_free(&self->arrived);
}

static void stop(struct kp_source *source)
{
    catch_up(source, 0);
    let_go_of_kernel(unwrap(source));
    kp_ring_rows_finish(unwrap(source)->rows);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct user_ring *self = unwrap(source);
    visit("rows", (double)self->row_count, context);
    visit("lost", (double)(self->lost_in_kernel + self->lost_to_memory), context);
    visit("lost_to_memory", (double)self->lost_to_memory, context);
    kp_ring_rows_report(self->rows, visit, context);
}

static void free_source(struct kp_source *source)
{
    struct user_ring *self = unwrap(source);
    let_go_of_kernel(self);
    kp_ring_rows_free(self->rows);
    free(self);
}

static bool start(struct user_ring *self, struct kp_error *err)
{
    self->pump = (struct kp_pump){
        .feed = &self->feed, .resolver = kp_ring_rows_resolver(self->rows), .decode = decode};
    struct kp_map_shape shape = {0};
    if (kp_bpf_map_shape(self->map, &shape) && shape.type == BPF_MAP_TYPE_RINGBUF)
        self->ring = ring_buffer__new(self->map, take_record, self, NULL);
    else
        self->perf =
            perf_buffer__new(self->map, PAGES_PER_CPU, take_sample, count_lost, self, NULL);
    self->ring_bytes = self->ring ? shape.entries : 0;
    if (!self->ring && !self->perf)
        return kp_fail_errno(err, errno, "cannot read a BPF buffer");
    int fd = self->ring ? ring_buffer__epoll_fd(self->ring) : perf_buffer__epoll_fd(self->perf);
    return kp_collector_add(&self->feed, &fd, 1, err);
}

static size_t find_pid(const struct kp_ring_request *request)
{
    size_t offset = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        const struct kp_record_field *field = &request->fields[i];
        if (field->size >= sizeof(pid_t) &&
            (strcmp(field->name, "tgid") == 0 || (!offset && strcmp(field->name, "pid") == 0)))
            offset = field->offset;
    }
    return offset;
}

struct kp_source *kp_user_ring_open(int map, const struct kp_ring_request *request,
                                    struct kp_error *err)
{
    static const struct kp_source_ops OPS = {pump, catch_up,     read_rows,  enable,
                                             stop, report_stats, free_source};
    struct user_ring *self = KP_NEW(struct user_ring);
    self->source.ops = &OPS;
    self->feed = (struct kp_feed){.drain = drain, .memory = request->memory};
    self->map = fcntl(map, F_DUPFD_CLOEXEC, 0);
    self->rows = kp_ring_rows_open(request->fields, request->field_count, request->target,
                                   request->symbols, err);
    self->pid_offset = find_pid(request);
    self->enabled = true;
    if (self->rows && start(self, err))
        return &self->source;
    free_source(&self->source);
    return NULL;
}
