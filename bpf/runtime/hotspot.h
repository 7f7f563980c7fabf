// The walker's hooks for HotSpot. hotspot_frames.h does the work.
#pragma once

#include "../walk.h"

typedef const struct kp_walker hotspot_context;
#define HOTSPOT_IS_ARM64 stack_settings.is_arm64
#define HOTSPOT_WALK(c) ((struct hotspot_walk *)(c)->walk->runtime_state[KP_RUNTIME_HOTSPOT])
#define HOTSPOT_HEADER(c) ((c)->walk->runtime_buffer)
#define HOTSPOT_READ kp_walk_read
#define HOTSPOT_LOAD kp_walk_load
#define HOTSPOT_REPEAT(count, function, c) bpf_loop(count, function, (void *)(c), 0)
#include "hotspot_frames.h"

_Static_assert(sizeof(struct hotspot_walk) <= KP_RUNTIME_STATE_WORDS * 8, "state");
_Static_assert(HOTSPOT_HEADER_BYTES <= KP_RUNTIME_BUFFER_WORDS * 8, "buffer");

// Where struct pt_regs has x22 or r13, and rax.
#define HOTSPOT_REGISTER_BYTECODE (HOTSPOT_IS_ARM64 ? 22 : 2)
#define HOTSPOT_REGISTER_RAX 10

static __always_inline enum kp_step hotspot_step(const struct kp_walker *walker,
                                                 const struct hotspot_process *vm)
{
    struct kp_walk *walk = walker->walk;
    struct hotspot_walk *w = HOTSPOT_WALK(walker);
    if (!hotspot_has(vm, walk->pc))
        return KP_STEP_UNKNOWN;
    w->pc = walk->pc;
    w->sp = walk->sp;
    w->fp = walk->fp;
    w->is_calling = walk->is_calling;
    w->link = walk->link;
    w->bytecode_pointer = 0;
    if (walk->record.walked_count == 1) {
        w->bytecode_pointer = walk->registers[HOTSPOT_REGISTER_BYTECODE];
        if (!HOTSPOT_IS_ARM64)
            w->link = walk->registers[HOTSPOT_REGISTER_RAX];
    }
    if (!hotspot_leave(walker, vm))
        return KP_STEP_UNKNOWN;
    // Without room, the host goes on in a dump.
    struct kp_runtime_frame *frame = kp_walk_add_frame(walk, KP_RUNTIME_HOTSPOT);
    if (!frame)
        return KP_STEP_UNKNOWN;
    frame->code = w->code;
    frame->detail = w->detail;
    frame->position = w->position;
    frame->kind = w->kind;
    kp_walk_return(walk, w->pc, w->sp, w->fp);
    return KP_STEP_MOVED;
}

static __always_inline void hotspot_finish(const struct kp_walker *walker,
                                           const struct hotspot_process *vm)
{
    if (walker->walk->is_whole)
        return;
    struct kp_runtime_frame *frame = kp_walk_add_frame(walker->walk, KP_RUNTIME_HOTSPOT);
    if (!frame)
        return;
    frame->kind = HOTSPOT_COLLECTIONS;
    kp_walk_read(walker, &frame->detail, sizeof(__u32), vm->collections);
}
