// A file is a series of row groups, each with a chunk for every column, and then a footer that says
// where these are. The structs and the numbers of their fields are those of parquet.thrift.
#include "formats/parquet/parquet.h"

#include "base/workers.h"
#include "formats/parquet/chunk.h"
#include "formats/parquet/encodings.h"
#include "formats/parquet/thrift.h"
#include "stack/store.h"

#define MAGIC "PAR1"

enum {
    GROUP_ROWS = 1 << 18,
    CODEC_ZSTD = 6,
    NS_PER_US = 1000,
};

enum physical_type {
    BOOLEAN = 0,
    INT32 = 1,
    INT64 = 2,
    DOUBLE = 5,
    BYTE_ARRAY = 6,
};

enum converted_type {
    UNCONVERTED = -1,
    UTF8 = 0,
    LIST = 3,
    TIMESTAMP_MICROS = 10,
    UINT_64 = 14,
};

enum repetition {
    REQUIRED,
    OPTIONAL,
    REPEATED
};

static const struct {
    enum physical_type physical;
    enum converted_type converted;
} TYPES[] = {
    [KP_TYPE_BOOL] = {BOOLEAN, UNCONVERTED},  [KP_TYPE_INT32] = {INT32, UNCONVERTED},
    [KP_TYPE_INT64] = {INT64, UNCONVERTED},   [KP_TYPE_UINT64] = {INT64, UINT_64},
    [KP_TYPE_DOUBLE] = {DOUBLE, UNCONVERTED}, [KP_TYPE_ADDRESS] = {INT64, UINT_64},
    [KP_TYPE_TEXT] = {BYTE_ARRAY, UTF8},      [KP_TYPE_STACK] = {BYTE_ARRAY, UTF8},
};

struct layout {
    struct kp_table *columns;
    const struct kp_column *wall_time;
    int64_t size;                           // of the file so far
    KP_VEC(struct kp_parquet_chunk) chunks; // by row group, and then by column
};

static struct kp_column *host_column(const char *host, size_t rows)
{
    struct kp_column *column = kp_column_new_text(NULL);
    uint32_t id = host ? kp_strings_intern_text(column->strings, host) : 0;
    kp_column_reserve(column, rows);
    while (column->count < rows) {
        if (host)
            kp_column_push_id(column, id);
        else
            kp_column_push_missing(column);
    }
    return column;
}

// In microseconds, since Spark refuses a timestamp of nanoseconds.
static struct kp_column *wall_column(const struct kp_column *time,
                                     const struct kp_parquet_options *options)
{
    struct kp_column *column = kp_column_new(KP_TYPE_INT64, NULL);
    kp_column_reserve(column, time->count);
    for (size_t row = 0; row < time->count; row++) {
        double time_ns = kp_column_number(time, row);
        int64_t wall_ns;
        if (options->has_wall_offset && time_ns > -0x1p63 && time_ns < 0x1p63 &&
            !__builtin_add_overflow((int64_t)time_ns, options->wall_offset_ns, &wall_ns))
            kp_column_push_int64(column, wall_ns / NS_PER_US);
        else
            kp_column_push_missing(column);
    }
    return column;
}

static void choose_columns(struct layout *layout, struct kp_table *table,
                           const struct kp_parquet_options *options)
{
    struct kp_table *columns = layout->columns = kp_table_new();
    KP_VEC_EACH (field, &table->fields)
        kp_table_add(columns, field->name, kp_column_retain(kp_table_find(table, field->name)));
    const struct kp_field *sources[] = {kp_table_code_field(table), kp_table_stack_field(table),
                                        kp_table_address_field(table, KP_ADDRESS_DATA)};
    for (size_t i = 0; i < KP_COUNT(sources); i++) {
        if (!sources[i])
            continue;
        for (const char *const *name = kp_field_derived_names(sources[i]); *name; name++) {
            bool is_empty = strncmp(*name, "script_", strlen("script_")) == 0 &&
                            !kp_stacks_has_scripts(kp_stacks_of(sources[i]->column->dictionary));
            if (!is_empty && !kp_table_column(columns, *name))
                kp_table_add(columns, *name, kp_column_retain(kp_table_find(table, *name)));
        }
    }
    if (!kp_table_column(columns, "host"))
        kp_table_add(columns, "host", host_column(options->host, table->rows));
    const struct kp_column *time = kp_table_column(columns, "time");
    if (time && kp_type_is_number(time->type) && !kp_table_column(columns, "wall_time")) {
        kp_table_add(columns, "wall_time", wall_column(time, options));
        layout->wall_time = kp_table_column(columns, "wall_time");
    }
}

static void add_utf8(struct kp_thrift *parent, unsigned field, const char *string)
{
    KP_AUTO_BUFFER struct kp_buffer valid = {0};
    kp_parquet_append_utf8(&valid, string, strlen(string));
    kp_thrift_bytes(parent, field, valid.bytes, valid.size);
}

// A SchemaElement whose children follow it.
static void add_group(struct kp_thrift *schema, const char *name, enum repetition repetition,
                      size_t children, enum converted_type converted)
{
    struct kp_thrift element = kp_thrift_struct(schema, KP_THRIFT_ITEM);
    kp_thrift_i32(&element, 3, repetition);
    add_utf8(&element, 4, name);
    kp_thrift_i32(&element, 5, (int32_t)children);
    if (converted != UNCONVERTED)
        kp_thrift_i32(&element, 6, converted);
    kp_thrift_end(&element);
}

// The LogicalType, without which pyarrow does not take the times to be in UTC.
static void add_timestamp_type(struct kp_thrift *element)
{
    struct kp_thrift logical = kp_thrift_struct(element, 10);
    struct kp_thrift timestamp = kp_thrift_struct(&logical, 8);
    kp_thrift_true(&timestamp, 1);
    struct kp_thrift unit = kp_thrift_struct(&timestamp, 2);
    struct kp_thrift microseconds = kp_thrift_struct(&unit, 2);
    kp_thrift_end(&microseconds);
    kp_thrift_end(&unit);
    kp_thrift_end(&timestamp);
    kp_thrift_end(&logical);
}

static void add_schema(struct kp_thrift *footer, const struct layout *layout)
{
    const kp_fields *fields = &layout->columns->fields;
    size_t elements = 1;
    KP_VEC_EACH (field, fields)
        elements += field->column->type == KP_TYPE_STACK ? 3 : 1;
    kp_thrift_list(footer, 2, KP_THRIFT_STRUCT, elements);
    add_group(footer, "schema", REQUIRED, fields->count, UNCONVERTED);
    KP_VEC_EACH (field, fields) {
        enum kp_type type = field->column->type;
        bool is_list = type == KP_TYPE_STACK;
        if (is_list) {
            add_group(footer, field->name, OPTIONAL, 1, LIST);
            add_group(footer, "list", REPEATED, 1, UNCONVERTED);
        }
        struct kp_thrift element = kp_thrift_struct(footer, KP_THRIFT_ITEM);
        kp_thrift_i32(&element, 1, TYPES[type].physical);
        kp_thrift_i32(&element, 3, is_list ? REQUIRED : OPTIONAL);
        add_utf8(&element, 4, is_list ? "element" : field->name);
        if (field->column == layout->wall_time) {
            kp_thrift_i32(&element, 6, TIMESTAMP_MICROS);
            add_timestamp_type(&element);
        } else if (TYPES[type].converted != UNCONVERTED) {
            kp_thrift_i32(&element, 6, TYPES[type].converted);
        }
        kp_thrift_end(&element);
    }
}

// A ColumnChunk, with its ColumnMetaData.
static void add_chunk(struct kp_thrift *group, const struct kp_field *field,
                      const struct kp_parquet_chunk *chunk)
{
    enum kp_type type = field->column->type;
    bool has_dictionary = chunk->encoding == KP_PARQUET_RLE_DICTIONARY;
    struct kp_thrift outer = kp_thrift_struct(group, KP_THRIFT_ITEM);
    kp_thrift_i64(&outer, 2, 0);
    struct kp_thrift metadata = kp_thrift_struct(&outer, 3);
    kp_thrift_i32(&metadata, 1, TYPES[type].physical);
    kp_thrift_list(&metadata, 2, KP_THRIFT_I32, has_dictionary ? 3 : 2);
    kp_thrift_i32(&metadata, KP_THRIFT_ITEM, KP_PARQUET_RLE);
    kp_thrift_i32(&metadata, KP_THRIFT_ITEM, chunk->encoding);
    if (has_dictionary)
        kp_thrift_i32(&metadata, KP_THRIFT_ITEM, KP_PARQUET_PLAIN);
    kp_thrift_list(&metadata, 3, KP_THRIFT_STRING, type == KP_TYPE_STACK ? 3 : 1);
    add_utf8(&metadata, KP_THRIFT_ITEM, field->name);
    if (type == KP_TYPE_STACK) {
        kp_thrift_string(&metadata, KP_THRIFT_ITEM, "list");
        kp_thrift_string(&metadata, KP_THRIFT_ITEM, "element");
    }
    kp_thrift_i32(&metadata, 4, CODEC_ZSTD);
    kp_thrift_i64(&metadata, 5, chunk->values);
    kp_thrift_i64(&metadata, 6, chunk->uncompressed_size);
    kp_thrift_i64(&metadata, 7, chunk->size);
    kp_thrift_i64(&metadata, 9, chunk->start + chunk->dictionary_size);
    if (has_dictionary)
        kp_thrift_i64(&metadata, 11, chunk->start);
    if (chunk->has_range) {
        // With these a query on a span of time skips the other row groups.
        struct kp_thrift statistics = kp_thrift_struct(&metadata, 12);
        kp_thrift_i64(&statistics, 3, chunk->nulls);
        kp_thrift_bytes(&statistics, 5, &chunk->greatest, kp_type_size(type));
        kp_thrift_bytes(&statistics, 6, &chunk->least, kp_type_size(type));
        kp_thrift_end(&statistics);
    }
    kp_thrift_end(&metadata);
    kp_thrift_end(&outer);
}

static void add_row_groups(struct kp_thrift *footer, const struct layout *layout)
{
    const struct kp_table *columns = layout->columns;
    const struct kp_parquet_chunk *chunk = layout->chunks.items;
    kp_thrift_list(footer, 4, KP_THRIFT_STRUCT, layout->chunks.count / columns->fields.count);
    for (size_t first = 0; first < columns->rows; first += GROUP_ROWS) {
        struct kp_thrift group = kp_thrift_struct(footer, KP_THRIFT_ITEM);
        int64_t size = 0;
        kp_thrift_list(&group, 1, KP_THRIFT_STRUCT, columns->fields.count);
        KP_VEC_EACH (field, &columns->fields) {
            size += chunk->uncompressed_size;
            add_chunk(&group, field, chunk++);
        }
        kp_thrift_i64(&group, 2, size);
        kp_thrift_i64(&group, 3, (int64_t)KP_MIN(columns->rows - first, GROUP_ROWS));
        kp_thrift_end(&group);
    }
}

// The FileMetaData and its size.
static void append_footer(struct kp_buffer *out, const struct layout *layout, const char *metadata)
{
    size_t start = out->size, column_count = layout->columns->fields.count;
    struct kp_thrift footer = {.out = out};
    kp_thrift_i32(&footer, 1, 1);
    add_schema(&footer, layout);
    kp_thrift_i64(&footer, 3, (int64_t)layout->columns->rows);
    add_row_groups(&footer, layout);
    kp_thrift_list(&footer, 5, KP_THRIFT_STRUCT, 1);
    struct kp_thrift pair = kp_thrift_struct(&footer, KP_THRIFT_ITEM);
    kp_thrift_string(&pair, 1, "kperf");
    add_utf8(&pair, 2, metadata);
    kp_thrift_end(&pair);
    kp_thrift_string(&footer, 6, "kperf-lua version " KP_VERSION);
    // Readers trust a column's least and greatest value only if it is said to be in its type's
    // order.
    kp_thrift_list(&footer, 7, KP_THRIFT_STRUCT, column_count);
    for (size_t i = 0; i < column_count; i++) {
        struct kp_thrift order = kp_thrift_struct(&footer, KP_THRIFT_ITEM);
        struct kp_thrift of_its_type = kp_thrift_struct(&order, 1);
        kp_thrift_end(&of_its_type);
        kp_thrift_end(&order);
    }
    kp_thrift_end(&footer);
    kp_buffer_append(out, &(uint32_t){(uint32_t)(out->size - start)}, sizeof(uint32_t));
}

// A row group on its way into the file.
struct group {
    const kp_fields *fields;
    size_t first;
    size_t count;
    struct kp_parquet_chunk *chunks; // by column
    struct kp_buffer *pages;
};

static void encode_column(const struct group *group, size_t index)
{
    group->chunks[index] = kp_parquet_encode_chunk(
        &group->pages[index], group->fields->items[index].column, group->first, group->count);
}

static void encode_unless_stacks(void *context, size_t index, size_t slot)
{
    (void)slot;
    const struct group *group = context;
    if (group->fields->items[index].column->type != KP_TYPE_STACK)
        encode_column(group, index);
}

// Threads share a column of stacks by its pages, and take any other whole.
static void write_group(struct kp_output *output, struct layout *layout, size_t first, size_t count)
{
    const kp_fields *fields = &layout->columns->fields;
    size_t earlier = layout->chunks.count;
    KP_VEC_SPLICE(&layout->chunks, earlier, 0, fields->count);
    KP_AUTO_FREE struct kp_buffer *pages = kp_alloc(fields->count, sizeof(*pages));
    struct group group = {fields, first, count, layout->chunks.items + earlier, pages};
    kp_parallel(fields->count, encode_unless_stacks, &group);
    for (size_t i = 0; i < fields->count; i++) {
        if (fields->items[i].column->type == KP_TYPE_STACK)
            encode_column(&group, i);
        group.chunks[i].start = layout->size;
        layout->size += group.chunks[i].size;
        kp_output_write(output, pages[i].bytes, pages[i].size);
        kp_buffer_free(&pages[i]);
    }
}

void kp_export_parquet(struct kp_output *output, struct kp_table *table,
                       const struct kp_parquet_options *options)
{
    struct layout layout = {.size = strlen(MAGIC)};
    choose_columns(&layout, table, options);
    kp_buffer_append_text(&output->pending, MAGIC);
    for (size_t first = 0; first < table->rows; first += GROUP_ROWS)
        write_group(output, &layout, first, KP_MIN(table->rows - first, GROUP_ROWS));
    append_footer(&output->pending, &layout, options->metadata);
    kp_buffer_append_text(&output->pending, MAGIC);
    kp_table_release(layout.columns);
    KP_VEC_FREE(&layout.chunks);
}
