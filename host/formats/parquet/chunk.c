#include "formats/parquet/chunk.h"

#include "base/map.h"
#include "base/workers.h"
#include "formats/parquet/encodings.h"
#include "formats/parquet/thrift.h"
#include "formats/pieces.h"
#include "formats/stack_encoder.h"
#include "stack/symbolizer.h"

#include <zstd.h>

enum {
    PAGE_ROWS = 1 << 16,
    PAGE_FRAMES = 1 << 19,
    // Numbers get a dictionary if each occurs this often on average, and no more are distinct.
    LEAST_REPEATS = 8,
    MOST_DISTINCT_NUMBERS = 1 << 15,
    COMPRESSION_LEVEL = 1,
};

enum page_type {
    DATA_PAGE = 0,
    DICTIONARY_PAGE = 2,
};

// The definition levels. Only a list has the last, for each of its items.
enum {
    IS_NULL,
    IS_PRESENT,
    IS_ITEM
};

struct writer {
    struct kp_buffer *out;
    const struct kp_column *column;
    size_t first;
    struct kp_parquet_chunk chunk;
    KP_VEC(uint64_t) values; // of the rows that have one; of strings, the ids

    struct kp_buffer dictionary;
    struct kp_map index_by_value;   // plus 1
    KP_VEC(uint32_t) indexes;       // one for each value
    struct kp_stack_encoder frames; // as their indexes

    struct kp_buffer page;
    // What the pages add to `chunk`, by the slot that wrote them.
    int64_t values_in[KP_MAX_SLOTS];
    int64_t uncompressed_in[KP_MAX_SLOTS];
};

static void write_page(struct writer *writer, struct kp_piece piece, enum page_type type,
                       const struct kp_buffer *page, size_t values)
{
    size_t room = ZSTD_compressBound(page->size);
    KP_AUTO_FREE char *compressed = kp_realloc(NULL, room, 1);
    size_t size = ZSTD_compress(compressed, room, page->bytes, page->size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        kp_out_of_memory();

    struct kp_buffer *out = piece.out;
    size_t start = out->size;
    struct kp_thrift header = {.out = out}; // PageHeader
    kp_thrift_i32(&header, 1, type);
    kp_thrift_i32(&header, 2, (int32_t)page->size);
    kp_thrift_i32(&header, 3, (int32_t)size);
    struct kp_thrift details = kp_thrift_struct(&header, type == DATA_PAGE ? 5 : 7);
    kp_thrift_i32(&details, 1, (int32_t)values);
    kp_thrift_i32(&details, 2, type == DATA_PAGE ? writer->chunk.encoding : KP_PARQUET_PLAIN);
    if (type == DATA_PAGE) {
        kp_thrift_i32(&details, 3, KP_PARQUET_RLE);
        kp_thrift_i32(&details, 4, KP_PARQUET_RLE);
        writer->values_in[piece.slot] += (int64_t)values;
    }
    kp_thrift_end(&details);
    kp_thrift_end(&header);
    writer->uncompressed_in[piece.slot] += (int64_t)(out->size - start + page->size);
    kp_buffer_append(out, compressed, size);
}

static void gather_values(struct writer *writer, size_t first, size_t count)
{
    const struct kp_column *column = writer->column;
    size_t size = kp_type_size(column->type), present = 0;
    KP_VEC_RESERVE(&writer->values, count);
    uint64_t *values = writer->values.items;
    for (size_t row = first; row < first + count; row++) {
        values[present] = size == 8                       ? column->uint64s[row]
                          : size == 1                     ? column->bools[row]
                          : column->type == KP_TYPE_INT32 ? (uint64_t)column->int32s[row]
                                                          : column->ids[row];
        present += !kp_column_is_missing(column, row);
    }
    writer->values.count = present;
    writer->chunk.nulls = (int64_t)(count - present);
}

static void find_range(struct writer *writer)
{
    enum kp_type type = writer->column->type;
    // With the sign bit flipped, signed numbers are in unsigned order.
    uint64_t flip = type == KP_TYPE_INT32 || type == KP_TYPE_INT64 ? UINT64_C(1) << 63 : 0;
    uint64_t least = UINT64_MAX, greatest = 0;
    KP_VEC_EACH (value, &writer->values) {
        least = KP_MIN(least, *value ^ flip);
        greatest = KP_MAX(greatest, *value ^ flip);
    }
    writer->chunk.has_range = writer->values.count > 0;
    writer->chunk.least = least ^ flip;
    writer->chunk.greatest = greatest ^ flip;
}

// Of a number, or with `strings` of the string with that id. The dictionary gets it if it is new.
static uint32_t index_of(struct writer *writer, const struct kp_strings *strings, uint64_t value)
{
    struct kp_map_entry *entry = kp_map_put(&writer->index_by_value, value);
    if (entry->number)
        return (uint32_t)entry->number - 1;
    struct kp_buffer *out = &writer->dictionary;
    if (strings) {
        struct kp_string string = kp_strings_get(strings, (uint32_t)value);
        uint32_t size = 0;
        kp_buffer_append(out, &size, sizeof(size));
        size_t start = out->size;
        kp_parquet_append_utf8(out, string.bytes, string.size);
        size = (uint32_t)(out->size - start);
        memcpy(out->bytes + start - sizeof(size), &size, sizeof(size));
    } else {
        kp_buffer_append(out, &value, kp_type_size(writer->column->type));
    }
    entry->number = writer->index_by_value.count;
    return (uint32_t)entry->number - 1;
}

// False if more than `most` values are distinct.
static bool index_values(struct writer *writer, size_t most)
{
    const uint64_t *values = writer->values.items;
    KP_VEC_RESERVE(&writer->indexes, writer->values.count);
    uint32_t index = 0;
    for (size_t i = 0, count = writer->values.count; i < count; i++) {
        if (i == 0 || values[i] != values[i - 1]) {
            const struct kp_map_entry *known = kp_map_find(&writer->index_by_value, values[i]);
            index = known ? (uint32_t)known->number - 1
                          : index_of(writer, writer->column->strings, values[i]);
            if (index >= most)
                return false;
        }
        writer->indexes.items[i] = index;
    }
    return true;
}

static void index_stacks(struct writer *writer, size_t rows)
{
    struct kp_stack_encoder *encoder = &writer->frames;
    kp_stack_encoder_init(encoder, writer->column, writer->first, rows, KP_INNERMOST_FIRST);
    KP_AUTO_FREE uint32_t *indexes = kp_stack_encoder_funcs(encoder);
    const struct kp_strings *names = kp_symbolizer_strings(kp_stacks_symbolizer(encoder->stacks));
    for (size_t i = 0; i < encoder->frames.count; i++)
        indexes[i] = index_of(writer, names, indexes[i]);
    size_t width = kp_parquet_index_bytes(writer->index_by_value.count);
    for (size_t i = 0; i < encoder->frames.count; i++)
        encoder->by_frame[encoder->frames.items[i]] =
            kp_stack_encoder_add(encoder, &indexes[i], width);
}

static enum kp_parquet_encoding choose_encoding(struct writer *writer)
{
    enum kp_type type = writer->column->type;
    size_t count = writer->values.count;
    if (type == KP_TYPE_STACK)
        index_stacks(writer, count + (size_t)writer->chunk.nulls);
    else if (type == KP_TYPE_TEXT)
        index_values(writer, count);
    else if (type != KP_TYPE_BOOL && type != KP_TYPE_DOUBLE)
        find_range(writer);

    if (type == KP_TYPE_STACK || type == KP_TYPE_TEXT || type == KP_TYPE_BOOL || count == 0)
        return writer->index_by_value.count ? KP_PARQUET_RLE_DICTIONARY : KP_PARQUET_PLAIN;
    if (index_values(writer, KP_MIN(count / LEAST_REPEATS, MOST_DISTINCT_NUMBERS)))
        return KP_PARQUET_RLE_DICTIONARY;
    return type == KP_TYPE_DOUBLE ? KP_PARQUET_PLAIN : KP_PARQUET_DELTA_BINARY_PACKED;
}

// Writes a page that starts at `row` and at `*value`, which it steps over its values. Returns the
// row after it.
static size_t write_scalars(struct writer *writer, size_t row, size_t end, size_t *value)
{
    const struct kp_column *column = writer->column;
    struct kp_buffer *page = &writer->page;
    struct kp_parquet_levels definitions = {0};
    size_t rows = KP_MIN(end - row, PAGE_ROWS), count = rows;
    if (writer->chunk.nulls == 0)
        kp_parquet_levels_add(&definitions, IS_PRESENT, rows);
    for (size_t i = row; writer->chunk.nulls && i < row + rows; i++) {
        kp_parquet_levels_add(&definitions, column->missing[i] ? IS_NULL : IS_PRESENT, 1);
        count -= column->missing[i] != 0;
    }
    kp_parquet_append_levels(page, &definitions);

    const uint64_t *values = writer->values.items + *value;
    if (writer->chunk.encoding == KP_PARQUET_RLE_DICTIONARY)
        kp_parquet_append_indexes(page, writer->indexes.items + *value, count,
                                  writer->index_by_value.count);
    else if (writer->chunk.encoding == KP_PARQUET_DELTA_BINARY_PACKED)
        kp_parquet_append_deltas(page, values, count, kp_type_size(column->type));
    else if (column->type == KP_TYPE_BOOL)
        kp_parquet_append_bits(page, values, count);
    else
        kp_buffer_append(page, values, count * sizeof(double));
    write_page(writer, (struct kp_piece){.out = writer->out}, DATA_PAGE, page, rows);
    *value += count;
    return row + rows;
}

// A page for the piece's rows.
static void write_lists(void *context, struct kp_piece piece)
{
    struct writer *writer = context;
    struct kp_parquet_levels repetitions = {0}, definitions = {0};
    KP_AUTO_STACK_CURSOR struct kp_stack_cursor cursor = {0};
    KP_AUTO_BUFFER struct kp_buffer frames = {0};
    size_t count = 0;
    for (size_t row = writer->first + piece.first; row < writer->first + piece.end; row++) {
        struct kp_string indexes =
            kp_stack_cursor_move(&cursor, &writer->frames, writer->column->ids[row]);
        size_t depth = cursor.path.count, levels = KP_MAX(depth, 1);
        kp_parquet_levels_add(&repetitions, 0, 1);
        kp_parquet_levels_add(&repetitions, 1, levels - 1);
        kp_parquet_levels_add(&definitions,
                              depth                                       ? IS_ITEM
                              : kp_column_is_missing(writer->column, row) ? IS_NULL
                                                                          : IS_PRESENT,
                              levels);
        kp_buffer_append(&frames, indexes.bytes, indexes.size);
        count += levels;
    }
    KP_AUTO_BUFFER struct kp_buffer page = {0};
    kp_parquet_append_levels(&page, &repetitions);
    kp_parquet_append_levels(&page, &definitions);
    if (writer->chunk.encoding == KP_PARQUET_RLE_DICTIONARY)
        kp_parquet_append_packed_indexes(&page, frames.bytes, frames.size,
                                         writer->index_by_value.count);
    write_page(writer, piece, DATA_PAGE, &page, count);
}

struct kp_parquet_chunk kp_parquet_encode_chunk(struct kp_buffer *out,
                                                const struct kp_column *column, size_t first,
                                                size_t count)
{
    struct writer writer = {.out = out, .column = column, .first = first};
    gather_values(&writer, first, count);
    writer.chunk.encoding = choose_encoding(&writer);
    if (writer.chunk.encoding == KP_PARQUET_RLE_DICTIONARY)
        write_page(&writer, (struct kp_piece){.out = out}, DICTIONARY_PAGE, &writer.dictionary,
                   writer.index_by_value.count);
    writer.chunk.dictionary_size = (int64_t)out->size;
    if (column->type == KP_TYPE_STACK) {
        kp_pieces_append(out, count, PAGE_FRAMES / writer.frames.mean_depth + 1, write_lists,
                         &writer);
    } else {
        for (size_t row = first, end = first + count, value = 0; row < end; writer.page.size = 0)
            row = write_scalars(&writer, row, end, &value);
    }
    writer.chunk.size = (int64_t)out->size;
    for (size_t slot = 0; slot < KP_MAX_SLOTS; slot++) {
        writer.chunk.values += writer.values_in[slot];
        writer.chunk.uncompressed_size += writer.uncompressed_in[slot];
    }

    KP_VEC_FREE(&writer.values);
    KP_VEC_FREE(&writer.indexes);
    kp_map_free(&writer.index_by_value);
    kp_stack_encoder_free(&writer.frames);
    kp_buffer_free(&writer.dictionary);
    kp_buffer_free(&writer.page);
    return writer.chunk;
}
