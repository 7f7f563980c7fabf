#include "table/table.h"

#include "base/buffer.h"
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

static void free_fields(struct kp_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(fields[i].name);
        kp_column_release(fields[i].column);
    }
    free(fields);
}

void kp_table_release(struct kp_table *table)
{
    if (!table || --table->references)
        return;
    free_fields(table->fields.items, table->fields.count);
    free_fields(table->derived.items, table->derived.count);
    KP_VEC_EACH (stat, &table->stats) {
        free(stat->name);
        free(stat->text);
    }
    KP_VEC_FREE(&table->stats);
    free(table);
}

static struct kp_field *find_field(struct kp_field *fields, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(fields[i].name, name) == 0)
            return &fields[i];
    }
    return NULL;
}

void kp_table_add(struct kp_table *table, const char *name, struct kp_column *column)
{
    if (table->fields.count && column->count != table->rows)
        abort();
    table->rows = column->count;
    // Lua may hold the address of a shared column's values.
    if (column->references == 1)
        kp_column_trim(column);
    struct kp_field *field = find_field(table->fields.items, table->fields.count, name);
    if (field) {
        kp_column_release(field->column);
        field->column = column;
    } else {
        KP_VEC_PUSH(&table->fields, (struct kp_field){.name = kp_strdup(name), .column = column});
    }
}

void kp_table_add_spec(struct kp_table *table, const struct kp_column_spec *spec,
                       struct kp_column *column)
{
    KP_AUTO_BUFFER struct kp_buffer name = {0};
    kp_buffer_printf(&name, "%s%s", spec->hidden ? "\1" : "", spec->name);
    kp_table_add(table, name.bytes, column);
    find_field(table->fields.items, table->fields.count, name.bytes)->aggregation =
        spec->aggregation;
}

static struct kp_stat *find_stat(const struct kp_table *table, const char *name)
{
    KP_VEC_EACH (stat, &table->stats) {
        if (strcmp(stat->name, name) == 0)
            return stat;
    }
    return NULL;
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
    const struct kp_field *field = find_field(table->fields.items, table->fields.count, name);
    return field ? kp_column_unpack(field->column) : NULL;
}

const char *const *kp_field_derived_names(const struct kp_field *field)
{
    static const char *const none[] = {NULL};
    const struct kp_dictionary *dictionary = field->column->dictionary;
    const char *const *names = dictionary ? dictionary->kind->derived_names(field->column) : NULL;
    return names ? names : none;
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

static struct kp_column *source_of(const struct kp_table *table, const char *name)
{
    const struct kp_field *sources[] = {kp_table_code_field(table),
                                        kp_table_address_field(table, KP_ADDRESS_DATA)};
    for (size_t i = 0; i < KP_COUNT(sources); i++) {
        if (!sources[i])
            continue;
        for (const char *const *derived = kp_field_derived_names(sources[i]); *derived; derived++) {
            if (strcmp(*derived, name) == 0)
                return sources[i]->column;
        }
    }
    return NULL;
}

static struct kp_column *derive(struct kp_column *source, const char *name)
{
    const struct kp_packing *packing = &source->packing;
    if (packing->values) {
        KP_AUTO_COLUMN struct kp_column *values = derive(packing->values, name);
        return kp_column_new_coded(values, packing->source);
    }
    struct kp_column *column = source->dictionary->kind->derive(kp_column_unpack(source), name);
    kp_column_trim(column);
    return column;
}

struct kp_column *kp_table_find_packed(struct kp_table *table, const char *name)
{
    const struct kp_field *field = find_field(table->fields.items, table->fields.count, name);
    if (!field)
        field = find_field(table->derived.items, table->derived.count, name);
    if (field)
        return field->column;
    struct kp_column *source = source_of(table, name);
    if (!source)
        return NULL;
    struct kp_column *column = derive(source, name);
    KP_VEC_PUSH(&table->derived, (struct kp_field){.name = kp_strdup(name), .column = column});
    return column;
}

struct kp_column *kp_table_find(struct kp_table *table, const char *name)
{
    return kp_column_unpack(kp_table_find_packed(table, name));
}

struct kp_column *kp_table_totals(const struct kp_table *table, const struct kp_column *column)
{
    (void)table;
    return column ? kp_column_retain((struct kp_column *)column) : NULL;
}

void kp_table_unpack(const struct kp_table *table)
{
    KP_VEC_EACH (field, &table->fields)
        kp_column_unpack(field->column);
}

// The first field that is packed into the same source as `field`, which is packed.
static const struct kp_field *first_sharer(const struct kp_table *table,
                                           const struct kp_field *field)
{
    const struct kp_field *first = table->fields.items;
    while (first->column->packing.source != field->column->packing.source)
        first++;
    return first;
}

size_t kp_table_bytes(const struct kp_table *table)
{
    size_t bytes = sizeof(*table);
    KP_VEC_EACH (field, &table->fields) {
        bytes += kp_column_bytes(field->column);
        if (kp_column_is_packed(field->column) && first_sharer(table, field) == field)
            bytes += kp_column_bytes(field->column->packing.source);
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
    kp_table_copy_stats(result, table);
    return result;
}

struct kp_table *kp_table_copy(const struct kp_table *table)
{
    struct kp_table *result = new_like(table, table->rows);
    KP_VEC_EACH (field, &table->fields)
        kp_table_add(result, field->name, kp_column_retain(field->column));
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

static struct kp_table *choose(const struct kp_table *table, struct choice choice)
{
    struct kp_table *result = new_like(table, choice.count);
    KP_AUTO_FREE struct kp_column **sources =
        kp_alloc(table->fields.count, sizeof(struct kp_column *));
    KP_VEC_EACH (field, &table->fields) {
        struct kp_column *column = field->column;
        if (!kp_column_is_packed(column)) {
            kp_table_add(result, field->name, chosen(column, choice));
            continue;
        }
        struct kp_column **source = &sources[first_sharer(table, field) - table->fields.items];
        if (!*source)
            *source = chosen(column->packing.source, choice);
        kp_table_add(result, field->name, chosen_packed(column, *source, choice));
    }
    for (size_t i = 0; i < table->fields.count; i++)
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

static bool all_agree(struct kp_table *const *tables, size_t count, const struct kp_stat *stat)
{
    for (size_t i = 0; i < count; i++) {
        const struct kp_stat *other = find_stat(tables[i], stat->name);
        if (other && (!other->text || strcmp(other->text, stat->text) != 0))
            return false;
    }
    return true;
}

static void merge_stats(struct kp_table *result, struct kp_table *const *tables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        KP_VEC_EACH (stat, &tables[i]->stats) {
            const struct kp_stat *sum = find_stat(result, stat->name);
            if (!stat->text)
                kp_table_set_stat(result, stat->name, stat->number + (sum ? sum->number : 0));
            else if (!sum && all_agree(tables, count, stat))
                kp_table_set_stat_text(result, stat->name, stat->text);
        }
    }
}

static struct kp_column *concat_column(struct kp_table *const *tables, size_t count,
                                       const char *name, kp_joined_sources *joined,
                                       struct kp_error *err)
{
    KP_AUTO_FREE struct kp_column_part *parts = kp_alloc(count, sizeof(*parts));
    const char *unit = "";
    for (size_t i = 0; i < count; i++) {
        const struct kp_column *column = kp_table_find_packed(tables[i], name);
        parts[i] = (struct kp_column_part){column, tables[i]->rows};
        if (!column || !column->unit[0])
            continue;
        if (unit[0] && strcmp(unit, column->unit) != 0) {
            kp_fail(err, KP_ERROR_USAGE, "column \"%s\" is in %s in one table and in %s in another",
                    name, unit, column->unit);
            return NULL;
        }
        unit = column->unit;
    }
    struct kp_column *column = kp_column_concat_packed(parts, count, joined);
    if (!column)
        kp_fail(err, KP_ERROR_USAGE, "column \"%s\" holds different kinds of value in these tables",
                name);
    return column;
}

struct kp_table *kp_table_concat(struct kp_table *const *tables, size_t count, struct kp_error *err)
{
    if (count == 1)
        return kp_table_copy(tables[0]);
    KP_AUTO_TABLE struct kp_table *result = kp_table_new();
    KP_CLEANUP(kp_joined_sources_free) kp_joined_sources joined = {0};
    for (size_t i = 0; i < count; i++)
        result->rows += tables[i]->rows;
    for (size_t i = 0; i < count; i++) {
        KP_VEC_EACH (field, &tables[i]->fields) {
            if (find_field(result->fields.items, result->fields.count, field->name))
                continue;
            struct kp_column *column = concat_column(tables, count, field->name, &joined, err);
            if (!column) {
                kp_error_advise(err, "leave it out with t:select, or convert it with t:with");
                return NULL;
            }
            kp_table_add(result, field->name, column);
        }
    }
    merge_stats(result, tables, count);
    return kp_table_retain(result);
}
