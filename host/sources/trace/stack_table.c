#include "sources/trace/stack_table.h"

#include "base/clock.h"
#include "base/map.h"
#include "bpf/object.h"
#include "programs/ring.h"
#include "resolve/resolver.h"
#include "resolve/sideband.h"

#include <bpf/bpf.h>
#include <errno.h>

enum {
    // Tables share stacks until these take so much.
    PAGE_BYTES = 4 << 20,
    PERF_REGISTERS = 33,
};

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

// The latest stack of a slot.
struct entry {
    uint64_t token;
    uint64_t time_ns;
    uint32_t stack;
    pid_t tid;
    bool once;
    bool truncated;
};

struct kp_stack_table {
    struct kp_sideband_user sideband;
    struct kp_resolver resolver;
    struct kp_stacks *stacks;
    size_t carried_bytes; // that `stacks` began with
    struct kp_map slots;  // of entries
    struct entry latest;  // if it is to be named once, and is not in `slots`
    struct kp_stack_totals totals;
};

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

struct kp_stack_table *kp_stack_table_open(struct kp_target *target, bool data, const char *symbols,
                                           struct kp_error *err)
{
    struct kp_stack_table *book = KP_NEW(struct kp_stack_table);
    book->sideband.symbols = symbols;
    if (!kp_sideband_join(&book->sideband, target, data, err)) {
        free(book);
        return NULL;
    }
    book->resolver = (struct kp_resolver){
        .model = book->sideband.model,
        .kernel = kp_modules_kernel(book->sideband.modules),
        .arch = KP_ARCH_HOST,
    };
    book->stacks = kp_stacks_new();
    return book;
}

void kp_stack_table_finish(struct kp_stack_table *book)
{
    for (struct kp_map_entry *slot = NULL; (slot = kp_map_next(&book->slots, slot));)
        free(slot->pointer);
    kp_map_free(&book->slots);
    book->latest = (struct entry){0};
    kp_resolver_free(&book->resolver);
    kp_sideband_leave(&book->sideband);
    kp_stacks_seal(book->stacks);
}

void kp_stack_table_free(struct kp_stack_table *book)
{
    if (!book)
        return;
    kp_stack_table_finish(book);
    if (book->resolver.kernel)
        kp_module_release(book->resolver.kernel);
    kp_stacks_release(book->stacks);
    free(book);
}

void kp_stack_table_update(struct kp_stack_table *book, uint64_t needs_from_ns)
{
    book->sideband.needs_from_ns = KP_MAX(book->sideband.needs_from_ns, needs_from_ns);
    kp_sideband_update(book->sideband.sideband);
    book->totals.lost_mappings = kp_sideband_lost(book->sideband.sideband);
}

static void shelve(struct kp_stack_table *book, const struct entry *entry)
{
    struct kp_map_entry *slot = kp_map_put(&book->slots, entry->token >> 32);
    if (!slot->pointer)
        slot->pointer = KP_NEW(struct entry);
    *(struct entry *)slot->pointer = *entry;
}

static void shelve_latest(struct kp_stack_table *book)
{
    if (book->latest.token)
        shelve(book, &book->latest);
    book->latest.token = 0;
}

// Appends a marked part to a chain like perf's, and steps over it in the record.
static size_t add_frames(uint64_t *chain, uint64_t mark, const char **part, size_t count)
{
    chain[0] = mark;
    memcpy(chain + 1, *part, count * sizeof(*chain));
    *part += KP_STACK_FRAMES * sizeof(*chain);
    return count + 1;
}

void kp_stack_table_add(struct kp_stack_table *book, const struct kp_row *record, size_t size)
{
    const struct kp_stack_record *stack = (const void *)record;
    const char *part = (const char *)(stack + 1);
    if (size < sizeof(*stack) ||
        size < sizeof(*stack) + (size_t)stack->blocks * KP_STACK_BLOCK +
                   (size_t)(stack->has_kernel + stack->has_chain) * KP_STACK_FRAMES * sizeof(__u64))
        return;

    uint64_t chain[2 * (KP_STACK_FRAMES + 1)];
    uint64_t registers[PERF_REGISTERS];
    struct kp_sample sample = {
        .pid = (pid_t)record->pid, .time_ns = record->time_ns, .chain = chain};
    struct perf_event_attr attr = {.sample_regs_user = kp_unwind_register_mask(KP_ARCH_HOST),
                                   .sample_max_stack = KP_STACK_FRAMES};
    if (stack->has_kernel) {
        size_t count = KP_MIN(stack->kernel_count, KP_STACK_FRAMES);
        sample.chain_length = add_frames(chain, PERF_CONTEXT_KERNEL, &part, count);
        attr.sample_max_stack += (__u16)count;
    }
    if (stack->has_chain)
        sample.chain_length += add_frames(chain + sample.chain_length, PERF_CONTEXT_USER, &part,
                                          KP_MIN(stack->chain_count, KP_STACK_FRAMES));
    if (stack->blocks > 0) {
        for (size_t i = 0; i < KP_COUNT(SAVED_AT); i++)
            registers[i] = stack->registers[SAVED_AT[i]];
        uint64_t sp = stack->registers[SAVED_SP];
        size_t below = sp % KP_STACK_BLOCK;
        sample.regs = registers;
        sample.regs_abi = stack->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
        sample.dump =
            (struct kp_bytes){part + below, (size_t)stack->blocks * KP_STACK_BLOCK - below};
        sample.dump_capacity = attr.sample_stack_user = KP_UNWIND_DUMP_BYTES;
    }

    enum kp_unwind_end end;
    kp_resolver_begin(&book->resolver, &sample);
    uint32_t id = kp_resolver_stack(&book->resolver, &attr, &sample, book->stacks, &end);
    shelve_latest(book);
    book->latest = (struct entry){record->stack,      record->time_ns, id,
                                  (pid_t)record->tid, stack->once,     end != KP_UNWIND_WHOLE};
    if (!stack->once)
        shelve_latest(book);
}

struct kp_dictionary *kp_stack_table_dictionary(struct kp_stack_table *book)
{
    return kp_stacks_dictionary(book->stacks);
}

struct turning {
    struct kp_stack_table *book;
    struct kp_stacks *old;
    KP_VEC(struct kp_stack_node) frames;
};

static bool carry_over(struct kp_map_entry *slot, void *context)
{
    struct turning *turning = context;
    struct kp_stack_table *book = turning->book;
    struct entry *entry = slot->pointer;
    if (entry->time_ns + OUTLIVES_THREAD_NS < book->sideband.needs_from_ns &&
        !kp_model_remembers(book->sideband.model, entry->tid)) {
        free(entry);
        return false;
    }
    for (; entry->stack; entry->stack = turning->frames.items[turning->frames.count - 1].caller)
        KP_VEC_PUSH(&turning->frames, kp_stacks_node(turning->old, entry->stack));
    while (turning->frames.count > 0) {
        struct kp_stack_node frame = turning->frames.items[--turning->frames.count];
        uint32_t location =
            kp_stacks_location(book->stacks, kp_stacks_get_location(turning->old, frame.location));
        entry->stack = kp_stacks_push(book->stacks, entry->stack, location, frame.ip);
    }
    return true;
}

void kp_stack_table_new_generation(struct kp_stack_table *book)
{
    if (kp_stacks_bytes(book->stacks) < PAGE_BYTES + 2 * book->carried_bytes)
        return;
    shelve_latest(book);
    struct turning turning = {.book = book, .old = book->stacks};
    book->stacks = kp_stacks_new();
    kp_map_filter(&book->slots, carry_over, &turning);
    book->carried_bytes = kp_stacks_bytes(book->stacks);
    KP_VEC_FREE(&turning.frames);
    kp_stacks_seal(turning.old);
    kp_stacks_release(turning.old);
}

void kp_stack_table_push_stack(struct kp_stack_table *book, struct kp_column *column,
                               uint64_t token)
{
    struct entry *entry = token && token == book->latest.token
                              ? &book->latest
                              : kp_map_get(&book->slots, token >> 32);
    if (!entry || entry->token != token) {
        book->totals.lost += token != 0;
        kp_column_push_missing(column);
        return;
    }
    kp_column_push_id(column, entry->stack);
    book->totals.truncated += entry->truncated;
    if (entry == &book->latest) {
        entry->token = 0;
    } else if (entry->once) {
        free(entry);
        kp_map_remove(&book->slots, token >> 32);
    }
}

void kp_stack_table_push_address(struct kp_stack_table *book, struct kp_column *column,
                                 const struct kp_row *row, uint64_t address, bool is_code)
{
    kp_resolver_begin(&book->resolver,
                      &(struct kp_sample){.pid = (pid_t)row->pid, .time_ns = row->time_ns});
    struct kp_location location =
        is_code ? kp_resolver_locate(&book->resolver, address, kp_is_kernel_address(address))
                : kp_resolver_data(&book->resolver, address);
    kp_column_push_located(column, address, kp_stacks_location(book->stacks, location));
}

struct kp_stack_totals kp_stack_table_totals(const struct kp_stack_table *book)
{
    return book->totals;
}
