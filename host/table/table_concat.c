// Joins tables end to end: their columns, their schemas and their statistics.
#include "table/packed.h"
#include "table/table.h"

static bool all_agree(struct kp_table *const *tables, size_t count, const struct kp_stat *stat)
{
    for (size_t i = 0; i < count; i++) {
        const struct kp_stat *other = kp_table_stat(tables[i], stat->name);
        if (other && (!other->text || strcmp(other->text, stat->text) != 0))
            return false;
    }
    return true;
}

static void merge_stats(struct kp_table *result, struct kp_table *const *tables, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        KP_VEC_EACH (stat, &tables[i]->stats) {
            const struct kp_stat *sum = kp_table_stat(result, stat->name);
            if (!stat->text)
                kp_table_set_stat(result, stat->name, stat->number + (sum ? sum->number : 0));
            else if (!sum && all_agree(tables, count, stat))
                kp_table_set_stat_text(result, stat->name, stat->text);
        }
    }
}

// The field of `table` that has the place of `model`, or NULL.
static const struct kp_field *counterpart(struct kp_table *table, const struct kp_field *model)
{
    return model->hidden ? kp_fields_find(&table->hidden, model->metric, model->name)
                         : kp_table_find_field(table, model->name);
}

static struct kp_field merged_rules(struct kp_table *const *tables, size_t count,
                                    struct kp_field model)
{
    bool all_are_keys = true, all_are_metrics = true;
    for (size_t i = 0; i < count; i++) {
        const struct kp_field *field = counterpart(tables[i], &model);
        if (!field)
            continue;
        model.aggregation = model.aggregation ? model.aggregation : field->aggregation;
        model.formula = model.formula ? model.formula : field->formula;
        model.is_key |= field->is_key;
        all_are_keys &= field->is_key || !tables[i]->rows;
        all_are_metrics &= field->formula || !tables[i]->rows;
    }
    model.is_key &= all_are_keys;
    // Rows that came without their inputs would drop out of a sum unseen.
    model.formula = all_are_metrics ? model.formula : NULL;
    return model;
}

static struct kp_column *concat_column(struct kp_table *const *tables, size_t count,
                                       const struct kp_field *model, kp_joined_sources *joined,
                                       struct kp_error *err)
{
    KP_AUTO_FREE struct kp_column_part *parts = kp_alloc(count, sizeof(*parts));
    const char *name = model->name, *unit = "";
    for (size_t i = 0; i < count; i++) {
        const struct kp_field *field = counterpart(tables[i], model);
        const struct kp_column *column = field ? field->column : NULL;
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

static bool lacks(const struct kp_table *result, const struct kp_field *field)
{
    if (field->metric && !kp_fields_find(&result->fields, NULL, field->metric)->formula)
        return false;
    return !kp_fields_find(field->hidden ? &result->hidden : &result->fields, field->metric,
                           field->name);
}

struct kp_table *kp_table_concat(struct kp_table *const *tables, size_t count, struct kp_error *err)
{
    if (count == 1)
        return kp_table_copy(tables[0]);
    KP_AUTO_TABLE struct kp_table *result = kp_table_new();
    KP_CLEANUP(kp_joined_sources_free) kp_joined_sources joined = {0};
    for (size_t i = 0; i < count; i++) {
        result->rows += tables[i]->rows;
        if (!result->counted && kp_fields_find(&tables[i]->fields, NULL, "count"))
            result->counted = kp_table_counts(tables[i]) ? KP_COUNTED_YES : KP_COUNTED_NO;
    }
    for (size_t i = 0; i < count; i++) {
        for (size_t position = 0; position < kp_table_width(tables[i]); position++) {
            const struct kp_field *field = kp_table_field_at(tables[i], position);
            if (!lacks(result, field))
                continue;
            struct kp_column *column = concat_column(tables, count, field, &joined, err);
            if (!column) {
                kp_error_advise(err, "leave it out with t:select, or convert it with t:with");
                return NULL;
            }
            struct kp_field model = merged_rules(tables, count, *field);
            kp_table_put(result, &model, column);
        }
    }
    merge_stats(result, tables, count);
    return kp_table_retain(result);
}
