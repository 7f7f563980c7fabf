// A split first gives each row a slot, which equal keys share: a narrow key is its own slot, and
// any other gets one by hashing. The slots in use are then numbered in the order of their first
// rows.
#include "table/group.h"

#include "base/hash.h"
#include "table/hashing.h"
#include "table/packed.h"
#include "table/parts.h"

// A key is its own slot if that makes no more than this many, or two for each row.
#define DIRECT_SLOTS (1 << 20)

// Enough to guess the range of most keys.
#define SAMPLED_ROWS 1024

void kp_groups_init(struct kp_groups *groups, size_t rows)
{
    *groups = (struct kp_groups){.rows = rows, .of_row = kp_alloc_dense(rows, sizeof(uint32_t))};
    KP_VEC_PUSH(&groups->first_rows, rows ? 0 : KP_NO_ROW);
}

void kp_groups_free(struct kp_groups *groups)
{
    free(groups->of_row);
    KP_VEC_FREE(&groups->first_rows);
}

struct numbering {
    uint32_t *of_row;
    size_t slots;
    kp_row_list firsts[KP_MAX_PARTS]; // the rows in which each part first has a slot
    uint32_t *numbers;                // of each slot's group, from 1

    // If there is a `key`, slots are yet to be worked out from it.
    const struct kp_column *key;
    struct kp_order_scale scale;
    bool is_nested;
    bool has_strays[KP_MAX_PARTS]; // keys that the scale does not cover
};

// Returns whether the scale covers their keys. Those that it does not count as its lowest.
static bool set_slots(const struct numbering *numbering, size_t first, size_t count)
{
    const struct kp_order_scale scale = numbering->scale;
    // Not reading a fresh array saves a page fault for each of its pages.
    static const uint32_t ZEROS[KP_BLOCK_ROWS];
    uint32_t *slots = numbering->of_row + first;
    const uint32_t *outer = numbering->is_nested ? slots : ZEROS;
    uint64_t orders[KP_BLOCK_ROWS];
    kp_orders_load(numbering->key, NULL, first, count, orders);
    bool covers_all = true;
    for (size_t i = 0; i < count; i++) {
        // Rotated, so that a key which lies between two steps is beyond the last.
        uint64_t distance = orders[i] - scale.low;
        uint64_t step = distance >> scale.shift | distance << (-scale.shift % 64);
        if (__builtin_expect(step > scale.most, 0)) {
            covers_all = false;
            step = 0;
        }
        slots[i] = (uint32_t)(outer[i] * (scale.most + 1) + step);
    }
    return covers_all;
}

static void find_firsts(void *context, struct kp_part part)
{
    struct numbering *numbering = context;
    KP_AUTO_FREE uint64_t *seen = kp_alloc(numbering->slots / 64 + 1, sizeof(*seen));
    kp_row_list firsts = {0};
    const uint32_t *slots = numbering->of_row;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        size_t count = kp_block_size(part, first);
        if (numbering->key && !set_slots(numbering, first, count))
            numbering->has_strays[part.index] = true;
        for (size_t row = first; row < first + count && firsts.count < numbering->slots; row++) {
            uint64_t *word = &seen[slots[row] / 64], bit = UINT64_C(1) << slots[row] % 64;
            if (*word & bit)
                continue;
            *word |= bit;
            KP_VEC_PUSH(&firsts, (uint32_t)row);
        }
    }
    numbering->firsts[part.index] = firsts;
}

static void renumber(void *context, struct kp_part part)
{
    const struct numbering *numbering = context;
    uint32_t *of_row = numbering->of_row;
    const uint32_t *numbers = numbering->numbers;
    for (size_t row = part.first; row < part.end; row++)
        of_row[row] = numbers[of_row[row]] - 1;
}

static void restore_groups(void *context, struct kp_part part)
{
    const struct numbering *numbering = context;
    uint32_t *of_row = numbering->of_row, steps = (uint32_t)numbering->scale.most + 1;
    for (size_t row = part.first; row < part.end; row++)
        of_row[row] /= steps;
}

// False if there are strays, and then the groups are as they were.
static bool number_groups(struct kp_groups *groups, struct numbering numbering)
{
    KP_AUTO_FREE uint32_t *numbers = kp_alloc_dense(numbering.slots, sizeof(*numbers));
    numbering.of_row = groups->of_row;
    numbering.numbers = numbers;
    size_t parts = kp_parts_for_threads(groups->rows, 0);
    kp_parts_run(groups->rows, parts, find_firsts, &numbering);
    if (memchr(numbering.has_strays, true, parts)) {
        for (size_t part = 0; part < parts; part++)
            KP_VEC_FREE(&numbering.firsts[part]);
        kp_parts_run(groups->rows, parts, restore_groups, &numbering);
        return false;
    }
    groups->first_rows.count = 0;
    for (size_t part = 0; part < parts; part++) {
        KP_VEC_EACH (row, &numbering.firsts[part]) {
            uint32_t *number = &numbers[groups->of_row[*row]];
            if (*number)
                continue;
            KP_VEC_PUSH(&groups->first_rows, *row);
            *number = (uint32_t)groups->first_rows.count;
        }
        KP_VEC_FREE(&numbering.firsts[part]);
    }
    kp_parts_run(groups->rows, kp_parts_count(groups->rows, 0), renumber, &numbering);
    return true;
}

static struct kp_order_scale scale_of_sample(const struct kp_column *key, size_t rows)
{
    uint32_t sampled[SAMPLED_ROWS];
    uint64_t orders[SAMPLED_ROWS];
    for (size_t i = 0; i < SAMPLED_ROWS; i++)
        sampled[i] = (uint32_t)(kp_hash_u64(i) % rows);
    kp_orders_load(key, sampled, 0, SAMPLED_ROWS, orders);
    return kp_order_scale_of(&(struct kp_column){.type = KP_TYPE_UINT64, .uint64s = orders},
                             SAMPLED_ROWS);
}

// With a margin on either side. A string's id is known to lie within its pool.
static struct kp_order_scale widened(struct kp_order_scale scale, const struct kp_column *key)
{
    if (key->strings)
        return (struct kp_order_scale){.most = kp_strings_count(key->strings) - 1};
    uint64_t margin = scale.most / 16;
    return (struct kp_order_scale){scale.low - (margin << scale.shift), scale.most + 2 * margin,
                                   scale.shift};
}

static bool split_by_scale(struct kp_groups *groups, const struct kp_column *key,
                           struct kp_order_scale scale)
{
    size_t before = groups->first_rows.count;
    return number_groups(groups, (struct numbering){.slots = (scale.most + 1) * before,
                                                    .key = key,
                                                    .scale = scale,
                                                    .is_nested = before > 1});
}

// False if the key is too wide for that. Guessing its scale from a sample mostly saves a pass.
static bool split_directly(struct kp_groups *groups, const struct kp_column *key)
{
    size_t rows = groups->rows;
    size_t slots = KP_MIN(KP_MAX(KP_MIN(DIRECT_SLOTS, 16 * rows), 2 * rows), UINT32_MAX);
    size_t steps = slots / KP_MAX(groups->first_rows.count, 1);
    if (rows > (size_t)16 * SAMPLED_ROWS) {
        struct kp_order_scale guess = scale_of_sample(key, rows);
        if (guess.most >= steps)
            return false;
        if (guess.most > 0 && widened(guess, key).most < steps &&
            split_by_scale(groups, key, widened(guess, key)))
            return true;
    }
    struct kp_order_scale scale = kp_order_scale_of(key, rows);
    return scale.most == 0 || (scale.most < steps && split_by_scale(groups, key, scale));
}

static void split(struct kp_groups *groups, const struct kp_column *key, uint32_t *locations)
{
    if (groups->rows == 0) {
        groups->first_rows.count = 0;
        return;
    }
    if (!split_directly(groups, key)) {
        struct kp_hashed_key hashed = {key, locations, groups->first_rows.count > 1};
        KP_VEC_FREE(&groups->first_rows);
        size_t slots =
            kp_hash_into_slots(hashed, groups->of_row, groups->rows, &groups->first_rows);
        if (groups->first_rows.count == 0)
            number_groups(groups, (struct numbering){.slots = slots});
        return;
    }
    if (key->missing)
        split(groups, &(struct kp_column){.type = KP_TYPE_BOOL, .bools = key->missing}, NULL);
    if (locations)
        split(groups, &(struct kp_column){.type = KP_TYPE_TEXT, .ids = locations}, NULL);
}

void kp_groups_split(struct kp_groups *groups, const struct kp_column *key)
{
    split(groups, key, NULL);
}

struct decoding {
    const uint32_t *codes;
    const uint32_t *group_of_code;
    uint32_t *keys;
};

static void decode(void *context, struct kp_part part)
{
    const struct decoding decoding = *(struct decoding *)context;
    for (size_t row = part.first; row < part.end; row++)
        decoding.keys[row] = decoding.group_of_code[decoding.codes[row]];
}

// Groups the few values that the codes stand for, and the rows by those groups.
static void split_coded(struct kp_groups *groups, const struct kp_column *codes,
                        struct kp_column *const *values, size_t count)
{
    KP_AUTO_GROUPS struct kp_groups of_values;
    kp_groups_init(&of_values, values[0]->count);
    kp_groups_split_all(&of_values, values, count);
    if (of_values.first_rows.count == 1 && groups->rows > 0)
        return;
    size_t rows = groups->rows;
    KP_AUTO_FREE uint32_t *keys =
        groups->first_rows.count > 1 ? kp_alloc_dense(rows, sizeof(*keys)) : NULL;
    kp_parts_run(rows, kp_parts_count(rows, 0), decode,
                 &(struct decoding){codes->ids, of_values.of_row, keys ? keys : groups->of_row});
    if (keys)
        split(groups, &(struct kp_column){.type = KP_TYPE_TEXT, .ids = keys}, NULL);
    else
        number_groups(groups, (struct numbering){.slots = of_values.first_rows.count});
}

static bool share_codes(const struct kp_column *a, const struct kp_column *b)
{
    return a->packing.values && b->packing.values && a->packing.source == b->packing.source &&
           a->packing.values->count == b->packing.values->count;
}

void kp_groups_split_all(struct kp_groups *groups, struct kp_column *const *keys, size_t count)
{
    KP_AUTO_FREE struct kp_column **values = kp_alloc(count, sizeof(struct kp_column *));
    KP_AUTO_FREE bool *is_done = kp_alloc(count, sizeof(*is_done));
    for (size_t i = 0; i < count; i++) {
        if (is_done[i])
            continue;
        size_t sharers = 0;
        for (size_t other = i; other < count; other++) {
            if (share_codes(keys[i], keys[other])) {
                values[sharers++] = keys[other]->packing.values;
                is_done[other] = true;
            }
        }
        if (sharers > 0) {
            split_coded(groups, keys[i]->packing.source, values, sharers);
        } else {
            kp_column_unpack(keys[i]);
            split(groups, keys[i], keys[i]->locations);
        }
    }
}

void kp_groups_split_located(struct kp_groups *groups, struct kp_column *key)
{
    kp_groups_split_all(groups, &key, 1);
}
