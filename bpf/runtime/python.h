// CPython's frames. They are a list that hangs from the thread's PyThreadState, so they are read
// once the native walk is over, and host/runtime/python puts them in their places.
//
// The host names a code object later, when it may have been freed or its process have ended. So the
// first stack to have a code object also carries a copy of it, of its strings and of its line
// table.
#pragma once

#include "../walk.h"
#include "python_process.h"

enum {
    PYTHON_MOST_THREADS = 8192,
    PYTHON_THREAD_SLOTS = 1024,
    PYTHON_CODE_SLOTS = 16384,
    PYTHON_MOST_COPIED = 8192, // of one object
    // Frames with this owner or a higher one stand for an entry to the dispatch loop.
    PYTHON_OWNED_BY_LOOP = 3,
    PYTHON_GIL_BYTES = 224,
    // A pthread_t is the thread pointer on x86-64, and lies less than this below it on arm64.
    PYTHON_PTHREAD_BYTES = 4096,
};

// Both are caches, in which an entry pushes out any other with its slot.
struct python_memory {
    __u64 threads[PYTHON_THREAD_SLOTS]; // a PyThreadState, by tid
    __u32 copied[PYTHON_CODE_SLOTS];    // a hash of a process and a code object
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct python_memory));
} python_memory SEC(".maps");

struct python_state {
    __u64 word; // the last that was read
    __u64 interpreter;
    __u64 thread;
    __u64 frame;
    __u64 cframe;
    __u64 boundary; // in 3.11, the first frame that is not that cframe's
    __u64 file;     // the last file's string,
    __u64 file_hash;
    __u64 identity;
    __u64 has_news; // a code object is yet to be copied
    // The copy that is under way.
    __u64 next_index;
    __u64 key;
    __u64 part;
    __u64 address;
    __u64 end;
};

struct python_buffer {
    __u64 string[8]; // from its length on
    __u64 code[32];
    __u64 tail[PYTHON_TAIL_BYTES / 8];
};

_Static_assert(sizeof(struct python_state) <= KP_RUNTIME_STATE_WORDS * 8, "the state is too large");
_Static_assert(sizeof(struct python_buffer) <= KP_RUNTIME_BUFFER_WORDS * 8, "so is the buffer");

#define PYTHON_STATE(walker) \
    ((struct python_state *)(walker)->walk->runtime_state[KP_RUNTIME_PYTHON])
#define PYTHON_BUFFER(walker) ((struct python_buffer *)(walker)->walk->runtime_buffer)
#define PYTHON_LAYOUT(walker) \
    (&((struct python_process *)(walker)->walk->processes[KP_RUNTIME_PYTHON].data)->layout)
// A field of the copy of a string or of a code object, in the low bits.
#define PYTHON_FIELD(words, offset) \
    ((words)[kp_below((offset) / 8, sizeof(words) / 8)] >> (offset) % 8 * 8)

// 0 if it cannot be read.
static __always_inline __u64 python_word(const struct kp_walker *walker, __u64 address)
{
    kp_walk_read(walker, &PYTHON_STATE(walker)->word, sizeof(__u64), address);
    return PYTHON_STATE(walker)->word;
}

// A field of a frame, in the low bits. Frames mostly lie side by side, so a block has several.
static __always_inline __u64 python_frame_field(const struct kp_walker *walker, __u64 address)
{
    __u64 *word = &PYTHON_STATE(walker)->word;
    *word = 0;
    kp_walk_load(walker, address & ~7ULL, word);
    return *word >> address % 8 * 8;
}

static __always_inline struct python_memory *python_recall(void)
{
    return bpf_map_lookup_elem(&python_memory, &(__u32){0});
}

// Turns to the innermost frame of the state's `thread`, if that is this thread and runs any code.
static __always_inline bool python_enter_thread(const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    __u64 id = python_word(walker, state->thread + layout->thread_id);
    if (!id || walker->walk->thread_pointer - id >= PYTHON_PTHREAD_BYTES)
        return false;
    state->frame = state->cframe = python_word(walker, state->thread + layout->thread_frame);
    if (layout->cframe_previous)
        state->frame = python_word(walker, state->cframe + layout->cframe_frame);
    return state->frame;
}

// Tries the next thread of any interpreter.
static long python_seek_thread(__u32 index, const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    if (state->thread) {
        state->thread = python_word(walker, state->thread + layout->thread_next);
    } else if (state->interpreter) {
        state->thread = python_word(walker, state->interpreter + layout->interpreter_threads);
        state->interpreter = python_word(walker, state->interpreter + layout->interpreter_next);
    } else {
        return 1;
    }
    return state->thread && python_enter_thread(walker);
}

static __always_inline void python_add(const struct kp_walker *walker, enum python_kind kind,
                                       __u64 code)
{
    struct kp_runtime_frame *frame = kp_walk_add_frame(walker->walk, KP_RUNTIME_PYTHON);
    if (frame) {
        frame->kind = kind;
        frame->code = code;
    }
}

// In 3.11, notes where the frames of the state's `cframe` end. False for the root, which has none.
static __always_inline bool python_find_boundary(const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    __u64 outer = python_word(walker, state->cframe + layout->cframe_previous);
    state->boundary = outer ? python_word(walker, outer + layout->cframe_frame) : 0;
    return outer;
}

// 0 if it cannot be read.
static __always_inline __u64 python_hash_text(const struct kp_walker *walker, __u64 string)
{
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    struct python_buffer *buffer = PYTHON_BUFFER(walker);
    // Each read costs more than all else here, and one takes in a short string with its length.
    if (kp_walk_read(walker, buffer->string, sizeof(buffer->string), string + layout->length) &&
        buffer->string[0] < PYTHON_TAIL_BYTES) {
#pragma unroll
        for (__u64 i = 0; i < PYTHON_TAIL_BYTES / 8; i++) {
            __u64 word =
                PYTHON_FIELD(buffer->string, layout->string_ascii_data - layout->length + 8 * i);
            // Without branches, for the verifier's sake.
            __u64 left = buffer->string[0] - 8 * i, has_any = ~((__s64)left >> 63),
                  has_all = ~((__s64)(left - 8) >> 63);
            barrier_var(has_any);
            barrier_var(has_all);
            buffer->tail[i] = word & has_any & (has_all | ((1ULL << left % 8 * 8) - 1));
        }
        return python_hash_string(buffer->string[0], buffer->tail);
    }
    __u64 size = PYTHON_STATE(walker)->word =
        buffer->string[0] ?: python_word(walker, string + layout->length);
    __u64 end = string + layout->string_ascii_data + size;
    __builtin_memset(buffer->tail, 0, PYTHON_TAIL_BYTES);
    if (size > PYTHON_TAIL_BYTES)
        size = PYTHON_TAIL_BYTES;
    barrier_var(size);
    if (size > PYTHON_TAIL_BYTES || !kp_walk_read(walker, buffer->tail, size, end - size))
        return 0;
    return python_hash_string(PYTHON_STATE(walker)->word, buffer->tail);
}

// Of the code object that is in the buffer.
static __always_inline __u64 python_identify(const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    struct python_buffer *buffer = PYTHON_BUFFER(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    __u64 file = PYTHON_FIELD(buffer->code, layout->code_file);
    state->identity = python_hash_code(PYTHON_FIELD(buffer->code, layout->code_name), file,
                                       PYTHON_FIELD(buffer->code, layout->code_lines),
                                       PYTHON_FIELD(buffer->code, layout->code_first_line));
    if (file != state->file) {
        state->file = file;
        state->file_hash = python_hash_text(walker, file);
    }
    __u64 name_hash = python_hash_text(walker, PYTHON_FIELD(buffer->code, layout->code_name));
    if (!name_hash || !state->file_hash)
        return state->identity | PYTHON_IDENTITY_SHALLOW;
    return python_mix(python_mix(state->identity, name_hash), state->file_hash) &
           ~PYTHON_IDENTITY_SHALLOW;
}

// The low bits choose a slot of `copied`, and the high ones are what it holds.
static __always_inline __u64 python_key(const struct kp_walk *walk,
                                        const struct kp_runtime_frame *call)
{
    return python_mix(python_mix(call->detail ^ walk->record.start_stack, call->code),
                      walk->record.head.pid);
}

static __always_inline bool python_is_copied(__u64 key)
{
    const struct python_memory *memory = python_recall();
    return !memory || memory->copied[kp_below(key, PYTHON_CODE_SLOTS)] == key >> 32;
}

// Adds the state's `frame`, and moves on to its caller.
static long python_take_frame(__u32 index, const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    struct python_buffer *buffer = PYTHON_BUFFER(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    if (layout->minor == 11 && state->frame == state->boundary) {
        python_add(walker, PYTHON_ENTRY, state->cframe);
        state->cframe = python_word(walker, state->cframe + layout->cframe_previous);
        return !python_find_boundary(walker);
    }
    __u64 address = state->frame;
    if (!address || !kp_walk_load(walker, address + layout->frame_previous, &state->frame))
        return 1;
    if (layout->frame_owner &&
        (__u8)python_frame_field(walker, address + layout->frame_owner) >= PYTHON_OWNED_BY_LOOP) {
        python_add(walker, PYTHON_ENTRY, address);
        return 0;
    }

    struct kp_runtime_frame *call = kp_walk_add_frame(walker->walk, KP_RUNTIME_PYTHON);
    if (!call)
        return 1;
    // From 3.14 the low bits of the pointer are flags.
    call->code = python_frame_field(walker, address + layout->frame_code) & ~7ULL;
    call->position = python_frame_field(walker, address + layout->frame_position) -
                     (layout->code_instructions ? call->code : 0);
    kp_walk_read(walker, buffer->code, PYTHON_CODE_BYTES, call->code);
    call->detail = python_identify(walker);
    if (!python_is_copied(python_key(walker->walk, call)))
        state->has_news = true;
    return 0;
}

// What is copied of a code object, in this order.
enum python_part {
    PYTHON_PART_NONE,
    PYTHON_PART_CODE,
    PYTHON_PART_NAME,
    PYTHON_PART_FILE,
    PYTHON_PART_LINES,
};

static __always_inline void python_begin_copy(const struct kp_walker *walker, __u64 address,
                                              __u64 size)
{
    struct python_state *state = PYTHON_STATE(walker);
    state->address = address;
    state->end = address + (size < PYTHON_MOST_COPIED ? size : PYTHON_MOST_COPIED);
    python_add(walker, PYTHON_COPY, address);
}

// Begins to copy a string or the line table of the code object that is in the buffer.
static __always_inline void python_begin_part(const struct kp_walker *walker)
{
    struct python_state *state = PYTHON_STATE(walker);
    const struct python_layout *layout = PYTHON_LAYOUT(walker);
    __u64 offset = state->part == PYTHON_PART_NAME   ? layout->code_name
                   : state->part == PYTHON_PART_FILE ? layout->code_file
                                                     : layout->code_lines;
    __u64 object = PYTHON_FIELD(PYTHON_BUFFER(walker)->code, offset);
    bool is_narrow =
        state->part == PYTHON_PART_LINES ||
        python_word(walker, object + layout->string_state) >> (layout->string_kind_bit & 31) & 1;
    __u64 length = python_word(walker, object + layout->length);
    python_begin_copy(walker, object,
                      PYTHON_STRING_HEADER_BYTES + (is_narrow ? length : 4 * length));
}

// Copies one more chunk, or turns to the next part, or to the next call with a new code object.
static long python_copy(__u32 index, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    struct python_state *state = PYTHON_STATE(walker);
    if (state->address < state->end)
        return !kp_walk_copy_chunk(walker, KP_RUNTIME_PYTHON, PYTHON_BYTES, &state->address,
                                   &state->end);
    if (state->part == PYTHON_PART_LINES) {
        struct python_memory *memory = python_recall();
        if (memory)
            memory->copied[kp_below(state->key, PYTHON_CODE_SLOTS)] = state->key >> 32;
        state->part = PYTHON_PART_NONE;
        return 0;
    }
    if (state->part != PYTHON_PART_NONE) {
        state->part++;
        python_begin_part(walker);
        return 0;
    }

    if (state->next_index >= walk->record.runtime_count)
        return 1;
    const struct kp_runtime_frame *call =
        &walk->runtime_frames[kp_below(state->next_index++, KP_RUNTIME_FRAMES)];
    if (call->runtime != KP_RUNTIME_PYTHON || call->kind != PYTHON_CALL)
        return call->runtime == KP_RUNTIME_PYTHON && call->kind == PYTHON_COPY;
    state->key = python_key(walk, call);
    if (!python_is_copied(state->key)) {
        state->part = PYTHON_PART_CODE;
        kp_walk_read(walker, PYTHON_BUFFER(walker)->code, PYTHON_CODE_BYTES, call->code);
        python_begin_copy(walker, call->code, PYTHON_CODE_BYTES);
    }
    return 0;
}

// Whether the thread is in futex(2), waiting on a word of its interpreter's GIL.
static __always_inline bool python_awaits_gil(const struct kp_walker *walker,
                                              const struct python_process *process)
{
    enum {
        WAIT = 0,
        WAIT_BITSET = 9,
        COMMAND_MASK = 0x7f
    };
    const __u64 *registers = walker->walk->registers;
    bool is_arm64 = stack_settings.is_arm64;
    // These are x8, x1 and x0; or orig_rax, rsi and rdi.
    bool is_futex = is_arm64 ? registers[8] == 98 : registers[15] == 202;
    __u64 command = registers[is_arm64 ? 1 : 13] & COMMAND_MASK;
    if (!is_futex || (command != WAIT && command != WAIT_BITSET))
        return false;
    __u64 gil = process->runtime + process->layout.runtime_gil;
    if (process->layout.interpreter_gil) {
        gil =
            python_word(walker, PYTHON_STATE(walker)->thread + process->layout.thread_interpreter);
        gil = python_word(walker, gil + process->layout.interpreter_gil);
    }
    return registers[is_arm64 ? 0 : 14] - gil < PYTHON_GIL_BYTES;
}

static __always_inline enum kp_step python_step(const struct kp_walker *walker,
                                                const struct python_process *process)
{
    return KP_STEP_NATIVE;
}

static __always_inline void python_finish(const struct kp_walker *walker,
                                          const struct python_process *process)
{
    struct python_state *state = PYTHON_STATE(walker);
    struct python_memory *memory = python_recall();
    if (!memory)
        return;
    state->thread = memory->threads[kp_below(walker->walk->record.head.tid, PYTHON_THREAD_SLOTS)];
    if (!state->thread || !python_enter_thread(walker)) {
        state->thread = 0;
        state->interpreter =
            python_word(walker, process->runtime + process->layout.runtime_interpreters);
        bpf_loop(PYTHON_MOST_THREADS, python_seek_thread, (void *)walker, 0);
        if (state->frame)
            memory->threads[kp_below(walker->walk->record.head.tid, PYTHON_THREAD_SLOTS)] =
                state->thread;
    }
    if (!state->frame)
        return;
    if (python_awaits_gil(walker, process))
        python_add(walker, PYTHON_GIL_WAIT, 0);
    if (process->layout.minor == 11)
        python_find_boundary(walker);
    bpf_loop(KP_RUNTIME_FRAMES, python_take_frame, (void *)walker, 0);
    if (state->has_news)
        bpf_loop(2 * KP_RUNTIME_FRAMES, python_copy, (void *)walker, 0);
}
