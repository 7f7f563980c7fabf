// The walker's hooks for HotSpot. hotspot_frames.h does the work.
#pragma once

#include "hotspot_copy.h"

// Where struct pt_regs has x22 or r13, and rax.
#define HOTSPOT_REGISTER_BYTECODE (HOTSPOT_IS_ARM64 ? 22 : 2)
#define HOTSPOT_REGISTER_RAX 10

static __always_inline enum kp_step hotspot_step(const struct kp_walker *walker,
                                                 const struct hotspot_process *vm)
{
    struct kp_walk *walk = walker->walk;
    struct hotspot_walk *w = HOTSPOT_WALK(walker);
    if (!hotspot_has(vm, walk->pc))
        return KP_STEP_NATIVE;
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
    if (!hotspot_add(walker, w->kind, w->code, w->detail, w->position))
        return KP_STEP_UNKNOWN;
    kp_walk_return(walk, w->pc, w->sp, w->fp);
    return KP_STEP_MOVED;
}

static __always_inline bool hotspot_add_place(const struct kp_walker *walker)
{
    const struct hotspot_walk *w = HOTSPOT_WALK(walker);
    return hotspot_add(walker, HOTSPOT_PLACE, w->pc, w->fp, w->sp);
}

// Goes on by one frame where the walker has stopped, and guesses its way through native code by
// frame pointers, which the VM keeps. The host unwinds that part itself, and takes these frames
// for those that it finds at the same places: by then the VM may be gone.
static long hotspot_scout(__u32 index, const struct kp_walker *walker)
{
    struct hotspot_walk *w = HOTSPOT_WALK(walker);
    const struct hotspot_process *vm = HOTSPOT_PROCESS(walker);
    if (hotspot_has(vm, w->pc))
        return !hotspot_leave(walker, vm) ||
               !hotspot_add(walker, w->kind, w->code, w->detail, w->position) ||
               !hotspot_add_place(walker);
    if (w->fp - w->sp > HOTSPOT_LARGEST_FRAME)
        return 1;
    w->sp = w->fp + 16;
    w->pc = hotspot_slot(walker, w->fp + 8) & stack_settings.address_mask;
    w->fp = hotspot_slot(walker, w->fp);
    return hotspot_has(vm, w->pc) && !hotspot_add_place(walker);
}

static __always_inline void hotspot_finish(const struct kp_walker *walker,
                                           const struct hotspot_process *vm)
{
    struct kp_walk *walk = walker->walk;
    if (!walk->is_whole) {
        hotspot_add(walker, HOTSPOT_COLLECTIONS, 0, (__u32)hotspot_word(walker, vm->collections),
                    0);
        *HOTSPOT_WALK(walker) =
            (struct hotspot_walk){.sp = walk->sp, .fp = walk->fp, .is_calling = true};
        bpf_loop(KP_RUNTIME_FRAMES / 2, hotspot_scout, (void *)walker, 0);
    }
    hotspot_copy_news(walker);
}
