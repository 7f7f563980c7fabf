#include "table/group.h"

#include "table/encoder.h"
#include "table/order.h"
#include "table/packed.h"

// Keys that span no more than this, with the groups so far, are looked up without hashing.
#define MAX_DIRECT_SLOTS (1 << 20)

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

// A slot is 0 until a row starts its group.
static inline uint32_t group_in(struct kp_groups *groups, uint32_t *slot, size_t row)
{
    if (!*slot) {
        KP_VEC_PUSH(&groups->first_rows, (uint32_t)row);
        *slot = (uint32_t)groups->first_rows.count;
    }
    return *slot - 1;
}

// Inlined with a constant `type`, so that each type gets loops without a switch in them.
static inline __attribute__((always_inline)) bool
split_directly(struct kp_groups *groups, const void *values, enum kp_type type)
{
    const struct kp_column key = {.type = type, .values = (void *)values};
    size_t rows = groups->rows, before = groups->first_rows.count;
    size_t most = KP_MIN(MAX_DIRECT_SLOTS, 16 * rows) / KP_MAX(before, 1);
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t value = kp_order_of(&key, row);
        low = KP_MIN(low, value);
        high = KP_MAX(high, value);
        if (high - low >= most)
            return false;
    }

    size_t span = high - low + 1;
    KP_AUTO_FREE uint32_t *slots = kp_alloc(span * before, sizeof(*slots));
    uint32_t *of_row = groups->of_row;
    groups->first_rows.count = 0;
    for (size_t row = 0; row < rows; row++) {
        // Not reading a fresh array saves a page fault for each of its pages.
        size_t base = before > 1 ? of_row[row] * span : 0;
        of_row[row] = group_in(groups, &slots[base + (kp_order_of(&key, row) - low)], row);
    }
    return true;
}

// Also by whether the key is missing, and by `locations` unless that is NULL.
static void split_by_hash(struct kp_groups *groups, const struct kp_column *column,
                          const uint32_t *locations)
{
    KP_CLEANUP(kp_encoder_free) struct kp_encoder book = {.key_words = 2};
    const struct kp_column key = *column;
    bool nested = groups->first_rows.count > 1;
    groups->first_rows.count = 0;
    for (size_t first = 0; first < groups->rows; first += KP_ENCODER_BATCH) {
        size_t count = KP_MIN(groups->rows - first, KP_ENCODER_BATCH);
        uint32_t *of_row = groups->of_row + first;
        uint64_t keys[KP_ENCODER_BATCH][2];
        for (size_t i = 0, row = first; i < count; i++, row++) {
            // No location has the last id.
            uint32_t location =
                (locations ? locations[row] : 0) | -(uint32_t)kp_column_is_missing(&key, row);
            keys[i][0] = kp_order_of(&key, row);
            keys[i][1] = (uint64_t)(nested ? of_row[i] : 0) << 32 | location;
        }
        kp_encoder_encode(&book, keys, count, of_row);
        for (size_t i = 0; groups->first_rows.count < kp_encoder_count(&book); i++) {
            if (of_row[i] == groups->first_rows.count)
                KP_VEC_PUSH(&groups->first_rows, (uint32_t)(first + i));
        }
    }
}

static void split(struct kp_groups *groups, const struct kp_column *key, uint32_t *locations)
{
    if (groups->rows == 0) {
        groups->first_rows.count = 0;
        return;
    }
    enum kp_type type = key->type;
    const void *values = key->values;
    bool done = type == KP_TYPE_BOOL      ? split_directly(groups, values, KP_TYPE_BOOL)
                : type == KP_TYPE_INT32   ? split_directly(groups, values, KP_TYPE_INT32)
                : type == KP_TYPE_DOUBLE  ? false
                : kp_type_size(type) == 4 ? split_directly(groups, values, KP_TYPE_TEXT)
                : type == KP_TYPE_INT64   ? split_directly(groups, values, KP_TYPE_INT64)
                                          : split_directly(groups, values, KP_TYPE_UINT64);
    if (!done) {
        split_by_hash(groups, key, locations);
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

// Groups the few values that the codes stand for, and the rows by those groups.
static void split_coded(struct kp_groups *groups, const struct kp_packing *packing)
{
    KP_AUTO_GROUPS struct kp_groups of_values;
    kp_groups_init(&of_values, packing->values->count);
    kp_groups_split_placed(&of_values, packing->values);
    const uint32_t *codes = packing->source->ids, *group_of = of_values.of_row;
    size_t rows = groups->rows;
    if (groups->first_rows.count > 1) {
        KP_AUTO_FREE uint32_t *keys = kp_alloc_dense(rows, sizeof(*keys));
        for (size_t row = 0; row < rows; row++)
            keys[row] = group_of[codes[row]];
        split(groups, &(struct kp_column){.type = KP_TYPE_TEXT, .ids = keys}, NULL);
        return;
    }
    KP_AUTO_FREE uint32_t *slots = kp_alloc(of_values.first_rows.count, sizeof(*slots));
    uint32_t *of_row = groups->of_row;
    groups->first_rows.count = 0;
    for (size_t row = 0; row < rows; row++)
        of_row[row] = group_in(groups, &slots[group_of[codes[row]]], row);
}

void kp_groups_split_placed(struct kp_groups *groups, struct kp_column *key)
{
    if (key->packing.values) {
        split_coded(groups, &key->packing);
        return;
    }
    kp_column_unpack(key);
    split(groups, key, key->locations);
}
