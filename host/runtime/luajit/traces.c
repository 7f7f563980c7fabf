#include "runtime/luajit/traces.h"

#include "runtime/luajit/layouts.h"
#include "runtime/runtime.h"

#define MOST_TRACES 65536
#define MOST_CODE_BYTES (1 << 20)
#define MOST_ENTRIES (1 << 18)
#define INSTRUCTION_UNIT (KP_ARCH_HOST == KP_ARCH_ARM64 ? 4 : 1)

struct stretch {
    uint32_t start;      // in the trace's code
    bool is_tail_called; // the function that the trace began in has made way for another
    kp_lua_calls calls;  // none if they could not be read
};

struct trace {
    uint64_t address; // of its code
    uint32_t size;
    uint8_t *code;
    KP_VEC(struct stretch) stretches;
};

// What is needed while a trace is copied.
struct copier {
    pid_t pid;
    struct kp_lua_protos *protos;
    struct luajit_trace head;
    struct kp_map places; // prototypes, by the address of an instruction
};

static void free_trace(struct trace *trace)
{
    if (!trace)
        return;
    KP_VEC_EACH (stretch, &trace->stretches)
        KP_VEC_FREE(&stretch->calls);
    KP_VEC_FREE(&trace->stretches);
    free(trace->code);
    free(trace);
}

void kp_lua_traces_free(struct kp_lua_traces *traces)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&traces->copies, entry));)
        free_trace(entry->pointer);
    kp_map_free(&traces->copies);
    kp_map_free(&traces->keys);
    traces->bytes = 0;
}

// Seeks the trace at the point in what may be the array of all. On x86-64 the vmstate is mostly its
// number, but on arm64 it is 0. Returns the number, or 0.
static uint32_t search_array(const struct kp_lua_trace_point *point, uint64_t array, uint32_t size,
                             struct luajit_trace *head)
{
    KP_AUTO_FREE uint64_t *addresses = kp_alloc(size, sizeof(*addresses));
    if (!kp_runtime_read(point->pid, array, addresses, size * sizeof(*addresses)))
        return 0;
    for (uint32_t i = 0; i < size; i++) {
        uint32_t number = ((uint32_t)KP_MAX(point->vmstate, 0) + size - i) % size;
        if (!addresses[number])
            continue;
        if (!kp_runtime_read(point->pid, addresses[number], head, sizeof(*head)) ||
            head->gct != LUAJIT_TRACE)
            break;
        if (point->address - head->mcode < head->szmcode)
            return head->szmcode <= MOST_CODE_BYTES && head->nsnapmap <= MOST_ENTRIES ? number : 0;
    }
    return 0;
}

// The array is followed by its first free index and its size.
static uint32_t find_head(const struct kp_lua_trace_point *point, struct luajit_trace *head)
{
    uint64_t words[STATE_WORDS];
    uint32_t number = 0;
    if (!kp_runtime_read(point->pid, point->global, words, sizeof(words)))
        return 0;
    for (size_t i = 0; !number && i + 1 < STATE_WORDS; i++) {
        uint32_t size = (uint32_t)(words[i + 1] >> 32);
        if (size > 1 && size <= MOST_TRACES && (uint32_t)words[i + 1] <= size)
            number = search_array(point, words[i], size, head);
    }
    return number;
}

static bool add_lua_call(struct copier *copier, uint64_t instruction, kp_lua_calls *calls)
{
    struct kp_map_entry *place = kp_map_put(&copier->places, instruction);
    if (!place->pointer)
        place->pointer = (void *)kp_lua_protos_around(copier->protos, copier->pid, instruction);
    const struct kp_lua_proto *proto = place->pointer;
    if (!proto)
        return false;
    uint64_t index = (instruction - proto->address - sizeof(proto->head)) / sizeof(uint32_t);
    KP_VEC_PUSH(calls, (struct kp_lua_call){LUAJIT_LUA_CALL, proto, (uint32_t)index + 1, 0});
    return true;
}

// A 64-bit constant takes the word after its instruction. 0 if it cannot be read.
static uint64_t read_constant(const struct copier *copier, uint32_t entry)
{
    uint64_t value, address = copier->head.ir + ((entry & ENTRY_REFERENCE) + 1) * sizeof(value);
    return kp_runtime_read(copier->pid, address, &value, sizeof(value)) ? value : 0;
}

// The entries are in the order of their slots, and the next instruction's address follows them.
static bool read_calls(struct copier *copier, const uint32_t *entries, size_t count,
                       struct stretch *stretch)
{
    uint64_t next;
    memcpy(&next, entries + count, sizeof(next));
    // That of a built-in function is in no prototype.
    if (!add_lua_call(copier, next >> 8, &stretch->calls))
        KP_VEC_PUSH(&stretch->calls, (struct kp_lua_call){.kind = LUAJIT_C_CALL});
    for (size_t i = count; i-- > 0;) {
        if (entries[i] >> ENTRY_SLOT_SHIFT <= 1) {
            stretch->is_tail_called |= (entries[i] & ENTRY_FRAME) != 0;
            continue;
        }
        if (!(entries[i] & (ENTRY_FRAME | ENTRY_CONTINUATION)))
            continue;
        // A continuation's link says nothing, but the slot below its function has the caller.
        uint64_t link = read_constant(copier, entries[i]);
        if ((link & LUAJIT_LINK_FULL_TYPE) >= LUAJIT_LINK_PCALL)
            KP_VEC_PUSH(&stretch->calls, (struct kp_lua_call){.kind = LUAJIT_C_CALL});
        else if ((link & LUAJIT_LINK_TYPE) == LUAJIT_LINK_LUA &&
                 !add_lua_call(copier, link - sizeof(uint32_t), &stretch->calls))
            return false;
    }
    return true;
}

static bool read_stretches(struct copier *copier, struct trace *trace)
{
    const struct luajit_trace *head = &copier->head;
    KP_AUTO_FREE struct luajit_snapshot *snapshots = kp_alloc(head->nsnap + 1u, sizeof(*snapshots));
    KP_AUTO_FREE uint32_t *entries = kp_alloc(head->nsnapmap + 1, sizeof(*entries));
    if (!kp_runtime_read(copier->pid, head->snap, snapshots, head->nsnap * sizeof(*snapshots)) ||
        !kp_runtime_read(copier->pid, head->snapmap, entries, head->nsnapmap * sizeof(*entries)))
        return false;
    for (const struct luajit_snapshot *each = snapshots; each < snapshots + head->nsnap; each++) {
        if ((uint64_t)each->mapofs + each->nent + 2 > head->nsnapmap)
            return false;
        struct stretch stretch = {.start = each->mcofs * INSTRUCTION_UNIT};
        if (!read_calls(copier, entries + each->mapofs, each->nent, &stretch))
            KP_VEC_FREE(&stretch.calls);
        KP_VEC_PUSH(&trace->stretches, stretch);
    }
    return trace->stretches.count > 0;
}

// Whether this is the trace that was seen: after a flush, others take its number and its place.
static bool holds(const struct trace *trace, const struct kp_lua_trace_point *point)
{
    uint64_t offset = trace ? point->address - trace->address : 0;
    return trace && offset < trace->size &&
           (!point->code || memcmp(trace->code + offset, point->code,
                                   KP_MIN(sizeof(uint64_t), trace->size - offset)) == 0);
}

static struct trace *copy_trace(struct kp_lua_protos *protos,
                                const struct kp_lua_trace_point *point,
                                const struct luajit_trace *head)
{
    struct copier copier = {.pid = point->pid, .protos = protos, .head = *head};
    struct trace *trace = KP_NEW(struct trace);
    *trace = (struct trace){.address = copier.head.mcode,
                            .size = copier.head.szmcode,
                            .code = kp_alloc(copier.head.szmcode, 1)};
    bool is_read = kp_runtime_read(point->pid, trace->address, trace->code, trace->size) &&
                   holds(trace, point) && read_stretches(&copier, trace);
    kp_map_free(&copier.places);
    if (is_read)
        return trace;
    free_trace(trace);
    return NULL;
}

// The key of the copy of the trace at that point, which is made if need be; 0 if it is gone.
static uint64_t find_key(struct kp_lua_traces *traces, struct kp_lua_protos *protos,
                         const struct kp_lua_trace_point *point)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&traces->copies, entry));) {
        if (holds(entry->pointer, point))
            return entry->key;
    }
    struct luajit_trace head;
    uint32_t number = find_head(point, &head);
    struct trace *trace = number ? copy_trace(protos, point, &head) : NULL;
    if (!trace)
        return 0;
    struct kp_map_entry *entry =
        kp_map_put(&traces->copies, kp_hash_add(point->global, number) | 1);
    free_trace(entry->pointer);
    entry->pointer = trace;
    traces->bytes += trace->size;
    return entry->key;
}

static const struct trace *find_trace(struct kp_lua_traces *traces, struct kp_lua_protos *protos,
                                      const struct kp_lua_trace_point *point)
{
    uint64_t hash = kp_hash_add(kp_hash_add(point->address, (uintptr_t)point->proto),
                                point->code ? kp_hash_bytes(point->code, sizeof(uint64_t)) : 0);
    const struct kp_map_entry *known = kp_map_find(&traces->keys, hash);
    if (known && !known->number)
        return NULL;
    const struct trace *trace = known ? kp_map_get(&traces->copies, known->number) : NULL;
    if (holds(trace, point))
        return trace;
    uint64_t key = kp_map_put(&traces->keys, hash)->number = find_key(traces, protos, point);
    traces->bytes += sizeof(*known);
    return kp_map_get(&traces->copies, key);
}

// How many of the outermost frames go on from one snapshot to the other.
static size_t count_lasting(const struct stretch *first, const struct stretch *second)
{
    if (first->is_tail_called != second->is_tail_called)
        return 0;
    size_t count = 0;
    while (count < KP_MIN(first->calls.count, second->calls.count)) {
        const struct kp_lua_call *a = &first->calls.items[first->calls.count - 1 - count],
                                 *b = &second->calls.items[second->calls.count - 1 - count];
        if (a->proto != b->proto)
            break;
        count++;
        if (a->position != b->position)
            break;
    }
    return count;
}

// Whether the innermost function at one end of a stretch has a call within it. `lasting` is as
// above.
static bool may_call(const struct stretch *first, size_t lasting, bool at_end)
{
    const kp_lua_calls *own = &first[at_end].calls, *other = &first[!at_end].calls;
    if (!own->count || !own->items[0].proto)
        return own->count;
    uint32_t start = at_end ? 0 : own->items[0].position - 1;
    uint32_t end = at_end ? own->items[0].position - 1 : UINT32_MAX;
    // At the other end it is amid a call to an inlined function.
    if (own->count == lasting && at_end)
        start = other->items[other->count - lasting].position;
    else if (own->count == lasting)
        end = other->items[other->count - lasting].position - 1;
    return kp_lua_has_call(own->items[0].proto, start, end);
}

// The code of a stretch is that of all that ran from its snapshot to the next, in any number of
// inlined functions. So it is given to the frames that last from the one to the other. A call is
// given to the function at one end, if the function at the other could not have made it.
bool kp_lua_traces_calls(struct kp_lua_traces *traces, struct kp_lua_protos *protos,
                         const struct kp_lua_trace_point *point, kp_lua_calls *calls)
{
    const struct trace *trace = find_trace(traces, protos, point);
    if (!trace)
        return false;
    const struct stretch *last = &trace->stretches.items[trace->stretches.count - 1],
                         *stretch = last;
    while (stretch > trace->stretches.items && stretch->start > point->address - trace->address)
        stretch--;
    // The last stretch of a loop leads back to the function that it began in.
    size_t kept = stretch < last ? count_lasting(stretch, stretch + 1) : 1;
    bool looks_back = false;
    if (point->is_calling && stretch < last) {
        bool is_one_frame = kept == stretch->calls.count && kept == stretch[1].calls.count;
        bool by_first = may_call(stretch, kept, false), by_second = may_call(stretch, kept, true);
        // One with side effects ends its stretch, and the next snapshot is of the instruction
        // after.
        looks_back = is_one_frame || (by_second && !by_first);
        stretch += looks_back;
        if (looks_back || by_first != by_second)
            kept = stretch->calls.count;
    }
    size_t count = stretch->calls.count;
    if (count == 0 || kept == 0 ||
        (!stretch->is_tail_called && stretch->calls.items[count - 1].proto != point->proto))
        return false;
    for (size_t i = count - kept; i < count; i++) {
        struct kp_lua_call call = stretch->calls.items[i];
        call.position -= i == 0 && looks_back && call.position > 1;
        KP_VEC_PUSH(calls, call);
    }
    return true;
}
