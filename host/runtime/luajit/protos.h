// Copies of one process's prototypes. They outlast the originals, and the process.
#pragma once

#include "base/map.h"
#include "programs/runtime/runtime.h"
#include "runtime/luajit/bytecode.h"

#include <sys/types.h>

// Zeroed, it is empty.
struct kp_lua_protos {
    struct kp_map copies; // by address and identity; NULL for one that was gone
    size_t bytes;
};

void kp_lua_protos_free(struct kp_lua_protos *protos);

// Learns the prototype whose LUAJIT_COPY is `copy`, in a stack's frames that last until `end`.
void kp_lua_protos_take(struct kp_lua_protos *protos, pid_t pid,
                        const struct kp_runtime_frame *copy, const struct kp_runtime_frame *end);

// The prototype that the walker saw. NULL if it sent no copy, and the original is gone.
const struct kp_lua_proto *kp_lua_protos_get(struct kp_lua_protos *protos, pid_t pid,
                                             uint64_t address, uint64_t identity);

// The prototype that has an instruction at that address now, or NULL.
const struct kp_lua_proto *kp_lua_protos_around(struct kp_lua_protos *protos, pid_t pid,
                                                uint64_t instruction);
