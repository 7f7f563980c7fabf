#include "perf/branches/reader.h"

#include "perf/branch_flags.h"
#include "table/encoder.h"

// Fields of the flags of a perf_branch_entry that older headers lack, and of SPE's packets.
enum {
    EXTENDED_TYPE = 15,
    NEW_TYPE_SHIFT = 26,
    SPE_NOT_TAKEN = 1 << 6,
    SPE_CONDITIONAL = 1,
    SPE_INDIRECT = 2,
    SPE_KIND = 0x18,
    SPE_CALL = 0x08,
    SPE_RETURN = 0x10,
};

#define ARM64_INSTRUCTION_SIZE 4

static const struct kp_column *typed(const struct kp_table *table, const char *name,
                                     enum kp_type type)
{
    const struct kp_column *column = kp_table_column(table, name);
    return column && column->type == type ? column : NULL;
}

bool kp_branch_reader_init(struct kp_branch_reader *reader, const struct kp_table *table,
                           struct kp_error *err)
{
    *reader = (struct kp_branch_reader){.rows = table->rows};
    reader->records = typed(table, "branches", KP_TYPE_STACK);
    if (reader->records) {
        reader->flags = typed(table, "branch_flags", KP_TYPE_TEXT);
        reader->from_locations = reader->to_locations = reader->records->dictionary;
        return true;
    }
    reader->mispredicted = typed(table, "mispredicted", KP_TYPE_BOOL);
    reader->to = typed(table, "branch_target", KP_TYPE_ADDRESS);
    if (reader->to) {
        reader->from = typed(table, "ip", KP_TYPE_ADDRESS);
        reader->op = typed(table, "op", KP_TYPE_TEXT);
        reader->op_raw = typed(table, "op_raw", KP_TYPE_INT32);
        reader->events = typed(table, "events", KP_TYPE_UINT64);
        reader->is_spe = true;
    } else {
        reader->from = typed(table, "from", KP_TYPE_ADDRESS);
        reader->to = typed(table, "to", KP_TYPE_ADDRESS);
        reader->previous_target = typed(table, "previous_target", KP_TYPE_ADDRESS);
        reader->taken = typed(table, "taken", KP_TYPE_BOOL);
        reader->cycles = typed(table, "cycles", KP_TYPE_INT32);
        reader->type = typed(table, "type", KP_TYPE_TEXT);
        reader->is_spe = reader->taken;
    }
    if (!reader->from || !reader->from->locations || !reader->to) {
        kp_fail(err, KP_ERROR_USAGE, "these rows have no branches");
        return kp_error_advise(
            err, "use `kperf-lua branches`, samples with fields = \"branches\", or SPE rows");
    }
    reader->from_locations = reader->from->dictionary;
    reader->to_locations = reader->to->locations ? reader->to->dictionary : reader->from_locations;
    return true;
}

void kp_branch_reader_free(struct kp_branch_reader *reader)
{
    KP_VEC_FREE(&reader->unread);
}

static bool has(const struct kp_column *column, size_t row)
{
    return column && !kp_column_is_missing(column, row);
}

static const char *type_of_record(const struct perf_branch_entry *record)
{
    static const char *const TYPES[] = {
        NULL,     "cond",      "uncond",   "ind",  "call", "ind_call", "ret",   "syscall",
        "sysret", "cond_call", "cond_ret", "eret", "irq",  "serror",   "no_tx",
    };
    static const char *const NEW_TYPES[16] = {"fault_algn", "fault_data", "fault_inst", "arch_1",
                                              "arch_2",     "arch_3",     "arch_4",     "arch_5"};
    uint64_t words[3];
    memcpy(words, record, sizeof(words));
    return record->type == EXTENDED_TYPE ? NEW_TYPES[words[2] >> NEW_TYPE_SHIFT & 15]
                                         : TYPES[record->type];
}

static void read_records(struct kp_branch_reader *reader, size_t row)
{
    const struct kp_stacks *stacks = kp_stacks_of(reader->records->dictionary);
    const char *flags = has(reader->flags, row) ? kp_column_text(reader->flags, row).bytes : "";
    for (uint32_t id = reader->records->ids[row]; id;) {
        struct kp_stack_node to = kp_stacks_node(stacks, id);
        struct kp_stack_node from = kp_stacks_node(stacks, to.caller);
        struct perf_branch_entry record = kp_branch_flags_next(&flags, from.ip, to.ip);
        if (reader->unread.count) {
            struct kp_branch *later = &reader->unread.items[reader->unread.count - 1];
            later->previous_target = to.ip;
            later->previous_source = from.ip;
        }
        struct kp_branch branch = {
            row, from, to, .taken = true, .cycles = record.cycles, .type = type_of_record(&record)};
        branch.mispredicted = record.mispred     ? KP_ANSWER_YES
                              : record.predicted ? KP_ANSWER_NO
                                                 : KP_ANSWER_UNKNOWN;
        KP_VEC_PUSH(&reader->unread, branch);
        id = from.caller;
    }
}

// Before FEAT_SPE_CRR a CPU does not tell calls and returns from other branches.
static const char *type_of_operation(int32_t operation)
{
    if ((operation & SPE_KIND) == SPE_RETURN)
        return "ret";
    if ((operation & SPE_KIND) == SPE_CALL)
        return operation & SPE_INDIRECT ? "ind_call" : "call";
    return operation & SPE_CONDITIONAL ? "cond" : operation & SPE_INDIRECT ? "ind" : "uncond";
}

static struct kp_stack_node address_at(const struct kp_column *column, size_t row)
{
    return (struct kp_stack_node){.ip = column->uint64s[row],
                                  .location = column->locations ? column->locations[row] : 0};
}

// A CPU may leave out the target of a branch that it did not take, which is the next instruction.
static void infer_target(const struct kp_branch_reader *reader, struct kp_branch *branch)
{
    branch->to = (struct kp_stack_node){0};
    branch->lacks_target = branch->taken;
    if (branch->taken)
        return;
    branch->to.ip = branch->from.ip + ARM64_INSTRUCTION_SIZE;
    if (reader->to_locations == reader->from_locations)
        branch->to.location = branch->from.location;
}

static void read_row(struct kp_branch_reader *reader, size_t row)
{
    if (reader->op ? strcmp(kp_column_text(reader->op, row).bytes, "branch") != 0
                   : !has(reader->from, row))
        return;
    struct kp_branch branch = {row, address_at(reader->from, row), address_at(reader->to, row),
                               .mispredicted = KP_ANSWER_UNKNOWN, .taken = true};
    if (has(reader->mispredicted, row))
        branch.mispredicted = reader->mispredicted->bools[row] ? KP_ANSWER_YES : KP_ANSWER_NO;
    if (has(reader->events, row))
        branch.taken = !(reader->events->uint64s[row] & SPE_NOT_TAKEN);
    if (has(reader->op_raw, row))
        branch.type = type_of_operation(reader->op_raw->int32s[row]);
    if (has(reader->previous_target, row))
        branch.previous_target = reader->previous_target->uint64s[row];
    if (branch.previous_target && row > 0 && reader->to->uint64s[row - 1] == branch.previous_target)
        branch.previous_source = reader->from->uint64s[row - 1];
    if (has(reader->taken, row))
        branch.taken = reader->taken->bools[row];
    if (has(reader->cycles, row))
        branch.cycles = (uint32_t)reader->cycles->int32s[row];
    if (has(reader->type, row))
        branch.type = kp_column_text(reader->type, row).bytes;
    if (!has(reader->to, row))
        infer_target(reader, &branch);
    KP_VEC_PUSH(&reader->unread, branch);
}

const struct kp_branch *kp_branch_reader_next(struct kp_branch_reader *reader)
{
    while (reader->unread.count == 0 && reader->next_row < reader->rows) {
        if (reader->records)
            read_records(reader, reader->next_row++);
        else
            read_row(reader, reader->next_row++);
    }
    return reader->unread.count ? &reader->unread.items[--reader->unread.count] : NULL;
}

kp_branch_tallies kp_branch_reader_tally(struct kp_branch_reader *reader,
                                         const struct kp_column *counts, bool by_previous)
{
    kp_branch_tallies tallies = {0};
    KP_CLEANUP(kp_encoder_free) struct kp_encoder encoder = {.key_words = 4};
    for (const struct kp_branch *branch; (branch = kp_branch_reader_next(reader));) {
        // The record before matters only if it is near, so half of each address tells it apart.
        uint64_t previous = branch->previous_source << 32 | (uint32_t)branch->previous_target;
        const uint64_t key[] = {branch->from.ip, branch->to.ip, by_previous ? previous : 0,
                                (uint64_t)branch->from.location << 32 | branch->to.location};
        uint32_t code = kp_encoder_code(&encoder, key);
        if (code >= tallies.count)
            KP_VEC_PUSH(&tallies, (struct kp_branch_tally){.branch = *branch});
        double stands_for = counts ? kp_column_number(counts, branch->row) : 1;
        uint64_t count = stands_for > 0 && stands_for < 0x1p63 ? (uint64_t)stands_for : 0;
        struct kp_branch_tally *tally = &tallies.items[code];
        tally->count += count;
        tally->mispredicted += branch->mispredicted == KP_ANSWER_YES ? count : 0;
        tally->has_prediction |= branch->mispredicted != KP_ANSWER_UNKNOWN;
    }
    return tallies;
}
