#include "record/spe/rows.h"

#include "record/spe/finder.h"
#include "record/spe/shape.h"

#include <sys/mman.h>

enum {
    // Tables share places and strings until these take so much; then a take starts afresh.
    GENERATION_BYTES = 4 << 20,
    STRETCH_BYTES = 128 << 10,
    HALF_OF_HAS = 128,
    BATCH = 128,
    // The columns that have a bit in `present`. The others are filled a cell at a time.
    BATCHED_COLUMNS = KP_SPE_COLUMN_TOP_BYTES,
};

#define BIT(column) (1U << (column))

// Rows on their way into the columns, which are filled one after another.
struct batch {
    size_t count;
    const struct kp_spe_record *records[BATCH];
    uint32_t present[BATCH];
    uint32_t present_in_any;
    uint32_t present_in_all;
    uint32_t cells[BATCH][KP_SPE_FIRST_RARE_COLUMN]; // the small ones; of an address, its place
};

struct kp_spe_rows {
    struct kp_spe_origin *origins;
    uint32_t wanted;
    uint32_t present_by_has[2][HALF_OF_HAS];   // by its low bits, and by its high ones
    enum kp_spe_field fields[BATCHED_COLUMNS]; // KP_SPE_FIELD_COUNT for a column that copies none
    size_t count;                              // since the last take
    size_t expected;
    // Each is made at its first value, and falls behind `count` while its values are missing.
    struct kp_column *columns[KP_SPE_COLUMN_COUNT];
    bool seen[KP_SPE_COLUMN_COUNT];
    uint64_t total;
    uint64_t threadless;

    struct kp_stacks *stacks;
    struct kp_strings *strings;
    struct kp_spe_shapes shapes;
    struct kp_spe_finder finder;
    struct batch batch;
};

static void start_generation(struct kp_spe_rows *rows)
{
    kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    rows->stacks = kp_stacks_new();
    rows->shapes.strings = rows->strings = kp_strings_new();
}

static void plan_columns(struct kp_spe_rows *rows, bool has_clock)
{
    for (size_t which = 0; which < BATCHED_COLUMNS; which++)
        rows->fields[which] = KP_SPE_FIELD_COUNT;
    for (enum kp_spe_field field = 0; field < KP_SPE_FIELD_COUNT; field++) {
        if (field == KP_SPE_CONTEXT)
            continue;
        enum kp_spe_column which =
            field == KP_SPE_TICKS && !has_clock ? KP_SPE_COLUMN_TICKS : kp_spe_column_of(field);
        rows->fields[which] = field;
        uint32_t present = BIT(which) | (field == KP_SPE_PC ? BIT(KP_SPE_COLUMN_EL) : 0);
        for (unsigned half = 0; half < HALF_OF_HAS; half++) {
            rows->present_by_has[0][half] |= half & KP_SPE_BIT(field) ? present : 0;
            rows->present_by_has[1][half] |= half * HALF_OF_HAS & KP_SPE_BIT(field) ? present : 0;
        }
    }
}

struct kp_spe_rows *kp_spe_rows_new(const struct kp_spe_origin *origins, size_t buffer_count,
                                    bool has_clock, uint32_t left_out)
{
    struct kp_spe_rows *rows = KP_NEW(struct kp_spe_rows);
    rows->origins = kp_memdup(origins, buffer_count * sizeof(*origins));
    rows->wanted = left_out ? ~left_out & (BIT(KP_SPE_FIRST_RARE_COLUMN) - 1) : UINT32_MAX;
    plan_columns(rows, has_clock);
    start_generation(rows);
    return rows;
}

static void drop_columns(struct kp_spe_rows *rows)
{
    for (size_t i = 0; i < KP_SPE_COLUMN_COUNT; i++) {
        kp_column_release(rows->columns[i]);
        rows->columns[i] = NULL;
    }
    rows->count = rows->expected = 0;
}

void kp_spe_rows_free(struct kp_spe_rows *rows)
{
    if (!rows)
        return;
    drop_columns(rows);
    kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    free(rows->origins);
    free(rows);
}

void kp_spe_rows_expect(struct kp_spe_rows *rows, size_t count)
{
    rows->expected = KP_MIN(rows->count + count, KP_NO_ROW - 1);
}

// Taking a large array's page faults one by one costs more than filling it. So as it is filled
// from `from` to `to`, of `size` bytes, this has the kernel supply the next stretch in one go.
static void populate_ahead(void *array, size_t from, size_t to, size_t size)
{
    uintptr_t start = (uintptr_t)array, next = (start + to) / STRETCH_BYTES * STRETCH_BYTES;
    if (next > start + from && next + STRETCH_BYTES <= start + size)
        madvise((char *)array + (next - start), STRETCH_BYTES, MADV_POPULATE_WRITE);
}

static void pad(struct kp_column *column, size_t count)
{
    if (column->capacity == 0 && count > 0) {
        // Zeros that are never written take no memory, and a column may well have no value at all.
        free(column->values);
        column->values = kp_alloc(count, kp_type_size(column->type));
        if (column->places) {
            free(column->places);
            column->places = kp_alloc(count, sizeof(*column->places));
        }
        column->missing = memset(kp_realloc(NULL, count, 1), 1, count);
        column->count = column->capacity = count;
    }
    while (column->count < count)
        kp_column_push_missing(column);
}

// The column, brought up to `count` rows with missing values.
static struct kp_column *column_at(struct kp_spe_rows *rows, enum kp_spe_column which, size_t count)
{
    if (!rows->columns[which]) {
        struct kp_spe_column_kind kind = kp_spe_column_kind(which);
        rows->columns[which] = kind.type == KP_TYPE_TEXT ? kp_column_new_text(rows->strings)
                               : kind.placed
                                   ? kp_column_new_placed(kp_stacks_dictionary(rows->stacks))
                                   : kp_column_new(kind.type, kind.unit);
        rows->seen[which] = true;
    }
    pad(rows->columns[which], count);
    return rows->columns[which];
}

static void note_unusual(struct kp_spe_rows *rows, const struct kp_spe_record *record, size_t row)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        uint64_t top = record->values[field] >> 56;
        if (kp_spe_has(record, field) && top != kp_spe_usual_top_byte(field, level))
            kp_column_push_int32(column_at(rows, KP_SPE_COLUMN_TOP_BYTES + field, row),
                                 (int32_t)top);
    }
    for (size_t i = 0; i < record->extra_count; i++) {
        struct kp_column *column =
            column_at(rows, KP_SPE_COLUMN_EXTRAS + record->extra_keys[i], row);
        if (column->count == row && column->type == KP_TYPE_ADDRESS)
            kp_column_push_uint64(column, record->extra_values[i]);
        else if (column->count == row)
            kp_column_push_int32(column, (int32_t)record->extra_values[i]);
    }
}

static inline bool is_unusual(const struct kp_spe_record *record)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    uint64_t differences = record->extra_count;
#pragma GCC unroll 8
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++)
        differences |= (record->values[field] >> 56 ^ kp_spe_usual_top_byte(field, level)) &
                       -(uint64_t)kp_spe_has(record, field);
    return differences;
}

// Works out all that is not a mere copy of a field. Returns the row's `present`.
static inline uint32_t describe(struct kp_spe_rows *rows, const struct kp_spe_record *record,
                                uint32_t *cells)
{
    struct kp_spe_origin origin = rows->origins[record->buffer];
    uint32_t present = rows->present_by_has[0][record->has % HALF_OF_HAS] |
                       rows->present_by_has[1][record->has / HALF_OF_HAS];
    if (rows->wanted & KP_SPE_SHAPED_COLUMNS) {
        const struct kp_spe_shape *shape = kp_spe_shape_of(&rows->shapes, record, origin.midr);
        memcpy(cells, shape->cells, sizeof(shape->cells));
        present |= shape->present;
    }

    // Without a time, the last that is known of a process is the likeliest.
    uint64_t time_ns = present & BIT(KP_SPE_COLUMN_TIME) ? record->time : UINT64_MAX - 1;
    struct kp_spe_finder *finder = &rows->finder;
    const struct kp_spe_thread *thread =
        kp_spe_find_thread(finder, record->pid, record->tid, time_ns);
    pid_t pid = thread->pid;
    cells[KP_SPE_COLUMN_CPU] = (uint32_t)KP_MAX(origin.cpu, 0);
    cells[KP_SPE_COLUMN_PID] = (uint32_t)KP_MAX(pid, 0);
    cells[KP_SPE_COLUMN_TID] = (uint32_t)KP_MAX(record->tid, 0);
    cells[KP_SPE_COLUMN_COMM] = thread->comm;
    cells[KP_SPE_COLUMN_EL] = kp_spe_level(record->values[KP_SPE_PC]);
    present |= (origin.cpu >= 0 ? BIT(KP_SPE_COLUMN_CPU) : 0) |
               (pid >= 0 ? BIT(KP_SPE_COLUMN_PID) : 0) |
               (record->tid >= 0 ? BIT(KP_SPE_COLUMN_TID) : 0) |
               (thread->named ? BIT(KP_SPE_COLUMN_COMM) : 0);
    rows->threadless += record->tid < 0;

    if (present & rows->wanted & BIT(KP_SPE_COLUMN_IP))
        cells[KP_SPE_COLUMN_IP] = kp_spe_find_place(
            finder, pid, kp_spe_virtual(record->values[KP_SPE_PC]), time_ns, true);
    if (present & rows->wanted & BIT(KP_SPE_COLUMN_ADDR))
        cells[KP_SPE_COLUMN_ADDR] = kp_spe_find_place(
            finder, pid, kp_spe_virtual(record->values[KP_SPE_DATA]), time_ns, false);
    return present;
}

#define EACH_ROW(array, value)                                                               \
    do {                                                                                     \
        size_t size = sizeof(*(array));                                                      \
        populate_ahead(array, first *size, (first + count) * size, column->capacity * size); \
        __typeof__(*(array)) *restrict to = (array) + first;                                 \
        for (size_t i = 0; i < count; i++)                                                   \
            to[i] = (__typeof__(*(array)))(value);                                           \
    } while (0)

// `field` is KP_SPE_FIELD_COUNT for a column whose values are in the batch's cells.
static void fill_values(struct kp_column *column, enum kp_spe_column which, enum kp_spe_field field,
                        const struct batch *batch, size_t first)
{
    const struct kp_spe_record *const *records = batch->records;
    size_t count = batch->count;
    if (field == KP_SPE_FIELD_COUNT && column->type == KP_TYPE_BOOL)
        EACH_ROW(column->bools, batch->cells[i][which]);
    else if (field == KP_SPE_FIELD_COUNT)
        EACH_ROW(column->ids, batch->cells[i][which]);
    else if (field == KP_SPE_TICKS)
        EACH_ROW(column->uint64s, kp_spe_has(records[i], field) ? records[i]->time : 0);
    else if (field == KP_SPE_PHYSICAL)
        EACH_ROW(column->uint64s, records[i]->values[field] & KP_SPE_ADDRESS_MASK);
    else if (column->type == KP_TYPE_ADDRESS)
        EACH_ROW(column->uint64s, kp_spe_virtual(records[i]->values[field]));
    else if (column->type == KP_TYPE_UINT64)
        EACH_ROW(column->uint64s, records[i]->values[field]);
    else
        EACH_ROW(column->int32s, records[i]->values[field]);
    if (column->places)
        EACH_ROW(column->places, batch->cells[i][which]);
}

static void fill_column(struct kp_spe_rows *rows, enum kp_spe_column which, enum kp_spe_field field)
{
    const struct batch *batch = &rows->batch;
    size_t first = rows->count, count = batch->count;
    struct kp_column *column = column_at(rows, which, first);
    size_t end = first + count;
    if (end > column->capacity)
        kp_column_reserve(column, end <= rows->expected ? rows->expected : end + end / 2);
    column->count += count;
    fill_values(column, which, field, batch, first);
    if (batch->present_in_all & BIT(which))
        return;
    if (!column->missing)
        column->missing = kp_alloc(column->capacity, 1);
    EACH_ROW(column->missing, ~batch->present[i] >> which & 1);
}

static void add_batch(struct kp_spe_rows *rows)
{
    struct batch *batch = &rows->batch;
    batch->present_in_any = 0;
    batch->present_in_all = UINT32_MAX;
    for (size_t i = 0; i < batch->count; i++) {
        uint32_t present = batch->present[i] = describe(rows, batch->records[i], batch->cells[i]);
        batch->present_in_any |= present;
        batch->present_in_all &= present;
        if (rows->wanted == UINT32_MAX && is_unusual(batch->records[i]))
            note_unusual(rows, batch->records[i], rows->count + i);
    }
    for (enum kp_spe_column which = 0; which < (int)BATCHED_COLUMNS; which++) {
        if (batch->present_in_any & rows->wanted & BIT(which))
            fill_column(rows, which, rows->fields[which]);
    }
    rows->count += batch->count;
    rows->total += batch->count;
}

size_t kp_spe_rows_add(struct kp_spe_rows *rows, struct kp_spe_trace *trace,
                       struct kp_locator *locator, uint64_t until, size_t most)
{
    struct batch *batch = &rows->batch;
    size_t added = 0;
    while ((batch->count =
                kp_spe_trace_next(trace, until, batch->records, KP_MIN(most - added, BATCH)))) {
        if (added == 0) {
            memset(&rows->finder, 0, sizeof(rows->finder));
            rows->finder.locator = locator;
            rows->finder.stacks = rows->stacks;
            rows->finder.strings = rows->strings;
        }
        add_batch(rows);
        added += batch->count;
    }
    return added;
}

struct kp_table *kp_spe_rows_read(struct kp_spe_rows *rows, bool take)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    for (enum kp_spe_column which = 0; which < KP_SPE_COLUMN_COUNT; which++) {
        if (which < KP_SPE_FIRST_RARE_COLUMN ? !(rows->wanted & BIT(which)) : !rows->seen[which])
            continue;
        struct kp_column *column = column_at(rows, which, rows->count);
        kp_table_add(table, kp_spe_column_kind(which).name,
                     take ? column : kp_column_slice(column, 0, column->count));
        rows->columns[which] = take ? NULL : column;
    }
    if (take) {
        drop_columns(rows);
        if (kp_stacks_bytes(rows->stacks) + kp_strings_bytes(rows->strings) > GENERATION_BYTES) {
            memset(&rows->shapes, 0, sizeof(rows->shapes));
            start_generation(rows);
        }
    }
    return kp_table_sort_by(table, "time");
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
    visit("collisions", (double)troubles.collisions, context);
    visit("unfinished", (double)totals.unfinished, context);
    visit("damaged", (double)totals.damaged, context);
    visit("bad_bytes", (double)totals.bad_bytes, context);
    visit("threadless", (double)rows->threadless, context);
}
