#include "formats/perfdata/sample_writer.h"

#include "formats/perfdata/plan.h"
#include "formats/pieces.h"
#include "perf/branch_flags.h"
#include "stack/symbolizer.h"

#include <limits.h>

// With raw data and counters, these keep a record below 64 KiB.
#define MAX_FRAMES 5000
#define MAX_BRANCHES 256
// A reader holds about two rounds in memory.
#define ROUND_BYTES (2 << 20)

// A frame of the stacks as it was last written.
struct written_frame {
    uint64_t revision; // the synthesizer's
    uint64_t address;
    uint64_t context;
};

struct row {
    struct kp_synthesizer *synthesizer;
    const struct kp_sample_plan *plan;
    size_t index;
    struct kp_buffer *body;
    struct written_frame *frames; // by their ids
};

static int64_t number(const struct row *row, enum kp_sample_column which, int64_t absent)
{
    return kp_sample_plan_number(row->plan, which, row->index, absent);
}

// NULL if the table lacks that column of strings, or the row a value.
static const char *string(const struct row *row, enum kp_sample_column which)
{
    const struct kp_column *column = row->plan->columns[which];
    return column && !kp_column_is_missing(column, row->index)
               ? kp_column_text(column, row->index).bytes
               : NULL;
}

static void append_word(const struct row *row, uint64_t word)
{
    kp_buffer_append(row->body, &word, sizeof(word));
}

static void set_word(const struct row *row, size_t offset, uint64_t word)
{
    memcpy(row->body->bytes + offset, &word, sizeof(word));
}

static struct kp_location location_of(const struct kp_column *column, uint32_t location)
{
    return kp_stacks_get_location(kp_stacks_of(column->dictionary), location);
}

// Frames that were written at `revision` are not shown to the synthesizer. Tells if there were any.
static bool append_frames(const struct row *row, const struct kp_column *column, uint64_t revision)
{
    const struct kp_stacks *stacks = kp_stacks_of(column->dictionary);
    char *start = kp_buffer_room(row->body, (2 * MAX_FRAMES + 3) * sizeof(uint64_t));
    uint64_t *words = (uint64_t *)start, count = 0, context = 0;
    bool has_skipped = false;
    uint32_t stack = column->ids[row->index];
    for (size_t depth = 0; stack && depth < MAX_FRAMES; depth++) {
        struct kp_stack_link link = kp_stacks_link(stacks, stack);
        struct written_frame *frame = &row->frames[link.frame];
        if (frame->revision == revision) {
            has_skipped = true;
        } else {
            struct kp_stack_node node = kp_stacks_frame(stacks, link.frame);
            struct kp_location location = location_of(column, node.location);
            if (location.flags & KP_LOCATION_TRUNCATED)
                break;
            frame->address = kp_synthesizer_frame(row->synthesizer, node.ip, location);
            frame->revision = kp_synthesizer_revision(row->synthesizer);
            frame->context =
                location.flags & KP_LOCATION_KERNEL ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
        }
        if (context != frame->context)
            words[++count] = context = frame->context;
        words[++count] = frame->address;
        stack = link.caller;
    }
    // See kp_sample_raw_stack. perf passes over the mark.
    if (stack && context != PERF_CONTEXT_USER)
        words[++count] = PERF_CONTEXT_USER;
    if (stack)
        words[++count] = PERF_CONTEXT_USER;
    words[0] = count;
    kp_buffer_end_at(row->body, (char *)&words[count + 1]);
    return has_skipped;
}

// A mapping that the synthesizer guesses spares only the addresses that it was shown in this row.
// So it must see them all if it guesses one, or if branches follow.
static void append_chain(const struct row *row, const struct kp_column *column)
{
    const uint64_t never = UINT64_MAX, revision = kp_synthesizer_revision(row->synthesizer);
    size_t start = row->body->size;
    if (append_frames(row, column, row->plan->columns[KP_COLUMN_BRANCHES] ? never : revision) &&
        kp_synthesizer_revision(row->synthesizer) != revision) {
        row->body->size = start;
        append_frames(row, column, never);
    }
}

static void append_branches(const struct row *row, const struct kp_column *column)
{
    const struct kp_stacks *stacks = kp_stacks_of(column->dictionary);
    size_t start = row->body->size, count = 0;
    append_word(row, 0);
    const char *flags = string(row, KP_COLUMN_BRANCH_FLAGS);
    flags = flags ? flags : "";
    for (uint32_t stack = column->ids[row->index]; stack && count < MAX_BRANCHES; count++) {
        struct kp_stack_node to = kp_stacks_node(stacks, stack);
        struct kp_stack_node from = kp_stacks_node(stacks, to.caller);
        struct perf_branch_entry branch = kp_branch_flags_next(&flags, from.ip, to.ip);
        kp_buffer_append(row->body, &branch, sizeof(branch));
        kp_synthesizer_location(row->synthesizer, to.ip, location_of(column, to.location), true);
        kp_synthesizer_location(row->synthesizer, from.ip, location_of(column, from.location),
                                true);
        stack = from.caller;
    }
    set_word(row, start, count);
}

static void append_address(const struct row *row, const struct kp_column *column)
{
    uint64_t address = column->uint64s[row->index];
    append_word(row, address);
    if (column->locations && address)
        kp_synthesizer_location(row->synthesizer, address,
                                location_of(column, column->locations[row->index]), false);
}

static void append_weight(const struct row *row)
{
    union perf_sample_weight weight = {(uint64_t)number(row, KP_COLUMN_LATENCY, 0)};
    if (row->plan->sample_type & PERF_SAMPLE_WEIGHT_STRUCT) {
        weight.var1_dw = (uint32_t)KP_MIN(weight.full, UINT32_MAX);
        weight.var2_w = (uint16_t)KP_MIN(number(row, KP_COLUMN_INSTRUCTION_LATENCY, 0), UINT16_MAX);
        weight.var3_w = (uint16_t)KP_MIN(number(row, KP_COLUMN_RETIRE_LATENCY, 0), UINT16_MAX);
    }
    append_word(row, weight.full);
}

// A Table has only a cgroup's path, so its id is a hash of that, which a record names at first use.
static uint64_t cgroup_id(struct kp_perfdata_output *output, const char *path,
                          const struct kp_stamp *stamp)
{
    if (!path)
        return 0;
    size_t size = strnlen(path, PATH_MAX);
    uint64_t id = kp_hash_bytes(path, size) | 1;
    if (kp_map_put(&output->cgroups, id)->number++ == 0) {
        KP_AUTO_BUFFER struct kp_buffer body = {0};
        KP_APPEND(&body, uint64_t, id);
        kp_buffer_append(&body, path, size);
        KP_APPEND(&body, char, 0);
        kp_writer_record(output->writer, PERF_RECORD_CGROUP, 0,
                         (struct kp_bytes){body.bytes, body.size}, stamp);
    }
    return id;
}

static void write_row(struct kp_perfdata_output *output, const struct row *row)
{
    struct kp_writer *writer = output->writer;
    const struct kp_column *const *columns = row->plan->columns;
    const struct kp_planned_event *event =
        kp_map_get(&row->plan->events, kp_sample_plan_key(row->plan, row->index));
    struct kp_stamp stamp = {
        (int32_t)number(row, KP_COLUMN_PID, -1), (int32_t)number(row, KP_COLUMN_TID, -1),
        (uint64_t)number(row, KP_COLUMN_TIME, 0), (int32_t)number(row, KP_COLUMN_CPU, -1)};
    kp_synthesizer_begin(row->synthesizer, &stamp, string(row, KP_COLUMN_COMM));
    if (stamp.time_ns)
        kp_writer_span(writer, stamp.time_ns, stamp.time_ns);

    struct kp_stack_node leaf = kp_column_leaf(columns[KP_COLUMN_IP], row->index);
    struct kp_location location = location_of(columns[KP_COLUMN_IP], leaf.location);
    leaf.ip = kp_synthesizer_frame(row->synthesizer, leaf.ip, location);
    row->body->size = 0;
    KP_APPEND(row->body, uint64_t[4], event->id, leaf.ip, kp_stamp_task(&stamp), stamp.time_ns);
    if (columns[KP_COLUMN_ADDR])
        append_address(row, columns[KP_COLUMN_ADDR]);
    uint64_t period = (uint64_t)number(row, KP_COLUMN_PERIOD, 1);
    KP_APPEND(row->body, uint64_t[2], (uint32_t)stamp.cpu, period);
    if (event->group)
        kp_counters_append(event->group, row->body, stamp.time_ns,
                           event->own_counts ? event->own_counts->uint64s[row->index] : period,
                           &event->members, row->index);
    if (columns[KP_COLUMN_STACK])
        append_chain(row, columns[KP_COLUMN_STACK]);
    if (event->tracepoint)
        kp_fields_append(row->body, event->tracepoint, stamp.tid, &event->fields, row->index);
    if (columns[KP_COLUMN_BRANCHES])
        append_branches(row, columns[KP_COLUMN_BRANCHES]);
    if (row->plan->sample_type & PERF_SAMPLE_WEIGHT_TYPE)
        append_weight(row);
    for (enum kp_sample_column i = KP_COLUMN_DATA_SOURCE; i <= KP_COLUMN_CODE_PAGE_SIZE; i++) {
        if (columns[i])
            append_word(row, i == KP_COLUMN_CGROUP ? cgroup_id(output, string(row, i), &stamp)
                                                   : (uint64_t)number(row, i, 0));
    }
    kp_writer_record(writer, PERF_RECORD_SAMPLE,
                     location.flags & KP_LOCATION_KERNEL ? PERF_RECORD_MISC_KERNEL
                                                         : PERF_RECORD_MISC_USER,
                     (struct kp_bytes){row->body->bytes, row->body->size}, NULL);
}

bool kp_perfdata_write_samples(struct kp_perfdata_output *output, const struct kp_table *table,
                               kp_field_list *dropped, struct kp_error *err)
{
    if (table->rows > 0 && !kp_table_code_column(table)) {
        kp_fail(
            err, KP_ERROR_USAGE,
            "a perf.data holds samples, and this table has no sampled \"ip\" or \"stack\" column");
        return kp_error_advise(err, "save a source's rows, or use .db, .csv or .json");
    }
    KP_CLEANUP(kp_sample_plan_free) struct kp_sample_plan plan;
    if (!kp_sample_plan_make(&plan, output, table, dropped, err))
        return false;
    KP_AUTO_BUFFER struct kp_buffer body = {0};
    const struct kp_column *stacks = plan.columns[KP_COLUMN_STACK];
    KP_AUTO_FREE struct written_frame *frames =
        stacks ? kp_alloc(kp_stacks_frame_count(kp_stacks_of(stacks->dictionary)), sizeof(*frames))
               : NULL;
    uint64_t round_start = kp_writer_offset(output->writer);
    for (size_t index = 0; index < table->rows; index++) {
        write_row(output, &(struct row){output->synthesizer, &plan, index, &body, frames});
        if (kp_writer_offset(output->writer) - round_start > ROUND_BYTES) {
            kp_writer_record(output->writer, KP_RECORD_FINISHED_ROUND, 0, (struct kp_bytes){0},
                             NULL);
            round_start = kp_writer_offset(output->writer);
        }
    }
    return true;
}
