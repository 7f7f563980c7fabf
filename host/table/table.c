#include "table/table.h"

#include "table/nodes.h"
#include "table/packed.h"

struct kp_table *kp_table_new(void)
{
    struct kp_table *table = KP_NEW(struct kp_table);
    table->references = 1;
    return table;
}

struct kp_table *kp_table_retain(struct kp_table *table)
{
    table->references++;
    return table;
}

void kp_table_release(struct kp_table *table)
{
    if (!table || --table->references)
        return;
    kp_fields_free(&table->fields);
    kp_fields_free(&table->hidden);
    kp_fields_free(&table->derived);
    kp_attachment_release(table->origin);
    KP_VEC_EACH (stat, &table->stats) {
        free(stat->name);
        free(stat->text);
    }
    KP_VEC_FREE(&table->stats);
    free(table);
}

void kp_table_put(struct kp_table *table, const struct kp_field *model, struct kp_column *column)
{
    if (kp_table_width(table) && column->count != table->rows)
        abort();
    table->rows = column->count;
    // Lua may hold the address of a shared column's values.
    if (column->references == 1)
        kp_column_trim(column);
    size_t visible = table->fields.count;
    kp_fields_put(model->hidden ? &table->hidden : &table->fields, model, column);
    if (!model->hidden && table->fields.count == visible)
        kp_fields_remove_owned(&table->hidden, model->name);
}

void kp_table_add(struct kp_table *table, const char *name, struct kp_column *column)
{
    kp_table_put(table, &(struct kp_field){.name = (char *)name}, column);
}

void kp_table_add_spec(struct kp_table *table, const struct kp_column_spec *spec,
                       struct kp_column *column)
{
    struct kp_field model = {.name = (char *)spec->name,
                             .aggregation = spec->aggregation,
                             .is_key = spec->is_key,
                             .hidden = spec->hidden};
    kp_table_put(table, &model, column);
}

static struct kp_stat *find_stat(const struct kp_table *table, const char *name)
{
    KP_VEC_EACH (stat, &table->stats) {
        if (strcmp(stat->name, name) == 0)
            return stat;
    }
    return NULL;
}

const struct kp_stat *kp_table_stat(const struct kp_table *table, const char *name)
{
    return find_stat(table, name);
}

const char *kp_table_stat_text(const struct kp_table *table, const char *name)
{
    const struct kp_stat *stat = find_stat(table, name);
    return stat ? stat->text : NULL;
}

static void set_stat(struct kp_table *table, const char *name, const char *text, double number)
{
    struct kp_stat *stat = find_stat(table, name);
    if (!stat) {
        KP_VEC_PUSH(&table->stats, (struct kp_stat){.name = kp_strdup(name)});
        stat = &table->stats.items[table->stats.count - 1];
    }
    free(stat->text);
    stat->text = text ? kp_strdup(text) : NULL;
    stat->number = number;
}

void kp_table_set_stat(struct kp_table *table, const char *name, double number)
{
    set_stat(table, name, NULL, number);
}

void kp_table_set_stat_text(struct kp_table *table, const char *name, const char *text)
{
    set_stat(table, name, text, 0);
}

void kp_table_copy_stats(struct kp_table *to, const struct kp_table *from)
{
    KP_VEC_EACH (stat, &from->stats)
        set_stat(to, stat->name, stat->text, stat->number);
}

struct kp_column *kp_table_column(const struct kp_table *table, const char *name)
{
    const struct kp_field *field = kp_fields_find(&table->fields, NULL, name);
    return field ? kp_column_unpack(field->column) : NULL;
}

static const struct kp_field *field_of_type(const struct kp_table *table, enum kp_type type,
                                            enum kp_address_kind address, const char *usual_name)
{
    const struct kp_field *found = NULL;
    KP_VEC_EACH (field, &table->fields) {
        if (field->column->type == type && field->column->address == address &&
            (!found || strcmp(field->name, usual_name) == 0))
            found = field;
    }
    return found;
}

const struct kp_field *kp_table_address_field(const struct kp_table *table,
                                              enum kp_address_kind kind)
{
    return field_of_type(table, KP_TYPE_ADDRESS, kind, kind == KP_ADDRESS_CODE ? "ip" : "addr");
}

const struct kp_field *kp_table_stack_field(const struct kp_table *table)
{
    return field_of_type(table, KP_TYPE_STACK, KP_ADDRESS_PLAIN, "stack");
}

const struct kp_field *kp_table_code_field(const struct kp_table *table)
{
    const struct kp_field *address = kp_table_address_field(table, KP_ADDRESS_CODE);
    const struct kp_field *stack = kp_table_stack_field(table);
    if (!address || !stack)
        return address ? address : stack;
    return strcmp(address->name, "ip") != 0 && strcmp(stack->name, "stack") == 0 ? stack : address;
}

static const struct kp_field *source_of(const struct kp_table *table, const char *name)
{
    const struct kp_field *sources[] = {kp_table_code_field(table), kp_table_stack_field(table),
                                        kp_table_address_field(table, KP_ADDRESS_DATA)};
    for (size_t i = 0; i < KP_COUNT(sources); i++) {
        if (!sources[i])
            continue;
        for (const char *const *derived = kp_field_derived_names(sources[i]); *derived; derived++) {
            if (strcmp(*derived, name) == 0)
                return sources[i];
        }
    }
    return NULL;
}

static struct kp_column *derive(struct kp_column *source, const char *name,
                                const struct kp_column *codes)
{
    const struct kp_packing *packing = &source->packing;
    if (packing->values) {
        KP_AUTO_COLUMN struct kp_column *values = derive(packing->values, name, packing->source);
        return kp_column_new_coded(values, packing->source);
    }
    struct kp_column *column =
        source->dictionary->kind->derive(kp_column_unpack(source), name, codes);
    kp_column_trim(column);
    return column;
}

const struct kp_field *kp_table_find_field(struct kp_table *table, const char *name)
{
    const struct kp_field *field = kp_fields_find(&table->fields, NULL, name);
    if (!field)
        field = kp_fields_find(&table->derived, NULL, name);
    const struct kp_field *cpu =
        !field && strcmp(name, "node") == 0 ? kp_nodes_source(table) : NULL;
    if (cpu) {
        struct kp_field node = {.name = (char *)name, .is_key = cpu->is_key};
        kp_fields_put(&table->derived, &node, kp_nodes_derive(table));
        return kp_fields_find(&table->derived, NULL, name);
    }
    const struct kp_field *source = field ? NULL : source_of(table, name);
    if (!source)
        return field;
    struct kp_field model = {.name = (char *)name, .is_key = source->is_key};
    const struct kp_dictionary_kind *kind = source->column->dictionary->kind;
    if (!kind->derive_jointly || !kind->derive_jointly(table, name))
        kp_fields_put(&table->derived, &model, derive(source->column, name, NULL));
    return kp_fields_find(&table->derived, NULL, name);
}

struct kp_column *kp_table_find_packed(struct kp_table *table, const char *name)
{
    const struct kp_field *field = kp_table_find_field(table, name);
    return field ? field->column : NULL;
}

struct kp_column *kp_table_find(struct kp_table *table, const char *name)
{
    return kp_column_unpack(kp_table_find_packed(table, name));
}

const struct kp_column *kp_table_counts(const struct kp_table *table)
{
    const struct kp_field *field = kp_fields_find(&table->fields, NULL, "count");
    if (!field || !kp_type_is_number(field->column->type))
        return NULL;
    bool counted = table->counted == KP_COUNTED_UNSAID
                       ? field->aggregation || !kp_fields_find(&table->fields, NULL, "period")
                       : table->counted == KP_COUNTED_YES;
    return counted ? kp_column_unpack(field->column) : NULL;
}

struct kp_column *kp_table_totals(const struct kp_table *table, const struct kp_column *column)
{
    bool is_key = false;
    KP_VEC_EACH (field, &table->fields)
        is_key |= field->column == column && field->is_key;
    const struct kp_column *counts = is_key ? kp_table_counts(table) : NULL;
    if (!counts)
        return column ? kp_column_retain((struct kp_column *)column) : NULL;
    struct kp_column *totals = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    for (size_t row = 0; row < column->count; row++)
        kp_column_push_double(totals,
                              kp_column_number(column, row) * kp_column_number(counts, row));
    return totals;
}

void kp_table_unpack(const struct kp_table *table)
{
    KP_VEC_EACH (field, &table->fields)
        kp_column_unpack(field->column);
}

// The position of the first field that is packed into the same source as `column`.
static size_t first_sharer(const struct kp_table *table, const struct kp_column *column)
{
    size_t first = 0;
    while (kp_table_field_at(table, first)->column->packing.source != column->packing.source)
        first++;
    return first;
}

size_t kp_table_bytes(const struct kp_table *table)
{
    size_t bytes = sizeof(*table);
    for (size_t i = 0; i < kp_table_width(table); i++) {
        const struct kp_column *column = kp_table_field_at(table, i)->column;
        bytes += kp_column_bytes(column);
        if (kp_column_is_packed(column) && first_sharer(table, column) == i)
            bytes += kp_column_bytes(column->packing.source);
    }
    KP_VEC_EACH (field, &table->derived)
        bytes += kp_column_bytes(field->column);
    return bytes;
}

size_t kp_table_shared_bytes(const struct kp_table *table)
{
    size_t bytes = 0;
    KP_VEC_EACH (field, &table->fields) {
        const struct kp_column *column = field->column;
        bool seen = false;
        for (const struct kp_field *earlier = table->fields.items; earlier < field; earlier++)
            seen |= earlier->column->strings == column->strings &&
                    earlier->column->dictionary == column->dictionary;
        if (!seen && column->strings)
            bytes += kp_strings_bytes(column->strings);
        if (!seen && column->dictionary)
            bytes += column->dictionary->kind->bytes(column->dictionary);
    }
    return bytes;
}

static struct kp_table *new_like(const struct kp_table *table, size_t rows)
{
    struct kp_table *result = kp_table_new();
    result->rows = rows;
    result->counted = table->counted;
    result->origin = kp_attachment_retain(table->origin);
    kp_table_copy_stats(result, table);
    return result;
}

struct kp_table *kp_table_copy(const struct kp_table *table)
{
    struct kp_table *result = new_like(table, table->rows);
    for (size_t i = 0; i < kp_table_width(table); i++) {
        const struct kp_field *field = kp_table_field_at(table, i);
        kp_table_put(result, field, kp_column_retain(field->column));
    }
    return result;
}

// `count` rows: those listed, or else those from `first` on.
struct choice {
    const uint32_t *rows;
    size_t first;
    size_t count;
};

static struct kp_column *chosen(const struct kp_column *column, struct choice choice)
{
    return choice.rows ? kp_column_gather(column, choice.rows, choice.count)
                       : kp_column_slice(column, choice.first, choice.count);
}

// `source` is the same choice of the source of `column`.
static struct kp_column *chosen_packed(struct kp_column *column, struct kp_column *source,
                                       struct choice choice)
{
    if (source->missing)
        return chosen(kp_column_unpack(column), choice);
    struct kp_column *result = kp_column_repack(column, source);
    // A few rows should neither hold on to all the values, nor have all of them named.
    const struct kp_column *values = column->packing.values;
    return values && values->count > choice.count ? kp_column_unpack(result) : result;
}

// The position of the first field with the very column of the one at `position`.
static size_t first_holder(const struct kp_table *table, size_t position)
{
    size_t first = 0;
    while (kp_table_field_at(table, first)->column != kp_table_field_at(table, position)->column)
        first++;
    return first;
}

static struct kp_table *choose(const struct kp_table *table, struct choice choice)
{
    struct kp_table *result = new_like(table, choice.count);
    size_t width = kp_table_width(table);
    KP_AUTO_FREE struct kp_column **sources = kp_alloc(width, sizeof(struct kp_column *));
    for (size_t i = 0; i < width; i++) {
        const struct kp_field *field = kp_table_field_at(table, i);
        struct kp_column *column = field->column;
        // A metric's inputs are mostly visible columns too, and stay shared with them.
        size_t holder = field->hidden ? first_holder(table, i) : i;
        if (holder < i) {
            column = kp_column_retain(kp_table_field_at(result, holder)->column);
        } else if (kp_column_is_packed(column)) {
            struct kp_column **source = &sources[first_sharer(table, column)];
            if (!*source)
                *source = chosen(column->packing.source, choice);
            column = chosen_packed(column, *source, choice);
        } else {
            column = chosen(column, choice);
        }
        kp_table_put(result, field, column);
    }
    for (size_t i = 0; i < width; i++)
        kp_column_release(sources[i]);
    return result;
}

struct kp_table *kp_table_slice(const struct kp_table *table, size_t first, size_t count)
{
    return count == table->rows ? kp_table_copy(table)
                                : choose(table, (struct choice){.first = first, .count = count});
}

struct kp_table *kp_table_gather(const struct kp_table *table, const uint32_t *rows, size_t count)
{
    return choose(table, (struct choice){.rows = rows, .count = count});
}
