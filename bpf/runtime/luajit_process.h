// What the host and the walker share about LuaJIT 2.1 with 64-bit references. luajit.h has the
// walker's side. The structures are the starts of those in lj_obj.h, with the names that they have
// there. Each object that is read must show the type that it is taken for.
#pragma once

#include <linux/types.h>

// The `gct` of an object.
enum luajit_type {
    LUAJIT_STRING = 4,
    LUAJIT_THREAD = 6,
    LUAJIT_PROTO = 7,
    LUAJIT_FUNCTION = 8,
    LUAJIT_TRACE = 9,
};

// A lua_State: the main one, or a coroutine.
struct luajit_thread {
    __u64 nextgc;
    __u8 marked, gct;
    __u64 glref, gclist, base, top, maxstack, stack, openupval, env, cframe;
};

// A GCfunc.
struct luajit_function {
    __u64 nextgc;
    __u8 marked, gct, ffid; // 0 for a function in Lua
    __u64 env, gclist, pc;
};

// A GCproto, which its bytecode follows.
struct luajit_proto {
    __u64 nextgc;
    __u8 marked, gct;
    __u32 sizebc;
    __u64 unused, gclist, k, uv;
    __u32 sizekgc, sizekn, sizept;
    __u8 sizeuv;
    __u64 chunkname;
    __u32 firstline, numline;
    __u64 lineinfo, uvinfo, varinfo;
};

// A GCstr, which its bytes follow.
struct luajit_string {
    __u64 nextgc;
    __u8 marked, gct;
    __u32 sid, hash, len;
};

// A frame has its function two slots below its base, and one below it a link to its caller. That is
// a return address in bytecode, or the distance to the caller's base with a type: see lj_frame.h.
enum luajit_link {
    LUAJIT_LINK_LUA,
    LUAJIT_LINK_C,
    LUAJIT_LINK_CONTINUATION, // as from a metamethod; the return address is two slots lower
    LUAJIT_LINK_VARARG,
    LUAJIT_LINK_TYPE = 3,
    LUAJIT_LINK_PROTECTED_C = 5,
    LUAJIT_LINK_PCALL = 6, // and 7, in a hook
    LUAJIT_LINK_FULL_TYPE = 7,
};

#define LUAJIT_POINTER_MASK ((1ULL << 47) - 1)

enum {
    LUAJIT_VMSTATE = 184, // in global_State: a trace's number, or one of the following
    LUAJIT_VMSTATE_EXIT = ~3,
    // Somewhere in these words of global_State is cur_L, and then jit_base.
    LUAJIT_CURRENT_START = 336,
    LUAJIT_CURRENT_WORDS = 16,
    LUAJIT_CFRAME_THREAD = 16,
    LUAJIT_CFRAME_FLAGS = 3,
    // How far below its C frame a trace's spills, and the registers saved at its exit, can reach.
    LUAJIT_TRACE_BYTES = 2048,
    LUAJIT_FFI_CALLBACK = 1, // as a continuation
    LUAJIT_TAIL_WORDS = 4,
    LUAJIT_HASHED_CONSTANTS = 2,
    LUAJIT_LONGEST_STRING = 1024, // that is read
};

// Each entry to the interpreter makes a native frame of one size, which LuaJIT calls a C frame.
// Traces run in it, and lower the stack pointer further.
struct luajit_process {
    __u64 interpreter; // its code
    __u64 interpreter_size;
    __u32 cframe_size; // it ends with the caller's frame pointer and the return address
    __u32 cframe_pc;
    __u32 cframe_previous;
    __u32 cframe_results; // negative if it runs no Lua
};

// The kinds of captured frame.
enum luajit_kind {
    // `code` is the innermost C frame of the lua_State `detail`.
    LUAJIT_THREAD_FOUND,
    // What follows runs in the C frame `code`.
    LUAJIT_CFRAME,
    // The next call runs a trace. If the walker got that far, it is at the address `code`, where
    // `detail` has the first bytes, and `position` says whether that is in a call.
    LUAJIT_IN_TRACE,
    // It comes right after that: `code` is the global_State, and `position` its vmstate.
    LUAJIT_GLOBAL,
    // `code` is a prototype, `detail` its identity, and `position` the index of the instruction
    // after the current one, or 0 if that is not known.
    LUAJIT_LUA_CALL,
    // Of a C function or a built-in one.
    LUAJIT_C_CALL,
    // The links led to something that is no frame.
    LUAJIT_LOST,
    // After all calls come copies: of the prototype `code`, whose identity is `detail`; and then of
    // its strings, with a `detail` of 0.
    LUAJIT_COPY,
    LUAJIT_BYTES,
};

// A freed prototype's address is soon another's. So its identity is a hash of its shape, of the end
// of its variables' names, and of the marks of its chunk's name and of its first constants.
static inline __attribute__((always_inline)) __u64 luajit_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static inline __attribute__((always_inline)) __u64
luajit_hash_proto(const struct luajit_proto *proto, const __u64 *tail)
{
    __u64 hash = luajit_mix(proto->sizept, (__u64)proto->firstline << 32 | proto->numline);
    hash = luajit_mix(luajit_mix(hash, proto->sizebc), proto->chunkname);
    return luajit_mix(luajit_mix(luajit_mix(luajit_mix(hash, tail[0]), tail[1]), tail[2]), tail[3]);
}

// Where a string has its mark: its serial number and its hash. Other constants never change there.
static inline __attribute__((always_inline)) __u64 luajit_mark_address(__u64 object)
{
    return object + __builtin_offsetof(struct luajit_string, sid);
}
