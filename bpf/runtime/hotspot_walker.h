// hotspot_frames.h, as the kernel's walker runs it.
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

#define HOTSPOT_PROCESS(walker) \
    ((const struct hotspot_process *)(walker)->walk->processes[KP_RUNTIME_HOTSPOT].data)

// False if there is no more room.
static __always_inline bool hotspot_add(const struct kp_walker *walker, __u32 kind, __u64 code,
                                        __u64 detail, __u32 position)
{
    struct kp_runtime_frame *frame = kp_walk_add_frame(walker->walk, KP_RUNTIME_HOTSPOT);
    if (!frame)
        return false;
    frame->kind = kind;
    frame->code = code;
    frame->detail = detail;
    frame->position = position;
    return true;
}
