// Each key has a level, which splits the groups of the level before it. A narrow key's level looks
// groups up in an array, by their outer group and their step. It turns to hashing, as a wide key's
// does from the start, once it meets a value off the scale or the array would be too long.
#include "table/numbering.h"

#include "table/encoder.h"
#include "table/parts.h"

struct kp_level {
    const struct kp_key *key;
    size_t count; // of its groups
    bool hashes;
    uint32_t *numbers; // from 1; 0 where there is no group yet
    size_t length, capacity;
    struct kp_encoder encoder;
};

void kp_numbering_init(struct kp_numbering *numbering, const kp_key_list *keys, size_t rows)
{
    *numbering = (struct kp_numbering){.levels = kp_alloc(keys->count, sizeof(struct kp_level)),
                                       .level_count = keys->count,
                                       .most_steps = kp_most_steps(rows)};
    for (size_t i = 0; i < keys->count; i++) {
        const struct kp_key *key = &keys->items[i];
        numbering->levels[i] =
            (struct kp_level){key, .hashes = !key->steps, .encoder = KP_WIDE_KEY_ENCODER};
        // Where the order is all there is to a key, that alone is hashed.
        if (i == 0 && !key->steps && !key->column.locations && !key->column.missing)
            numbering->levels[i].encoder.key_words = 1;
    }
}

void kp_numbering_end(struct kp_numbering *numbering)
{
    for (size_t i = 0; i < numbering->level_count; i++) {
        free(numbering->levels[i].numbers);
        kp_encoder_free(&numbering->levels[i].encoder);
    }
    free(numbering->levels);
    *numbering = (struct kp_numbering){.first_rows = numbering->first_rows};
}

static inline uint64_t rotated_right(uint64_t bits, unsigned by)
{
    return bits >> by % 64 | bits << -by % 64;
}

// False if the array would be too long.
static bool make_room(struct kp_level *level, size_t outer_count, size_t most)
{
    size_t wanted = outer_count * level->key->steps;
    if (wanted <= level->length || wanted > most)
        return wanted <= level->length;
    if (wanted > level->capacity) {
        level->capacity = level->length ? KP_MIN(KP_ROOM_GROWTH * wanted, most) : wanted;
        level->numbers =
            kp_move_dense(level->numbers, level->length, level->capacity, sizeof(*level->numbers));
    }
    memset(level->numbers + level->length, 0, (wanted - level->length) * sizeof(*level->numbers));
    level->length = wanted;
    return true;
}

// Sets the places in the array of the block's rows. False if one has a value off the scale.
// Inlined with constant NULLs, so that the usual keys get a loop without them.
KP_INLINED bool find_places(const struct kp_key *key, struct kp_row_block block,
                            const uint8_t *missing, const uint32_t *outer, uint32_t *places)
{
    const struct kp_order_scale scale = key->scale;
    const uint32_t steps = (uint32_t)key->steps;
    uint64_t orders[KP_BLOCK_ROWS];
    kp_key_load_orders(key, block, orders);
#pragma GCC unroll 4
    for (size_t i = 0; i < block.count; i++) {
        // Rotated, so that a value which lies between two steps is beyond the last.
        uint64_t step = rotated_right(orders[i] - scale.low, scale.shift);
        uint64_t if_missing = missing ? -(uint64_t)missing[kp_block_row(block, i)] : 0;
        step &= ~if_missing;
        if (__builtin_expect(step > scale.most, 0))
            return false;
        places[i] = (outer ? outer[i] * steps : 0) + (uint32_t)(step | ((steps - 1) & if_missing));
    }
    return true;
}

// False if a value is off the scale, and then nothing has changed.
static bool look_up(struct kp_level *level, struct kp_row_block block, const uint32_t *outer,
                    uint32_t *groups)
{
    const struct kp_key *key = level->key;
    const uint8_t *missing = key->column.missing;
    uint32_t places[KP_BLOCK_ROWS];
    if (!(missing ? find_places(key, block, missing, outer, places)
          : outer ? find_places(key, block, NULL, outer, places)
                  : find_places(key, block, NULL, NULL, places)))
        return false;

    // Reading first lets the cache misses overlap, and is mostly all there is to do.
    uint32_t *numbers = level->numbers;
    uint64_t borrows = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < block.count; i++) {
        uint64_t group = (uint64_t)numbers[places[i]] - 1;
        borrows |= group;
        groups[i] = (uint32_t)group;
    }
    if (borrows != UINT64_MAX)
        return true;

    uint32_t unknown[KP_BLOCK_ROWS];
    size_t unknown_count = 0, count = level->count;
    for (uint32_t i = 0; i < block.count; i++) {
        unknown[unknown_count] = i;
        unknown_count += groups[i] == UINT32_MAX;
    }
    for (const uint32_t *i = unknown; i < unknown + unknown_count; i++) {
        uint32_t *number = &numbers[places[*i]];
        *number = *number ? *number : (uint32_t)++count;
        groups[*i] = *number - 1;
    }
    level->count = count;
    return true;
}

// The groups keep their numbers, since the encoder is given them in order.
static void turn_to_hashing(struct kp_level *level)
{
    const struct kp_order_scale scale = level->key->scale;
    const size_t steps = level->key->steps;
    KP_AUTO_FREE struct kp_wide_key *keys = kp_alloc(level->count, sizeof(*keys));
    for (size_t place = 0; place < level->length; place++) {
        if (!level->numbers[place])
            continue;
        struct kp_wide_key *key = &keys[level->numbers[place] - 1];
        key->outer = (uint32_t)(place / steps);
        if (place % steps > scale.most)
            key->location = KP_MISSING_LOCATION;
        else
            key->order = scale.low + rotated_right(place % steps, -scale.shift);
    }
    KP_AUTO_FREE uint32_t *codes = kp_alloc(level->count, sizeof(*codes));
    kp_encoder_encode(&level->encoder, keys, level->count, codes);
    free(level->numbers);
    level->numbers = NULL;
    level->hashes = true;
}

union hashed_keys {
    uint64_t orders[KP_BLOCK_ROWS];
    struct kp_wide_key wide[KP_BLOCK_ROWS];
};

static void load_hashed_keys(const struct kp_level *level, struct kp_row_block block,
                             const uint32_t *outer, union hashed_keys *keys)
{
    if (level->encoder.key_words == 1)
        kp_key_load_orders(level->key, block, keys->orders);
    else
        kp_key_load_wide(level->key, block, outer, keys->wide);
}

// `groups` has the rows' outer groups, of which there are `outer_count`, and gets their own.
static void split(struct kp_level *level, struct kp_row_block block, size_t outer_count,
                  size_t most_steps, uint32_t *groups)
{
    const uint32_t *outer = outer_count > 1 ? groups : NULL;
    if (!level->hashes) {
        if (make_room(level, outer_count, most_steps) && look_up(level, block, outer, groups))
            return;
        turn_to_hashing(level);
    }
    union hashed_keys keys;
    load_hashed_keys(level, block, outer, &keys);
    kp_encoder_encode(&level->encoder, &keys, block.count, groups);
    level->count = kp_encoder_count(&level->encoder);
}

// Backwards, so that each new group is left with its first row. The others' rows go past the end.
static void add_first_rows(kp_row_list *firsts, size_t count, struct kp_row_block block,
                           const uint32_t *groups)
{
    KP_VEC_RESERVE(firsts, count + 1);
    uint32_t *added = firsts->items + firsts->count;
    const size_t known = firsts->count;
    for (size_t i = block.count; i-- > 0;)
        added[KP_MIN(groups[i] - known, count - known)] = (uint32_t)kp_block_row(block, i);
    firsts->count = count;
}

void kp_numbering_add(struct kp_numbering *numbering, struct kp_row_block block, uint32_t *groups)
{
    size_t count = 1;
    if (numbering->level_count == 0)
        memset(groups, 0, block.count * sizeof(*groups));
    for (size_t i = 0; i < numbering->level_count; i++) {
        split(&numbering->levels[i], block, count, numbering->most_steps, groups);
        count = numbering->levels[i].count;
    }

    if (count > numbering->first_rows.count)
        add_first_rows(&numbering->first_rows, count, block, groups);
}

struct finding {
    const struct kp_level *level;
    const uint32_t *rows;
    uint32_t *groups;
};

static void find_part(void *context, struct kp_part part)
{
    const struct finding *finding = context;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        struct kp_row_block block = {finding->rows, first, kp_block_size(part, first)};
        union hashed_keys keys;
        load_hashed_keys(finding->level, block, NULL, &keys);
        kp_encoder_find(&finding->level->encoder, &keys, block.count, finding->groups + first);
    }
}

void kp_numbering_merge(struct kp_numbering *numbering, const kp_row_list *rows, bool is_last,
                        uint32_t *groups)
{
    if (!is_last || numbering->level_count != 1 || !numbering->levels->hashes) {
        for (size_t at = 0; at < rows->count; at += KP_BLOCK_ROWS) {
            struct kp_row_block block = {rows->items, at, KP_MIN(rows->count - at, KP_BLOCK_ROWS)};
            kp_numbering_add(numbering, block, groups + at);
        }
        return;
    }
    // No row will look for the new groups, so the index stays as it is, and all threads can read
    // it.
    kp_parts_run(rows->count, kp_parts_for_threads(rows->count, 0), find_part,
                 &(struct finding){numbering->levels, rows->items, groups});
    kp_row_list *firsts = &numbering->first_rows;
    KP_VEC_RESERVE(firsts, firsts->count + rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        bool is_new = groups[i] == UINT32_MAX;
        groups[i] = KP_MIN(groups[i], (uint32_t)firsts->count);
        firsts->items[firsts->count] = rows->items[i];
        firsts->count += is_new;
    }
}

size_t kp_numbering_crowded_key(const struct kp_numbering *numbering, size_t most)
{
    for (size_t i = 0; i < numbering->level_count; i++) {
        if (numbering->levels[i].hashes && numbering->levels[i].count > most)
            return i;
    }
    return SIZE_MAX;
}
