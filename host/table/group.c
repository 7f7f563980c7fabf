#include "table/group.h"

#include "table/index.h"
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
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t row = 0; row < rows; row++) {
        uint64_t value = kp_order_of(&key, row);
        low = KP_MIN(low, value);
        high = KP_MAX(high, value);
    }
    if (high - low >= KP_MIN(MAX_DIRECT_SLOTS, 16 * rows) / KP_MAX(before, 1))
        return false;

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

struct member {
    uint64_t value;
    uint32_t parent;
};

struct lookup {
    const struct member *members;
    struct member wanted;
};

static bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct member *member = &lookup->members[id - 1];
    return member->value == lookup->wanted.value && member->parent == lookup->wanted.parent;
}

static void split_by_hash(struct kp_groups *groups, const struct kp_column *key)
{
    struct kp_index index = {0};
    KP_VEC(struct member) members = {0};
    KP_VEC_RESERVE(&members, 16);
    bool nested = groups->first_rows.count > 1;
    groups->first_rows.count = 0;
    for (size_t row = 0; row < groups->rows; row++) {
        struct member wanted = {kp_order_of(key, row), nested ? groups->of_row[row] : 0};
        struct lookup lookup = {members.items, wanted};
        uint32_t fresh = (uint32_t)members.count + 1;
        uint32_t id = kp_index_intern(&index, kp_hash_add(wanted.parent, wanted.value), fresh,
                                      matches, &lookup);
        if (id == fresh) {
            KP_VEC_PUSH(&members, wanted);
            KP_VEC_PUSH(&groups->first_rows, (uint32_t)row);
        }
        groups->of_row[row] = id - 1;
    }
    KP_VEC_FREE(&members);
    kp_index_free(&index);
}

static void split(struct kp_groups *groups, void *values, enum kp_type type)
{
    if (groups->rows == 0) {
        groups->first_rows.count = 0;
        return;
    }
    bool done = type == KP_TYPE_BOOL      ? split_directly(groups, values, KP_TYPE_BOOL)
                : type == KP_TYPE_INT32   ? split_directly(groups, values, KP_TYPE_INT32)
                : type == KP_TYPE_DOUBLE  ? false
                : kp_type_size(type) == 4 ? split_directly(groups, values, KP_TYPE_TEXT)
                : type == KP_TYPE_INT64   ? split_directly(groups, values, KP_TYPE_INT64)
                                          : split_directly(groups, values, KP_TYPE_UINT64);
    if (!done)
        split_by_hash(groups, &(struct kp_column){.type = type, .values = values});
}

void kp_groups_split(struct kp_groups *groups, const struct kp_column *key)
{
    split(groups, key->values, key->type);
    if (key->missing)
        split(groups, key->missing, KP_TYPE_BOOL);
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
        split(groups, keys, KP_TYPE_TEXT);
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
    kp_groups_split(groups, kp_column_unpack(key));
    if (key->places)
        split(groups, key->places, KP_TYPE_INT32);
}
