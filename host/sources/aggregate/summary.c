#include "sources/aggregate/summary.h"

#include "base/buffer.h"

#include <inttypes.h>
#include <math.h>

struct bucket {
    int32_t number;
    uint64_t count;
};

struct kp_summary_group {
    struct kp_share total;
    size_t earlier;                // the number from 1 of another with the same hash, or 0
    KP_VEC(struct bucket) buckets; // in order
};

// As bpf/aggregate.h says.
struct kp_share kp_share_of(int64_t value)
{
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    int shift = size < 16 ? 0 : 60 - __builtin_clzll(size);
    int32_t bucket = 8 * shift + (int32_t)(size >> shift);
    return (struct kp_share){value < 0 ? -bucket : bucket, 1, value, value, value};
}

static double least_magnitude(int32_t bucket)
{
    return bucket < 16 ? bucket : ldexp(8 + bucket % 8, bucket / 8 - 1);
}

static double middle_of(int32_t bucket)
{
    double middle = (least_magnitude(abs(bucket)) + least_magnitude(abs(bucket) + 1) - 1) / 2;
    return bucket < 0 ? -floor(middle) : floor(middle);
}

static void add_to_bucket(struct kp_summary *summary, struct kp_summary_group *group,
                          const struct kp_share *share)
{
    size_t low = 0;
    for (size_t high = group->buckets.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (group->buckets.items[middle].number < share->bucket)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == group->buckets.count || group->buckets.items[low].number != share->bucket) {
        KP_VEC_SPLICE(&group->buckets, low, 0, 1);
        group->buckets.items[low] = (struct bucket){share->bucket, 0};
        summary->bytes += sizeof(struct bucket);
    }
    group->buckets.items[low].count += share->count;
}

// NULL if it is new and there is no room.
static struct kp_summary_group *group_of(struct kp_summary *summary, const uint64_t *words)
{
    size_t count = summary->keys.count, size = count * sizeof(*words);
    uint64_t hash = kp_hash_bytes(words, size);
    const struct kp_map_entry *latest = kp_map_find(&summary->latest_by_hash, hash);
    size_t earlier = latest ? latest->number : 0;
    for (size_t at = earlier; at; at = summary->groups.items[at - 1].earlier) {
        if (memcmp(summary->words.items + (at - 1) * count, words, size) == 0)
            return &summary->groups.items[at - 1];
    }
    size_t bytes = summary->bytes + kp_builder_shared_bytes(&summary->keys.builder);
    if (summary->groups.count > 0 && bytes > summary->earlier_bytes + summary->memory)
        return NULL;
    summary->bytes += size + sizeof(struct kp_summary_group) + 2 * sizeof(struct kp_map_entry);
    KP_VEC_SPLICE(&summary->words, summary->words.count, 0, count);
    memcpy(summary->words.items + summary->words.count - count, words, size);
    KP_VEC_PUSH(&summary->groups,
                (struct kp_summary_group){.total = {.min = INT64_MAX, .max = INT64_MIN},
                                          .earlier = earlier});
    kp_map_put(&summary->latest_by_hash, hash)->number = summary->groups.count;
    return &summary->groups.items[summary->groups.count - 1];
}

void kp_summary_add(struct kp_summary *summary, const uint64_t *words, struct kp_share share)
{
    struct kp_summary_group *group = group_of(summary, words);
    if (!group) {
        summary->lost += share.count;
        return;
    }
    group->total.count += share.count;
    group->total.sum = (int64_t)((uint64_t)group->total.sum + (uint64_t)share.sum);
    group->total.min = KP_MIN(group->total.min, share.min);
    group->total.max = KP_MAX(group->total.max, share.max);
    if (summary->kind == KP_SUMMARY_HISTOGRAM)
        add_to_bucket(summary, group, &share);
}

// By nearest rank, to within half a bucket.
static int64_t percentile(const struct kp_summary_group *group, unsigned percent)
{
    uint64_t rank = (group->total.count * percent + 99) / 100, below = 0;
    KP_VEC_EACH (bucket, &group->buckets) {
        below += bucket->count;
        double middle = middle_of(bucket->number);
        if (below >= rank && rank < group->total.count && middle < (double)group->total.max)
            return middle <= (double)group->total.min ? group->total.min : (int64_t)middle;
        if (below >= rank)
            break;
    }
    return group->total.max;
}

// The columns before the keys.
enum {
    TIME,
    DURATION,
    FIRST_KEY,
};

// Those after them.
enum figure {
    COUNT,
    SUM,
    MIN,
    MAX,
    MEAN,
    P50,
    P90,
    P99,
    BUCKETS,
};

static const struct kp_column_spec FIGURES[] = {
    [COUNT] = {.name = "count", .type = KP_TYPE_INT64, .aggregation = KP_AGGREGATE_SUM},
    [SUM] = {.name = "sum", .type = KP_TYPE_INT64, .aggregation = KP_AGGREGATE_SUM},
    [MIN] = {.name = "min", .type = KP_TYPE_INT64, .aggregation = KP_AGGREGATE_MIN},
    [MAX] = {.name = "max", .type = KP_TYPE_INT64, .aggregation = KP_AGGREGATE_MAX},
    [MEAN] = {.name = "mean", .type = KP_TYPE_DOUBLE},
    [P50] = {.name = "p50", .type = KP_TYPE_INT64},
    [P90] = {.name = "p90", .type = KP_TYPE_INT64},
    [P99] = {.name = "p99", .type = KP_TYPE_INT64},
    [BUCKETS] = {.name = "buckets", .type = KP_TYPE_TEXT},
};

static const enum figure LAST_FIGURE[] = {
    [KP_SUMMARY_COUNT] = COUNT,
    [KP_SUMMARY_STATS] = MEAN,
    [KP_SUMMARY_HISTOGRAM] = BUCKETS,
};

void kp_summary_init(struct kp_summary *summary, const struct kp_record_field *keys,
                     size_t key_count, const char *unit, bool has_spans)
{
    kp_keys_init(&summary->keys, keys, key_count, FIRST_KEY);
    struct kp_builder *builder = &summary->keys.builder;
    for (size_t i = TIME; has_spans && i <= DURATION; i++)
        kp_builder_define(builder, i,
                          &(struct kp_column_spec){.name = i == TIME ? "time" : "dur",
                                                   .type = KP_TYPE_INT64,
                                                   .unit = "ns"});
    KP_AUTO_FREE char *of_buckets =
        unit && *unit ? kp_format("%s buckets", unit) : kp_strdup("buckets");
    for (enum figure figure = COUNT; figure <= LAST_FIGURE[summary->kind]; figure++) {
        struct kp_column_spec spec = FIGURES[figure];
        spec.unit = figure == COUNT ? NULL : figure == BUCKETS ? of_buckets : unit;
        kp_builder_define(builder, FIRST_KEY + key_count + figure, &spec);
    }
    // Each peek makes these anew, and the keys' pool lasts until a read.
    if (summary->kind == KP_SUMMARY_HISTOGRAM)
        kp_builder_use_own_pool(builder, FIRST_KEY + key_count + BUCKETS);
}

// Pairs such as "16:3 18:40": the value of a bucket that is nearest to zero, and its count.
static void push_buckets(struct kp_column *column, const struct kp_summary_group *group)
{
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    KP_VEC_EACH (bucket, &group->buckets)
        kp_buffer_printf(&text, "%s%s%.0f:%" PRIu64, text.size ? " " : "",
                         bucket->number < 0 ? "-" : "", least_magnitude(abs(bucket->number)),
                         bucket->count);
    kp_column_push_text(column, text.size ? text.bytes : "", text.size);
}

static void push_figure(struct kp_column *column, enum figure figure,
                        const struct kp_summary_group *group)
{
    static const unsigned PERCENTS[] = {[P50] = 50, [P90] = 90, [P99] = 99};
    const struct kp_share *total = &group->total;
    if (figure == COUNT)
        kp_column_push_uint64(column, total->count);
    else if (figure == SUM)
        kp_column_push_int64(column, total->sum);
    else if (figure == BUCKETS)
        push_buckets(column, group);
    else if (total->count == 0)
        kp_column_push_missing(column);
    else if (figure == MEAN)
        kp_column_push_double(column, (double)total->sum / (double)total->count);
    else if (figure == MIN || figure == MAX)
        kp_column_push_int64(column, figure == MIN ? total->min : total->max);
    else
        kp_column_push_int64(column, percentile(group, PERCENTS[figure]));
}

struct kp_table *kp_summary_rows(struct kp_summary *summary, const uint64_t span[2])
{
    struct kp_keys *keys = &summary->keys;
    struct kp_builder *builder = &keys->builder;
    if (keys->count == 0)
        group_of(summary, &(uint64_t){0});
    for (size_t row = 0; row < summary->groups.count; row++) {
        kp_keys_add_row(keys, summary->words.items + row * keys->count);
        for (size_t i = TIME; span && i <= DURATION; i++)
            kp_column_push_uint64(kp_builder_dense_cell(builder, i), span[i]);
        for (enum figure figure = COUNT; figure <= LAST_FIGURE[summary->kind]; figure++)
            push_figure(kp_builder_dense_cell(builder, FIRST_KEY + keys->count + figure), figure,
                        &summary->groups.items[row]);
    }
    KP_AUTO_TABLE struct kp_table *table = kp_builder_drain(builder);

    // Ties go by key, since the kernel's order differs from run to run.
    struct kp_sort_key order[KP_MAX_KEYS + 1] = {
        {.column = kp_table_column(table, "count"), .descending = true}};
    size_t order_count = 1;
    for (size_t i = 0; i < keys->count; i++) {
        if (!kp_field_is_stack(keys->fields[i].type))
            order[order_count++].column =
                kp_table_column(table, builder->columns.items[FIRST_KEY + i].spec.name);
    }
    return kp_table_sort(table, order, order_count);
}

static void drop_groups(struct kp_summary *summary)
{
    KP_VEC_EACH (group, &summary->groups)
        KP_VEC_FREE(&group->buckets);
    KP_VEC_FREE(&summary->groups);
    KP_VEC_FREE(&summary->words);
    kp_map_free(&summary->latest_by_hash);
    summary->bytes = 0;
}

void kp_summary_clear(struct kp_summary *summary)
{
    drop_groups(summary);
    kp_builder_renew_if_large(&summary->keys.builder);
    summary->earlier_bytes = kp_builder_shared_bytes(&summary->keys.builder);
}

void kp_summary_free(struct kp_summary *summary)
{
    drop_groups(summary);
    kp_keys_free(&summary->keys);
}
