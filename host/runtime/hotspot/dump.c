// Steps through Java's frames in a stack dump, with the kernel walker's own code. There is a dump
// when the walker met native code for which it had no rule yet, or did not know of the VM.
#include "runtime/hotspot/vm.h"

#include <errno.h>

#define MOST_REMEMBERED (1 << 18)

// DWARF's numbers of x22 or r13, and of the link register or rax.
#define REGISTER_BYTECODE (HOTSPOT_IS_ARM64 ? 22 : 13)
#define REGISTER_LINK (HOTSPOT_IS_ARM64 ? 30 : 0)

typedef struct {
    struct kp_hotspot *vm;
    const struct kp_cfi_stack *stack; // NULL if there is none, and then nothing is recalled
    struct hotspot_walk walk;
    uint64_t header[HOTSPOT_HEADER_BYTES / 8 + 1];
} hotspot_context;

// The last stacks of a VM are decoded after it has ended. They get what was read of it earlier.
static bool read_or_recall(hotspot_context *c, void *to, size_t size, uint64_t address)
{
    struct kp_map *remembered = &c->vm->remembered;
    bool is_read = kp_runtime_read(c->vm->pid, address, to, size);
    if (!is_read) {
        memset(to, 0, size);
        if (errno != ESRCH || !c->stack)
            return false;
    }
    if (remembered->count > MOST_REMEMBERED)
        kp_map_free(remembered);
    for (size_t at = 0; at < size; at += 8) {
        size_t part = KP_MIN(size - at, (size_t)8);
        uint64_t key = kp_hash_add(address + at, part);
        struct kp_map_entry *entry =
            is_read ? kp_map_put(remembered, key) : kp_map_find(remembered, key);
        if (!entry)
            return false;
        if (is_read)
            memcpy(&entry->number, (char *)to + at, part);
        else
            memcpy((char *)to + at, &entry->number, part);
    }
    return true;
}

#define HOTSPOT_IS_ARM64 (KP_ARCH_HOST == KP_ARCH_ARM64)
#define HOTSPOT_WALK(c) (&(c)->walk)
#define HOTSPOT_HEADER(c) ((c)->header)
#define HOTSPOT_READ read_or_recall
#define HOTSPOT_LOAD(c, address, to) kp_cfi_load((c)->stack, address, (uint64_t *)(to))
#define HOTSPOT_REPEAT(count, function, c)                   \
    for (__u32 i = 0; i < (count) && !function(i, c); i++) { \
    }
#include "programs/runtime/hotspot_frames.h"

uint64_t kp_hotspot_identity(struct kp_hotspot *vm, uint64_t method)
{
    return hotspot_identity(&(hotspot_context){.vm = vm}, &vm->process, method);
}

static uint64_t register_of(const struct kp_foreign_frame *frame, unsigned number)
{
    return !frame->is_calling && kp_cfi_knows(frame->registers, number)
               ? frame->registers->values[number]
               : 0;
}

static void note(kp_hotspot_frames *frames, struct kp_runtime_frame found, uint32_t index)
{
    found.native = (uint16_t)index;
    KP_VEC_PUSH(frames, found);
}

static void drop_from(kp_hotspot_frames *frames, uint32_t index)
{
    while (frames->count && frames->items[frames->count - 1].native >= index)
        frames->count--;
}

static bool is_at(const struct kp_runtime_frame *each, enum hotspot_frame_kind kind)
{
    return each->runtime == KP_RUNTIME_HOTSPOT && each->kind == kind;
}

// Takes the step that the walker's scout took from the same place, if it did. On arm64 its frame
// pointers do not lead to a stack pointer, which the interpreter's frames can do without.
static bool follow_scout(struct kp_hotspot *vm, struct kp_foreign_frame *frame)
{
    for (size_t i = 0; frame->is_calling && i + 2 < frame->captured_count; i++) {
        const struct kp_runtime_frame *place = &frame->captured[i], *found = place + 1,
                                      *caller = place + 2;
        if (place->code != frame->pc || place->detail != frame->fp ||
            !is_at(place, HOTSPOT_PLACE) || found->kind >= HOTSPOT_COLLECTIONS ||
            !is_at(caller, HOTSPOT_PLACE) ||
            (place->position != (uint32_t)frame->sp && found->kind != HOTSPOT_INTERPRETED))
            continue;
        note(&vm->scouted, *found, frame->index);
        frame->pc = caller->code;
        frame->fp = caller->detail;
        frame->sp += caller->position - (uint32_t)frame->sp;
        return true;
    }
    return false;
}

enum kp_foreign_step kp_hotspot_step(void *state, struct kp_foreign_frame *frame)
{
    struct kp_hotspot *vm = state;
    if (!hotspot_has(&vm->process, frame->pc))
        return KP_FOREIGN_NOT_MINE;
    // The unwinder may start again.
    drop_from(&vm->scouted, frame->index);
    drop_from(&vm->stepped, frame->index);
    if (follow_scout(vm, frame))
        return KP_FOREIGN_MOVED;
    hotspot_context context = {.vm = vm,
                               .stack = frame->stack,
                               .walk = {.pc = frame->pc,
                                        .sp = frame->sp,
                                        .fp = frame->fp,
                                        .is_calling = frame->is_calling,
                                        .link = register_of(frame, REGISTER_LINK),
                                        .bytecode_pointer = register_of(frame, REGISTER_BYTECODE)}};
    bool has_moved = hotspot_leave(&context, &vm->process);
    const struct hotspot_walk *walk = &context.walk;
    note(&vm->stepped,
         (struct kp_runtime_frame){.code = walk->code,
                                   .detail = walk->detail,
                                   .position = walk->position,
                                   .kind = (uint8_t)walk->kind},
         frame->index);
    frame->pc = walk->pc;
    frame->sp = walk->sp;
    frame->fp = walk->fp;
    return has_moved ? KP_FOREIGN_MOVED : KP_FOREIGN_STUCK;
}
