#include "sources/trace/ring_source.h"

#include "base/buffer.h"
#include "bpf/ring.h"
#include "bpf/scope.h"
#include "bpf/takers.h"
#include "bpf/walker.h"
#include "resolve/pump.h"

enum {
    // About a tenth of a second of the most that one busy thread can send.
    RING_BYTES = 16 << 20,
    RING_BYTES_WITH_DUMPS = 64 << 20,
};

struct ring_source {
    struct kp_source source;
    struct kp_scope *scope;
    struct kp_ring ring;
    struct kp_takers takers; // open if its rows have stacks
    struct kp_ring_writers *writers;
    struct kp_ring_rows *rows;
    struct kp_ring_sink *sink;
    struct kp_pump pump;
    struct kp_buffer held_back;

    uint64_t row_count;
    uint64_t lost_in_ring;
    uint64_t missed;
    uint64_t tally;
    char *tally_name;
};

static struct ring_source *unwrap(const struct kp_source *source)
{
    return KP_CONTAINER(source, struct ring_source, source);
}

static void add_row(struct ring_source *self, struct kp_row *row, size_t size)
{
    // The script was late to stop it: a call that was open at the true end is cut off there.
    uint64_t end_ns = self->source.end_ns;
    if (end_ns && row->time_ns > end_ns)
        return;
    if (end_ns && row->time_ns + row->dur_ns > end_ns && row->unfinished)
        row->dur_ns = end_ns - row->time_ns;
    self->row_count++;
    kp_ring_rows_add(self->rows, row, size);
}

static void add_record(void *context, struct kp_row *record, size_t size)
{
    struct ring_source *self = context;
    if (self->sink)
        self->sink->add(self->sink, record, size);
    else if (record->kind == KP_RECORD_ROW)
        add_row(self, record, size);
    else
        kp_ring_rows_add_stack(self->rows, record, size);
}

static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct ring_source *self = KP_CONTAINER(pump, struct ring_source, pump);
    kp_ring_decode(chunks, &self->held_back, watermark_ns, add_record, self);
    if (self->sink)
        self->sink->reach(self->sink, watermark_ns);
    self->lost_in_ring = self->ring.state->lost;
    self->missed = self->ring.state->missed;
    self->tally = self->ring.state->tally;
}

static void discard(struct kp_pump *pump)
{
    KP_CONTAINER(pump, struct ring_source, pump)->held_back.size = 0;
}

static void study(struct ring_source *self)
{
    kp_walker_study(self->source.resolver, kp_ring_take_lesson(&self->ring));
    kp_takers_update(&self->takers);
}

static void pump(struct kp_source *source)
{
    struct ring_source *self = unwrap(source);
    study(self);
    kp_pump_run(&self->pump);
    kp_takers_update(&self->takers);
}

// A script that reads and never waits is never pumped.
static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    kp_pump_catch_up(&unwrap(source)->pump, lag_ns);
    study(unwrap(source));
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_ring_rows_read(unwrap(source)->rows, take);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    (void)err;
    struct ring_source *self = unwrap(source);
    bool begins = on && !self->ring.state->enabled;
    self->ring.state->enabled = on;
    if (begins && self->writers)
        self->writers->begin(self->writers);
    return true;
}

static void let_go_of_kernel(struct ring_source *self)
{
    if (self->writers)
        self->writers->free(self->writers);
    self->writers = NULL;
    kp_takers_close(&self->takers);
    kp_ring_close(&self->ring);
    kp_scope_leave(self->scope);
    self->scope = NULL;
    kp_buffer_free(&self->held_back);
}

static void stop(struct kp_source *source)
{
    struct ring_source *self = unwrap(source);
    self->ring.state->end_ns = source->end_ns;
    if (self->writers)
        self->writers->finish(self->writers);
    self->ring.state->enabled = false;
    kp_pump_catch_up(&self->pump, 0);
    kp_ring_decode(&(struct kp_chunks){0}, &self->held_back, UINT64_MAX, add_record, self);
    let_go_of_kernel(self);
    kp_ring_rows_finish(self->rows);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct ring_source *self = unwrap(source);
    uint64_t dropped = self->ring.dropped;
    visit("rows", (double)self->row_count, context);
    visit("lost", (double)(self->lost_in_ring + dropped + self->missed), context);
    visit("lost_to_memory", (double)dropped, context);
    visit("missed", (double)self->missed, context);
    if (self->tally_name)
        visit(self->tally_name, (double)self->tally, context);
    if (self->ring.feed.keep_ns)
        visit("history_short_by", (double)kp_collector_short_by(&self->ring.feed), context);
    kp_ring_rows_report(self->rows, visit, context);
}

static void free_source(struct kp_source *source)
{
    struct ring_source *self = unwrap(source);
    let_go_of_kernel(self);
    kp_ring_rows_free(self->rows);
    free(self->tally_name);
    free(self);
}

static const struct kp_source_ops OPS = {
    .pump = pump,
    .catch_up = catch_up,
    .read = read_rows,
    .enable = enable,
    .stop = stop,
    .stats = report_stats,
    .free = free_source,
};

static bool wants_stacks(const struct kp_ring_request *request)
{
    for (size_t i = 0; i < request->field_count; i++) {
        if (kp_field_is_stack(request->fields[i].type))
            return true;
    }
    return false;
}

static bool start(struct ring_source *self, const struct kp_ring_request *request,
                  struct kp_error *err)
{
    bool has_stacks = wants_stacks(request);
    self->scope = kp_scope_join(request->target, err);
    if (!self->scope ||
        (has_stacks && !kp_takers_open(&self->takers, &self->ring, request->target, err)))
        return false;
    size_t usual = has_stacks && !kp_walker_walks() ? RING_BYTES_WITH_DUMPS : RING_BYTES;
    self->ring.feed = (struct kp_feed){.memory = request->memory, .keep_ns = request->keep_ns};
    if (!kp_ring_open(&self->ring, request->ring_bytes ? request->ring_bytes : usual, err))
        return false;
    kp_scope_excuse_collector(self->scope);
    for (size_t i = 0; i < request->field_count; i++) {
        if (request->fields[i].type == KP_FIELD_GOROUTINE &&
            !kp_walker_find_goroutines(self->ring.state, err))
            return false;
    }

    self->rows = kp_ring_rows_open(request->fields, request->field_count, request->target,
                                   request->symbols, err);
    if (!self->rows)
        return false;
    self->source.resolver = kp_ring_rows_resolver(self->rows);
    self->pump = (struct kp_pump){.feed = &self->ring.feed,
                                  .resolver = self->source.resolver,
                                  .decode = decode,
                                  .discard = discard};
    if (has_stacks)
        kp_walker_survey(self->source.resolver, request->target);
    return true;
}

struct kp_source *kp_ring_source_open(const struct kp_ring_request *request, struct kp_error *err)
{
    struct ring_source *self = KP_NEW(struct ring_source);
    self->source.ops = &OPS;
    self->sink = request->sink;
    self->tally_name = request->tally ? kp_strdup(request->tally) : NULL;
    if (start(self, request, err))
        return &self->source;
    free_source(&self->source);
    return NULL;
}

void kp_ring_source_own(struct kp_source *source, struct kp_ring_writers *writers)
{
    unwrap(source)->writers = writers;
}

struct kp_ring_maps kp_ring_source_maps(struct kp_source *source)
{
    struct ring_source *self = unwrap(source);
    return (struct kp_ring_maps){self->ring.map, self->ring.state_map, kp_scope_map(self->scope),
                                 self->takers.ring ? &self->takers : NULL};
}
