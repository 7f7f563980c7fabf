// While there are few keys, each part of the rows encodes its own, and the parts' codes are then
// translated to common ones. A table of many keys would miss the cache at every row, so then the
// keys are first dealt into partitions by their hashes, and each partition is encoded alone.
#include "table/hashing.h"

#include "base/workers.h"
#include "table/encoder.h"
#include "table/order.h"
#include "table/parts.h"

// Up to this many are few. So are more that mostly repeat, up to the second number for all parts.
#define FEW_KEYS (1 << 17)
#define MOST_REPEATING_KEYS (1 << 21)

#define PARTITIONS 256

struct key {
    uint64_t order;
    uint32_t location; // all ones, which no location has, for a missing value
    uint32_t outer_slot;
};

#define ENCODER ((struct kp_encoder){.key_words = sizeof(struct key) / sizeof(uint64_t)})

struct hashing {
    struct kp_hashed_key key;
    const uint32_t *outer_slots;
    uint32_t *slots;

    struct kp_encoder encoders[KP_MAX_PARTS];
    bool has_many[KP_MAX_PARTS];
    kp_row_list firsts[KP_MAX_PARTS]; // by code
    uint32_t *translations[KP_MAX_PARTS];
    size_t most_keys; // of a part

    uint8_t *partition_of;                     // each row
    uint32_t starts[KP_MAX_PARTS][PARTITIONS]; // of each part's rows in `dealt`
    uint32_t partition_starts[PARTITIONS + 1]; // likewise
    uint32_t first_slots[PARTITIONS + 1];
    struct key *dealt;
    uint32_t *codes; // beside `dealt`, within each partition
};

// Of at most a block of rows.
static void load_keys(const struct hashing *hashing, size_t first, size_t count, struct key *keys)
{
    const struct kp_hashed_key key = hashing->key;
    uint64_t orders[KP_BLOCK_ROWS];
    kp_orders_load(key.column, NULL, first, count, orders);
    for (size_t i = 0; i < count; i++)
        keys[i] = (struct key){.order = orders[i]};
    for (size_t i = 0; key.locations && i < count; i++)
        keys[i].location = key.locations[first + i];
    for (size_t i = 0; key.column->missing && i < count; i++)
        keys[i].location |= -(uint32_t)key.column->missing[first + i];
    for (size_t i = 0; key.is_nested && i < count; i++)
        keys[i].outer_slot = hashing->outer_slots[first + i];
}

static void encode(struct kp_encoder *encoder, const struct key *keys, size_t count,
                   uint32_t *codes)
{
    for (size_t at = 0; at < count; at += KP_ENCODER_BATCH)
        kp_encoder_encode(encoder, keys + at, KP_MIN(count - at, KP_ENCODER_BATCH), codes + at);
}

static void encode_part(void *context, struct kp_part part)
{
    struct hashing *hashing = context;
    struct kp_encoder encoder = ENCODER;
    kp_row_list firsts = {0};
    bool has_many = false;
    for (size_t first = part.first; first < part.end && !has_many; first += KP_BLOCK_ROWS) {
        struct key keys[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        load_keys(hashing, first, count, keys);
        encode(&encoder, keys, count, hashing->slots + first);
        for (size_t row = first; firsts.count < kp_encoder_count(&encoder); row++) {
            if (hashing->slots[row] == firsts.count)
                KP_VEC_PUSH(&firsts, (uint32_t)row);
        }
        has_many = firsts.count > FEW_KEYS && (firsts.count > hashing->most_keys ||
                                               4 * firsts.count > 3 * (first - part.first));
    }
    hashing->encoders[part.index] = encoder;
    hashing->firsts[part.index] = firsts;
    hashing->has_many[part.index] = has_many;
}

static void translate_part(void *context, struct kp_part part)
{
    const struct hashing *hashing = context;
    const uint32_t *translation = hashing->translations[part.index];
    uint32_t *slots = hashing->slots;
    for (size_t row = part.first; translation && row < part.end; row++)
        slots[row] = translation[slots[row]];
}

// The first part's codes become the common ones.
static void merge_part(struct hashing *hashing, size_t part)
{
    const struct kp_encoder *own = &hashing->encoders[part];
    size_t count = kp_encoder_count(own);
    uint32_t *translation = hashing->translations[part] = kp_alloc(count, sizeof(*translation));
    encode(&hashing->encoders[0], (const struct key *)own->words.items, count, translation);
    for (size_t code = 0; code < count; code++) {
        if (translation[code] == hashing->firsts[0].count)
            KP_VEC_PUSH(&hashing->firsts[0], hashing->firsts[part].items[code]);
    }
}

// The first row of each slot; none if there are more than a few.
static kp_row_list encode_few(struct hashing *hashing, size_t rows, size_t parts)
{
    hashing->most_keys = MOST_REPEATING_KEYS / parts;
    kp_parts_run(rows, parts, encode_part, hashing);
    kp_row_list firsts = {0};
    if (!memchr(hashing->has_many, true, parts)) {
        for (size_t part = 1; part < parts; part++)
            merge_part(hashing, part);
        kp_parts_run(rows, parts, translate_part, hashing);
        firsts = hashing->firsts[0];
        hashing->firsts[0] = (kp_row_list){0};
    }
    for (size_t part = 0; part < parts; part++) {
        kp_encoder_free(&hashing->encoders[part]);
        KP_VEC_FREE(&hashing->firsts[part]);
        free(hashing->translations[part]);
    }
    return firsts;
}

static void choose_partitions(void *context, struct kp_part part)
{
    struct hashing *hashing = context;
    uint32_t *sizes = hashing->starts[part.index];
    uint8_t *partition_of = hashing->partition_of;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        struct key keys[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        load_keys(hashing, first, count, keys);
        for (size_t i = 0; i < count; i++) {
            uint64_t rest = (uint64_t)keys[i].outer_slot << 32 | keys[i].location;
            // The encoder goes by the low bits of its hash.
            uint8_t partition = (uint8_t)(kp_hash_add(rest, keys[i].order) >> 56);
            partition_of[first + i] = partition;
            sizes[partition]++;
        }
    }
}

static void deal(void *context, struct kp_part part)
{
    const struct hashing *hashing = context;
    const uint8_t *partition_of = hashing->partition_of;
    struct key *dealt = hashing->dealt;
    uint32_t next[PARTITIONS];
    memcpy(next, hashing->starts[part.index], sizeof(next));
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        struct key keys[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        load_keys(hashing, first, count, keys);
        for (size_t i = 0; i < count; i++)
            dealt[next[partition_of[first + i]]++] = keys[i];
    }
}

static void encode_partition(void *context, size_t partition, size_t slot)
{
    (void)slot;
    struct hashing *hashing = context;
    size_t start = hashing->partition_starts[partition];
    KP_CLEANUP(kp_encoder_free) struct kp_encoder encoder = ENCODER;
    encode(&encoder, hashing->dealt + start, hashing->partition_starts[partition + 1] - start,
           hashing->codes + start);
    hashing->first_slots[partition + 1] = (uint32_t)kp_encoder_count(&encoder);
}

// Takes the codes in the order in which the keys were dealt.
static void collect(void *context, struct kp_part part)
{
    struct hashing *hashing = context;
    uint32_t *next = hashing->starts[part.index], *slots = hashing->slots;
    const uint32_t *codes = hashing->codes;
    for (size_t row = part.first; row < part.end; row++) {
        uint8_t partition = hashing->partition_of[row];
        slots[row] = hashing->first_slots[partition] + codes[next[partition]++];
    }
}

static size_t encode_many(struct hashing *hashing, size_t rows, size_t parts)
{
    hashing->partition_of = kp_realloc_dense(NULL, rows, 1);
    kp_parts_run(rows, parts, choose_partitions, hashing);
    uint32_t start = 0;
    for (size_t partition = 0; partition < PARTITIONS; partition++) {
        for (size_t part = 0; part < parts; part++) {
            uint32_t size = hashing->starts[part][partition];
            hashing->starts[part][partition] = start;
            start += size;
        }
        hashing->partition_starts[partition + 1] = start;
    }
    hashing->dealt = kp_realloc_dense(NULL, rows, sizeof(*hashing->dealt));
    hashing->codes = kp_realloc_dense(NULL, rows, sizeof(*hashing->codes));
    kp_parts_run(rows, parts, deal, hashing);
    kp_parallel(PARTITIONS, encode_partition, hashing);
    for (size_t partition = 0; partition < PARTITIONS; partition++)
        hashing->first_slots[partition + 1] += hashing->first_slots[partition];
    kp_parts_run(rows, parts, collect, hashing);
    free(hashing->partition_of);
    free(hashing->dealt);
    free(hashing->codes);
    return hashing->first_slots[PARTITIONS];
}

size_t kp_hash_into_slots(struct kp_hashed_key key, uint32_t *slots, size_t rows,
                          kp_row_list *firsts)
{
    // The first attempt writes over the slots, which a second one would need.
    KP_AUTO_FREE uint32_t *outer = NULL;
    if (key.is_nested && rows > FEW_KEYS)
        outer = memcpy(kp_realloc_dense(NULL, rows, sizeof(*slots)), slots, rows * sizeof(*slots));
    struct hashing hashing = {.key = key, .outer_slots = outer ? outer : slots, .slots = slots};
    size_t parts = kp_parts_for_threads(rows, 0);
    *firsts = encode_few(&hashing, rows, parts);
    return firsts->count ? firsts->count : encode_many(&hashing, rows, parts);
}
