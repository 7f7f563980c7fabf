#include "perf/branches/tables.h"

#include "perf/branches/profile.h"
#include "perf/branches/reader.h"
#include "stack/dictionary.h"
#include "stack/symbolizer.h"
#include "table/optional.h"

// The two ends of branches.
struct ends {
    struct kp_column *from, *to, *from_func, *to_func;
};

static struct kp_symbolizer *symbolizer_of(struct kp_dictionary *locations)
{
    return kp_stacks_symbolizer(kp_stacks_of(locations));
}

static struct ends new_ends(const struct kp_branch_reader *reader)
{
    return (struct ends){
        kp_column_new_located(reader->from_locations, KP_ADDRESS_CODE),
        kp_column_new_located(reader->to_locations, KP_ADDRESS_CODE),
        kp_column_new_text(kp_symbolizer_strings(symbolizer_of(reader->from_locations))),
        kp_column_new_text(kp_symbolizer_strings(symbolizer_of(reader->to_locations))),
    };
}

static void push_end(struct kp_column *addresses, struct kp_column *funcs, struct kp_stack_node end)
{
    struct kp_symbolizer *symbolizer = symbolizer_of(addresses->dictionary);
    kp_column_push_located(addresses, end.ip, end.location);
    kp_column_push_id(funcs, kp_symbolizer_names(symbolizer, end.location, end.ip).func);
}

static void push_ends(const struct ends *ends, const struct kp_branch *branch)
{
    push_end(ends->from, ends->from_func, branch->from);
    if (branch->lacks_target) {
        kp_column_push_missing(ends->to);
        kp_column_push_missing(ends->to_func);
    } else {
        push_end(ends->to, ends->to_func, branch->to);
    }
}

// `from` comes first, so that `func`, `file` and `line` are its own.
static void add_ends(struct kp_table *table, const struct ends *ends)
{
    kp_table_add(table, "from", ends->from);
    kp_table_add(table, "to", ends->to);
    kp_table_add(table, "from_func", ends->from_func);
    kp_table_add(table, "to_func", ends->to_func);
}

static struct kp_table *new_result(const struct kp_table *table, const char *source)
{
    struct kp_table *result = kp_table_new();
    kp_table_copy_stats(result, table);
    kp_table_set_stat_text(result, "source", source);
    return result;
}

static void add_count(struct kp_table *table, const char *name, struct kp_column *column)
{
    kp_table_add_spec(table, &(struct kp_column_spec){name, .aggregation = KP_AGGREGATE_SUM},
                      column);
    table->counted = KP_COUNTED_YES;
}

// Gives each branch what its sample says of when and where it ran.
static void add_origins(struct kp_table *result, const struct kp_table *table,
                        const struct kp_column *rows)
{
    static const char *const NAMES[] = {"time", "cpu", "pid", "tid", "comm", "event"};
    for (size_t i = 0; i < KP_COUNT(NAMES); i++) {
        const struct kp_column *column = kp_table_column(table, NAMES[i]);
        if (column)
            kp_table_add(result, NAMES[i], kp_column_gather(column, rows->ids, rows->count));
    }
    if (kp_table_counts(table))
        add_count(result, "count",
                  kp_column_gather(kp_table_counts(table), rows->ids, rows->count));
}

// Whether the caller is to push a value; if not, the row's is missing.
static bool is_known(struct kp_column *column, bool known)
{
    if (!known)
        kp_column_push_missing(column);
    return known;
}

struct kp_table *kp_branches_table(const struct kp_table *table, struct kp_error *err)
{
    KP_CLEANUP(kp_branch_reader_free) struct kp_branch_reader reader;
    if (!kp_branch_reader_init(&reader, table, err))
        return NULL;
    struct ends ends = new_ends(&reader);
    KP_AUTO_COLUMN struct kp_column *rows = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *mispredicted = kp_column_new(KP_TYPE_BOOL, NULL);
    struct kp_column *cycles = kp_column_new(KP_TYPE_INT32, "cycles");
    struct kp_column *types = kp_column_new_text(NULL);
    struct kp_column *last = kp_column_new(reader.is_spe ? KP_TYPE_BOOL : KP_TYPE_ADDRESS, NULL);
    for (const struct kp_branch *branch; (branch = kp_branch_reader_next(&reader));) {
        kp_column_push_id(rows, (uint32_t)branch->row);
        push_ends(&ends, branch);
        if (is_known(mispredicted, branch->mispredicted != KP_ANSWER_UNKNOWN))
            kp_column_push_bool(mispredicted, branch->mispredicted == KP_ANSWER_YES);
        kp_column_push_optional_id(cycles, branch->cycles);
        kp_column_push_optional_text(types, branch->type);
        if (reader.is_spe)
            kp_column_push_bool(last, branch->taken);
        else if (is_known(last, branch->previous_target))
            kp_column_push_uint64(last, branch->previous_target);
    }
    struct kp_table *result = new_result(table, "branches");
    add_origins(result, table, rows);
    add_ends(result, &ends);
    kp_table_add(result, "mispredicted", mispredicted);
    kp_table_add(result, "cycles", cycles);
    kp_table_add(result, "type", types);
    kp_table_add(result, reader.is_spe ? "taken" : "previous_target", last);
    return result;
}

struct kp_table *kp_edges_table(const struct kp_table *table, struct kp_error *err)
{
    KP_CLEANUP(kp_branch_reader_free) struct kp_branch_reader reader;
    if (!kp_branch_reader_init(&reader, table, err))
        return NULL;
    kp_branch_tallies tallies = kp_branch_reader_tally(&reader, kp_table_counts(table), false);
    struct ends ends = new_ends(&reader);
    struct kp_column *counts = kp_column_new(KP_TYPE_INT64, NULL);
    struct kp_column *mispredicted = kp_column_new(KP_TYPE_INT64, NULL);
    KP_VEC_EACH (tally, &tallies) {
        push_ends(&ends, &tally->branch);
        kp_column_push_uint64(counts, tally->count);
        if (is_known(mispredicted, tally->has_prediction))
            kp_column_push_uint64(mispredicted, tally->mispredicted);
    }
    KP_VEC_FREE(&tallies);
    struct kp_table *result = new_result(table, "edges");
    add_ends(result, &ends);
    add_count(result, "count", counts);
    add_count(result, "mispredictions", mispredicted);
    return result;
}

struct blocks {
    struct kp_stacks *locations;
    struct kp_column *ips, *instructions, *counts, *executed;
};

// A block in which a sample's records begin or end was seen only in part. It counts all the same.
static void add_blocks(struct blocks *blocks, const struct kp_profiled_function *function)
{
    struct kp_location location = {function->module, function->symbol->start - function->offset, 0};
    for (size_t first = 0, end; first < function->instructions.count; first = end) {
        uint64_t count = function->counts[first].runs;
        for (end = first + 1;
             end < function->instructions.count && !function->counts[end].starts_block; end++)
            count = KP_MAX(count, function->counts[end].runs);
        if (count == 0)
            continue;
        kp_column_push_located(blocks->ips, function->instructions.items[first].address,
                               kp_stacks_location(blocks->locations, location));
        kp_column_push_int32(blocks->instructions, (int32_t)(end - first));
        kp_column_push_uint64(blocks->counts, count);
        kp_column_push_uint64(blocks->executed, count * (end - first));
    }
}

struct kp_table *kp_blocks_table(const struct kp_table *table, const char *directory,
                                 struct kp_error *err)
{
    KP_CLEANUP(kp_branch_profile_free) struct kp_branch_profile profile = {0};
    struct kp_profile_request request = {.directory = directory, .of_all_binaries = true};
    if (!kp_branch_profile_build(&profile, table, &request, err))
        return NULL;
    struct blocks blocks = {.locations = kp_stacks_new(),
                            .instructions = kp_column_new(KP_TYPE_INT32, NULL),
                            .counts = kp_column_new(KP_TYPE_INT64, NULL),
                            .executed = kp_column_new(KP_TYPE_INT64, NULL)};
    blocks.ips = kp_column_new_located(kp_stacks_dictionary(blocks.locations), KP_ADDRESS_CODE);
    KP_VEC_EACH (function, &profile.functions)
        add_blocks(&blocks, *function);
    kp_stacks_release(blocks.locations);
    struct kp_table *result = new_result(table, "blocks");
    kp_table_set_stat(result, "branches_without_code", (double)profile.without_code);
    kp_table_add(result, "ip", blocks.ips);
    kp_table_add(result, "instructions", blocks.instructions);
    add_count(result, "count", blocks.counts);
    add_count(result, "executed", blocks.executed);
    return result;
}
