// The methods that are at each place in compiled code. An nmethod lists places (PcDesc), each with
// a chain of scopes from the innermost inlined method out. All of that is copied, and the methods
// are named, when the nmethod is first seen, so its frames keep their names once it has been freed.
// If it is too late for that, copies.c has less.
//
// The compilers note only calls and safepoints. An instruction between those is given to the next
// that it leads to, so the end of a loop belongs to that loop and not to the code after it.
#include "runtime/hotspot/vm.h"
#include "symbol/flow/machine.h"

enum {
    LARGEST_PART = 4 << 20,
    MOST_METADATA = 1 << 14,
    DEEPEST_INLINING = 128,
    MOST_INSTRUCTIONS = 256,
    MOST_NEW_BYTES = 16 << 20, // of methods, for one nmethod
};

struct place {
    uint32_t offset; // in the code: that of the end of an instruction
    uint32_t scope;
};

struct nmethod {
    struct kp_java_method *method;
    KP_VEC(struct place) places; // ascending
    struct kp_bytes scopes;
    struct kp_java_method **metadata; // those of its entries that scopes name, from index 1
    size_t metadata_count;
    struct kp_bytes code;
    struct kp_map reached; // the scope that each interrupted instruction leads to, or 0
};

struct range {
    uint64_t start, end;
};

struct parts {
    struct range code, pcs, scopes, metadata;
};

static struct parts find_parts(const struct kp_hotspot *vm, uint64_t blob)
{
    const struct hotspot_layout *at = &vm->process.at;
    uint64_t pcs = kp_hotspot_number(vm, blob + at->pcs, 4);
    uint64_t code = kp_hotspot_number(vm, blob + at->blob_code, 8);
    uint64_t stubs = blob + kp_hotspot_number(vm, blob + at->stubs, 4);
    if (!at->has_offsets) {
        uint64_t scopes = kp_hotspot_number(vm, blob + at->scopes, 8);
        return (struct parts){{code, stubs},
                              {blob + pcs, blob + kp_hotspot_number(vm, blob + at->pcs_end, 4)},
                              {scopes, blob + pcs},
                              {blob + kp_hotspot_number(vm, blob + at->metadata, 4), scopes}};
    }
    uint64_t fixed = kp_hotspot_number(vm, blob + at->immutable, 8);
    uint64_t changing = kp_hotspot_number(vm, blob + at->mutable_data, 8);
    uint64_t scopes = fixed + kp_hotspot_number(vm, blob + at->scopes, 4);
    return (struct parts){{blob + (uint32_t)code, stubs},
                          {fixed + pcs, scopes},
                          {scopes, fixed + kp_hotspot_number(vm, blob + vm->at.immutable_size, 4)},
                          {changing + kp_hotspot_number(vm, blob + at->relocation_size, 4),
                           changing + kp_hotspot_number(vm, blob + vm->at.mutable_size, 4)}};
}

// The caller frees the data. It is empty on failure.
static struct kp_bytes copy(const struct kp_hotspot *vm, struct range range)
{
    size_t size = range.end - range.start;
    if (!size || size > LARGEST_PART)
        return (struct kp_bytes){0};
    void *data = kp_alloc(size, 1);
    return (struct kp_bytes){data, kp_runtime_read(vm->pid, range.start, data, size) ? size : 0};
}

static struct kp_java_method *method_at(struct kp_hotspot *vm, uint64_t pointer)
{
    uint64_t address = kp_hotspot_number(vm, pointer, 8);
    return kp_hotspot_method(vm, address, kp_hotspot_identity(vm, address));
}

static void read_places(const struct kp_hotspot *vm, struct range range, struct nmethod *nmethod)
{
    struct kp_bytes pcs = copy(vm, range);
    size_t stride = vm->process.at.pc_size, scope = vm->process.at.pc_scope;
    size_t count = stride >= 8 && scope <= stride - 4 ? pcs.size / stride : 0;
    for (size_t i = 0; i < count; i++) {
        struct place place;
        memcpy(&place.offset, (const char *)pcs.data + i * stride, 4);
        memcpy(&place.scope, (const char *)pcs.data + i * stride + scope, 4);
        if (place.scope)
            KP_VEC_PUSH(&nmethod->places, place);
    }
    free((void *)pcs.data);
}

static void name_scopes(struct kp_hotspot *vm, uint64_t metadata, struct nmethod *nmethod)
{
    KP_AUTO_FREE bool *is_tried = kp_alloc(nmethod->metadata_count + 1, sizeof(bool));
    size_t most_bytes = vm->cached_bytes + MOST_NEW_BYTES;
    KP_VEC_EACH (place, &nmethod->places) {
        struct kp_java_scope scope = {.caller = place->scope};
        for (int depth = 0; depth < DEEPEST_INLINING && vm->cached_bytes < most_bytes &&
                            kp_java_scope_at(nmethod->scopes, vm->version, scope.caller, &scope);
             depth++) {
            if (scope.method - 1 >= nmethod->metadata_count || is_tried[scope.method])
                continue;
            is_tried[scope.method] = true;
            nmethod->metadata[scope.method] = method_at(vm, metadata + 8 * (scope.method - 1ull));
        }
    }
}

static void free_nmethod(struct nmethod *nmethod)
{
    KP_VEC_FREE(&nmethod->places);
    free((void *)nmethod->scopes.data);
    free((void *)nmethod->code.data);
    kp_map_free(&nmethod->reached);
    free((void *)nmethod->metadata);
    free(nmethod);
}

// No two compilations have one id. A freed block keeps its content, but not what that points to.
static bool is_present(const struct kp_hotspot *vm, const struct kp_runtime_frame *frame)
{
    const struct hotspot_layout *at = &vm->process.at;
    return kp_hotspot_number(vm, frame->code - at->block_size + vm->at.block_used, 1) == 1 &&
           kp_hotspot_number(vm, frame->code + at->blob_header_size, 2) == at->nmethod_size &&
           kp_hotspot_number(vm, frame->code + at->compile_id, 4) == frame->detail;
}

static struct nmethod *find_nmethod(struct kp_hotspot *vm, const struct kp_runtime_frame *frame)
{
    uint64_t key = kp_hash_add(frame->code, frame->detail);
    struct nmethod *nmethod = kp_map_get(&vm->nmethods, key);
    if (nmethod || !is_present(vm, frame))
        return nmethod;
    struct parts parts = find_parts(vm, frame->code);
    nmethod = KP_NEW(struct nmethod);
    nmethod->method = method_at(vm, frame->code + vm->process.at.method);
    nmethod->scopes = copy(vm, parts.scopes);
    nmethod->code = copy(vm, parts.code);
    nmethod->metadata_count =
        KP_MIN((parts.metadata.end - parts.metadata.start) / 8, (uint64_t)MOST_METADATA);
    nmethod->metadata = kp_alloc(nmethod->metadata_count + 1, sizeof(void *));
    read_places(vm, parts.pcs, nmethod);
    name_scopes(vm, parts.metadata.start, nmethod);
    if (!is_present(vm, frame)) {
        free_nmethod(nmethod);
        return NULL;
    }
    vm->cached_bytes += sizeof(*nmethod) + nmethod->scopes.size + nmethod->code.size +
                        8 * nmethod->metadata_count +
                        nmethod->places.capacity * sizeof(struct place);
    vm->has_learned = true;
    return kp_map_put(&vm->nmethods, key)->pointer = nmethod;
}

struct kp_java_method *kp_hotspot_compiled_method(struct kp_hotspot *vm,
                                                  const struct kp_runtime_frame *frame)
{
    const struct nmethod *nmethod = find_nmethod(vm, frame);
    return nmethod ? nmethod->method : NULL;
}

// The first at or after that offset, or NULL.
static const struct place *find_place(const struct nmethod *nmethod, uint32_t offset)
{
    size_t low = 0, high = nmethod->places.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (nmethod->places.items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < nmethod->places.count ? &nmethod->places.items[low] : NULL;
}

// The scope of the first place that the instruction at that offset comes to, if loops go round and
// other branches are not taken. 0 if it leaves the method first.
static uint32_t follow_code(const struct nmethod *nmethod, uint32_t offset)
{
    const struct kp_isa *isa = KP_ARCH_HOST == KP_ARCH_ARM64 ? &kp_isa_arm64 : &kp_isa_x86_64;
    const struct place *place = find_place(nmethod, offset + 1);
    for (int i = 0; i < MOST_INSTRUCTIONS && offset < nmethod->code.size; i++) {
        uint8_t code[KP_LONGEST_INSTRUCTION] = {0};
        memcpy(code, (const char *)nmethod->code.data + offset,
               KP_MIN(sizeof(code), nmethod->code.size - offset));
        struct kp_executed step = kp_isa_decode(isa, code);
        if (!step.size || step.control == KP_CONTROL_STOP ||
            (place && place->offset <= offset + step.size))
            break;
        if (step.control == KP_CONTROL_RETURN)
            return 0;
        uint32_t target = offset + (uint32_t)step.distance;
        const struct place *there = step.is_direct ? find_place(nmethod, target + 1) : NULL;
        // A loop that has no place of its own is left.
        bool is_taken = step.control == KP_CONTROL_JUMP ||
                        (step.control == KP_CONTROL_BRANCH && target < offset && there != place);
        if (is_taken && step.is_direct && target < nmethod->code.size) {
            offset = target;
            place = there;
        } else {
            offset += step.size;
        }
    }
    return place ? place->scope : 0;
}

static uint32_t scope_of_interrupted(struct kp_hotspot *vm, struct nmethod *nmethod,
                                     uint32_t offset)
{
    const struct kp_map_entry *known = kp_map_find(&nmethod->reached, offset);
    if (known)
        return (uint32_t)known->number;
    uint32_t scope = follow_code(nmethod, offset);
    kp_map_put(&nmethod->reached, offset)->number = scope;
    vm->cached_bytes += KP_HOTSPOT_ENTRY_BYTES;
    return scope;
}

// False, with some frames perhaps added, unless the chain is whole and ends in the nmethod's
// method.
static bool add_scopes(struct kp_hotspot *vm, const struct nmethod *nmethod, uint32_t offset,
                       struct kp_spliced_frame frame, kp_spliced_frames *out)
{
    struct kp_java_scope scope = {.caller = offset};
    for (int depth = 0; depth < DEEPEST_INLINING; depth++) {
        if (!kp_java_scope_at(nmethod->scopes, vm->version, scope.caller, &scope) ||
            scope.method > nmethod->metadata_count || !nmethod->metadata[scope.method])
            return false;
        struct kp_java_method *method = nmethod->metadata[scope.method];
        // The entry of a method is noted as index -1.
        frame.frame = kp_hotspot_frame(vm, method, KP_MAX(scope.bytecode_index, (int64_t)0));
        KP_VEC_PUSH(out, frame);
        if (!scope.caller)
            return method == nmethod->method;
    }
    return false;
}

bool kp_hotspot_add_compiled(struct kp_hotspot *vm, const struct kp_runtime_frame *frame,
                             const struct kp_spliced_frame *native, bool must_be_call,
                             kp_spliced_frames *out)
{
    struct nmethod *nmethod = find_nmethod(vm, frame);
    if (!nmethod || !nmethod->method)
        return false;
    bool is_calling = native->frame.location.flags & KP_LOCATION_RETURN;
    const struct place *place = find_place(nmethod, frame->position);
    if (must_be_call && nmethod->places.count && (!place || place->offset != frame->position))
        return false;
    uint32_t scope = !is_calling ? scope_of_interrupted(vm, nmethod, frame->position)
                     : place     ? place->scope
                                 : 0;
    size_t count = out->count;
    if (scope && add_scopes(vm, nmethod, scope, *native, out))
        return true;
    out->count = count;
    KP_VEC_PUSH(out, (struct kp_spliced_frame){kp_hotspot_frame(vm, nmethod->method, -1),
                                               native->sp, native->index});
    return true;
}

void kp_hotspot_forget(struct kp_hotspot *vm)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&vm->nmethods, entry));)
        free_nmethod(entry->pointer);
    kp_map_free(&vm->nmethods);
    kp_hotspot_forget_outlines(vm);
    kp_hotspot_forget_methods(vm);
    vm->cached_bytes = 0;
}
