#include "table/order.h"
#include "table/table.h"

struct item {
    uint64_t key;
    uint32_t row;
} __attribute__((packed, aligned(4)));

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS
};

// A radix sort that skips the digits in which no two keys differ.
static void sort_items(struct item **items, size_t count)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        varying |= (*items)[i].key ^ (*items)[0].key;
        sorted &= (*items)[i - 1].key <= (*items)[i].key;
    }
    if (sorted)
        return;
    struct item *from = *items, *to = kp_alloc(count, sizeof(*to));
    for (int shift = __builtin_ctzll(varying); shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGITS == 0)
            continue;
        uint32_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[(from[i].key >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[next[(from[i].key >> shift) % DIGITS]++] = from[i];
        struct item *spare = from;
        from = to;
        to = spare;
    }
    free(to);
    *items = from;
}

static int compare_texts(const void *a, const void *b, void *strings)
{
    return kp_string_compare(kp_strings_get(strings, *(const uint32_t *)a),
                             kp_strings_get(strings, *(const uint32_t *)b));
}

// The position in byte order of each text that the column uses, by id.
static uint32_t *rank_texts(const struct kp_column *column)
{
    uint32_t *ranks = kp_alloc(kp_strings_count(column->strings), sizeof(*ranks));
    KP_AUTO_FREE uint32_t *used = kp_alloc(kp_strings_count(column->strings), sizeof(*used));
    uint32_t count = 0;
    for (size_t row = 0; row < column->count; row++) {
        if (ranks[column->ids[row]]++ == 0)
            used[count++] = column->ids[row];
    }
    qsort_r(used, count, sizeof(*used), compare_texts, column->strings);
    for (uint32_t rank = 0; rank < count; rank++)
        ranks[used[rank]] = rank;
    return ranks;
}

void kp_order_rows(const struct kp_column *column, bool descending, uint32_t *rows)
{
    KP_AUTO_FREE uint32_t *ranks = column->strings ? rank_texts(column) : NULL;
    KP_AUTO_FREE struct item *items = kp_alloc(column->count + 1, sizeof(*items));
    size_t count = 0, voids = 0;
    for (size_t i = 0; i < column->count; i++) {
        uint32_t row = rows[i];
        if (kp_column_is_void(column, row)) {
            rows[voids++] = row;
            continue;
        }
        uint64_t key = ranks ? ranks[column->ids[row]] : kp_order_of(column, row);
        items[count++] = (struct item){descending ? ~key : key, row};
    }
    memmove(rows + count, rows, voids * sizeof(*rows));
    sort_items(&items, count);
    for (size_t i = 0; i < count; i++)
        rows[i] = items[i].row;
}

uint32_t *kp_rows_in_order(size_t count)
{
    uint32_t *rows = kp_alloc(count + 1, sizeof(*rows));
    for (size_t i = 0; i < count; i++)
        rows[i] = (uint32_t)i;
    return rows;
}

static bool ascends(const struct kp_column *column)
{
    if (column->strings || column->missing)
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
    if (count == 0 || (count == 1 && !keys->descending && ascends(keys->column)))
        return kp_table_copy(table);
    KP_AUTO_FREE uint32_t *rows = kp_rows_in_order(table->rows);
    for (size_t i = count; i-- > 0;)
        kp_order_rows(keys[i].column, keys[i].descending, rows);
    return kp_table_gather(table, rows, table->rows);
}

struct kp_table *kp_table_sort_by(const struct kp_table *table, const char *name)
{
    struct kp_sort_key key = {kp_table_column(table, name), false};
    return kp_table_sort(table, &key, key.column ? 1 : 0);
}
