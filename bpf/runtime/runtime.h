// What the host and the walker share about language runtimes. host/runtime/runtime.h has the whole
// picture, and hooks.h the programs' side.
#pragma once

#include <linux/types.h>

enum kp_runtime_id {
    KP_RUNTIME_PYTHON,
    KP_RUNTIME_LUAJIT,
    KP_RUNTIME_HOTSPOT,
    KP_RUNTIME_GO,
    KP_RUNTIME_COUNT,
};

enum {
    KP_RUNTIME_DATA_WORDS = 47,
    KP_RUNTIME_STATE_WORDS = 16,
    KP_RUNTIME_BUFFER_WORDS = 128,
    KP_RUNTIME_FRAMES = 1024,
    KP_RUNTIME_PROCESSES = 4096,
    // A copy of some memory is a frame whose `code` is its address, and then frames that each begin
    // with this much of it.
    KP_RUNTIME_CHUNK_BYTES = 16,
};

// The key of the map of processes.
struct kp_runtime_key {
    __u32 pid; // as the host numbers it
    __u32 runtime;
};

// Its value: what a runtime's hooks must know of one process.
struct kp_runtime_process {
    // The stack pointer that the program started with. It tells an entry that is still right from
    // one that an exec, or another process with that pid, has outdated.
    __u64 start_stack;
    __u64 data[KP_RUNTIME_DATA_WORDS]; // a struct of the runtime's own
};

// The map also has the files of runtimes, for processes that it does not have yet. Their `identity`
// mixes the file's kp_file_version with the offset of its code, and stands in for `start_stack`.
// The first word of `data` is counted from the start of that code, and the last is the runtime.
static inline __attribute__((always_inline)) struct kp_runtime_key
kp_runtime_file_key(__u64 identity)
{
    return (struct kp_runtime_key){(__u32)identity, KP_RUNTIME_COUNT};
}

// One frame of a runtime, as captured. Only `runtime` and `native` mean anything to others.
struct kp_runtime_frame {
    __u64 code;
    __u64 detail;
    __u32 position;
    __u16 native; // the index of the native frame that the walker was at
    __u8 runtime;
    __u8 kind;
};
