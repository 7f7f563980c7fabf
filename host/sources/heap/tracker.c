#include "sources/heap/tracker.h"

#include "base/clock.h"
#include "base/map.h"
#include "resolve/truncations.h"
#include "stack/dictionary.h"
#include "table/builder.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#define REAP_EVERY_NS (100 * KP_NS_PER_MS)

enum column {
    TIME,
    DUR,
    PID,
    TID,
    COMM,
    ADDR,
    SIZE,
    BYTES,
    BLOCKS,
    FREED,
    MAPPED,
    STACK,
};

static const struct kp_column_spec COLUMNS[] = {
    [TIME] = {.name = "time", .type = KP_TYPE_INT64, .unit = "ns"},
    [DUR] = {.name = "dur", .type = KP_TYPE_INT64, .unit = "ns"},
    [PID] = {.name = "pid", .type = KP_TYPE_INT32},
    [TID] = {.name = "tid", .type = KP_TYPE_INT32},
    [COMM] = {.name = "comm", .type = KP_TYPE_TEXT},
    [ADDR] = {.name = "addr", .type = KP_TYPE_ADDRESS},
    [SIZE] = {.name = "size", .type = KP_TYPE_INT64, .unit = "bytes"},
    [BYTES] = {.name = "bytes", .type = KP_TYPE_INT64, .unit = "bytes"},
    [BLOCKS] = {.name = "blocks", .type = KP_TYPE_DOUBLE},
    [FREED] = {.name = "freed", .type = KP_TYPE_BOOL},
    [MAPPED] = {.name = "mapped", .type = KP_TYPE_BOOL},
    [STACK] = {.name = "stack", .type = KP_TYPE_STACK},
};

struct block {
    uint64_t time_ns;
    uint64_t address;
    uint64_t size;
    pid_t pid;
    pid_t tid;
    uint32_t stack; // or 0
    bool is_mapping;
    char comm[16];
};

struct process {
    struct kp_map blocks;          // by address
    KP_VEC(struct block) mappings; // in order of address
    uint64_t latest_ns;            // of its events
    uint64_t gone_ns;              // when it was first found gone, or 0
    uint64_t exited_ns;            // if the sideband knew by then
};

struct kp_tracker {
    uint64_t period;
    uint64_t min_dur_ns;
    struct kp_builder builder;
    struct kp_map processes; // by pid
    struct kp_map stacks;    // by token, until their events come
    uint64_t reaped_ns;

    uint64_t live_bytes;
    uint64_t peak_bytes;
    uint64_t peak_ns;
    uint64_t rows;
    uint64_t lost_stacks;
    struct kp_truncations truncations;
};

typedef void block_visitor(struct block *block, void *context);

static void visit_blocks(struct process *process, block_visitor *visit, void *context)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&process->blocks, entry));)
        visit(entry->pointer, context);
    KP_VEC_EACH (mapping, &process->mappings)
        visit(mapping, context);
}

static void visit_all_blocks(struct kp_tracker *tracker, block_visitor *visit, void *context)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&tracker->processes, entry));)
        visit_blocks(entry->pointer, visit, context);
}

static void import_stack(struct block *block, void *to_and_from)
{
    struct kp_dictionary **pair = to_and_from;
    block->stack = pair[0]->kind->import_stack(pair[0], pair[1], block->stack);
}

static void carry_over(struct kp_builder *builder, struct kp_dictionary *old)
{
    struct kp_tracker *tracker = KP_CONTAINER(builder, struct kp_tracker, builder);
    struct kp_dictionary *to = builder->dictionary;
    if (!to)
        return;
    visit_all_blocks(tracker, import_stack, (struct kp_dictionary *[]){to, old});
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&tracker->stacks, entry));)
        entry->number = to->kind->import_stack(to, old, (uint32_t)entry->number);
}

// Takes over a reference to `dictionary`, which is NULL for rows without stacks.
static void init_builder(struct kp_builder *builder, struct kp_dictionary *dictionary)
{
    kp_builder_init(builder, dictionary);
    for (size_t i = 0; i < (dictionary ? KP_COUNT(COLUMNS) : STACK); i++)
        kp_builder_append(builder, &COLUMNS[i]);
}

struct kp_tracker *kp_tracker_new(uint64_t period, uint64_t min_dur_ns, bool has_stacks)
{
    struct kp_tracker *tracker = KP_NEW(struct kp_tracker);
    tracker->period = period;
    tracker->min_dur_ns = min_dur_ns;
    init_builder(&tracker->builder, has_stacks ? kp_stacks_dictionary(kp_stacks_new()) : NULL);
    tracker->builder.renewed = carry_over;
    return tracker;
}

// The inverse of the probability that it was sampled with. Every mapping is reported.
static double weight_of(const struct kp_tracker *tracker, const struct block *block)
{
    bool is_certain = block->is_mapping || block->size >= tracker->period;
    return is_certain ? 1 : (double)tracker->period / (double)KP_MAX(block->size, 1);
}

static uint64_t bytes_of(const struct kp_tracker *tracker, const struct block *block)
{
    return block->is_mapping || block->size == 0 ? block->size
                                                 : KP_MAX(block->size, tracker->period);
}

struct ending {
    struct kp_tracker *tracker;
    struct kp_builder *builder;
    uint64_t time_ns;
    bool is_freed;
};

static void push_row(struct block *block, void *context)
{
    const struct ending *ending = context;
    struct kp_builder *builder = ending->builder;
    kp_builder_add_row(builder);
    kp_column_push_uint64(kp_builder_cell(builder, TIME), block->time_ns);
    kp_column_push_uint64(kp_builder_cell(builder, DUR),
                          KP_MAX(ending->time_ns, block->time_ns) - block->time_ns);
    kp_column_push_int32(kp_builder_cell(builder, PID), block->pid);
    kp_column_push_int32(kp_builder_cell(builder, TID), block->tid);
    kp_column_push_text(kp_builder_cell(builder, COMM), block->comm,
                        strnlen(block->comm, sizeof(block->comm)));
    kp_column_push_uint64(kp_builder_cell(builder, ADDR), block->address);
    kp_column_push_uint64(kp_builder_cell(builder, SIZE), block->size);
    kp_column_push_uint64(kp_builder_cell(builder, BYTES), bytes_of(ending->tracker, block));
    kp_column_push_double(kp_builder_cell(builder, BLOCKS), weight_of(ending->tracker, block));
    kp_column_push_bool(kp_builder_cell(builder, FREED), ending->is_freed);
    kp_column_push_bool(kp_builder_cell(builder, MAPPED), block->is_mapping);
    if (block->stack)
        kp_column_push_id(kp_builder_cell(builder, STACK), block->stack);
}

static void end_block(struct block *block, void *context)
{
    const struct ending *ending = context;
    struct kp_tracker *tracker = ending->tracker;
    tracker->live_bytes -= bytes_of(tracker, block);
    if (tracker->min_dur_ns && ending->time_ns < block->time_ns + tracker->min_dur_ns)
        return;
    push_row(block, context);
    tracker->rows++;
}

static void forget_blocks(struct process *process)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&process->blocks, entry));)
        free(entry->pointer);
    kp_map_free(&process->blocks);
    KP_VEC_FREE(&process->mappings);
}

static void end_process(struct kp_tracker *tracker, struct process *process, uint64_t time_ns)
{
    visit_blocks(process, end_block, &(struct ending){tracker, &tracker->builder, time_ns, false});
    forget_blocks(process);
}

static void forget_processes(struct kp_tracker *tracker)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&tracker->processes, entry));) {
        forget_blocks(entry->pointer);
        free(entry->pointer);
    }
    kp_map_free(&tracker->processes);
    kp_map_free(&tracker->stacks);
}

void kp_tracker_free(struct kp_tracker *tracker)
{
    if (!tracker)
        return;
    forget_processes(tracker);
    kp_builder_free(&tracker->builder);
    free(tracker);
}

void kp_tracker_add_stack(struct kp_tracker *tracker, uint64_t token, struct kp_resolver *resolver,
                          const struct kp_raw_stack *raw, size_t call_bytes)
{
    if (!tracker->builder.dictionary)
        return;
    struct kp_stacks *stacks = kp_stacks_of(tracker->builder.dictionary);
    enum kp_unwind_end end;
    kp_resolver_turn_to_stack(resolver, raw);
    uint32_t stack = kp_resolver_stack(resolver, raw, stacks, &end);
    struct kp_stack_node leaf = kp_stacks_node(stacks, stack);
    if (stack && call_bytes) {
        struct kp_location location = kp_stacks_get_location(stacks, leaf.location);
        location.flags |= KP_LOCATION_RETURN;
        stack = kp_stacks_push(stacks, leaf.caller, kp_stacks_location(stacks, location),
                               leaf.ip + call_bytes);
    } else if (stack) {
        stack = leaf.caller;
    }
    kp_truncations_add(&tracker->truncations, end);
    kp_map_put(&tracker->stacks, token)->number = stack;
}

static uint32_t take_stack(struct kp_tracker *tracker, uint64_t token)
{
    const struct kp_map_entry *entry = token ? kp_map_find(&tracker->stacks, token) : NULL;
    if (!entry) {
        tracker->lost_stacks += token != 0;
        return 0;
    }
    uint32_t stack = (uint32_t)entry->number;
    kp_map_remove(&tracker->stacks, token);
    return stack;
}

static void free_block(struct process *process, uint64_t address, struct ending *ending)
{
    struct block *block = kp_map_get(&process->blocks, address);
    if (block) {
        end_block(block, ending);
        kp_map_remove(&process->blocks, address);
        free(block);
    }
}

// The index of the first mapping that ends after `address`.
static size_t find_mapping(const struct process *process, uint64_t address)
{
    size_t low = 0, high = process->mappings.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct block *mapping = &process->mappings.items[middle];
        if (mapping->address + mapping->size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct block part_of(struct block whole, uint64_t start, uint64_t end)
{
    whole.address = start;
    whole.size = end - start;
    return whole;
}

// What is cut out of a mapping becomes a row, and the rest lives on. False if nothing was there.
static bool unmap(struct process *process, uint64_t start, uint64_t size, struct ending *ending)
{
    uint64_t page = (uint64_t)getpagesize(), end = start + (size + page - 1) / page * page;
    bool found = false;
    for (size_t at = find_mapping(process, start); start < end && at < process->mappings.count &&
                                                   process->mappings.items[at].address < end;) {
        struct block whole = process->mappings.items[at];
        uint64_t whole_end = whole.address + whole.size;
        struct block cut = part_of(whole, KP_MAX(start, whole.address), KP_MIN(end, whole_end));
        end_block(&cut, ending);
        bool has_before = whole.address < start;
        bool has_after = whole_end > end;
        KP_VEC_SPLICE(&process->mappings, at, 1, (size_t)has_before + has_after);
        if (has_before)
            process->mappings.items[at++] = part_of(whole, whole.address, start);
        if (has_after)
            process->mappings.items[at++] = part_of(whole, end, whole_end);
        found = true;
    }
    return found;
}

// Whatever was at its address has gone unseen.
static void add_block(struct process *process, const struct block *block, struct ending *ending)
{
    if (block->is_mapping) {
        unmap(process, block->address, block->size, ending);
        size_t at = find_mapping(process, block->address);
        KP_VEC_SPLICE(&process->mappings, at, 0, 1);
        process->mappings.items[at] = *block;
    } else {
        free_block(process, block->address, ending);
        kp_map_put(&process->blocks, block->address)->pointer = kp_memdup(block, sizeof(*block));
    }
    struct kp_tracker *tracker = ending->tracker;
    tracker->live_bytes += bytes_of(tracker, block);
    if (tracker->live_bytes > tracker->peak_bytes) {
        tracker->peak_bytes = tracker->live_bytes;
        tracker->peak_ns = block->time_ns;
    }
}

void kp_tracker_apply(struct kp_tracker *tracker, const struct kp_heap_event *event)
{
    const struct kp_row *head = &event->head;
    struct kp_map_entry *entry = kp_map_put(&tracker->processes, head->pid);
    if (!entry->pointer)
        entry->pointer = KP_NEW(struct process);
    struct process *process = entry->pointer;
    struct ending ending = {tracker, &tracker->builder, head->time_ns, true};
    struct block block = {.time_ns = head->time_ns,
                          .address = event->address,
                          .size = event->size,
                          .pid = (pid_t)head->pid,
                          .tid = (pid_t)head->tid,
                          .stack = take_stack(tracker, head->stack),
                          .is_mapping = event->action != KP_HEAP_ALLOCATE};
    memcpy(block.comm, head->comm, sizeof(block.comm));
    process->latest_ns = head->time_ns;

    if (event->action == KP_HEAP_EXEC)
        end_process(tracker, process, head->time_ns);
    else if (event->action == KP_HEAP_FREE)
        free_block(process, event->address, &ending);
    else if (event->action == KP_HEAP_UNMAP)
        unmap(process, event->address, event->size, &ending);
    else if (event->address && (event->action != KP_HEAP_REMAP ||
                                unmap(process, event->old_address, event->old_size, &ending)))
        add_block(process, &block, &ending);
}

struct reaping {
    struct kp_tracker *tracker;
    struct kp_model *model;
    uint64_t watermark_ns;
};

// A process's last events may be on their way when it is found gone, so it ends a round later.
static bool survives(struct kp_map_entry *entry, void *context)
{
    const struct reaping *reaping = context;
    struct process *process = entry->pointer;
    pid_t pid = (pid_t)entry->key;
    if (!process->exited_ns && reaping->model && kp_model_remembers(reaping->model, pid))
        process->exited_ns =
            kp_model_thread(reaping->model, pid, pid, reaping->watermark_ns)->exited_ns;
    if (!process->gone_ns && kill(pid, 0) != 0 && errno == ESRCH)
        process->gone_ns = kp_now_ns();
    if (!process->gone_ns || process->gone_ns > reaping->watermark_ns)
        return true;
    uint64_t end_ns = process->exited_ns ? process->exited_ns : process->gone_ns;
    end_process(reaping->tracker, process, KP_MAX(end_ns, process->latest_ns));
    free(process);
    return false;
}

void kp_tracker_reap(struct kp_tracker *tracker, const struct kp_resolver *resolver,
                     uint64_t watermark_ns)
{
    if (watermark_ns < tracker->reaped_ns + REAP_EVERY_NS)
        return;
    tracker->reaped_ns = watermark_ns;
    kp_map_filter(&tracker->processes, survives,
                  &(struct reaping){tracker, resolver->model, watermark_ns});
}

void kp_tracker_finish(struct kp_tracker *tracker, uint64_t end_ns)
{
    visit_all_blocks(tracker, end_block,
                     &(struct ending){tracker, &tracker->builder, end_ns, false});
    forget_processes(tracker);
    kp_builder_finish(&tracker->builder);
}

struct kp_table *kp_tracker_read(struct kp_tracker *tracker, bool take)
{
    return kp_builder_read_by_time(&tracker->builder, take);
}

struct kp_table *kp_tracker_live(struct kp_tracker *tracker, uint64_t now_ns)
{
    KP_CLEANUP(kp_builder_free) struct kp_builder builder = {0};
    struct kp_dictionary *dictionary = tracker->builder.dictionary;
    init_builder(&builder, dictionary ? kp_dictionary_retain(dictionary) : NULL);
    visit_all_blocks(tracker, push_row, &(struct ending){tracker, &builder, now_ns, false});
    return kp_builder_read_by_time(&builder, false);
}

uint64_t kp_tracker_peak_ns(const struct kp_tracker *tracker)
{
    return tracker->peak_ns;
}

void kp_tracker_report(const struct kp_tracker *tracker, kp_stat_visitor *visit, void *context)
{
    visit("rows", (double)tracker->rows, context);
    if (kp_builder_has(&tracker->builder, STACK)) {
        visit("lost_stacks", (double)tracker->lost_stacks, context);
        kp_truncations_report(&tracker->truncations, visit, context);
    }
}
