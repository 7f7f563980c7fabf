#include "table/key.h"

#include "base/hash.h"
#include "table/parts.h"

// Enough to guess the range of most keys.
#define SAMPLED_ROWS 1024

// An array this long is worth it for few rows too, since it stays in the cache.
#define CACHED_STEPS (1 << 16)

size_t kp_most_steps(size_t rows)
{
    return KP_MIN(KP_MAX(KP_MIN(CACHED_STEPS, 16 * rows), 2 * rows), UINT32_MAX);
}

static struct kp_order_scale scale_of_sample(const struct kp_column *column, size_t rows)
{
    uint32_t sampled[SAMPLED_ROWS];
    size_t count = 0;
    for (size_t i = 0; i < KP_MIN(rows, SAMPLED_ROWS); i++) {
        sampled[count] = (uint32_t)(rows > SAMPLED_ROWS ? kp_hash_u64(i) % rows : i);
        count += !kp_column_is_missing(column, sampled[count]);
    }
    if (count == 0)
        return (struct kp_order_scale){0};
    uint64_t orders[SAMPLED_ROWS];
    kp_orders_load(column, sampled, 0, count, orders);
    return kp_order_scale_of(&(struct kp_column){.type = KP_TYPE_UINT64, .uint64s = orders}, count);
}

// With a margin on either side. Booleans and the ids of strings have known bounds.
static struct kp_order_scale widened(struct kp_order_scale scale, const struct kp_column *column,
                                     size_t most_steps)
{
    if (column->type == KP_TYPE_BOOL)
        return (struct kp_order_scale){.most = 1};
    if (column->strings && scale.most > 0 && kp_strings_count(column->strings) < most_steps)
        return (struct kp_order_scale){.most = kp_strings_count(column->strings) - 1};
    uint64_t margin = scale.most < most_steps ? scale.most / 16 : 0;
    return (struct kp_order_scale){scale.low - (margin << scale.shift), scale.most + 2 * margin,
                                   scale.shift};
}

void kp_keys_add(kp_key_list *keys, const struct kp_column *column, size_t rows)
{
    size_t most_steps = kp_most_steps(rows);
    struct kp_key key = {*column,
                         .scale = widened(scale_of_sample(column, rows), column, most_steps)};
    if (key.scale.most < most_steps) {
        key.steps = key.scale.most + 1 + (column->missing != NULL);
        key.column.locations = NULL;
    }
    // A narrow address has few locations, which go first so that they multiply few groups.
    if (key.steps && column->locations)
        kp_keys_add(keys, &(struct kp_column){.type = KP_TYPE_TEXT, .ids = column->locations},
                    rows);
    KP_VEC_PUSH(keys, key);
}

struct kp_key kp_key_of_numbers(uint32_t *ids, const uint32_t *map, size_t count)
{
    return (struct kp_key){{.type = KP_TYPE_TEXT, .ids = ids}, map, {.most = count - 1}, count};
}

void kp_key_load_orders(const struct kp_key *key, struct kp_row_block block, uint64_t *orders)
{
    const uint32_t *map = key->map;
    kp_orders_load(&key->column, block.rows, block.first, block.count, orders);
    for (size_t i = 0; map && i < block.count; i++)
        orders[i] = map[orders[i]];
}

void kp_key_load_wide(const struct kp_key *key, struct kp_row_block block, const uint32_t *outer,
                      struct kp_wide_key *wide)
{
    const uint32_t *locations = key->column.locations;
    const uint8_t *missing = key->column.missing;
    uint64_t orders[KP_BLOCK_ROWS];
    kp_key_load_orders(key, block, orders);
    for (size_t i = 0; i < block.count; i++)
        wide[i] = (struct kp_wide_key){.order = orders[i]};
    for (size_t i = 0; locations && i < block.count; i++)
        wide[i].location = locations[kp_block_row(block, i)];
    for (size_t i = 0; missing && i < block.count; i++) {
        // Without a branch, which would be a toss-up.
        uint64_t mask = -(uint64_t)missing[kp_block_row(block, i)];
        wide[i].order &= ~mask;
        wide[i].location |= KP_MISSING_LOCATION & (uint32_t)mask;
    }
    for (size_t i = 0; outer && i < block.count; i++)
        wide[i].outer = outer[i];
}
