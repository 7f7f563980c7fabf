#include "table/column.h"

#include "base/memory.h"
#include "table/parts.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} TYPES[] = {
    [KP_TYPE_BOOL] = {"boolean", 1},  [KP_TYPE_INT32] = {"int32", 4},
    [KP_TYPE_INT64] = {"int64", 8},   [KP_TYPE_UINT64] = {"uint64", 8},
    [KP_TYPE_DOUBLE] = {"double", 8}, [KP_TYPE_ADDRESS] = {"address", 8},
    [KP_TYPE_TEXT] = {"text", 4},     [KP_TYPE_STACK] = {"stack", 4},
};

size_t kp_type_size(enum kp_type type)
{
    return TYPES[type].size;
}

const char *kp_type_name(enum kp_type type)
{
    return TYPES[type].name;
}

static struct kp_column *create(enum kp_type type, const char *unit, struct kp_strings *strings,
                                struct kp_dictionary *dictionary)
{
    struct kp_column *column = KP_NEW(struct kp_column);
    column->type = type;
    column->references = 1;
    column->values = kp_alloc(1, kp_type_size(type));
    column->strings = strings ? kp_strings_retain(strings) : NULL;
    column->dictionary = dictionary ? kp_dictionary_retain(dictionary) : NULL;
    if (dictionary && type == KP_TYPE_ADDRESS)
        column->locations = KP_NEW(uint32_t);
    kp_column_set_unit(column, unit);
    return column;
}

struct kp_column *kp_column_new(enum kp_type type, const char *unit)
{
    return create(type, unit, NULL, NULL);
}

struct kp_column *kp_column_new_text(struct kp_strings *strings)
{
    struct kp_column *column = create(KP_TYPE_TEXT, NULL, strings, NULL);
    if (!strings)
        column->strings = kp_strings_new();
    return column;
}

struct kp_column *kp_column_new_stack(struct kp_dictionary *dictionary)
{
    return create(KP_TYPE_STACK, NULL, NULL, dictionary);
}

struct kp_column *kp_column_new_located(struct kp_dictionary *dictionary,
                                        enum kp_address_kind address)
{
    struct kp_column *column = create(KP_TYPE_ADDRESS, NULL, NULL, dictionary);
    column->address = address;
    return column;
}

struct kp_column *kp_column_new_like(const struct kp_column *model)
{
    struct kp_column *column = create(model->type, model->unit, model->strings, model->dictionary);
    column->address = model->address;
    return column;
}

struct kp_column *kp_column_retain(struct kp_column *column)
{
    column->references++;
    return column;
}

void kp_column_release(struct kp_column *column)
{
    if (!column || --column->references)
        return;
    kp_strings_release(column->strings);
    kp_dictionary_release(column->dictionary);
    kp_column_release(column->packing.source);
    kp_column_release(column->packing.values);
    free(column->values);
    free(column->missing);
    free(column->locations);
    free(column);
}

void kp_column_set_unit(struct kp_column *column, const char *unit)
{
    snprintf(column->unit, sizeof(column->unit), "%s", unit ? unit : "");
}

size_t kp_column_bytes(const struct kp_column *column)
{
    size_t row = kp_type_size(column->type) + (column->missing ? 1 : 0) +
                 (column->locations ? sizeof(*column->locations) : 0);
    return sizeof(*column) + column->capacity * row;
}

static void resize(struct kp_column *column, size_t capacity)
{
    size_t room = KP_MAX(capacity, 1);
    column->values = kp_realloc_dense(column->values, room, kp_type_size(column->type));
    if (column->locations)
        column->locations = kp_realloc_dense(column->locations, room, sizeof(*column->locations));
    if (column->missing) {
        column->missing = kp_realloc(column->missing, room, 1);
        memset(column->missing + column->count, 0, room - column->count);
    }
    column->capacity = capacity;
}

void kp_column_reserve(struct kp_column *column, size_t rows)
{
    if (rows >= KP_NO_ROW)
        kp_out_of_memory();
    if (rows > column->capacity)
        resize(column, rows);
}

void kp_column_trim(struct kp_column *column)
{
    if (column->count < column->capacity)
        resize(column, column->count);
}

void kp_column_push_missing(struct kp_column *column)
{
    size_t row = kp_column_add_row(column);
    size_t size = kp_type_size(column->type);
    memset((char *)column->values + row * size, 0, size);
    if (column->locations)
        column->locations[row] = 0;
    if (!column->missing)
        column->missing = kp_alloc(column->capacity, 1);
    column->missing[row] = 1;
}

struct kp_column *kp_column_slice(const struct kp_column *column, size_t first, size_t count)
{
    struct kp_column *slice = kp_column_new_like(column);
    // An empty Table is often kept for its columns, and must not keep a generation's files open.
    if (count == 0 && slice->dictionary) {
        kp_dictionary_release(slice->dictionary);
        slice->dictionary = column->dictionary->kind->create();
    }
    kp_column_reserve(slice, count);
    slice->count = count;
    size_t size = kp_type_size(column->type);
    memcpy(slice->values, (const char *)column->values + first * size, count * size);
    if (column->locations)
        memcpy(slice->locations, column->locations + first, count * sizeof(*column->locations));
    if (column->missing && memchr(column->missing + first, 1, count))
        slice->missing = kp_memdup(column->missing + first, count);
    return slice;
}

struct gathering {
    const struct kp_column *from;
    const uint32_t *rows;
    struct kp_column *to;
    bool has_missing[KP_MAX_PARTS];
};

static inline bool is_missing_at(const struct kp_column *column, uint32_t row)
{
    return row == KP_NO_ROW || kp_column_is_missing(column, row);
}

#define GATHER(array)                                                 \
    for (size_t i = part.first; i < part.end; i++) {                  \
        has_missing |= rows[i] == KP_NO_ROW;                          \
        to.array[i] = rows[i] == KP_NO_ROW ? 0 : from.array[rows[i]]; \
    }

static void gather_values(void *context, struct kp_part part)
{
    struct gathering *gathering = context;
    const struct kp_column from = *gathering->from, to = *gathering->to;
    const uint32_t *rows = gathering->rows;
    bool has_missing = false;
    size_t size = kp_type_size(from.type);
    if (size == sizeof(uint64_t)) {
        GATHER(uint64s)
    } else if (size == sizeof(uint32_t)) {
        GATHER(ids)
    } else {
        GATHER(bools)
    }
    if (from.locations) {
        GATHER(locations)
    }
    for (size_t i = part.first; from.missing && !has_missing && i < part.end; i++)
        has_missing = from.missing[rows[i]];
    gathering->has_missing[part.index] = has_missing;
}

static void gather_missing(void *context, struct kp_part part)
{
    const struct gathering *gathering = context;
    const struct kp_column from = *gathering->from;
    const uint32_t *rows = gathering->rows;
    uint8_t *missing = gathering->to->missing;
    for (size_t i = part.first; i < part.end; i++)
        missing[i] = is_missing_at(&from, rows[i]);
}

struct kp_column *kp_column_gather(const struct kp_column *column, const uint32_t *rows,
                                   size_t count)
{
    struct kp_column *result = kp_column_new_like(column);
    kp_column_reserve(result, count);
    result->count = count;
    struct gathering gathering = {.from = column, .rows = rows, .to = result};
    size_t parts = kp_parts_count(count, 0);
    kp_parts_run(count, parts, gather_values, &gathering);
    if (memchr(gathering.has_missing, true, parts)) {
        result->missing = kp_alloc_dense(count, 1);
        kp_parts_run(count, parts, gather_missing, &gathering);
    }
    return result;
}
