#include "formats/parquet/chunk.h"

#include "base/map.h"
#include "base/vec.h"
#include "formats/parquet/encodings.h"
#include "formats/parquet/thrift.h"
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

typedef KP_VEC(uint32_t) indexes;

struct writer {
    struct kp_parquet_file *file;
    const struct kp_column *column;
    struct kp_parquet_chunk chunk;
    KP_VEC(uint64_t) values; // of the rows that have one; of strings and stacks, the ids

    struct kp_buffer dictionary;
    struct kp_map index_by_value;  // plus 1
    indexes indexes;               // one for each value, or the frames of each distinct stack
    struct kp_map frames_by_stack; // where they start in `indexes`, and in the low half how many
    uint32_t *index_by_node;       // plus 1

    struct kp_buffer page;
};

static void write_page(struct writer *writer, enum page_type type, const struct kp_buffer *page,
                       size_t values)
{
    size_t room = ZSTD_compressBound(page->size);
    KP_AUTO_FREE char *compressed = kp_realloc(NULL, room, 1);
    size_t size = ZSTD_compressCCtx(writer->file->compressor, compressed, room, page->bytes,
                                    page->size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        kp_out_of_memory();

    struct kp_buffer *out = &writer->file->output->pending;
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
        writer->chunk.values += (int64_t)values;
    }
    kp_thrift_end(&details);
    kp_thrift_end(&header);
    writer->chunk.uncompressed_size += (int64_t)(out->size - start + page->size);
    kp_buffer_append(out, compressed, size);
    writer->file->size += (int64_t)(out->size - start);
    kp_output_drain(writer->file->output);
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

// Replaces each of `values` with where its frames are, as in `frames_by_stack`.
static void index_stacks(struct writer *writer)
{
    struct kp_stacks *stacks = kp_stacks_of(writer->column->dictionary);
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    writer->index_by_node = kp_alloc(kp_stacks_count(stacks) + 1, sizeof(uint32_t));
    KP_VEC_RESERVE(&writer->indexes, 1);
    KP_VEC_EACH (value, &writer->values) {
        const struct kp_map_entry *known = kp_map_find(&writer->frames_by_stack, *value);
        if (known) {
            *value = known->number;
            continue;
        }
        size_t start = writer->indexes.count;
        for (uint32_t id = (uint32_t)*value; id;) {
            struct kp_stack_node node = kp_stacks_node(stacks, id);
            if (!writer->index_by_node[id]) {
                uint32_t func = kp_symbolizer_names(symbolizer, node.location, node.ip).func;
                writer->index_by_node[id] =
                    index_of(writer, kp_symbolizer_strings(symbolizer), func) + 1;
            }
            KP_VEC_PUSH(&writer->indexes, writer->index_by_node[id] - 1);
            id = node.caller;
        }
        uint64_t frames = (uint64_t)start << 32 | (writer->indexes.count - start);
        kp_map_put(&writer->frames_by_stack, *value)->number = frames;
        *value = frames;
    }
}

static enum kp_parquet_encoding choose_encoding(struct writer *writer)
{
    enum kp_type type = writer->column->type;
    size_t count = writer->values.count;
    if (type == KP_TYPE_STACK)
        index_stacks(writer);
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

// These two write a page that starts at `row` and at `*value`, which they step over its values.
// They return the row after it.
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
    write_page(writer, DATA_PAGE, page, rows);
    *value += count;
    return row + rows;
}

static size_t write_lists(struct writer *writer, size_t row, size_t end, size_t *value)
{
    struct kp_parquet_levels repetitions = {0}, definitions = {0};
    indexes frames = {0};
    size_t count = 0;
    for (; row < end && count < PAGE_FRAMES; row++) {
        bool is_null = kp_column_is_missing(writer->column, row);
        uint64_t where = is_null ? 0 : writer->values.items[(*value)++];
        size_t depth = (uint32_t)where, levels = KP_MAX(depth, 1);
        kp_parquet_levels_add(&repetitions, 0, 1);
        kp_parquet_levels_add(&repetitions, 1, levels - 1);
        kp_parquet_levels_add(&definitions,
                              depth     ? IS_ITEM
                              : is_null ? IS_NULL
                                        : IS_PRESENT,
                              levels);
        KP_VEC_RESERVE(&frames, frames.count + depth);
        memcpy(frames.items + frames.count, writer->indexes.items + (where >> 32),
               depth * sizeof(*frames.items));
        frames.count += depth;
        count += levels;
    }
    kp_parquet_append_levels(&writer->page, &repetitions);
    kp_parquet_append_levels(&writer->page, &definitions);
    if (writer->chunk.encoding == KP_PARQUET_RLE_DICTIONARY)
        kp_parquet_append_indexes(&writer->page, frames.items, frames.count,
                                  writer->index_by_value.count);
    write_page(writer, DATA_PAGE, &writer->page, count);
    KP_VEC_FREE(&frames);
    return row;
}

struct kp_parquet_chunk kp_parquet_write_chunk(struct kp_parquet_file *file,
                                               const struct kp_column *column, size_t first,
                                               size_t count)
{
    struct writer writer = {.file = file, .column = column, .chunk.start = file->size};
    gather_values(&writer, first, count);
    writer.chunk.encoding = choose_encoding(&writer);
    if (writer.chunk.encoding == KP_PARQUET_RLE_DICTIONARY)
        write_page(&writer, DICTIONARY_PAGE, &writer.dictionary, writer.index_by_value.count);
    writer.chunk.data_start = file->size;
    for (size_t row = first, end = first + count, value = 0; row < end; writer.page.size = 0)
        row = column->type == KP_TYPE_STACK ? write_lists(&writer, row, end, &value)
                                            : write_scalars(&writer, row, end, &value);
    writer.chunk.size = file->size - writer.chunk.start;

    KP_VEC_FREE(&writer.values);
    KP_VEC_FREE(&writer.indexes);
    kp_map_free(&writer.index_by_value);
    kp_map_free(&writer.frames_by_stack);
    free(writer.index_by_node);
    kp_buffer_free(&writer.dictionary);
    kp_buffer_free(&writer.page);
    return writer.chunk;
}
