#include "sources/spe/rows.h"

#include "sources/spe/loose.h"
#include "stack/dictionary.h"

// A buffer, and the thread of its last record.
struct buffer {
    struct kp_spe_origin origin;
    struct kp_spe_thread thread;
    uint32_t runner; // its code
};

struct kp_spe_rows {
    size_t buffer_count;
    struct buffer *buffers;
    bool has_clock;
    uint32_t left_out;
    size_t expected;
    uint64_t last_time;
    bool is_disordered;
    uint64_t total;
    uint64_t threadless;

    struct kp_builder builder; // with the columns that are not packed
    struct kp_spe_packs packs;
    struct kp_spe_finder finder;
};

static void start_packs(struct kp_spe_packs *packs)
{
    packs->columns[KP_SPE_SITES] = kp_column_new(KP_TYPE_INT32, NULL);
    packs->columns[KP_SPE_RUNNERS] = kp_column_new(KP_TYPE_INT32, NULL);
    packs->columns[KP_SPE_LATENCIES] = kp_column_new(KP_TYPE_UINT64, NULL);
    packs->columns[KP_SPE_ADDRESSES] = kp_spe_column_new(packs, KP_SPE_COLUMN_ADDR);
}

struct kp_spe_rows *kp_spe_rows_new(const struct kp_spe_origin *origins, size_t buffer_count,
                                    bool has_clock, uint32_t left_out)
{
    struct kp_spe_rows *rows = KP_NEW(struct kp_spe_rows);
    rows->buffer_count = buffer_count;
    rows->buffers = kp_alloc(buffer_count, sizeof(*rows->buffers));
    for (size_t i = 0; i < buffer_count; i++)
        rows->buffers[i].origin = origins[i];
    rows->has_clock = has_clock;
    rows->left_out = left_out;
    rows->packs.sites = rows->packs.runners = KP_SPE_ENCODER;
    kp_builder_init(&rows->builder, kp_stacks_dictionary(kp_stacks_new()));
    rows->packs.builder = &rows->builder;
    start_packs(&rows->packs);
    return rows;
}

static void drop_packs(struct kp_spe_rows *rows)
{
    for (size_t i = 0; i < KP_SPE_PACK_COUNT; i++)
        kp_column_release(rows->packs.columns[i]);
    kp_encoder_free(&rows->packs.sites);
    kp_encoder_free(&rows->packs.runners);
    rows->expected = rows->last_time = 0;
    rows->is_disordered = false;
}

void kp_spe_rows_free(struct kp_spe_rows *rows)
{
    if (!rows)
        return;
    drop_packs(rows);
    kp_builder_free(&rows->builder);
    free(rows->buffers);
    free(rows);
}

void kp_spe_rows_expect(struct kp_spe_rows *rows, size_t count)
{
    rows->expected = KP_MIN(rows->builder.rows + count, KP_NO_ROW - 1);
}

static void switch_thread(struct kp_spe_rows *rows, struct buffer *buffer,
                          const struct kp_spe_digest *record, uint64_t time_ns)
{
    const struct kp_spe_thread *thread =
        kp_spe_find_thread(&rows->finder, record->pid, record->tid, time_ns);
    buffer->thread = *thread;
    struct kp_spe_runner key = {buffer->origin.cpu, thread->pid, thread->tid,
                                thread->named ? (int64_t)thread->comm : -1};
    buffer->runner = kp_encoder_code(&rows->packs.runners, &key);
}

// Fills the packs that need the process model.
static void locate(struct kp_spe_rows *rows, const struct kp_spe_batch *batch)
{
    struct kp_column *const *columns = rows->packs.columns;
    uint32_t *runners = columns[KP_SPE_RUNNERS]->ids + batch->first_row;
    uint32_t *locations = columns[KP_SPE_ADDRESSES]->locations + batch->first_row;
    uint64_t timed = rows->has_clock ? KP_SPE_BIT(KP_SPE_TICKS) : 0;
    struct kp_spe_site sites[KP_ENCODER_BATCH];
    struct access {
        uint64_t time_ns;
        pid_t pid;
        uint32_t index;
    } accesses[KP_ENCODER_BATCH];
    size_t access_count = 0;
    for (size_t i = 0, count = batch->count; i < count; i++) {
        const struct kp_spe_digest *record = &batch->records[i];
        struct buffer *buffer = &rows->buffers[batch->buffers[i]];
        // Without a time, the last that is known of a process is the likeliest.
        uint64_t time_ns = record->kind & timed ? record->time : UINT64_MAX - 1;
        if (!kp_spe_thread_holds(&buffer->thread, record->tid, time_ns))
            switch_thread(rows, buffer, record, time_ns);
        runners[i] = buffer->runner;

        pid_t pid = buffer->thread.pid;
        uint32_t location =
            kp_spe_find_location(&rows->finder, pid, kp_spe_virtual(record->pc), time_ns, true);
        sites[i] = (struct kp_spe_site){record->pc, location, buffer->origin.midr, record->kind,
                                        record->events};
        // A branch on this would be a toss-up.
        accesses[access_count] = (struct access){time_ns, pid, (uint32_t)i};
        access_count += (record->kind & (KP_SPE_BIT(KP_SPE_DATA) | KP_SPE_BIT(KP_SPE_TARGET))) != 0;
    }
    memset(locations, 0, batch->count * sizeof(*locations));
    for (const struct access *access = accesses; access < accesses + access_count; access++) {
        const struct kp_spe_digest *record = &batch->records[access->index];
        uint64_t address = kp_spe_virtual(record->address);
        bool is_target = !kp_spe_digest_has(record, KP_SPE_DATA);
        locations[access->index] =
            kp_spe_find_location(&rows->finder, access->pid, address, access->time_ns, is_target);
    }
    kp_encoder_encode(&rows->packs.sites, sites, batch->count,
                      columns[KP_SPE_SITES]->ids + batch->first_row);
}

// Fills the other packs, and sees what fields the batch has.
static void copy_words(struct kp_spe_rows *rows, struct kp_spe_batch *batch)
{
    uint64_t *latencies = rows->packs.columns[KP_SPE_LATENCIES]->uint64s + batch->first_row;
    uint64_t *addresses = rows->packs.columns[KP_SPE_ADDRESSES]->uint64s + batch->first_row;
    uint64_t in_any = 0, in_all = UINT64_MAX, last_time = rows->last_time, threadless = 0;
    bool goes_back = false;
    for (size_t i = 0, count = batch->count; i < count; i++) {
        const struct kp_spe_digest *record = &batch->records[i];
        __builtin_prefetch(record + KP_ENCODER_BATCH);
        latencies[i] = record->latencies;
        addresses[i] = record->address;
        in_any |= record->kind;
        in_all &= record->kind;
        threadless += record->tid < 0;
        goes_back |= record->time < last_time;
        last_time = record->time;
    }
    batch->has_in_any = kp_spe_kind_has(in_any);
    batch->has_in_all = kp_spe_kind_has(in_all);
    rows->threadless += threadless;
    rows->last_time = last_time;
    rows->is_disordered |=
        goes_back || last_time > INT64_MAX || !(in_all & KP_SPE_BIT(KP_SPE_TICKS));
}

static void add_batch(struct kp_spe_rows *rows, struct kp_spe_run run)
{
    size_t end = rows->builder.rows + run.count, room = rows->packs.columns[0]->capacity;
    if (end > room)
        room = KP_MAX(rows->expected, end + end / 2);
    for (size_t i = 0; i < KP_SPE_PACK_COUNT; i++) {
        kp_column_reserve(rows->packs.columns[i], room);
        rows->packs.columns[i]->count = end;
    }
    struct kp_spe_batch batch = {run.records, run.buffers, run.count,
                                 .first_row = rows->builder.rows, .room = room};
    copy_words(rows, &batch);
    locate(rows, &batch);
    rows->builder.rows = end;
    kp_spe_loose_add(&rows->builder, &batch, rows->has_clock);
    rows->total += run.count;
}

static void note_filling(struct kp_spe_trace *trace, const struct kp_column *column, size_t added)
{
    if (column->count < added)
        return;
    size_t end = column->count, width = kp_type_size(column->type),
           location = sizeof(*column->locations);
    kp_spe_trace_filling(trace, column->values, (end - added) * width, end * width,
                         column->capacity * width);
    if (column->locations)
        kp_spe_trace_filling(trace, column->locations, (end - added) * location, end * location,
                             column->capacity * location);
}

static void forget_answers(struct kp_spe_rows *rows, struct kp_resolver *resolver)
{
    memset(&rows->finder, 0, sizeof(rows->finder));
    rows->finder.resolver = resolver;
    rows->finder.stacks = kp_stacks_of(rows->builder.dictionary);
    rows->finder.strings = rows->builder.strings;
    for (size_t i = 0; i < rows->buffer_count; i++)
        rows->buffers[i].thread = (struct kp_spe_thread){0};
}

size_t kp_spe_rows_add(struct kp_spe_rows *rows, struct kp_spe_trace *trace,
                       struct kp_resolver *resolver, uint64_t until, size_t most)
{
    size_t added = 0;
    for (;;) {
        struct kp_spe_run run =
            kp_spe_trace_next(trace, until, KP_MIN(most - added, KP_ENCODER_BATCH));
        size_t count = run.count;
        if (count == 0)
            return added;
        if (added == 0)
            forget_answers(rows, resolver);
        add_batch(rows, run);
        for (size_t i = 0; i < KP_SPE_PACK_COUNT; i++)
            note_filling(trace, rows->packs.columns[i], count);
        if (kp_builder_has(&rows->builder, KP_SPE_COLUMN_TIME))
            note_filling(trace, rows->builder.columns.items[KP_SPE_COLUMN_TIME].values, count);
        added += count;
    }
}

// The table gets the packs, or unless `take`, copies of them.
static void make_columns(struct kp_spe_rows *rows, bool take, struct kp_column **columns)
{
    struct kp_spe_packs packs = rows->packs;
    for (size_t i = 0; i < KP_SPE_PACK_COUNT; i++) {
        struct kp_column *column = packs.columns[i];
        packs.columns[i] =
            take ? kp_column_retain(column) : kp_column_slice(column, 0, rows->builder.rows);
        kp_column_trim(packs.columns[i]);
    }
    kp_spe_packs_columns(&packs, columns);
    KP_AUTO_TABLE struct kp_table *loose =
        take ? kp_builder_drain(&rows->builder) : kp_builder_read(&rows->builder, false);
    kp_spe_loose_columns(loose, &packs, columns);
    for (size_t i = 0; i < KP_SPE_PACK_COUNT; i++)
        kp_column_release(packs.columns[i]);
}

struct kp_table *kp_spe_rows_read(struct kp_spe_rows *rows, bool take)
{
    struct kp_column *columns[KP_SPE_COLUMN_COUNT] = {0};
    make_columns(rows, take, columns);
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    for (enum kp_spe_column which = 0; which < KP_SPE_COLUMN_COUNT; which++) {
        struct kp_column_spec spec = kp_spe_column_spec(which);
        bool is_rare = which >= KP_SPE_FIRST_RARE_COLUMN;
        if (is_rare ? rows->left_out || !columns[which] : rows->left_out >> which & 1)
            kp_column_release(columns[which]);
        else
            kp_table_add_spec(table, &spec, columns[which]);
    }
    bool needs_sorting = rows->is_disordered && rows->has_clock;
    if (take) {
        drop_packs(rows);
        kp_builder_renew_if_large(&rows->builder);
        start_packs(&rows->packs);
    }
    return needs_sorting ? kp_table_sort_by(table, "time") : kp_table_retain(table);
}

void kp_spe_rows_report(const struct kp_spe_rows *rows, const struct kp_spe_trace *trace,
                        struct kp_spe_troubles troubles, kp_stat_visitor *visit, void *context)
{
    struct kp_spe_damage totals = kp_spe_trace_damage(trace);
    // Nothing says how many records a truncation cost: at least one, which may be an unfinished
    // one.
    uint64_t lost =
        troubles.noted + troubles.dropped + KP_MAX(troubles.truncations, totals.unfinished);
    visit("rows", (double)rows->total, context);
    visit("lost", (double)lost, context);
    visit("lost_earlier", (double)troubles.noted, context);
    visit("lost_to_memory", (double)troubles.dropped, context);
    visit("lost_switches", (double)troubles.lost_switches, context);
    visit("truncations", (double)troubles.truncations, context);
    // The driver tells of collisions only as a buffer fills, so its silence does not mean none.
    if (troubles.collisions > 0)
        visit("collisions", (double)troubles.collisions, context);
    visit("unfinished", (double)totals.unfinished, context);
    visit("damaged", (double)totals.damaged, context);
    visit("bad_bytes", (double)totals.bad_bytes, context);
    visit("threadless", (double)rows->threadless, context);
}
