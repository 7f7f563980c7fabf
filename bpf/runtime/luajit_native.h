// LuaJIT's native frames. No variable leads to its state, but each of its C frames names a
// lua_State, and that names its innermost C frame in turn. So the walker looks up the native stack
// for such a pair, which also takes it through a trace, whose code has neither CFI nor a frame
// pointer.
#pragma once

#include "../walk.h"
#include "luajit_process.h"

enum {
    LUAJIT_STACK_ALIGNMENT = 16,
    LUAJIT_WINDOW_BYTES = 512,
};

// What a lua_State's innermost frame is sought by, in this order. The interpreter keeps its base
// and its program counter in registers, and stores them only before some calls.
enum luajit_clue {
    LUAJIT_BY_TRACE,
    LUAJIT_BY_REGISTERS,
    LUAJIT_BY_LINK, // amid a call or a return, the program counter is the link to the caller
    LUAJIT_BY_SAVED_BASE,
    LUAJIT_BY_BASE_ALONE,
    LUAJIT_BY_STATE,
    LUAJIT_CLUES,
    LUAJIT_DONE,
};

struct luajit_state {
    __u64 word; // the last that was read
    __u64 cframe;
    __u64 next_cframe; // the one before the last that was left
    __u64 is_found;
    // The innermost native frame that is LuaJIT's.
    __u64 first_cframe;
    __u64 first_pc;
    __u64 first_fp;
    __u64 first_is_calling;
    // The Lua stack that is being followed.
    __u64 clue;
    __u64 base;
    __u64 pc;
    // What was last read, which the next frame may share.
    __u64 function;
    __u64 hashed; // the bytecode of the prototype whose identity is `hash`
    __u64 hash;
    __u64 chunkname;
    __u64 chunkname_mark;
};

// The copy that is under way: see luajit_copy.h.
struct luajit_copying {
    __u64 has_news; // a prototype is yet to be copied
    __u64 next_index;
    __u64 strings_left;
    __u64 address;
    __u64 end;
};

struct luajit_buffer {
    struct luajit_copying copying;
    struct luajit_thread thread;
    struct luajit_function function;
    union {
        struct luajit_proto proto;
        __u8 window[LUAJIT_WINDOW_BYTES]; // the prototype goes on for `window_size`
    };
    __u64 window_size;
    __u64 slots[2];
    __u64 tail[LUAJIT_TAIL_WORDS];
    __u64 current[LUAJIT_CURRENT_WORDS];
};

_Static_assert(sizeof(struct luajit_state) <= KP_RUNTIME_STATE_WORDS * 8, "the state is too large");
_Static_assert(sizeof(struct luajit_buffer) <= KP_RUNTIME_BUFFER_WORDS * 8, "so is the buffer");

#define LUAJIT_STATE(walker) \
    ((struct luajit_state *)(walker)->walk->runtime_state[KP_RUNTIME_LUAJIT])
#define LUAJIT_BUFFER(walker) ((struct luajit_buffer *)(walker)->walk->runtime_buffer)
#define LUAJIT_PROCESS(walker) \
    ((struct luajit_process *)(walker)->walk->processes[KP_RUNTIME_LUAJIT].data)
// The interpreter's BASE and PC: x19 and x21, or rdx and rbx.
#define LUAJIT_BASE_REGISTER(walker) ((walker)->walk->registers[stack_settings.is_arm64 ? 19 : 12])
#define LUAJIT_PC_REGISTER(walker) ((walker)->walk->registers[stack_settings.is_arm64 ? 21 : 5])

// 0 if it cannot be read.
static __always_inline __u64 luajit_word(const struct kp_walker *walker, __u64 address)
{
    kp_walk_read(walker, &LUAJIT_STATE(walker)->word, sizeof(__u64), address);
    return LUAJIT_STATE(walker)->word;
}

static __always_inline void luajit_add(const struct kp_walker *walker, enum luajit_kind kind,
                                       __u64 code, __u64 detail, __u32 position)
{
    struct kp_runtime_frame *frame = kp_walk_add_frame(walker->walk, KP_RUNTIME_LUAJIT);
    if (frame) {
        frame->kind = kind;
        frame->code = code;
        frame->detail = detail;
        frame->position = position;
    }
}

// Reads the lua_State that the state's `cframe` would name. Its address is left in `word`.
static __always_inline bool luajit_read_thread(const struct kp_walker *walker)
{
    const __u64 lowest = 0x10000;
    struct luajit_state *state = LUAJIT_STATE(walker);
    struct luajit_thread *thread = &LUAJIT_BUFFER(walker)->thread;
    return kp_walk_load(walker, state->cframe + LUAJIT_CFRAME_THREAD, &state->word) &&
           state->word >= lowest && !(state->word & ~(LUAJIT_POINTER_MASK - 7)) &&
           kp_walk_read(walker, thread, sizeof(*thread), state->word) &&
           thread->gct == LUAJIT_THREAD;
}

static __always_inline bool luajit_is_innermost(const struct kp_walker *walker)
{
    return (LUAJIT_BUFFER(walker)->thread.cframe & ~(__u64)LUAJIT_CFRAME_FLAGS) ==
           LUAJIT_STATE(walker)->cframe;
}

// Stops if the state's `cframe` is one, and else moves it up.
static long luajit_seek_cframe(__u32 index, const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    state->is_found = luajit_read_thread(walker) &&
                      (luajit_is_innermost(walker) || state->cframe == state->next_cframe);
    if (state->is_found || walker->walk->block_address == 1)
        return 1;
    state->cframe += LUAJIT_STACK_ALIGNMENT;
    return 0;
}

// Notes the lua_State of each innermost C frame, from the state's `cframe` up.
static long luajit_note_threads(__u32 index, const struct kp_walker *walker)
{
    struct luajit_state *state = LUAJIT_STATE(walker);
    if (luajit_read_thread(walker) && luajit_is_innermost(walker))
        luajit_add(walker, LUAJIT_THREAD_FOUND, state->cframe, state->word, 0);
    state->cframe += LUAJIT_STACK_ALIGNMENT;
    return walker->walk->block_address == 1;
}

// The base of the frame in which the buffer's thread, which is at `address`, runs a trace; else 0.
static __always_inline __u64 luajit_trace_base(const struct kp_walker *walker, __u64 address)
{
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    kp_walk_read(walker, buffer->current, sizeof(buffer->current),
                 buffer->thread.glref + LUAJIT_CURRENT_START);
    const volatile __u64 *current = buffer->current;
    __u64 base = 0;
    // Without branches, for the verifier's sake.
#pragma unroll
    for (int i = 0; i < LUAJIT_CURRENT_WORDS - 1; i++) {
        __u64 difference = current[i] ^ address;
        barrier_var(difference);
        __u64 differs = (__s64)(difference | -difference) >> 63;
        barrier_var(differs);
        base |= current[i + 1] & ~differs;
        barrier_var(base);
    }
    return base;
}

static __always_inline __s32 luajit_vmstate(const struct kp_walker *walker)
{
    return luajit_word(walker, LUAJIT_BUFFER(walker)->thread.glref + LUAJIT_VMSTATE);
}

// On x86-64 the interpreter builds and drops its C frame a register at a time. The instruction that
// is next tells how many words lie above the stack pointer, up to the caller's. 0 anywhere else.
static __always_inline __u64 luajit_partial_words(const struct kp_walker *walker)
{
    __u64 code = luajit_word(walker, walker->walk->pc);
    if ((code & 0xffffffffffff) == 0x564157415355 || (__u8)code == 0xc3) // push rbp; ret
        return 1;
    if ((code & 0xffffffffff) == 0x5641574153 || (__u16)code == 0xc35d) // push rbx; pop rbp
        return 2;
    if ((__u32)code == 0x56415741 || (code & 0xffffff) == 0xc35d5b) // push r15; pop rbx
        return 3;
    if ((code & 0xffffffffffff) == 0x28ec83485641 || (__u32)code == 0x5d5b5f41) // push r14; pop r15
        return 4;
    return (__u32)code == 0x28ec8348 || (__u32)code == 0x5f415e41 ? 5 : 0; // sub rsp; pop r14
}

// Leaves a frame that ends at the state's `cframe`.
static __always_inline enum kp_step luajit_return(const struct kp_walker *walker, bool restores_fp)
{
    struct kp_walk *walk = walker->walk;
    struct luajit_state *state = LUAJIT_STATE(walker);
    state->base = walk->fp;
    if (!kp_walk_load(walker, state->cframe - 8, &state->pc) ||
        (restores_fp && !kp_walk_load(walker, state->cframe - 16, &state->base)))
        return KP_STEP_UNKNOWN;
    kp_walk_return(walk, state->pc, state->cframe, state->base);
    return KP_STEP_MOVED;
}

static __always_inline bool luajit_interprets(const struct kp_walker *walker, __u64 address)
{
    return address - LUAJIT_PROCESS(walker)->interpreter < LUAJIT_PROCESS(walker)->interpreter_size;
}

// Sets the state's `cframe` to that in which the walker's frame runs, and reads its lua_State.
static __always_inline bool luajit_find_cframe(const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    struct luajit_state *state = LUAJIT_STATE(walker);
    state->cframe = (walk->sp + LUAJIT_STACK_ALIGNMENT - 1) & -(__u64)LUAJIT_STACK_ALIGNMENT;
    if (walk->mapping.file && luajit_read_thread(walker))
        return true;
    bpf_loop(LUAJIT_TRACE_BYTES / LUAJIT_STACK_ALIGNMENT, luajit_seek_cframe, (void *)walker, 0);
    if (!state->is_found)
        return false;
    // Further up, it is this frame's only if a trace is running or being left.
    if (walk->mapping.file &&
        (walk->is_calling || state->cframe - walk->sp <= LUAJIT_STACK_ALIGNMENT))
        return true;
    return (luajit_trace_base(walker, state->word) ||
            (walk->mapping.file && luajit_vmstate(walker) == LUAJIT_VMSTATE_EXIT)) &&
           luajit_read_thread(walker);
}

static __always_inline enum kp_step luajit_step(const struct kp_walker *walker,
                                                const struct luajit_process *process)
{
    struct kp_walk *walk = walker->walk;
    struct luajit_state *state = LUAJIT_STATE(walker);
    if (walk->mapping.file && !luajit_interprets(walker, kp_walk_address(walk)))
        return KP_STEP_NATIVE;
    if (!stack_settings.is_arm64 && walk->mapping.file && !walk->is_calling) {
        __u64 words = luajit_partial_words(walker);
        state->cframe = walk->sp + 8 * words;
        if (words)
            return luajit_return(walker, words > 1);
    }
    if (!luajit_find_cframe(walker))
        return KP_STEP_UNKNOWN;

    if (luajit_is_innermost(walker))
        luajit_add(walker, LUAJIT_THREAD_FOUND, state->cframe, state->word, 0);
    if (!state->first_cframe) {
        state->first_cframe = state->cframe;
        state->first_pc = kp_walk_address(walk);
        state->first_fp = walk->fp;
        state->first_is_calling = walk->is_calling;
    }
    if (kp_walk_load(walker, state->cframe + process->cframe_previous, &state->word) && state->word)
        state->next_cframe = state->word & ~(__u64)LUAJIT_CFRAME_FLAGS;
    state->cframe += process->cframe_size;
    return luajit_return(walker, true);
}
