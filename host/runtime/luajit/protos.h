// Copies of one process's prototypes. They outlast the originals, and the process.
#pragma once

#include "base/map.h"
#include "runtime/luajit/bytecode.h"

#include <sys/types.h>

// Zeroed, it is empty.
struct kp_lua_protos {
    struct kp_map copies; // by address and identity; NULL for one that was gone
    size_t bytes;
};

void kp_lua_protos_free(struct kp_lua_protos *protos);

// The prototype that the walker saw. NULL if it was freed before it was first asked for.
const struct kp_lua_proto *kp_lua_protos_get(struct kp_lua_protos *protos, pid_t pid,
                                             uint64_t address, uint64_t identity);

// The prototype that has an instruction at that address now, or NULL.
const struct kp_lua_proto *kp_lua_protos_around(struct kp_lua_protos *protos, pid_t pid,
                                                uint64_t instruction);
