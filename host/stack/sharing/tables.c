#include "stack/sharing/tables.h"

#include "base/buffer.h"
#include "table/optional.h"

enum {
    MAX_NAMES = 8 // in one cell
};

enum sum {
    LOADS,
    STORES,
    TRANSFERS,
    CYCLES,
    SUMS
};

static const char *const SUM_NAMES[SUMS] = {"loads", "stores", "transfers", "cycles"};

static void new_sums(struct kp_column **columns)
{
    for (enum sum sum = 0; sum < SUMS; sum++)
        columns[sum] = kp_column_new(KP_TYPE_INT64, sum == CYCLES ? "cycles" : NULL);
}

static void push_sums(struct kp_column **columns, struct kp_line_sums sums, bool knows_sources)
{
    kp_column_push_int64(columns[LOADS], sums.loads);
    kp_column_push_int64(columns[STORES], sums.stores);
    kp_column_push_int64(columns[CYCLES], sums.cycles);
    if (knows_sources)
        kp_column_push_int64(columns[TRANSFERS], sums.transfers);
    else
        kp_column_push_missing(columns[TRANSFERS]);
}

static void add_sums(struct kp_table *table, struct kp_column **columns)
{
    for (enum sum sum = 0; sum < SUMS; sum++) {
        struct kp_column_spec spec = {.name = SUM_NAMES[sum], .aggregation = KP_AGGREGATE_SUM};
        kp_table_add_spec(table, &spec, columns[sum]);
    }
}

struct kp_table *kp_shared_uses_table(const struct kp_shared_lines *found, struct kp_table *rows)
{
    KP_AUTO_FREE uint32_t *chosen = kp_alloc(found->uses.count + 1, sizeof *chosen);
    struct kp_column *ranks = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *offsets = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *sums[SUMS];
    new_sums(sums);
    KP_VEC_EACH (line, &found->lines) {
        for (uint32_t i = 0; i < line->use_count; i++) {
            const struct kp_line_use *use = &found->uses.items[line->first_use + i];
            chosen[ranks->count] = use->row;
            kp_column_push_int32(ranks, (int32_t)(line - found->lines.items) + 1);
            kp_column_push_int32(offsets, (int32_t)use->offset);
            push_sums(sums, use->sums, found->knows_sources);
        }
    }
    struct kp_table *table = kp_table_gather(rows, chosen, ranks->count);
    kp_table_add(table, "rank", ranks);
    kp_table_add(table, "offset", offsets);
    add_sums(table, sums);
    return table;
}

// The distinct strings of some rows, as in "stats.hits, stats.misses".
static void push_names(struct kp_column *joined, const struct kp_column *names, size_t first,
                       size_t count)
{
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    uint32_t seen[MAX_NAMES];
    size_t seen_count = 0;
    for (size_t row = first; names && row < first + count; row++) {
        bool is_new = !kp_column_is_missing(names, row);
        for (size_t i = 0; is_new && i < seen_count; i++)
            is_new = seen[i] != names->ids[row];
        if (!is_new)
            continue;
        kp_buffer_append_text(&text, seen_count ? ", " : "");
        kp_buffer_append_text(&text,
                              seen_count < MAX_NAMES ? kp_column_text(names, row).bytes : "...");
        if (seen_count == MAX_NAMES)
            break;
        seen[seen_count++] = names->ids[row];
    }
    kp_column_push_optional_text(joined, text.bytes);
}

static void add_names(struct kp_table *table, const struct kp_shared_lines *found,
                      struct kp_table *uses, const char *name)
{
    const struct kp_column *names = kp_table_find(uses, name);
    struct kp_column *joined = kp_column_new_text(NULL);
    size_t first = 0;
    KP_VEC_EACH (line, &found->lines) {
        push_names(joined, names && names->type == KP_TYPE_TEXT ? names : NULL, first,
                   line->use_count);
        first += line->use_count;
    }
    kp_table_add(table, name, joined);
}

struct kp_table *kp_shared_lines_table(const struct kp_shared_lines *found, struct kp_table *uses)
{
    static const char *const COUNT_NAMES[] = {"rank",    "first_use", "uses",   "processes",
                                              "threads", "writers",   "readers"};
    static const char *const JOINED[] = {"data_field", "data_symbol", "data_region", "alloc_func"};
    struct kp_column *counts[KP_COUNT(COUNT_NAMES)], *sums[SUMS];
    for (size_t i = 0; i < KP_COUNT(counts); i++)
        counts[i] = kp_column_new(KP_TYPE_INT32, NULL);
    new_sums(sums);
    struct kp_column *addresses = kp_column_new(KP_TYPE_ADDRESS, NULL);
    struct kp_column *pids = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *percents = kp_column_new(KP_TYPE_DOUBLE, "%");
    struct kp_column *sharings = kp_column_new_text(NULL), *verdicts = kp_column_new_text(NULL);
    uint32_t rank = 1, first_use = 1;
    KP_VEC_EACH (line, &found->lines) {
        const uint32_t values[] = {rank++,        first_use,     line->use_count, line->processes,
                                   line->threads, line->writers, line->readers};
        first_use += line->use_count;
        for (size_t i = 0; i < KP_COUNT(counts); i++)
            kp_column_push_int32(counts[i], (int32_t)values[i]);
        push_sums(sums, line->sums, found->knows_sources);
        kp_column_push_uint64(addresses, line->address);
        kp_column_push_optional_text(sharings, line->sharing);
        kp_column_push_optional_text(verdicts, line->verdict);
        if (line->processes == 1 && line->pid)
            kp_column_push_int32(pids, (int32_t)line->pid);
        else
            kp_column_push_missing(pids);
        if (line->sharing)
            kp_column_push_double(percents, line->false_percent);
        else
            kp_column_push_missing(percents);
    }
    struct kp_table *table = kp_table_new();
    for (size_t i = 0; i < KP_COUNT(counts); i++)
        kp_table_add(table, COUNT_NAMES[i], counts[i]);
    add_sums(table, sums);
    kp_table_add(table, "cache_line", addresses);
    kp_table_add(table, "pid", pids);
    kp_table_add(table, "sharing", sharings);
    kp_table_add(table, "verdict", verdicts);
    kp_table_add(table, "false_percent", percents);
    for (size_t i = 0; i < KP_COUNT(JOINED); i++)
        add_names(table, found, uses, JOINED[i]);
    return table;
}
