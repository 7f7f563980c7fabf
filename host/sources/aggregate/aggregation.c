#include "sources/aggregate/aggregation.h"

#include "base/clock.h"
#include "programs/aggregate.h"
#include "sources/aggregate/double_map.h"

enum {
    // So many intervals' Tables are joined into one.
    LOOSE_TABLES = 128,
};

// By then, every row of a moment has come through the ring.
#define ROW_LAG_NS (10 * KP_NS_PER_MS)

struct aggregation {
    struct kp_source source;
    struct kp_summary summary;
    struct kp_double_map double_map;
    struct kp_source *rows;
    uint64_t every_ns;
    bool running;

    uint64_t since_ns; // what the summary covers
    uint64_t until_ns;
    KP_VEC(struct kp_table *) queue;
    size_t loose; // at the queue's end
    uint64_t row_count;
};

static struct aggregation *unwrap(struct kp_source *source)
{
    return KP_CONTAINER(source, struct aggregation, source);
}

static struct kp_table *join(struct kp_table *const *tables, size_t count)
{
    return kp_table_concat(tables, count, &(struct kp_error){0});
}

static void drop_queued(struct aggregation *self, size_t from)
{
    while (self->queue.count > from)
        kp_table_release(self->queue.items[--self->queue.count]);
    self->loose = 0;
}

static void end_interval(struct aggregation *self)
{
    if (self->until_ns == self->since_ns && self->summary.groups.count == 0)
        return;
    uint64_t span[] = {self->since_ns, self->until_ns - self->since_ns};
    self->since_ns = self->until_ns;
    if (self->summary.groups.count == 0 && self->summary.keys.count > 0)
        return;
    struct kp_table *rows = kp_summary_rows(&self->summary, span);
    kp_summary_clear(&self->summary);
    self->row_count += rows->rows;
    KP_VEC_PUSH(&self->queue, rows);
    if (++self->loose == LOOSE_TABLES) {
        size_t first = self->queue.count - LOOSE_TABLES;
        rows = join(self->queue.items + first, LOOSE_TABLES);
        drop_queued(self, first);
        KP_VEC_PUSH(&self->queue, rows);
    }
}

static void merge_harvest(struct aggregation *self, const struct kp_chunk *chunk)
{
    const struct kp_harvest *harvest = (const void *)chunk->bytes;
    if (self->source.end_ns && harvest->from_ns > self->source.end_ns)
        return;
    uint32_t key_size = self->double_map.key_size, value_size = self->double_map.value_size;
    for (size_t at = sizeof(*harvest); at < chunk->size; at += key_size + value_size) {
        const struct kp_key_head *head = (const void *)(chunk->bytes + at);
        struct kp_cell cell = {0};
        memcpy(&cell, chunk->bytes + at + key_size, KP_MIN(value_size, sizeof(cell)));
        if (cell.count == 0)
            continue;
        uint64_t words[KP_MAX_KEYS];
        kp_keys_reduce(&self->summary.keys, chunk->bytes + at, cell.time_ns, words);
        kp_summary_add(&self->summary, words,
                       (struct kp_share){head->bucket, cell.count, cell.sum, cell.min, cell.max});
    }
    self->until_ns = harvest->to_ns;
    if (harvest->ends_interval)
        end_interval(self);
}

static void merge_harvests(struct aggregation *self)
{
    struct kp_chunks chunks = {0};
    kp_collector_take(&self->double_map.feed, &chunks);
    struct kp_resolver *resolver = &self->summary.keys.resolver;
    kp_resolver_forget_before(resolver, self->running ? self->until_ns : kp_now_ns());
    kp_resolver_update(resolver);
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(&chunks)); kp_chunk_free(chunk))
        merge_harvest(self, chunk);
}

// Returns whether an interval ended.
static bool advance(struct aggregation *self, uint64_t time_ns)
{
    uint64_t since_ns = self->since_ns;
    while (self->every_ns && time_ns >= self->since_ns + self->every_ns) {
        self->until_ns = self->since_ns + self->every_ns;
        end_interval(self);
    }
    self->until_ns = KP_MAX(self->until_ns, time_ns);
    return since_ns != self->since_ns;
}

static void merge_rows(struct aggregation *self, uint64_t complete_ns)
{
    KP_AUTO_TABLE struct kp_table *rows = self->rows->ops->read(self->rows, true);
    const struct kp_field *fields = rows->fields.items;
    size_t key_count = self->summary.keys.count;
    struct kp_map stacks = {0};
    for (size_t row = 0; row < rows->rows; row++) {
        if (advance(self, fields[0].column->uint64s[row]))
            kp_map_free(&stacks);
        uint64_t words[KP_MAX_KEYS];
        for (size_t i = 0; i < key_count; i++)
            words[i] = kp_keys_reduce_cell(&self->summary.keys, fields[1 + i].column, row, &stacks);
        bool has_value = self->summary.kind != KP_SUMMARY_COUNT;
        kp_summary_add(&self->summary, words,
                       kp_share_of(has_value ? fields[1 + key_count].column->int64s[row] : 0));
    }
    kp_map_free(&stacks);
    if (self->running)
        advance(self, self->source.end_ns ? KP_MIN(complete_ns, self->source.end_ns) : complete_ns);
}

static void pump(struct kp_source *source)
{
    struct aggregation *self = unwrap(source);
    if (!self->rows) {
        merge_harvests(self);
        return;
    }
    self->rows->end_ns = source->end_ns;
    self->rows->ops->pump(self->rows);
    merge_rows(self, 0);
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    struct aggregation *self = unwrap(source);
    if (!self->rows) {
        kp_double_map_sync(&self->double_map);
        merge_harvests(self);
        return;
    }
    uint64_t now_ns = kp_now_ns();
    self->rows->end_ns = source->end_ns;
    self->rows->ops->catch_up(self->rows, 0);
    merge_rows(self, now_ns - (lag_ns ? ROW_LAG_NS : 0));
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    struct aggregation *self = unwrap(source);
    if (!self->every_ns) {
        struct kp_table *rows = kp_summary_rows(&self->summary, NULL);
        if (take) {
            self->row_count += rows->rows;
            kp_summary_clear(&self->summary);
        }
        return rows;
    }
    if (self->queue.count == 0)
        return kp_builder_drain(&self->summary.keys.builder);
    struct kp_table *rows = join(self->queue.items, self->queue.count);
    if (take)
        drop_queued(self, 0);
    return rows;
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    struct aggregation *self = unwrap(source);
    if (on == self->running)
        return true;
    if (on)
        self->since_ns = self->until_ns = kp_now_ns();
    if (self->rows && !self->rows->ops->enable(self->rows, on, err))
        return false;
    if (!on)
        catch_up(source, 0);
    if (!self->rows) {
        kp_double_map_run(&self->double_map, on);
        merge_harvests(self);
    }
    if (!on && self->every_ns)
        end_interval(self);
    self->running = on;
    return true;
}

static void stop(struct kp_source *source)
{
    struct aggregation *self = unwrap(source);
    enable(source, false, &(struct kp_error){0});
    if (self->rows)
        self->rows->ops->stop(self->rows);
    kp_double_map_close(&self->double_map);
    kp_resolver_close(&self->summary.keys.resolver);
}

struct relay {
    kp_stat_visitor *visit;
    void *context;
    double lost;
};

static void relay_stat(const char *name, double value, void *context)
{
    struct relay *relay = context;
    if (strcmp(name, "lost") == 0)
        relay->lost = value;
    else if (strcmp(name, "rows") != 0)
        relay->visit(name, value, relay->context);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct aggregation *self = unwrap(source);
    struct relay relay = {visit, context, 0};
    if (self->rows)
        self->rows->ops->stats(self->rows, relay_stat, &relay);
    if (!self->rows && self->summary.keys.following != KP_FOLLOW_THREADS) {
        kp_truncations_report(&self->summary.keys.truncations, visit, context);
        visit("lost_mappings", (double)self->summary.keys.resolver.lost_mappings, context);
    }
    size_t untaken = self->every_ns ? 0 : self->summary.groups.count;
    visit("rows", (double)(self->row_count + untaken), context);
    visit("lost", relay.lost + (double)(self->double_map.lost + self->summary.lost), context);
    visit("lost_keys", (double)self->summary.lost, context);
}

static void free_source(struct kp_source *source)
{
    struct aggregation *self = unwrap(source);
    if (self->rows)
        self->rows->ops->free(self->rows);
    kp_double_map_close(&self->double_map);
    kp_summary_free(&self->summary);
    drop_queued(self, 0);
    KP_VEC_FREE(&self->queue);
    free(self);
}

struct kp_source *kp_aggregation_open(const struct kp_aggregation_request *request,
                                      struct kp_aggregation_maps *maps, struct kp_error *err)
{
    static const struct kp_source_ops OPS = {pump, catch_up,     read_rows,  enable,
                                             stop, report_stats, free_source};
    struct aggregation *self = KP_NEW(struct aggregation);
    self->source.ops = &OPS;
    self->every_ns = request->every_ns;
    self->rows = request->rows;
    self->summary = (struct kp_summary){.kind = request->kind, .memory = request->memory};
    kp_summary_init(&self->summary, request->keys, request->key_count, request->unit,
                    request->every_ns != 0);
    self->source.resolver = self->rows ? self->rows->resolver : &self->summary.keys.resolver;
    if (self->rows)
        return &self->source;

    self->double_map = (struct kp_double_map){.feed.memory = request->memory,
                                              .key_size = request->key_size,
                                              .value_size = request->value_size,
                                              .entries = request->entries,
                                              .every_ns = request->every_ns};
    if (!kp_double_map_open(&self->double_map, err) ||
        !kp_keys_follow(&self->summary.keys, request->target, request->symbols, err)) {
        free_source(&self->source);
        return NULL;
    }
    *maps = (struct kp_aggregation_maps){self->double_map.control_map,
                                         {self->double_map.maps[0], self->double_map.maps[1]}};
    return &self->source;
}
