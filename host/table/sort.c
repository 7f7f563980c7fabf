// The keys of a row make one string of bits, in which each takes only as many as its values need. A
// word holds the first of those bits above the row's number. Words are sorted, and each run of ties
// then gets the next bits, and is sorted in turn.
#include "table/order.h"
#include "table/parts.h"
#include "table/radix.h"
#include "table/ranks.h"
#include "table/table.h"

// Some bits of that string: a key's value, or before it one that tells whether it is void.
struct field {
    struct kp_sort_key key;
    bool is_void_flag;
    bool has_voids;
    struct kp_order_scale scale;
    uint32_t *ranks; // for strings
    size_t start;
    unsigned bits;
};

struct sorter {
    KP_VEC(struct field) fields;
    size_t bits;
    unsigned row_bits;
    uint64_t *words, *spare;
    size_t limit;
};

static bool has_voids(const struct kp_column *column)
{
    bool found = column->missing;
    for (size_t row = 0; !found && column->type == KP_TYPE_DOUBLE && row < column->count; row++)
        found = kp_column_is_void(column, row);
    return found;
}

static void add_field(struct sorter *sorter, struct field field)
{
    field.start = sorter->bits;
    field.bits = kp_bit_width(field.scale.most);
    sorter->bits += field.bits;
    KP_VEC_PUSH(&sorter->fields, field);
}

static void add_key(struct sorter *sorter, struct kp_sort_key key)
{
    struct field field = {.key = key, .has_voids = has_voids(key.column)};
    if (field.has_voids)
        add_field(sorter, (struct field){.key = key, .is_void_flag = true, .scale.most = 1});
    if (key.column->strings) {
        uint32_t count;
        field.ranks = kp_rank_strings(key.column, &count);
        field.scale.most = count - 1;
    } else {
        field.scale = kp_order_scale_of(key.column, key.column->count);
    }
    add_field(sorter, field);
}

// Of at most a block of rows, which are given as to kp_orders_load.
static void load_field(const struct field *field, const uint32_t *rows, size_t first, size_t count,
                       uint64_t *codes)
{
    const struct kp_column column = *field->key.column;
    const struct kp_order_scale scale = field->scale;
    if (field->is_void_flag) {
        for (size_t i = 0; i < count; i++)
            codes[i] = kp_column_is_void(&column, rows ? rows[first + i] : first + i) !=
                       field->key.voids_first;
        return;
    }
    kp_orders_load(&column, rows, first, count, codes);
    for (size_t i = 0; field->ranks && i < count; i++)
        codes[i] = field->ranks[codes[i]];
    const bool descending = field->key.descending;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = (codes[i] - scale.low) >> scale.shift;
        codes[i] = descending ? scale.most - code : code;
    }
    for (size_t i = 0; field->has_voids && i < count; i++)
        codes[i] = kp_column_is_void(&column, rows ? rows[first + i] : first + i) ? 0 : codes[i];
}

// Words that tie in the first `known` bits of their keys.
struct run {
    const struct sorter *sorter;
    size_t first, count;
    size_t known;
    size_t cuts[KP_MAX_PARTS + 1]; // between runs of the next bits
};

static size_t known_after(const struct run *run)
{
    return KP_MIN(run->known + 64 - run->sorter->row_bits, run->sorter->bits);
}

static uint32_t row_in(const struct sorter *sorter, uint64_t word)
{
    return (uint32_t)(word & ((UINT64_C(1) << sorter->row_bits) - 1));
}

static void fill_words(void *context, struct kp_part part)
{
    const struct run *run = context;
    const struct sorter *sorter = run->sorter;
    const size_t end = known_after(run);
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        size_t count = kp_block_size(part, first);
        uint64_t *words = sorter->words + run->first + first, codes[KP_BLOCK_ROWS];
        uint32_t rows[KP_BLOCK_ROWS];
        for (size_t i = 0; i < count; i++)
            words[i] = rows[i] = run->known ? row_in(sorter, words[i]) : (uint32_t)(first + i);
        KP_VEC_EACH (field, &sorter->fields) {
            size_t from = KP_MAX(field->start, run->known);
            size_t to = KP_MIN(field->start + field->bits, end);
            if (from >= to)
                continue;
            load_field(field, run->known ? rows : NULL, run->known ? 0 : first, count, codes);
            size_t below = field->start + field->bits - to, place = sorter->row_bits + end - to;
            uint64_t mask = (UINT64_C(1) << (to - from)) - 1;
            for (size_t i = 0; i < count; i++)
                words[i] |= (codes[i] >> below & mask) << place;
        }
    }
}

static bool ties_with_previous(const struct sorter *sorter, size_t at)
{
    return (sorter->words[at] ^ sorter->words[at - 1]) >> sorter->row_bits == 0;
}

static void sort_run(struct run *run);

static void sort_ties(void *context, struct kp_part part)
{
    const struct run *run = context;
    const struct sorter *sorter = run->sorter;
    size_t last = run->cuts[part.index + 1];
    struct run ties = {.sorter = sorter, .known = known_after(run)};
    for (size_t first = run->cuts[part.index], end = first + 1; first < KP_MIN(last, sorter->limit);
         first = end++) {
        while (end < last && ties_with_previous(sorter, end))
            end++;
        ties.first = first;
        ties.count = end - first;
        if (ties.count > 1)
            sort_run(&ties);
    }
}

static void sort_run(struct run *run)
{
    const struct sorter *sorter = run->sorter;
    size_t parts = kp_parts_count(run->count, 0), end = run->first + run->count;
    kp_parts_run(run->count, parts, fill_words, run);
    kp_radix_sort(sorter->words + run->first, sorter->spare + run->first, run->count,
                  sorter->row_bits, sorter->limit - run->first);
    if (known_after(run) == sorter->bits)
        return;
    run->cuts[0] = run->first;
    for (size_t part = 0; part < parts; part++) {
        size_t cut = KP_MAX(run->first + kp_part_at(run->count, parts, part).end, run->cuts[part]);
        while (cut < end && ties_with_previous(sorter, cut))
            cut++;
        run->cuts[part + 1] = cut;
    }
    kp_parts_run(run->count, parts, sort_ties, run);
}

// Writes them over `spare`.
static void list_rows(void *context, struct kp_part part)
{
    const struct sorter sorter = *(struct sorter *)context;
    uint32_t *rows = (uint32_t *)sorter.spare;
    for (size_t i = part.first; i < part.end; i++)
        rows[i] = row_in(&sorter, sorter.words[i]);
}

uint32_t *kp_sorted_rows(const struct kp_sort_key *keys, size_t count, size_t rows, size_t limit)
{
    if (rows < 2)
        return kp_rows_in_order(rows);
    struct sorter sorter = {.row_bits = kp_bit_width(rows - 1), .limit = limit};
    for (size_t i = 0; i < count; i++)
        add_key(&sorter, keys[i]);
    sorter.words = kp_realloc_dense(NULL, rows, sizeof(*sorter.words));
    sorter.spare = kp_realloc_dense(NULL, rows, sizeof(*sorter.spare));
    sort_run(&(struct run){.sorter = &sorter, .count = rows});
    kp_parts_run(rows, kp_parts_count(rows, 0), list_rows, &sorter);
    KP_VEC_EACH (field, &sorter.fields)
        free(field->ranks);
    KP_VEC_FREE(&sorter.fields);
    free(sorter.words);
    return kp_realloc(sorter.spare, rows, sizeof(uint32_t));
}

static bool ascends(struct kp_sort_key key)
{
    const struct kp_column *column = key.column;
    if (key.descending || key.voids_first || column->strings || column->missing)
        return false;
    for (size_t row = 1; row < column->count; row++) {
        if (kp_order_of(column, row - 1) > kp_order_of(column, row))
            return false;
    }
    return true;
}

struct kp_table *kp_table_sort(const struct kp_table *table, const struct kp_sort_key *keys,
                               size_t count)
{
    if (count == 0 || (count == 1 && ascends(*keys)))
        return kp_table_copy(table);
    KP_AUTO_FREE uint32_t *rows = kp_sorted_rows(keys, count, table->rows, table->rows);
    return kp_table_gather(table, rows, table->rows);
}

static bool are_tied(const struct kp_column *column, size_t row, size_t other)
{
    if (kp_column_is_void(column, row) || kp_column_is_void(column, other))
        return kp_column_is_void(column, row) && kp_column_is_void(column, other);
    return kp_order_of(column, row) == kp_order_of(column, other);
}

// The first key alone rules most rows out, and then the strings of the others need no ranks.
struct kp_table *kp_table_sort_head(const struct kp_table *table, const struct kp_sort_key *keys,
                                    size_t count, size_t limit)
{
    if (count == 0 || limit == 0)
        return kp_table_slice(table, 0, limit);
    KP_AUTO_FREE uint32_t *rows = kp_sorted_rows(keys, 1, table->rows, limit);
    size_t kept = limit;
    while (count > 1 && kept < table->rows && are_tied(keys->column, rows[kept], rows[limit - 1]))
        kept++;
    KP_AUTO_FREE struct kp_sort_key *kept_keys = kp_memdup(keys, count * sizeof(*keys));
    for (size_t i = 0; i < count; i++)
        kept_keys[i].column = kp_column_gather(keys[i].column, rows, kept);
    KP_AUTO_FREE uint32_t *head = kp_sorted_rows(kept_keys, count, kept, limit);
    for (size_t i = 0; i < count; i++)
        kp_column_release((struct kp_column *)kept_keys[i].column);
    for (size_t i = 0; i < limit; i++)
        head[i] = rows[head[i]];
    return kp_table_gather(table, head, limit);
}

struct kp_table *kp_table_sort_by(const struct kp_table *table, const char *name)
{
    struct kp_sort_key key = {.column = kp_table_column(table, name)};
    return kp_table_sort(table, &key, key.column ? 1 : 0);
}
