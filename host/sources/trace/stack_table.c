#include "sources/trace/stack_table.h"

#include "base/clock.h"
#include "bpf/object.h"
#include "programs/ring.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>

// A thread's write can reach the disk well after the thread's end.
#define OUTLIVES_THREAD_NS (300 * KP_NS_PER_S)

// Where struct pt_regs has each register of kp_unwind_register_mask.
#ifdef __x86_64__
enum {
    SAVED_SP = 19,
    SAVED_GOROUTINE = 1,
    SAVED_COUNT = 21
};
static const uint8_t SAVED_AT[] = {10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0};
#else
enum {
    SAVED_SP = 31,
    SAVED_GOROUTINE = 28,
    SAVED_COUNT = 34
};
static const uint8_t SAVED_AT[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                   11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                   22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};
#endif

static void leave_as_is(struct bpf_object *object, const void *context)
{
    (void)object;
    (void)context;
}

bool kp_stack_offsets_learn(struct kp_stack_offsets *offsets, struct kp_error *err)
{
    static struct kp_stack_offsets known;
    if (!known.register_bytes) {
        KP_CLEANUP(kp_bpf_close) struct kp_bpf bpf = {0};
        if (!kp_bpf_load(&bpf, "stack_offsets", leave_as_is, NULL, err))
            return false;
        if (!kp_bpf_run(kp_bpf_program(&bpf, "learn"), -1) ||
            bpf_map_lookup_elem(kp_bpf_map(&bpf, ".bss"), &(__u32){0}, &known) != 0)
            return kp_bpf_explain(err, errno, "run");
        known.stack_pointer = SAVED_SP;
        known.goroutine = SAVED_GOROUTINE;
        known.register_bytes = SAVED_COUNT * sizeof(__u64);
    }
    *offsets = known;
    return true;
}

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

// Steps over a list of addresses in the record.
static struct kp_addresses take_addresses(const uint64_t **part, size_t count)
{
    struct kp_addresses addresses = {*part, KP_MIN(count, KP_STACK_FRAMES)};
    *part += KP_STACK_FRAMES;
    return addresses;
}

// `registers` gets those of the record, in the unwinder's order.
static struct kp_stack_dump dump_of(const struct kp_stack_record *stack, const void *blocks,
                                    uint64_t *registers)
{
    for (size_t i = 0; i < KP_COUNT(SAVED_AT); i++)
        registers[i] = stack->registers[SAVED_AT[i]];
    size_t below = stack->registers[SAVED_SP] % KP_STACK_BLOCK;
    return (struct kp_stack_dump){
        .register_abi = stack->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
        .register_mask = kp_unwind_register_mask(KP_ARCH_HOST),
        .registers = registers,
        .bytes = (const char *)blocks + below,
        .size = (size_t)stack->blocks * KP_STACK_BLOCK - below,
        .limit = KP_UNWIND_DUMP_BYTES,
    };
}

void kp_stack_table_add(struct kp_stack_table *table, const struct kp_row *record, size_t size,
                        struct kp_resolver *resolver, struct kp_stacks *stacks)
{
    const struct kp_stack_record *stack = (const void *)record;
    if (size < sizeof(*stack) ||
        size < sizeof(*stack) + (size_t)stack->blocks * KP_STACK_BLOCK +
                   (size_t)(stack->has_kernel + stack->has_chain) * KP_STACK_FRAMES * sizeof(__u64))
        return;

    struct kp_raw_stack raw = {
        .pid = (pid_t)record->pid, .tid = (pid_t)record->tid, .time_ns = record->time_ns};
    const uint64_t *part = (const void *)(stack + 1);
    if (stack->has_kernel)
        raw.kernel = take_addresses(&part, stack->kernel_count);
    if (stack->has_chain)
        raw.user = take_addresses(&part, stack->chain_count);
    raw.user_is_cut = raw.user.count == KP_STACK_FRAMES;
    uint64_t registers[KP_COUNT(SAVED_AT)];
    struct kp_stack_dump dump;
    if (stack->blocks > 0) {
        dump = dump_of(stack, part, registers);
        raw.dump = &dump;
    }

    enum kp_unwind_end end;
    kp_resolver_turn_to_stack(resolver, &raw);
    uint32_t id = kp_resolver_stack(resolver, &raw, stacks, &end);
    store_latest(table);
    table->latest = (struct kp_stack_entry){record->stack, record->time_ns, id,
                                            raw.tid,       stack->once,     end != KP_UNWIND_WHOLE};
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
    table->truncated += entry->truncated;
    if (entry == &table->latest) {
        entry->token = 0;
    } else if (entry->once) {
        free(entry);
        kp_map_remove(&table->slots, token >> 32);
    }
}
