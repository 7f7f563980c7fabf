#include "formats/page_data.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/protobuf.h"

#include <libdeflate.h>
#include <math.h>

// Up to here a difference, doubled, is still exact in a double.
#define LARGEST_VARINT 0x1p51

enum {
    COMPRESSION_LEVEL = 4,
    MISSING = 0
};

static void append_present(struct kp_buffer *out, int64_t value)
{
    kp_proto_varint(out, 1 + (value < 0 ? 2 * (uint64_t)-value - 1 : 2 * (uint64_t)value));
}

static void append_line(struct kp_buffer *texts, const struct kp_column *column, size_t row)
{
    if (column->type == KP_TYPE_TEXT) {
        struct kp_string text = kp_column_text(column, row);
        kp_text_printable(texts, text.bytes, text.size);
    } else {
        KP_AUTO_BUFFER struct kp_buffer folded = {0};
        kp_fold_stack(&folded, column->dictionary, column->ids[row]);
        kp_text_printable(texts, folded.size ? folded.bytes : "", folded.size);
    }
    kp_buffer_append_text(texts, "\n");
}

static void pack_texts(const struct kp_column *column, struct kp_buffer *values,
                       struct kp_buffer *texts)
{
    KP_CLEANUP(kp_map_free) struct kp_map lines = {0};
    for (size_t row = 0; row < column->count; row++) {
        if (kp_column_is_missing(column, row)) {
            kp_proto_varint(values, MISSING);
            continue;
        }
        struct kp_map_entry *line = kp_map_put(&lines, column->ids[row]);
        if (!line->number) {
            line->number = lines.count;
            append_line(texts, column, row);
        }
        append_present(values, (int64_t)line->number - 1);
    }
}

static void pack_whole_numbers(const struct kp_column *column, bool as_steps, struct kp_buffer *out)
{
    int64_t previous = 0;
    for (size_t row = 0; row < column->count; row++) {
        double value = kp_column_number(column, row);
        if (isnan(value)) {
            kp_proto_varint(out, MISSING);
            continue;
        }
        append_present(out, (int64_t)value - previous);
        previous = as_steps ? (int64_t)value : 0;
    }
}

static void pack_doubles(const struct kp_column *column, struct kp_buffer *out)
{
    for (size_t row = 0; row < column->count; row++) {
        double value = kp_column_number(column, row);
        kp_buffer_append(out, &value, sizeof(value));
    }
}

static void pack_words(const struct kp_column *column, struct kp_buffer *out)
{
    kp_buffer_append(out, column->values, column->count * sizeof(uint64_t));
    for (size_t row = 0; row < column->count; row++) {
        bool is_missing = kp_column_is_missing(column, row);
        kp_buffer_append(out, &is_missing, 1);
    }
}

const char *kp_page_pack(const struct kp_column *column, struct kp_buffer *values,
                         struct kp_buffer *texts)
{
    if (column->type == KP_TYPE_TEXT || column->type == KP_TYPE_STACK) {
        pack_texts(column, values, texts);
        return "varints";
    }
    bool fits = true;
    double previous = 0, sum_of_values = 0, sum_of_steps = 0;
    for (size_t row = 0; row < column->count && fits; row++) {
        double value = kp_column_number(column, row);
        if (isnan(value))
            continue;
        fits = fabs(value) < LARGEST_VARINT && value == (double)(int64_t)value;
        sum_of_values += fabs(value);
        sum_of_steps += fabs(value - previous);
        previous = value;
    }
    if (fits) {
        // Steps hide repeats from the compressor, so they must be much the shorter.
        bool as_steps = 128 * sum_of_steps < sum_of_values;
        pack_whole_numbers(column, as_steps, values);
        return as_steps ? "steps" : "varints";
    }
    if (column->type == KP_TYPE_DOUBLE) {
        pack_doubles(column, values);
        return "doubles";
    }
    pack_words(column, values);
    return "words";
}

static void append_base64(struct kp_buffer *out, const uint8_t *bytes, size_t size)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        size_t taken = KP_MIN(size - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < taken; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        char digits[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= taken; i++)
            digits[i] = DIGITS[group >> (18 - 6 * i) & 63];
        kp_buffer_append(out, digits, sizeof(digits));
    }
}

void kp_page_embed(struct kp_buffer *out, const char *bytes, size_t size)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        kp_out_of_memory();
    size_t room = libdeflate_zlib_compress_bound(compressor, size);
    KP_AUTO_FREE uint8_t *compressed = kp_realloc(NULL, room, 1);
    size_t used = libdeflate_zlib_compress(compressor, bytes, size, compressed, room);
    libdeflate_free_compressor(compressor);
    append_base64(out, compressed, used);
}
