// Lua's frames. Once the native walk is over, the stack of each lua_State that it found is followed
// as lj_debug_frame does. host/runtime/luajit names the functions.
#pragma once

#include "luajit_copy.h"

enum {
    // How much is searched of a stack that the walker could not finish.
    LUAJIT_SEARCHED_BYTES = 65536,
    LUAJIT_ANNOUNCED_BYTES = 256, // of a trace's code at a time
};

static __always_inline bool luajit_read_function(const struct kp_walker *walker, __u64 address)
{
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (!kp_walk_read(walker, &buffer->function, sizeof(buffer->function), address))
        return false;
    // The bottom of the stack, and a frame that stands for none, have the thread for a function.
    if (buffer->function.gct != LUAJIT_FUNCTION)
        return buffer->function.gct == LUAJIT_THREAD;
    if (buffer->function.ffid)
        return true;
    // A read costs more than its bytes do, and this one takes in all of a small prototype.
    __u64 proto = buffer->function.pc - sizeof(buffer->proto);
    buffer->window_size = sizeof(buffer->window);
    if (!kp_walk_read(walker, buffer->window, sizeof(buffer->window), proto)) {
        buffer->window_size = 0;
        kp_walk_read(walker, &buffer->proto, sizeof(buffer->proto), proto);
    }
    return buffer->proto.gct == LUAJIT_PROTO;
}

// Fills the first words of the buffer's `tail` from an address in its prototype.
static __always_inline void luajit_read_part(const struct kp_walker *walker, __u64 address,
                                             __u32 words)
{
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    __u64 offset = address - (buffer->function.pc - sizeof(buffer->proto));
    if (offset >= buffer->window_size || offset + 8 * words > buffer->window_size) {
        kp_walk_read(walker, buffer->tail, 8 * words, address);
        return;
    }
    // Both architectures allow loads that are not aligned.
    const __u64 *from = (const void *)&buffer->window[kp_below(offset, LUAJIT_WINDOW_BYTES)];
#pragma unroll
    for (__u32 i = 0; i < words; i++)
        buffer->tail[i] = from[i];
}

// Reads the frame at the state's `base`, its function, and any prototype.
static __always_inline bool luajit_read_frame(const struct kp_walker *walker)
{
    const __u64 spare_bytes = 64; // a stack has some slots past its `maxstack`
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (state->base < buffer->thread.stack + sizeof(buffer->slots) ||
        state->base > buffer->thread.maxstack + spare_bytes ||
        !kp_walk_load(walker, state->base - 8, &buffer->slots[1]) ||
        !kp_walk_load(walker, state->base - 16, &buffer->slots[0]))
        return false;
    buffer->slots[0] &= LUAJIT_POINTER_MASK;
    if (buffer->slots[0] != state->function)
        state->function = luajit_read_function(walker, buffer->slots[0]) ? buffer->slots[0] : 0;
    return state->function;
}

// As a LUAJIT_LUA_CALL has it, of the frame that has been read and the state's `pc`.
static __always_inline __u64 luajit_position(const struct kp_walker *walker)
{
    const struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    __u64 position = (LUAJIT_STATE(walker)->pc - buffer->function.pc) / sizeof(__u32);
    // Before its first instruction is fetched, a function counts as being at that.
    if (position == 0)
        return 1;
    return position <= (buffer->function.ffid ? 1 : buffer->proto.sizebc) ? position : 0;
}

// Sets the state's `hash` to the identity of the prototype that is in the buffer.
static __always_inline void luajit_identify(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    const struct luajit_proto *proto = &buffer->proto;
    luajit_read_part(walker,
                     buffer->function.pc - sizeof(*proto) + proto->sizept - sizeof(buffer->tail),
                     LUAJIT_TAIL_WORDS);
    if (state->chunkname != proto->chunkname) {
        state->chunkname = proto->chunkname;
        state->chunkname_mark = luajit_word(walker, luajit_mark_address(proto->chunkname));
    }
    state->hash = luajit_mix(luajit_hash_proto(proto, buffer->tail), state->chunkname_mark);
    if (proto->sizekgc)
        luajit_read_part(walker, proto->k - 8 * LUAJIT_HASHED_CONSTANTS, LUAJIT_HASHED_CONSTANTS);
#pragma unroll
    for (__u32 i = 1; i <= LUAJIT_HASHED_CONSTANTS; i++) {
        if (i <= proto->sizekgc) {
            luajit_word(walker, luajit_mark_address(buffer->tail[LUAJIT_HASHED_CONSTANTS - i]));
            state->hash = luajit_mix(state->hash, state->word);
        }
    }
    state->hashed = buffer->function.pc;
    if (!luajit_is_seen(walker, state->hash ^ (buffer->function.pc - sizeof(*proto))))
        buffer->copying.has_news = true;
}

static __always_inline void luajit_add_call(const struct kp_walker *walker)
{
    const struct luajit_state *state = LUAJIT_STATE(walker);
    const struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (buffer->function.ffid) {
        luajit_add(walker, LUAJIT_C_CALL, 0, 0, 0);
        return;
    }
    if (state->hashed != buffer->function.pc)
        luajit_identify(walker);
    luajit_add(walker, LUAJIT_LUA_CALL, buffer->function.pc - sizeof(buffer->proto), state->hash,
               luajit_position(walker));
}

// Begins the calls of the state's `cframe`, or of the next one up if that runs no Lua.
static __always_inline void luajit_enter_cframe(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    const struct luajit_process *process = LUAJIT_PROCESS(walker);
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if ((__s32)luajit_word(walker, state->cframe + process->cframe_results) < 0)
            state->cframe = luajit_word(walker, state->cframe + process->cframe_previous) &
                            ~(__u64)LUAJIT_CFRAME_FLAGS;
    }
    if (state->cframe)
        luajit_add(walker, LUAJIT_CFRAME, state->cframe, 0, 0);
    else
        state->clue = LUAJIT_DONE;
}

// Moves the state from a frame to its caller, by the link that is in the buffer.
static __always_inline void luajit_follow_link(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    __u64 link = LUAJIT_BUFFER(walker)->slots[1];
    if ((link & LUAJIT_LINK_TYPE) == LUAJIT_LINK_LUA) {
        // Operand A of the call is the slot of the function.
        state->pc = link;
        __u64 slot = (__u8)(luajit_word(walker, link - sizeof(__u32)) >> 8);
        state->base -= 8 * (slot + 2);
        return;
    }
    bool is_from_c = (link & LUAJIT_LINK_TYPE) == LUAJIT_LINK_C;
    if ((link & LUAJIT_LINK_FULL_TYPE) == LUAJIT_LINK_CONTINUATION) {
        state->pc = luajit_word(walker, state->base - 24);
        is_from_c = luajit_word(walker, state->base - 32) == LUAJIT_FFI_CALLBACK;
    }
    state->base -= LUAJIT_BUFFER(walker)->slots[1] & ~(__u64)LUAJIT_LINK_FULL_TYPE;
    if (is_from_c) {
        state->cframe =
            luajit_word(walker, state->cframe + LUAJIT_PROCESS(walker)->cframe_previous) &
            ~(__u64)LUAJIT_CFRAME_FLAGS;
        luajit_enter_cframe(walker);
        state->pc = luajit_word(walker, state->cframe + LUAJIT_PROCESS(walker)->cframe_pc);
    }
}

// Adds the frame at the state's `base`, and moves on to its caller.
static long luajit_take_frame(__u32 index, const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (state->clue == LUAJIT_DONE || state->base == buffer->thread.stack + sizeof(buffer->slots))
        return 1;
    if (!luajit_read_frame(walker)) {
        luajit_add(walker, LUAJIT_LOST, 0, 0, 0);
        return 1;
    }
    // A function with varargs has a second frame.
    if (buffer->function.gct == LUAJIT_FUNCTION &&
        (buffer->slots[1] & LUAJIT_LINK_FULL_TYPE) != LUAJIT_LINK_VARARG)
        luajit_add_call(walker);
    luajit_follow_link(walker);
    return walker->walk->record.runtime_count >= KP_RUNTIME_FRAMES;
}

static __always_inline void luajit_add_trace(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    const struct kp_walk *walk = walker->walk;
    __u64 address = state->cframe == state->first_cframe ? state->first_pc : 0;
    // A few routines that traces call lie amid the interpreter, and make no frame.
    if (luajit_interprets(walker, address))
        address = (stack_settings.is_arm64
                       ? walk->registers[KP_REGISTER_LINK]
                       : luajit_word(walker, walk->registers[KP_REGISTER_SP(false)])) -
                  1;
    luajit_announce(walker, address / LUAJIT_ANNOUNCED_BYTES);
    luajit_add(walker, LUAJIT_IN_TRACE, address, luajit_word(walker, address),
               state->first_is_calling);
    luajit_add(walker, LUAJIT_GLOBAL, LUAJIT_BUFFER(walker)->thread.glref, 0,
               luajit_vmstate(walker));
}

// Sets the state's `base` and `pc` by its clue. False if that does not apply.
static __always_inline bool luajit_apply_clue(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    state->base = LUAJIT_BASE_REGISTER(walker);
    state->pc = LUAJIT_PC_REGISTER(walker);
    switch (state->clue) {
    case LUAJIT_BY_TRACE:
        state->base =
            luajit_trace_base(walker, luajit_word(walker, state->cframe + LUAJIT_CFRAME_THREAD));
        // The interpreter has it while it enters a trace, and once it has left one.
        if (state->first_is_calling || !luajit_interprets(walker, state->first_pc))
            state->pc = 0;
        return true;
    case LUAJIT_BY_REGISTERS:
        // On arm64 a callee may have left them alone.
        return stack_settings.is_arm64 || !state->first_is_calling;
    case LUAJIT_BY_LINK:
        buffer->slots[1] = state->pc;
        if (state->first_is_calling || (state->pc & LUAJIT_LINK_TYPE) == LUAJIT_LINK_C ||
            (state->pc & LUAJIT_LINK_TYPE && luajit_word(walker, state->base - 8) != state->pc))
            return false;
        if (state->pc & LUAJIT_LINK_TYPE) {
            state->base -= state->pc & ~(__u64)LUAJIT_LINK_FULL_TYPE;
            state->pc = luajit_word(walker, LUAJIT_BASE_REGISTER(walker) - 24);
        } else {
            __u64 slot = (__u8)(luajit_word(walker, state->pc - sizeof(__u32)) >> 8);
            state->base -= 8 * (slot + 2);
        }
        return true;
    case LUAJIT_BY_SAVED_BASE:
        // On x86-64 it is in rbp during calls that need no state.
        state->base = state->first_fp;
        return true;
    case LUAJIT_BY_BASE_ALONE:
        return !state->first_is_calling;
    default:
        state->base = buffer->thread.base;
        state->pc = luajit_word(walker, state->cframe + LUAJIT_PROCESS(walker)->cframe_pc);
        return true;
    }
}

// Whether the link in the buffer could be one. A call stores it only once it has moved the base.
static __always_inline bool luajit_is_linked(const struct kp_walker *walker)
{
    enum {
        FIRST_CALL = 65,
        CALLS = 6
    }; // the opcodes from CALLM to ITERN
    const struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (buffer->slots[1] & LUAJIT_LINK_TYPE)
        return buffer->slots[1] < LUAJIT_STATE(walker)->base - buffer->thread.stack;
    return (__u8)(luajit_word(walker, buffer->slots[1] - sizeof(__u32)) - FIRST_CALL) < CALLS;
}

// Stops if the state's clue leads to a frame, and else turns to the next.
static long luajit_try_clue(__u32 index, const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    const struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (luajit_apply_clue(walker) && luajit_read_frame(walker)) {
        bool needs_pc =
            state->clue == LUAJIT_BY_REGISTERS ||
            (state->clue == LUAJIT_BY_LINK && !(LUAJIT_PC_REGISTER(walker) & LUAJIT_LINK_TYPE));
        if (buffer->function.gct == LUAJIT_FUNCTION
                ? (!needs_pc || luajit_position(walker)) && luajit_is_linked(walker)
                : state->clue == LUAJIT_BY_STATE)
            return 1;
    }
    // The registers are those of the innermost C frame only.
    state->clue = state->cframe == state->first_cframe || state->clue == LUAJIT_BY_STATE
                      ? state->clue + 1
                      : LUAJIT_BY_STATE;
    return state->clue > LUAJIT_BY_STATE;
}

// A function that is about to return has put a result in its own slot, but its link still holds.
static __always_inline void luajit_skip_returning(const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    if (state->cframe == state->first_cframe && !state->first_is_calling)
        state->base = LUAJIT_BASE_REGISTER(walker);
    if (state->base > buffer->thread.stack && state->base <= buffer->thread.maxstack &&
        kp_walk_load(walker, state->base - 8, &buffer->slots[1]) && luajit_is_linked(walker))
        luajit_follow_link(walker);
}

// Follows the stack of the next lua_State that was found.
static long luajit_take_thread(__u32 index, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    const struct kp_runtime_frame *found =
        &walk->runtime_frames[kp_below(index, KP_RUNTIME_FRAMES)];
    if (found->runtime != KP_RUNTIME_LUAJIT ||
        !kp_walk_read(walker, &buffer->thread, sizeof(buffer->thread), found->detail))
        return 0;
    state->cframe = found->code;
    state->clue = LUAJIT_BY_TRACE;
    luajit_enter_cframe(walker);
    if (state->clue == LUAJIT_DONE)
        return 0;
    bpf_loop(LUAJIT_CLUES, luajit_try_clue, (void *)walker, 0);
    if (state->clue == LUAJIT_BY_TRACE)
        luajit_add_trace(walker);
    else if (state->clue == LUAJIT_CLUES)
        luajit_skip_returning(walker);
    bpf_loop(KP_RUNTIME_FRAMES, luajit_take_frame, (void *)walker, 0);
    return 0;
}

static __always_inline void luajit_finish(const struct kp_walker *walker,
                                          const struct luajit_process *process)
{
    struct kp_walk *walk = walker->walk;
    if (!walk->is_whole) {
        LUAJIT_STATE(walker)->cframe = walk->sp & -(__u64)LUAJIT_STACK_ALIGNMENT;
        // Above a thread's own stack may lie another's.
        __u64 bytes = walk->thread_pointer - walk->sp;
        bytes = bytes < LUAJIT_SEARCHED_BYTES ? bytes : LUAJIT_SEARCHED_BYTES;
        bpf_loop(bytes / LUAJIT_STACK_ALIGNMENT, luajit_note_threads, (void *)walker, 0);
    }
    LUAJIT_BUFFER(walker)->copying = (struct luajit_copying){0};
    bpf_loop(walk->record.runtime_count, luajit_take_thread, (void *)walker, 0);
    if (LUAJIT_BUFFER(walker)->copying.has_news)
        bpf_loop(4 * KP_RUNTIME_FRAMES, luajit_copy, (void *)walker, 0);
}
