// What the walker sends along with the first stack to have a method or a compiled call: see
// bpf/runtime/hotspot_copy.h. It stands in for the VM's own memory once that is gone.
#include "runtime/hotspot/vm.h"

#define DEEPEST_OUTLINE 128

// The methods at one place of an nmethod, innermost first.
struct outline {
    size_t count;
    struct scope {
        struct kp_java_method *method;
        int64_t bytecode_index;
    } scopes[];
};

static uint64_t key_of(const struct kp_runtime_frame *compiled, uint32_t position)
{
    return kp_hash_add(kp_hash_add(compiled->code, compiled->detail), position);
}

static void keep_outline(struct kp_hotspot *vm, uint64_t key, const struct scope *scopes,
                         size_t count)
{
    if (kp_map_find(&vm->outlines, key))
        return;
    size_t size = sizeof(struct outline) + count * sizeof(*scopes);
    struct outline *outline = kp_map_put(&vm->outlines, key)->pointer = kp_alloc(size, 1);
    outline->count = count;
    memcpy(outline->scopes, scopes, count * sizeof(*scopes));
    vm->cached_bytes += size + KP_HOTSPOT_ENTRY_BYTES;
}

// One that is not whole, or has a method that is not known, is dropped.
static void learn_outline(struct kp_hotspot *vm, const struct kp_runtime_frame *head,
                          const struct kp_runtime_frame *end, uint64_t time_ns)
{
    struct scope scopes[DEEPEST_OUTLINE];
    size_t count = 0;
    for (const struct kp_runtime_frame *each = head + 1;
         each < end && each->kind != HOTSPOT_OUTLINE && count < DEEPEST_OUTLINE; each++) {
        if (each->kind != HOTSPOT_INLINED_SCOPE && each->kind != HOTSPOT_LAST_SCOPE)
            continue;
        struct kp_java_method *method = kp_hotspot_method(vm, each->code, each->detail);
        if (!method)
            return;
        kp_hotspot_note_seen(method, time_ns);
        scopes[count++] = (struct scope){method, (int64_t)each->position - 1};
        if (each->kind == HOTSPOT_LAST_SCOPE) {
            keep_outline(vm, key_of(head, 0), &(struct scope){method, -1}, 1);
            keep_outline(vm, key_of(head, head->position), scopes, count);
            return;
        }
    }
}

static void learn_method(struct kp_hotspot *vm, const struct kp_runtime_frame *head,
                         const struct kp_runtime_frame *end, uint64_t time_ns)
{
    // Only the VM can tell whether its class may be unloaded, and has all of a long line table.
    if (kp_hotspot_method(vm, head->code, head->detail))
        return;
    struct kp_java_parts parts;
    const struct kp_runtime_frame *each = head + 1;
    for (uint32_t i = 0; i < HOTSPOT_PARTS; i++) {
        if (each == end || each->kind != HOTSPOT_PART || each->detail > HOTSPOT_MOST_COPIED ||
            !kp_runtime_read_copy(each, end, HOTSPOT_BYTES, each->code, parts.bytes[i],
                                  each->detail))
            return;
        parts.bytes[i][each->detail] = '\0';
        parts.lines_size = each->detail;
        for (each++; each < end && each->kind == HOTSPOT_BYTES;)
            each++;
    }
    kp_hotspot_take_method(vm, head->code, head->detail, &parts, time_ns);
}

void kp_hotspot_learn(struct kp_hotspot *vm, const struct kp_runtime_frame *first,
                      const struct kp_runtime_frame *end, uint64_t time_ns)
{
    for (const struct kp_runtime_frame *each = first; each < end; each++) {
        if (each->kind == HOTSPOT_METHOD)
            learn_method(vm, each, end, time_ns);
    }
    for (const struct kp_runtime_frame *each = first; each < end; each++) {
        if (each->kind == HOTSPOT_OUTLINE)
            learn_outline(vm, each, end, time_ns);
    }
}

bool kp_hotspot_add_outlined(struct kp_hotspot *vm, const struct kp_runtime_frame *compiled,
                             struct kp_spliced_frame frame, kp_spliced_frames *out)
{
    bool is_calling = frame.frame.location.flags & KP_LOCATION_RETURN;
    const struct outline *outline =
        is_calling ? kp_map_get(&vm->outlines, key_of(compiled, compiled->position)) : NULL;
    if (!outline)
        outline = kp_map_get(&vm->outlines, key_of(compiled, 0));
    for (size_t i = 0; outline && i < outline->count; i++) {
        frame.frame =
            kp_hotspot_frame(vm, outline->scopes[i].method, outline->scopes[i].bytecode_index);
        KP_VEC_PUSH(out, frame);
    }
    return outline;
}

void kp_hotspot_forget_outlines(struct kp_hotspot *vm)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&vm->outlines, entry));)
        free(entry->pointer);
    kp_map_free(&vm->outlines);
}
