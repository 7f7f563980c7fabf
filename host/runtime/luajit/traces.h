// Where in the Lua code an address of a trace is. A trace inlines its calls, and makes no frames
// for them. But each stretch of its code has a snapshot, from which the interpreter would rebuild
// those frames if a guard failed there (lj_snap.c).
#pragma once

#include "base/vec.h"
#include "runtime/luajit/protos.h"

// One frame of a Lua stack.
struct kp_lua_call {
    enum luajit_kind kind;            // LUAJIT_LUA_CALL or LUAJIT_C_CALL
    const struct kp_lua_proto *proto; // NULL if it is not known
    uint32_t position;
    uint64_t cframe; // in which it runs
};

typedef KP_VEC(struct kp_lua_call) kp_lua_calls;

// Copies of one process's traces. Zeroed, it is empty. They borrow from its kp_lua_protos.
struct kp_lua_traces {
    struct kp_map copies; // by global_State and number
    struct kp_map keys;   // of those, by a point; 0 for one that is in no trace
    size_t bytes;
};

void kp_lua_traces_free(struct kp_lua_traces *traces);

// What the walker saw of a running trace.
struct kp_lua_trace_point {
    pid_t pid;
    uint64_t global;
    int32_t vmstate;
    uint64_t address;
    const void *code; // the eight bytes there, or NULL
    bool is_calling;
    const struct kp_lua_proto *proto; // of the frame that it runs in
};

// The calls at that point, innermost first. The last takes the place of the frame that the trace
// runs in. Appends them to `calls`; false if the trace is gone.
bool kp_lua_traces_calls(struct kp_lua_traces *traces, struct kp_lua_protos *protos,
                         const struct kp_lua_trace_point *point, kp_lua_calls *calls);
