#include "sources/trace/stack_table.h"

#include "base/clock.h"
#include "bpf/walker.h"

// A thread's write can reach the disk well after the thread's end.
#define OUTLIVES_THREAD_NS (300 * KP_NS_PER_S)

void kp_stack_table_clear(struct kp_stack_table *table)
{
    for (struct kp_map_entry *slot = NULL; (slot = kp_map_next(&table->slots, slot));)
        free(slot->pointer);
    kp_map_free(&table->slots);
    table->latest = (struct kp_stack_entry){0};
}

static void store_latest(struct kp_stack_table *table)
{
    if (!table->latest.token)
        return;
    struct kp_map_entry *slot = kp_map_put(&table->slots, table->latest.token >> 32);
    if (!slot->pointer)
        slot->pointer = KP_NEW(struct kp_stack_entry);
    *(struct kp_stack_entry *)slot->pointer = table->latest;
    table->latest.token = 0;
}

void kp_stack_table_add(struct kp_stack_table *table, const struct kp_row *record, size_t size,
                        struct kp_resolver *resolver, struct kp_stacks *stacks)
{
    const struct kp_stack_record *stack = (const void *)record;
    struct kp_parsed_stack parsed;
    if (!kp_walker_parse(record, size, &parsed))
        return;
    enum kp_unwind_end end;
    kp_resolver_turn_to_stack(resolver, &parsed.raw);
    uint32_t id = kp_resolver_stack(resolver, &parsed.raw, stacks, &end);
    store_latest(table);
    table->latest = (struct kp_stack_entry){record->stack,  record->time_ns, id,
                                            parsed.raw.tid, stack->once,     end};
    if (!stack->once)
        store_latest(table);
}

struct move {
    const struct kp_resolver *resolver;
    struct kp_dictionary *to;
    struct kp_dictionary *from;
};

static bool carry_over(struct kp_map_entry *slot, void *context)
{
    const struct move *move = context;
    struct kp_stack_entry *entry = slot->pointer;
    if (entry->time_ns + OUTLIVES_THREAD_NS < move->resolver->sideband.needs_from_ns &&
        !kp_model_remembers(move->resolver->model, entry->tid)) {
        free(entry);
        return false;
    }
    entry->stack = move->to->kind->import_stack(move->to, move->from, entry->stack);
    return true;
}

void kp_stack_table_carry(struct kp_stack_table *table, const struct kp_resolver *resolver,
                          struct kp_dictionary *to, struct kp_dictionary *from)
{
    store_latest(table);
    kp_map_filter(&table->slots, carry_over, &(struct move){resolver, to, from});
}

void kp_stack_table_push(struct kp_stack_table *table, struct kp_column *column, uint64_t token)
{
    struct kp_stack_entry *entry = token && token == table->latest.token
                                       ? &table->latest
                                       : kp_map_get(&table->slots, token >> 32);
    if (!entry || entry->token != token) {
        table->lost += token != 0;
        kp_column_push_missing(column);
        return;
    }
    kp_column_push_id(column, entry->stack);
    kp_truncations_add(&table->truncations, entry->end);
    if (entry == &table->latest) {
        entry->token = 0;
    } else if (entry->once) {
        free(entry);
        kp_map_remove(&table->slots, token >> 32);
    }
}
