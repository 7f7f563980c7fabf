// Identifies a frame in HotSpot's code cache and finds its caller, as frame::sender does in the VM.
//
// The interpreter's frames are linked by the frame pointer. All other code lies in a CodeBlob,
// which states the size of its frame. That size does not hold in a prologue or an epilogue, so
// there the instruction decides. A return address counts only if it is in the code cache.
//
// The kernel's walker runs this, and so does the host on a stack dump. Each first defines:
//
//   hotspot_context             a type
//   HOTSPOT_IS_ARM64
//   HOTSPOT_WALK(c)             its struct hotspot_walk
//   HOTSPOT_HEADER(c)           room for HOTSPOT_HEADER_BYTES, and a word more
//   HOTSPOT_READ(c, to, size, address)   which zeroes `to` if it fails
//   HOTSPOT_LOAD(c, address, to)         for a word of the stack
//   HOTSPOT_REPEAT(count, function, c)   as bpf_loop
#pragma once

#include "hotspot_process.h"

#define HOTSPOT_INLINE static inline __attribute__((always_inline))

enum {
    HOTSPOT_FREE_SEGMENT = 0xff,
    HOTSPOT_MOST_HOPS = 256,
    HOTSPOT_SEGMENT_WINDOW = 64,
    HOTSPOT_LARGEST_FRAME = 1 << 20,
    HOTSPOT_LARGEST_STUB_FRAME = 1 << 13,
};

// Bytes below the interpreter's frame pointer: see frame_x86.hpp and frame_aarch64.hpp.
#define HOTSPOT_SENDER_SP_SLOT 8
#define HOTSPOT_METHOD_SLOT 24
#define HOTSPOT_BYTECODE_SLOT (HOTSPOT_IS_ARM64 ? 72 : 64)

// How much of its frame a function has.
enum hotspot_shape {
    HOTSPOT_FULL,
    HOTSPOT_EMPTY,
    HOTSPOT_PUSHED,  // the return address and the frame pointer alone
    HOTSPOT_UNSAVED, // all the room, but the caller's registers are yet to be stored
};

HOTSPOT_INLINE __u64 hotspot_word(hotspot_context *c, __u64 address)
{
    HOTSPOT_READ(c, &HOTSPOT_WALK(c)->word, sizeof(__u64), address);
    return HOTSPOT_WALK(c)->word;
}

HOTSPOT_INLINE __u64 hotspot_slot(hotspot_context *c, __u64 address)
{
    return HOTSPOT_LOAD(c, address, &HOTSPOT_WALK(c)->word) ? HOTSPOT_WALK(c)->word : 0;
}

// The eight bytes at an offset of the CodeBlob that was read last.
HOTSPOT_INLINE __u64 hotspot_field(hotspot_context *c, __u64 offset)
{
    const char *at = (const char *)HOTSPOT_HEADER(c) + (offset & (HOTSPOT_HEADER_BYTES - 1));
#ifdef __bpf__
    return *(const __u64 *)at; // as one load, which both architectures allow
#else
    __u64 value;
    __builtin_memcpy(&value, at, sizeof(value));
    return value;
#endif
}

HOTSPOT_INLINE __u64 hotspot_part(hotspot_context *c, const struct hotspot_process *vm,
                                  __u64 offset)
{
    __u64 value = hotspot_field(c, offset);
    return vm->at.has_offsets ? HOTSPOT_WALK(c)->code + (__u32)value : value;
}

// Tells a Method from a later one at its address, by its size, its number and its class's name.
// That Symbol starts with a reference count, which changes, and a random hash. Sets `const_method`,
// and `bytecode_size` to the size of the bytecode.
HOTSPOT_INLINE __u64 hotspot_identity(hotspot_context *c, const struct hotspot_process *vm,
                                      __u64 method)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    w->const_method = hotspot_word(c, method + vm->at.const_method);
    __u64 pool = hotspot_word(c, w->const_method + vm->at.constants);
    if (pool != w->pool) {
        w->pool = pool;
        __u64 holder = hotspot_word(c, pool + vm->at.pool_holder);
        w->class_hash = hotspot_word(c, hotspot_word(c, holder + vm->at.class_name)) >> 16;
    }
    __u64 identity = w->class_hash * 0x9e3779b97f4a7c15 *
                     (hotspot_word(c, w->const_method + vm->at.code_size) << 1 | 1);
    w->bytecode_size = (__u16)w->word;
    return identity;
}

// Moves to a caller in the code cache, if `pc` is in it.
HOTSPOT_INLINE _Bool hotspot_return(hotspot_context *c, const struct hotspot_process *vm, __u64 pc,
                                    __u64 sp)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    if (pc - vm->code_start >= vm->code_end - vm->code_start ||
        sp - w->sp - w->is_calling > HOTSPOT_LARGEST_FRAME)
        return 0;
    w->pc = pc;
    w->sp = sp;
    return 1;
}

// By a frame pointer and a return address that lie at `record`.
HOTSPOT_INLINE _Bool hotspot_leave_record(hotspot_context *c, const struct hotspot_process *vm,
                                          __u64 record)
{
    if (!hotspot_return(c, vm, hotspot_slot(c, record + 8), record + 16))
        return 0;
    HOTSPOT_WALK(c)->fp = hotspot_slot(c, record);
    return 1;
}

// From a frame of `bytes` in which nothing has been saved.
HOTSPOT_INLINE _Bool hotspot_leave_unsaved(hotspot_context *c, const struct hotspot_process *vm,
                                           __u64 bytes)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    if (HOTSPOT_IS_ARM64)
        return hotspot_return(c, vm, w->link, w->sp + bytes);
    __u64 sp = w->sp + (bytes ? bytes : 8);
    return hotspot_return(c, vm, hotspot_slot(c, sp - 8), sp);
}

// To a caller that may be native code.
HOTSPOT_INLINE _Bool hotspot_leave_by_frame_pointer(hotspot_context *c)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    if (w->fp - w->sp > HOTSPOT_LARGEST_STUB_FRAME)
        return 0;
    // x86-64's stub for the entry barrier of an nmethod pushes -1 before the frame pointer.
    w->sp = w->fp + (hotspot_slot(c, w->fp + 8) == (__u64)-1 ? 24 : 16);
    w->pc = hotspot_slot(c, w->sp - 8);
    w->fp = hotspot_slot(c, w->fp);
    return w->pc != 0;
}

HOTSPOT_INLINE void hotspot_name_interpreted(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    w->code = hotspot_slot(c, w->fp - HOTSPOT_METHOD_SLOT);
    w->detail = hotspot_identity(c, vm, w->code);
    __u64 saved = hotspot_slot(c, w->fp - HOTSPOT_BYTECODE_SLOT);
    __u64 start = w->const_method + vm->at.const_method_size;
    // A native method has no bytecode.
    if (!w->detail || (w->bytecode_size && saved - start >= w->bytecode_size))
        return;
    w->kind = HOTSPOT_INTERPRETED;
    w->position =
        (__u32)(w->bytecode_pointer - start < w->bytecode_size ? w->bytecode_pointer - start
                                                               : saved - start);
}

HOTSPOT_INLINE _Bool hotspot_leave_interpreter(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    w->kind = HOTSPOT_INTERPRETER;
    // Until a method has its frame, x86-64 has the caller's stack pointer in that register.
    _Bool is_entering = !HOTSPOT_IS_ARM64 && w->bytecode_pointer - w->sp < HOTSPOT_LARGEST_FRAME;
    if (is_entering && w->fp - w->sp <= 16) {
        w->sender_sp = w->bytecode_pointer;
    } else if (is_entering && (hotspot_return(c, vm, hotspot_slot(c, w->sp), w->bytecode_pointer) ||
                               hotspot_return(c, vm, w->link, w->bytecode_pointer))) {
        return 1;
    } else {
        if (w->fp - w->sp >= HOTSPOT_BYTECODE_SLOT)
            hotspot_name_interpreted(c, vm);
        w->sender_sp = hotspot_slot(c, w->fp - HOTSPOT_SENDER_SP_SLOT);
    }
    // The callee has extended its caller's frame by its own variables.
    if (!hotspot_return(c, vm, hotspot_slot(c, w->fp + 8), w->sender_sp))
        return 0;
    w->fp = hotspot_slot(c, w->fp);
    return 1;
}

// Each byte of a segment map is the distance to an earlier segment of its block, or 0 at the first.
// One read mostly takes in both ends of a hop. `detail` is the start of the map.
static long hotspot_hop(__u32 index __attribute__((unused)), hotspot_context *c)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    __u64 start = w->detail + ((w->segment - w->detail) & -(__u64)HOTSPOT_SEGMENT_WINDOW);
    w->word = HOTSPOT_READ(c, HOTSPOT_HEADER(c), HOTSPOT_SEGMENT_WINDOW, start)
                  ? (__u8)hotspot_field(c, w->segment - start)
                  : HOTSPOT_FREE_SEGMENT;
    w->segment -= w->word;
    if (w->word != HOTSPOT_FREE_SEGMENT && w->segment >= start &&
        !(__u8)hotspot_field(c, w->segment - start))
        w->word = 0;
    return w->word == 0 || w->word == HOTSPOT_FREE_SEGMENT;
}

// Sets `code` to the CodeBlob around the frame's address, and reads it: see CodeHeap::find_blob.
HOTSPOT_INLINE _Bool hotspot_find_blob(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    const struct hotspot_heap *heap = vm->heaps;
    if (w->pc - heap->start >= heap->end - heap->start)
        heap++;
    if (w->pc - heap->start >= heap->end - heap->start)
        heap = &vm->heaps[HOTSPOT_HEAPS - 1];
    w->code = heap->start;
    w->detail = heap->segment_map;
    w->segment = w->detail + ((w->pc - w->is_calling - w->code) >> (vm->segment_shift & 63));
    HOTSPOT_REPEAT(HOTSPOT_MOST_HOPS, hotspot_hop, c);
    if (w->word)
        return 0;
    w->code += ((w->segment - w->detail) << (vm->segment_shift & 63)) + vm->at.block_size;
    // A small blob may end where the heap's memory does.
    return HOTSPOT_READ(c, HOTSPOT_HEADER(c), vm->at.nmethod_size & (HOTSPOT_HEADER_BYTES - 1),
                        w->code) ||
           HOTSPOT_READ(c, HOTSPOT_HEADER(c), vm->at.blob_size & (HOTSPOT_HEADER_BYTES - 1),
                        w->code);
}

// Instructions are written as little-endian numbers. See MacroAssembler::verified_entry.
HOTSPOT_INLINE enum hotspot_shape hotspot_shape_x86_64(__u64 before, __u64 after)
{
    const __u32 push_rbp = 0x55, pop_rbp = 0x5d, ret = 0xc3, jump = 0xe9, jump_above = 0x870f;
    const __u32 set_rbp = 0xec8b48, store_eax = 0x248489, store_rbp = 0x246c8948;
    const __u32 sub_rsp = 0xec8148, short_form = 0x200, poll = 0x273b49, any_offset = 0xc00000;
    __u32 first = after & 0xff, three = after & 0xffffff;
    if (first == push_rbp || first == ret || (three & ~any_offset) == poll ||
        (three == store_eax && after >> 55 & 1))
        return HOTSPOT_EMPTY;
    if (first == pop_rbp || three == set_rbp)
        return HOTSPOT_PUSHED;
    if ((three & ~short_form) == sub_rsp && (before >> 56 == push_rbp || before >> 40 == set_rbp))
        return HOTSPOT_PUSHED;
    if ((__u16)after == jump_above && ((before >> 8 & 0xffffff & ~any_offset) == poll ||
                                       (before >> 32 & 0xffffff & ~any_offset) == poll))
        return HOTSPOT_EMPTY;
    if (first == jump && before >> 56 == pop_rbp)
        return HOTSPOT_EMPTY;
    return (__u32)after == store_rbp && (before >> 8 & 0xffffff) == sub_rsp ? HOTSPOT_UNSAVED
                                                                            : HOTSPOT_FULL;
}

// See MacroAssembler::build_frame and remove_frame.
HOTSPOT_INLINE enum hotspot_shape hotspot_shape_arm64(__u32 previous, __u32 next)
{
    const __u32 push = 0xa9bf7bfd, pop = 0xa8c17bfd, ret = 0xd65f03c0, poll = 0xeb2863ff;
    const __u32 sub_sp = 0xd10003ff, add_sp = 0x910003ff, immediate = 0x7ffc00;
    const __u32 bang_address = 0xd10003e9, bang = 0xf900013f, save = 0xa9007bfd, offset = 0x3f8000;
    if (previous == push || next == pop)
        return HOTSPOT_PUSHED;
    if (next == push || previous == pop || next == ret || next == poll || previous == poll ||
        next == bang || (next & ~immediate) == bang_address || (next & ~immediate) == sub_sp ||
        (previous & ~immediate) == add_sp)
        return HOTSPOT_EMPTY;
    return (next & ~offset) == save ? HOTSPOT_UNSAVED : HOTSPOT_FULL;
}

HOTSPOT_INLINE enum hotspot_shape hotspot_shape_at(hotspot_context *c)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    HOTSPOT_READ(c, &w->before, 2 * sizeof(__u64), w->pc - sizeof(__u64));
    return HOTSPOT_IS_ARM64 ? hotspot_shape_arm64(w->before >> 32, (__u32)w->after)
                            : hotspot_shape_x86_64(w->before, w->after);
}

// Names the frame of an nmethod. True if it is in code that runs before it has a frame: the check
// of the receiver's class, or the stubs through which it calls.
HOTSPOT_INLINE _Bool hotspot_name_compiled(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    w->kind = HOTSPOT_COMPILED;
    w->detail = (__u32)hotspot_field(c, vm->at.compile_id);
    // Deoptimization replaces the return address, and keeps the true one in the frame.
    if (w->pc == hotspot_part(c, vm, vm->at.deopt) ||
        w->pc == hotspot_part(c, vm, vm->at.deopt_method_handle))
        w->pc = hotspot_slot(c, w->sp + (__u32)hotspot_field(c, vm->at.original_pc));
    __u64 start = hotspot_part(c, vm, vm->at.blob_code);
    __u64 entry = hotspot_field(c, vm->at.verified_entry);
    w->position = (__u32)(w->pc - start);
    return w->pc <= (vm->at.has_offsets ? start + (__u16)entry : entry) ||
           w->pc >= w->code + (__u32)hotspot_field(c, vm->at.stubs);
}

HOTSPOT_INLINE _Bool hotspot_leave_blob(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    __s32 words = (__s32)hotspot_field(c, vm->at.blob_frame_size);
    w->frame_bytes = words > 0 ? 8 * (__u32)words : 0;
    w->shape = HOTSPOT_FULL;
    if ((__u16)hotspot_field(c, vm->at.blob_header_size) != vm->at.nmethod_size) {
        w->kind = HOTSPOT_STUB;
        w->detail = hotspot_field(c, vm->at.blob_name);
    } else if (hotspot_name_compiled(c, vm)) {
        w->shape = HOTSPOT_EMPTY;
    }
    if (!w->is_calling) {
        if (w->shape == HOTSPOT_FULL)
            w->shape = hotspot_shape_at(c);
        if (w->shape == HOTSPOT_PUSHED)
            return hotspot_leave_record(c, vm, w->sp);
        if (w->shape != HOTSPOT_FULL)
            return hotspot_leave_unsaved(c, vm, w->shape == HOTSPOT_EMPTY ? 0 : w->frame_bytes);
        // Stubs that dispatch or adapt a call never have a frame. On arm64 one that has a frame
        // has its record on top of the stack.
        if ((w->kind == HOTSPOT_STUB || !w->frame_bytes) && !(HOTSPOT_IS_ARM64 && w->fp == w->sp) &&
            hotspot_leave_unsaved(c, vm, 0))
            return 1;
    }
    // Stubs that keep a frame pointer move the stack pointer as they please.
    if (w->frame_bytes && (w->kind != HOTSPOT_STUB || w->fp - w->sp >= w->frame_bytes) &&
        hotspot_leave_record(c, vm, w->sp + w->frame_bytes - 16))
        return 1;
    if (w->kind == HOTSPOT_STUB)
        return hotspot_leave_by_frame_pointer(c);
    // So does the wrapper of a native method, a little.
    return w->fp - w->sp <= w->frame_bytes + 64ULL && hotspot_leave_record(c, vm, w->fp);
}

HOTSPOT_INLINE _Bool hotspot_has(const struct hotspot_process *vm, __u64 pc)
{
    return pc - vm->code_start < vm->code_end - vm->code_start;
}

// Describes the walk's frame, which is in the code cache. True if it has also moved to the caller.
HOTSPOT_INLINE _Bool hotspot_leave(hotspot_context *c, const struct hotspot_process *vm)
{
    struct hotspot_walk *w = HOTSPOT_WALK(c);
    w->kind = HOTSPOT_UNKNOWN;
    if (w->pc == vm->call_stub_return) {
        w->kind = HOTSPOT_CALL_STUB;
        return hotspot_leave_by_frame_pointer(c);
    }
    if (w->pc - vm->interpreter_start < vm->interpreter_end - vm->interpreter_start)
        return hotspot_leave_interpreter(c, vm);
    return hotspot_find_blob(c, vm) && hotspot_leave_blob(c, vm);
}
