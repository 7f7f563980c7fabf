// The keys are dealt into partitions by their hashes, and each partition is encoded alone.
#include "table/partition.h"

#include "base/workers.h"
#include "table/encoder.h"
#include "table/parts.h"

#define PARTITIONS 256

struct hashing {
    const struct kp_key *key;
    bool is_nested;
    uint32_t *slots;

    uint8_t *partition_of;                     // each row
    uint32_t starts[KP_MAX_PARTS][PARTITIONS]; // of each part's rows in `dealt`
    uint32_t partition_starts[PARTITIONS + 1]; // likewise
    uint32_t first_slots[PARTITIONS + 1];
    struct kp_wide_key *dealt;
    uint32_t *codes; // beside `dealt`, within each partition
};

static void load_keys(const struct hashing *hashing, size_t first, size_t count,
                      struct kp_wide_key *keys)
{
    kp_key_load_wide(hashing->key, (struct kp_row_block){NULL, first, count},
                     hashing->is_nested ? hashing->slots + first : NULL, keys);
}

static void choose_partitions(void *context, struct kp_part part)
{
    struct hashing *hashing = context;
    uint32_t *sizes = hashing->starts[part.index];
    uint8_t *partition_of = hashing->partition_of;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        struct kp_wide_key keys[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        load_keys(hashing, first, count, keys);
        for (size_t i = 0; i < count; i++) {
            uint64_t rest = (uint64_t)keys[i].outer << 32 | keys[i].location;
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
    struct kp_wide_key *dealt = hashing->dealt;
    uint32_t next[PARTITIONS];
    memcpy(next, hashing->starts[part.index], sizeof(next));
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        struct kp_wide_key keys[KP_BLOCK_ROWS];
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
    KP_CLEANUP(kp_encoder_free) struct kp_encoder encoder = KP_WIDE_KEY_ENCODER;
    kp_encoder_encode(&encoder, hashing->dealt + start,
                      hashing->partition_starts[partition + 1] - start, hashing->codes + start);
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

size_t kp_partition_into_slots(const struct kp_key *key, bool is_nested, uint32_t *slots,
                               size_t rows)
{
    struct hashing *hashing = &(struct hashing){key, is_nested, .slots = slots};
    size_t parts = kp_parts_for_threads(rows, 0);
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
