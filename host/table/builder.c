#include "table/builder.h"

enum {
    GENERATION_BYTES = 4 << 20,
};

void kp_builder_init(struct kp_builder *builder, struct kp_dictionary *dictionary)
{
    *builder = (struct kp_builder){.strings = kp_strings_new(),
                                   .dictionary = dictionary,
                                   .generation_bytes = GENERATION_BYTES};
}

void kp_builder_free(struct kp_builder *builder)
{
    KP_VEC_EACH (column, &builder->columns) {
        kp_column_release(column->values);
        free((char *)column->spec.name);
        free((char *)column->spec.unit);
    }
    KP_VEC_FREE(&builder->columns);
    kp_strings_release(builder->strings);
    kp_dictionary_release(builder->dictionary);
}

static void start_column(const struct kp_builder *builder, struct kp_builder_column *column)
{
    kp_column_release(column->values);
    struct kp_strings *strings = column->has_own_pool ? NULL : builder->strings;
    column->values = kp_column_new_from(&column->spec, strings, builder->dictionary);
}

static void start_columns(struct kp_builder *builder)
{
    KP_VEC_EACH (column, &builder->columns) {
        if (column->values)
            start_column(builder, column);
    }
    builder->rows = 0;
}

void kp_builder_define(struct kp_builder *builder, size_t index, const struct kp_column_spec *spec)
{
    while (builder->columns.count <= index)
        KP_VEC_PUSH(&builder->columns, (struct kp_builder_column){0});
    struct kp_builder_column *column = &builder->columns.items[index];
    column->spec = *spec;
    column->spec.name = kp_strdup(spec->name);
    column->spec.unit = spec->unit ? kp_strdup(spec->unit) : NULL;
    start_column(builder, column);
}

size_t kp_builder_append(struct kp_builder *builder, const struct kp_column_spec *spec)
{
    kp_builder_define(builder, builder->columns.count, spec);
    return builder->columns.count - 1;
}

void kp_builder_use_own_pool(struct kp_builder *builder, size_t index)
{
    builder->columns.items[index].has_own_pool = true;
    start_column(builder, &builder->columns.items[index]);
}

void kp_builder_set_unit(struct kp_builder *builder, size_t index, const char *unit)
{
    struct kp_builder_column *column = &builder->columns.items[index];
    free((char *)column->spec.unit);
    column->spec.unit = unit ? kp_strdup(unit) : NULL;
    kp_column_set_unit(column->values, unit);
}

size_t kp_builder_find(const struct kp_builder *builder, const char *name)
{
    size_t index = 0;
    KP_VEC_EACH (column, &builder->columns) {
        if (column->values && strcmp(column->spec.name, name) == 0)
            break;
        index++;
    }
    return index;
}

void kp_builder_pad(struct kp_column *column, size_t rows)
{
    size_t first = column->count, size = kp_type_size(column->type);
    if (rows > column->capacity)
        kp_column_reserve(column, KP_MAX(rows, first + first / 2 + 16));
    if (!column->missing)
        column->missing = kp_alloc(column->capacity, 1);
    memset(column->missing + first, 1, rows - first);
    memset((char *)column->values + first * size, 0, (rows - first) * size);
    if (column->locations)
        memset(column->locations + first, 0, (rows - first) * sizeof(*column->locations));
    column->count = rows;
}

// The table gets the builder's own columns, or copies of them.
static struct kp_table *make_table(struct kp_builder *builder, bool copies)
{
    struct kp_table *table = kp_table_new();
    for (size_t i = 0; i < builder->columns.count; i++) {
        if (!kp_builder_has(builder, i))
            continue;
        struct kp_column *column = kp_builder_cell_at(builder, i, builder->rows);
        column = copies || builder->rows == 0 ? kp_column_slice(column, 0, builder->rows)
                                              : kp_column_retain(column);
        kp_column_trim(column);
        kp_table_add_spec(table, &builder->columns.items[i].spec, column);
    }
    return table;
}

struct kp_table *kp_builder_drain(struct kp_builder *builder)
{
    struct kp_table *table = make_table(builder, false);
    start_columns(builder);
    return table;
}

size_t kp_builder_shared_bytes(const struct kp_builder *builder)
{
    const struct kp_dictionary *dictionary = builder->dictionary;
    return kp_strings_bytes(builder->strings) +
           (dictionary ? dictionary->kind->bytes(dictionary) : 0);
}

void kp_builder_finish(struct kp_builder *builder)
{
    if (builder->dictionary)
        builder->dictionary->kind->seal(builder->dictionary);
}

void kp_builder_renew_if_large(struct kp_builder *builder)
{
    struct kp_dictionary *old = builder->dictionary;
    // What is carried over counts twice, lest a source that remembers much renew at every read.
    if (kp_builder_shared_bytes(builder) <=
            builder->generation_bytes + 2 * builder->carried_bytes &&
        !(old && old->kind->is_outdated && old->kind->is_outdated(old)))
        return;
    kp_strings_release(builder->strings);
    builder->strings = kp_strings_new();
    builder->dictionary = old ? old->kind->create() : NULL;
    start_columns(builder);
    if (builder->renewed)
        builder->renewed(builder, old);
    builder->carried_bytes = kp_builder_shared_bytes(builder);
    if (old && old->references > 1)
        old->kind->seal(old);
    kp_dictionary_release(old);
}

struct kp_table *kp_builder_read(struct kp_builder *builder, bool take)
{
    if (!take)
        return make_table(builder, true);
    struct kp_table *table = kp_builder_drain(builder);
    kp_builder_renew_if_large(builder);
    return table;
}

struct kp_table *kp_builder_read_by_time(struct kp_builder *builder, bool take)
{
    KP_AUTO_TABLE struct kp_table *table = kp_builder_read(builder, take);
    return kp_table_sort_by(table, "time");
}
