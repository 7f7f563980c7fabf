#include "table/summarize.h"

#include "table/elapsed.h"
#include "table/group.h"
#include "table/order.h"
#include "table/packed.h"

struct summary {
    struct kp_table *table;
    const struct kp_column *counts;
    struct kp_grouping_job listing; // finds the groups, and each row's
    struct kp_groups groups;
    struct kp_table *result;
};

static const struct kp_column *counts_for(const struct summary *summary,
                                          const struct kp_aggregate *aggregate,
                                          const struct kp_field *field)
{
    bool is_mean_of_means =
        aggregate->function == KP_FUNCTION_MEAN && field->aggregation == KP_AGGREGATE_MEAN;
    return field->is_key || is_mean_of_means ? summary->counts : NULL;
}

// Its `reducer` is NULL if the aggregate is no reduction.
static struct kp_reduction reduction_for(const struct kp_aggregate *aggregate,
                                         const struct kp_column *column,
                                         const struct kp_column *counts)
{
    switch (aggregate->function) {
    case KP_FUNCTION_MEAN:
        return kp_reduction_mean(column, counts);
    case KP_FUNCTION_STDDEV:
        return kp_reduction_stddev(column, counts);
    case KP_FUNCTION_PERCENTILE:
        return kp_reduction_percentile(column, counts, aggregate->percent);
    case KP_FUNCTION_SUM:
        return kp_reduction_sum(column, counts);
    default:
        return (struct kp_reduction){0};
    }
}

// For what was not worked out as the groups were found.
static struct kp_column *apply(struct summary *summary, const struct kp_aggregate *aggregate,
                               const struct kp_field *field, const struct kp_column *column)
{
    struct kp_groups *groups = &summary->groups;
    if (!groups->of_row) {
        kp_groups_free(groups);
        kp_groups_find(groups, summary->listing, NULL);
    }
    const struct kp_column *counts = counts_for(summary, aggregate, field);
    if (aggregate->function == KP_FUNCTION_SUM || aggregate->function == KP_FUNCTION_METRIC)
        return kp_groups_sum(groups, column, counts);
    if (aggregate->function == KP_FUNCTION_DISTINCT)
        return kp_groups_distinct(groups, column);
    struct kp_reduction reduction = reduction_for(aggregate, column, counts);
    return reduction.reducer ? kp_groups_reduce(groups, reduction)
                             : kp_groups_percentile(groups, column, counts, aggregate->percent);
}

static bool is_input(const struct kp_field *field, const char *metric)
{
    return kp_field_belongs_to(field, metric) && field->aggregation != KP_AGGREGATE_TIMING;
}

// All rows, with KP_NO_ROW for those that lack an input of `metric`; NULL if none does.
static uint32_t *complete_rows(const struct kp_table *table, const char *metric)
{
    uint32_t *rows = NULL;
    KP_VEC_EACH (input, &table->hidden) {
        if (!is_input(input, metric))
            continue;
        const struct kp_column *column = kp_column_unpack(input->column);
        for (size_t row = 0; row < table->rows; row++) {
            if (!kp_column_is_void(column, row))
                continue;
            rows = rows ? rows : kp_rows_in_order(table->rows);
            rows[row] = KP_NO_ROW;
        }
    }
    return rows;
}

static const struct kp_column *timing_column(const struct kp_table *table, const char *metric,
                                             const char *name)
{
    const struct kp_field *field = kp_fields_find(&table->hidden, metric, name);
    return field && field->aggregation == KP_AGGREGATE_TIMING ? kp_column_unpack(field->column)
                                                              : NULL;
}

// `model` is the input as the result will have it.
static void add_elapsed(struct summary *summary, struct kp_field model, const char *metric,
                        const struct kp_column *column)
{
    struct kp_timing timing = {.durations = column,
                               .times = timing_column(summary->table, metric, "time"),
                               .intervals = timing_column(summary->table, metric, "intervals")};
    struct kp_column *durations, *intervals;
    kp_groups_elapsed(&summary->groups, timing, &durations, &intervals);
    kp_table_put(summary->result, &model, durations);
    model.name = "intervals";
    model.aggregation = KP_AGGREGATE_TIMING;
    kp_table_put(summary->result, &model, intervals);
}

static void add_inputs(struct summary *summary, const struct kp_aggregate *wanted)
{
    static const struct kp_aggregate BY_RULE[] = {
        [KP_AGGREGATE_NONE] = {.function = KP_FUNCTION_SUM},
        [KP_AGGREGATE_SUM] = {.function = KP_FUNCTION_SUM},
        [KP_AGGREGATE_MIN] = {.function = KP_FUNCTION_PERCENTILE, .percent = 0},
        [KP_AGGREGATE_MAX] = {.function = KP_FUNCTION_PERCENTILE, .percent = 100},
        [KP_AGGREGATE_MEAN] = {.function = KP_FUNCTION_MEAN},
    };
    const struct kp_table *table = summary->table;
    KP_AUTO_FREE uint32_t *rows = complete_rows(table, wanted->column);
    KP_VEC_EACH (input, &table->hidden) {
        if (!is_input(input, wanted->column))
            continue;
        KP_AUTO_COLUMN struct kp_column *column =
            rows ? kp_column_gather(input->column, rows, table->rows)
                 : kp_column_retain(input->column);
        struct kp_field model = *input;
        model.metric = (char *)wanted->name;
        if (input->aggregation == KP_AGGREGATE_ELAPSED)
            add_elapsed(summary, model, wanted->column, column);
        else
            kp_table_put(summary->result, &model,
                         apply(summary, &BY_RULE[input->aggregation], input, column));
    }
}

// Finds the groups, and sets those of `values` that are worked out in the same pass.
static void find_groups(struct summary *summary, const struct kp_aggregate *aggregates,
                        size_t count, struct kp_column **values)
{
    KP_AUTO_FREE struct kp_reduction *reductions = kp_alloc(count, sizeof(*reductions));
    KP_AUTO_FREE size_t *positions = kp_alloc(count, sizeof(*positions));
    struct kp_grouping_job job = summary->listing;
    job.reductions = reductions;
    for (size_t i = 0; i < count; i++) {
        struct kp_reduction reduction = kp_reduction_size();
        if (aggregates[i].function != KP_FUNCTION_COUNT) {
            const struct kp_field *field =
                kp_table_find_field(summary->table, aggregates[i].column);
            reduction = reduction_for(&aggregates[i], kp_column_unpack(field->column),
                                      counts_for(summary, &aggregates[i], field));
        }
        reductions[job.reduction_count] = reduction;
        positions[job.reduction_count] = i;
        job.reduction_count += reduction.reducer != NULL;
    }
    job.lists_rows = job.reduction_count < count;
    KP_AUTO_FREE struct kp_column **results = kp_alloc(count, sizeof(struct kp_column *));
    kp_groups_find(&summary->groups, job, results);
    for (size_t i = 0; i < job.reduction_count; i++)
        values[positions[i]] = results[i];
}

// `values` is NULL unless they have been worked out.
static void add_aggregate(struct summary *summary, const struct kp_aggregate *aggregate,
                          struct kp_column *values)
{
    if (aggregate->function == KP_FUNCTION_COUNT) {
        kp_table_add(summary->result, aggregate->name, values);
        return;
    }
    const struct kp_field *field = kp_table_find_field(summary->table, aggregate->column);
    bool is_metric = aggregate->function == KP_FUNCTION_METRIC;
    struct kp_field model = {
        .name = (char *)aggregate->name,
        .aggregation =
            strcmp(aggregate->name, field->name) == 0 ? field->aggregation : KP_AGGREGATE_NONE,
        .formula = is_metric ? field->formula : NULL,
    };
    kp_table_put(summary->result, &model,
                 values ? values : apply(summary, aggregate, field, field->column));
    if (is_metric)
        add_inputs(summary, aggregate);
}

struct kp_table *kp_table_summarize(struct kp_table *table, const char *const *keys,
                                    size_t key_count, const struct kp_aggregate *aggregates,
                                    size_t aggregate_count)
{
    struct summary summary = {.table = table, .counts = kp_table_counts(table)};
    KP_AUTO_TABLE struct kp_table *key_table = kp_table_new();
    kp_table_copy_stats(key_table, table);
    KP_AUTO_FREE struct kp_column **columns = kp_alloc(key_count, sizeof(struct kp_column *));
    for (size_t i = 0; i < key_count; i++) {
        const struct kp_field *key = kp_table_find_field(table, keys[i]);
        columns[i] = key->column;
        // A total of several rows is no value of each, even as a key. Nor is an interval's `dur`.
        struct kp_field model = {.name = key->name, .is_key = key->is_key || !summary.counts};
        kp_table_put(key_table, &model, kp_column_retain(key->column));
    }

    summary.listing = (struct kp_grouping_job){table->rows, columns, key_count, .lists_rows = true};
    KP_AUTO_FREE struct kp_column **values = kp_alloc(aggregate_count, sizeof(struct kp_column *));
    find_groups(&summary, aggregates, aggregate_count, values);
    summary.result = kp_table_gather(key_table, summary.groups.first_rows.items,
                                     summary.groups.first_rows.count);
    summary.result->counted = KP_COUNTED_NO;
    for (size_t i = 0; i < aggregate_count; i++) {
        add_aggregate(&summary, &aggregates[i], values[i]);
        if (strcmp(aggregates[i].name, "count") == 0)
            summary.result->counted = KP_COUNTED_YES;
    }
    kp_groups_free(&summary.groups);
    return summary.result;
}
