// What the host and the walker share about CPython. python.h has the walker's side.
#pragma once

#include <linux/types.h>

// Where one build of CPython has some fields. Each comment names them as its headers do.
struct python_layout {
    __u16 minor;
    __u16 runtime_interpreters; // interpreters.head
    __u16 runtime_gil;          // ceval.gil, up to 3.11
    __u16 interpreter_gil;      // ceval.gil, a pointer, from 3.12
    __u16 interpreter_next;
    __u16 interpreter_threads; // tstate_head, or threads.head
    __u16 thread_next;
    __u16 thread_interpreter;
    __u16 thread_id;
    __u16 thread_frame; // frame, then in 3.11 and 3.12 cframe, then current_frame
    __u16 cframe_frame; // current_frame
    __u16 cframe_previous;
    __u16 frame_previous; // f_back, or previous
    __u16 frame_code;     // f_code, or f_executable
    __u16 frame_position; // f_lasti, then from 3.11 a pointer: prev_instr or instr_ptr
    __u16 frame_owner;    // from 3.12
    __u16 code_file;
    __u16 code_name;  // co_name, or from 3.11 co_qualname
    __u16 code_lines; // co_lnotab, or from 3.10 co_linetable
    __u16 code_first_line;
    __u16 code_instructions; // co_code_adaptive, from 3.11
    __u16 length;            // of a string, and of bytes
    __u16 bytes_data;
    __u16 string_state;
    __u16 string_kind_bit; // where `kind` starts in `state`; `compact` and `ascii` follow it
    __u16 string_ascii_data;
    __u16 string_wide_data;
};

struct python_process {
    __u64 runtime; // the address of _PyRuntime
    struct python_layout layout;
};

// The kinds of captured frame.
enum python_kind {
    // `code` is the code object, `detail` its identity, and `position` f_lasti or how far the
    // instruction is from the start of the code object.
    PYTHON_CALL,
    // The calls since the last of these run in the native frame that holds the address `code`.
    // There are none before 3.11, where each call has a native frame of its own.
    PYTHON_ENTRY,
    PYTHON_GIL_WAIT,
    // A copy of the memory at `code` follows, in the `code` and `detail` of each PYTHON_BYTES.
    PYTHON_COPY,
    PYTHON_BYTES,
};

enum {
    // The fields that are read lie within this much of each.
    PYTHON_FRAME_BYTES = 112,
    PYTHON_CODE_BYTES = 176,
    PYTHON_TAIL_BYTES = 32,
    PYTHON_STRING_HEADER_BYTES = 72, // the most
};

// A freed code object's address is soon another's, and so are those of its strings. So its identity
// is a hash of its pointers, and of the lengths and last bytes of its name and file. This bit says
// that those strings could not be read, as when they lie in a page of the program that is not in
// yet.
#define PYTHON_IDENTITY_SHALLOW 1ULL

static inline __attribute__((always_inline)) __u64 python_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

static inline __attribute__((always_inline)) __u64 python_hash_code(__u64 name, __u64 file,
                                                                    __u64 lines, __u32 first_line)
{
    return python_mix(python_mix(python_mix(python_mix(1, first_line), name), file), lines);
}

// `tail` is padded with zeros.
static inline __attribute__((always_inline)) __u64 python_hash_string(__u64 length,
                                                                      const __u64 *tail)
{
    return python_mix(python_mix(python_mix(python_mix(length, tail[0]), tail[1]), tail[2]),
                      tail[3]);
}
