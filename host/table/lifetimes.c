// The join sweeps through time. A block of up to 2^n bytes is filed, at its birth, under the one or
// two cells of that size which it touches. An access looks in its cell of each size that is in use,
// and unlinks the dead blocks that it meets there. Only a few blocks of a size can be live in one
// cell.
#include "table/lifetimes.h"

#include "base/map.h"

#include <math.h>

struct moment {
    double time;
    uint32_t row;
};

typedef KP_VEC(struct moment) moments;

struct lives {
    const struct kp_column *time, *dur, *freed;
};

static struct lives lives_of(const struct kp_table *blocks)
{
    return (struct lives){kp_table_column(blocks, "time"), kp_table_column(blocks, "dur"),
                          kp_table_column(blocks, "freed")};
}

// The first moment at which it is no longer live.
static double end_of(const struct lives *lives, size_t row)
{
    double end = kp_column_number(lives->time, row) + kp_column_number(lives->dur, row);
    return lives->freed && kp_column_number(lives->freed, row) == 0 ? nextafter(end, INFINITY)
                                                                    : end;
}

static int by_time(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;
    return a->time != b->time ? (a->time < b->time ? -1 : 1)
                              : (a->row > b->row) - (a->row < b->row);
}

// The rows in order of `time`, or of their ends. Those without one are left out.
static moments in_order(const struct kp_column *time, const struct lives *ending)
{
    moments list = {0};
    bool is_sorted = true;
    for (uint32_t row = 0; row < time->count; row++) {
        double at = ending ? end_of(ending, row) : kp_column_number(time, row);
        if (isnan(at))
            continue;
        is_sorted &= list.count == 0 || list.items[list.count - 1].time <= at;
        KP_VEC_PUSH(&list, (struct moment){at, row});
    }
    if (!is_sorted)
        KP_VEC_SORT(&list, by_time);
    return list;
}

// 0 for NULL, and for what is missing or no whole number.
static uint64_t integer_at(const struct kp_column *column, size_t row)
{
    if (column && (column->type == KP_TYPE_ADDRESS || column->type == KP_TYPE_UINT64))
        return column->uint64s[row];
    double number = column ? kp_column_number(column, row) : 0;
    return number > 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

struct filed {
    uint64_t pid, start, size;
    double end;
    uint32_t row;
    uint64_t next; // in its cell, from 1; or 0
};

struct index {
    struct kp_map cells; // the first of each, from 1
    KP_VEC(struct filed) filed;
    uint64_t orders; // a bit for each size of cell
};

static uint64_t cell_key(uint64_t pid, unsigned order, uint64_t address)
{
    return kp_hash_add(kp_hash_u64(pid << 6 | order), address >> order);
}

static void file_block(struct index *index, struct filed block)
{
    unsigned order = block.size <= 16 ? 4 : 64 - (unsigned)__builtin_clzll(block.size - 1);
    index->orders |= UINT64_C(1) << order;
    uint64_t last = block.start + block.size - 1;
    for (int i = 0; i <= (last >> order != block.start >> order); i++) {
        struct kp_map_entry *cell =
            kp_map_put(&index->cells, cell_key(block.pid, order, i ? last : block.start));
        block.next = cell->number;
        KP_VEC_PUSH(&index->filed, block);
        cell->number = index->filed.count;
    }
}

static uint32_t find_block(struct index *index, uint64_t pid, uint64_t address, double time)
{
    for (uint64_t orders = index->orders; orders; orders &= orders - 1) {
        struct kp_map_entry *cell =
            kp_map_find(&index->cells, cell_key(pid, (unsigned)__builtin_ctzll(orders), address));
        for (uint64_t *link = cell ? &cell->number : NULL; link && *link;) {
            struct filed *block = &index->filed.items[*link - 1];
            if (!(time < block->end))
                *link = block->next;
            else if (block->pid == pid && address - block->start < block->size)
                return block->row;
            else
                link = &block->next;
        }
    }
    return KP_NO_ROW;
}

uint32_t *kp_blocks_holding(const struct kp_table *blocks, const struct kp_table *accesses)
{
    struct lives lives = lives_of(blocks);
    const struct kp_column *starts = kp_table_column(blocks, "addr"),
                           *sizes = kp_table_column(blocks, "size"),
                           *addresses = kp_table_column(accesses, "addr"),
                           *owners = kp_table_column(blocks, "pid"),
                           *pids = owners ? kp_table_column(accesses, "pid") : NULL;
    uint32_t *found = kp_alloc(accesses->rows + 1, sizeof(*found));
    memset(found, 0xff, accesses->rows * sizeof(*found));
    moments births = in_order(lives.time, NULL);
    moments asked = in_order(kp_table_column(accesses, "time"), NULL);
    struct index index = {0};
    size_t born = 0;
    KP_VEC_EACH (access, &asked) {
        for (; born < births.count && births.items[born].time <= access->time; born++) {
            uint32_t row = births.items[born].row;
            struct filed block = {integer_at(pids ? owners : NULL, row),
                                  integer_at(starts, row),
                                  integer_at(sizes, row),
                                  end_of(&lives, row),
                                  row,
                                  0};
            if (block.start && block.size && block.size >> 63 == 0 && access->time < block.end)
                file_block(&index, block);
        }
        found[access->row] = find_block(&index, integer_at(pids, access->row),
                                        integer_at(addresses, access->row), access->time);
    }
    kp_map_free(&index.cells);
    KP_VEC_FREE(&index.filed);
    KP_VEC_FREE(&births);
    KP_VEC_FREE(&asked);
    return found;
}

struct kp_table *kp_blocks_live_at(const struct kp_table *blocks, const double *times, size_t count)
{
    struct lives lives = lives_of(blocks);
    KP_AUTO_FREE uint32_t *rows = kp_alloc(blocks->rows + 1, sizeof(*rows));
    size_t kept = 0;
    for (uint32_t row = 0; row < blocks->rows; row++) {
        double birth = kp_column_number(lives.time, row);
        size_t next = 0;
        while (next < count && times[next] < birth)
            next++;
        rows[kept] = row;
        kept += next < count && times[next] < end_of(&lives, row);
    }
    return kp_table_gather(blocks, rows, kept);
}

double kp_blocks_peak(const struct kp_table *blocks)
{
    struct lives lives = lives_of(blocks);
    const struct kp_column *bytes = kp_table_column(blocks, "bytes");
    moments births = in_order(lives.time, NULL), deaths = in_order(lives.time, &lives);
    double live = 0, most = -1, when = NAN;
    size_t dead = 0;
    KP_VEC_EACH (birth, &births) {
        for (; dead < deaths.count && deaths.items[dead].time <= birth->time; dead++)
            live -= (double)integer_at(bytes, deaths.items[dead].row);
        live += (double)integer_at(bytes, birth->row);
        if (live > most) {
            most = live;
            when = birth->time;
        }
    }
    KP_VEC_FREE(&births);
    KP_VEC_FREE(&deaths);
    return when;
}

struct kp_column *kp_blocks_offsets(const struct kp_table *blocks,
                                    const struct kp_column *addresses, const uint32_t *rows)
{
    const struct kp_column *starts = kp_table_column(blocks, "addr");
    struct kp_column *offsets = kp_column_new(KP_TYPE_INT64, NULL);
    kp_column_reserve(offsets, addresses->count);
    for (size_t i = 0; i < addresses->count; i++) {
        if (rows[i] == KP_NO_ROW)
            kp_column_push_missing(offsets);
        else
            kp_column_push_uint64(offsets, integer_at(addresses, i) - integer_at(starts, rows[i]));
    }
    return offsets;
}
