#include "formats/parquet/encodings.h"

#include "base/memory.h"
#include "formats/parquet/thrift.h"
#include "formats/protobuf.h"

#include <string.h>
#include <utf8proc.h>

enum {
    GROUP_VALUES = 8, // bit-packed values come in such groups
    MINIBLOCK_VALUES = 32,
    MINIBLOCKS = 4,
    BLOCK_VALUES = MINIBLOCK_VALUES * MINIBLOCKS,
};

static size_t bytes_for(uint64_t value)
{
    return value ? (size_t)(71 - __builtin_clzll(value)) / 8 : 0;
}

void kp_parquet_levels_end_run(struct kp_parquet_levels *levels)
{
    if (levels->length == 0)
        return;
    kp_proto_varint(&levels->runs, levels->length << 1);
    kp_buffer_append(&levels->runs, &levels->level, 1);
    levels->length = 0;
}

void kp_parquet_append_levels(struct kp_buffer *page, struct kp_parquet_levels *levels)
{
    kp_parquet_levels_end_run(levels);
    kp_buffer_append(page, &(uint32_t){(uint32_t)levels->runs.size}, sizeof(uint32_t));
    kp_buffer_append(page, levels->runs.bytes, levels->runs.size);
    kp_buffer_free(&levels->runs);
}

size_t kp_parquet_index_bytes(size_t entries)
{
    return entries > 1 ? bytes_for(entries - 1) : 1;
}

void kp_parquet_append_packed_indexes(struct kp_buffer *page, const char *packed, size_t size,
                                      size_t entries)
{
    static const char PADDING[GROUP_VALUES * sizeof(uint32_t)];
    size_t width = kp_parquet_index_bytes(entries), count = size / width;
    kp_buffer_append(page, &(uint8_t){(uint8_t)(width * 8)}, 1);
    if (count == 0)
        return;
    if (entries == 1) {
        kp_proto_varint(page, count << 1);
        kp_buffer_append(page, "", 1);
        return;
    }
    size_t groups = (count + GROUP_VALUES - 1) / GROUP_VALUES;
    kp_proto_varint(page, groups << 1 | 1);
    kp_buffer_append(page, packed, size);
    kp_buffer_append(page, PADDING, groups * GROUP_VALUES * width - size);
}

void kp_parquet_append_indexes(struct kp_buffer *page, const uint32_t *indexes, size_t count,
                               size_t entries)
{
    size_t width = kp_parquet_index_bytes(entries);
    KP_AUTO_FREE char *packed = kp_alloc(count * width + sizeof(*indexes), 1);
    // Each one overwrites the high bytes of the one before it, which are zero.
    for (size_t i = 0; i < count; i++)
        memcpy(packed + i * width, &indexes[i], sizeof(*indexes));
    kp_parquet_append_packed_indexes(page, packed, count * width, entries);
}

// `values[-1]` is the value before the block.
static void append_delta_block(struct kp_buffer *page, const uint64_t *values, size_t count,
                               size_t size)
{
    int64_t deltas[BLOCK_VALUES], least = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        uint64_t delta = values[i] - *(values + i - 1);
        deltas[i] = size == sizeof(int32_t) ? (int32_t)delta : (int64_t)delta;
        least = KP_MIN(least, deltas[i]);
    }
    uint8_t block[MINIBLOCKS + (BLOCK_VALUES + 1) * sizeof(uint64_t)] = {0};
    uint8_t *end = block + MINIBLOCKS;
    for (size_t first = 0; first < count; first += MINIBLOCK_VALUES) {
        uint64_t excesses[MINIBLOCK_VALUES] = {0}, in_any = 0;
        for (size_t i = 0; i < MINIBLOCK_VALUES && first + i < count; i++)
            in_any |= excesses[i] = (uint64_t)deltas[first + i] - (uint64_t)least;
        size_t width = bytes_for(in_any);
        block[first / MINIBLOCK_VALUES] = (uint8_t)(width * 8);
        for (size_t i = 0; i < MINIBLOCK_VALUES; i++, end += width)
            memcpy(end, &excesses[i], sizeof(*excesses));
    }
    kp_thrift_zigzag(page, least);
    kp_buffer_append(page, block, (size_t)(end - block));
}

void kp_parquet_append_deltas(struct kp_buffer *page, const uint64_t *values, size_t count,
                              size_t size)
{
    kp_proto_varint(page, BLOCK_VALUES);
    kp_proto_varint(page, MINIBLOCKS);
    kp_proto_varint(page, count);
    kp_thrift_zigzag(page, count ? (int64_t)values[0] : 0);
    for (size_t first = 1; first < count; first += BLOCK_VALUES)
        append_delta_block(page, values + first, KP_MIN(count - first, BLOCK_VALUES), size);
}

void kp_parquet_append_bits(struct kp_buffer *page, const uint64_t *values, size_t count)
{
    size_t size = (count + 7) / 8;
    KP_AUTO_FREE uint8_t *bits = kp_alloc(size + 1, 1);
    for (size_t i = 0; i < count; i++)
        bits[i / 8] |= (uint8_t)((values[i] != 0) << i % 8);
    kp_buffer_append(page, bits, size);
}

void kp_parquet_append_utf8(struct kp_buffer *out, const char *bytes, size_t size)
{
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t code_point;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)bytes + at,
                                                   (utf8proc_ssize_t)(size - at), &code_point);
        if (length <= 0) {
            kp_buffer_append(out, bytes + copied, at - copied);
            kp_buffer_printf(out, "\\x%02x", (unsigned char)bytes[at]);
            copied = at + 1;
        }
        at += (size_t)KP_MAX(length, 1);
    }
    kp_buffer_append(out, bytes + copied, size - copied);
}
