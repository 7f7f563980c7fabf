// What the copy of a function's prototype says of an instruction. The copy may hold any bytes.
#pragma once

#include "programs/runtime/luajit_process.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kp_lua_proto {
    uint64_t address;
    uint64_t identity;
    struct luajit_proto head;
    uint8_t *bytes;   // all `sizept` of them, from the head on, and a zero
    char **constants; // `sizekgc` of them: the strings that may name a callee, and else NULL
    char *file;
};

// Whether the bytecode and the constants lie within the prototype, which the rest here relies on.
bool kp_lua_proto_is_sound(const struct luajit_proto *head, uint64_t address);

// The constant by which the instruction at `index` looks up a global or a field; else -1.
int kp_lua_key_constant(const struct kp_lua_proto *proto, uint32_t index);

// A position is the index of the instruction after the one that is meant.

// 0 if it is not known.
uint32_t kp_lua_line(const struct kp_lua_proto *proto, uint32_t position);

// The name of what that instruction calls, as lj_debug_funcname finds it; NULL if it has none.
const char *kp_lua_callee_name(const struct kp_lua_proto *proto, uint32_t position);

// Whether any instruction from the index `start` to before `end` is a call.
bool kp_lua_has_call(const struct kp_lua_proto *proto, uint32_t start, uint32_t end);
