// Where the code of each language runtime joins the walker. A runtime NAME has a header here that
// includes "../walk.h" and defines two functions, both static and __always_inline:
//
//   enum kp_step NAME_step(const struct kp_walker *walker, const struct NAME_process *process)
//
//     Sees native frames, innermost first, before the rules do: the walk's `pc`, `sp`, `fp` and
//     `mapping`. For code that is not its runtime's it answers KP_STEP_NATIVE, and may then not be
//     shown that address again. Otherwise it may add frames with kp_walk_add_frame, and leaves the
//     frame with kp_walk_return and KP_STEP_MOVED, or answers KP_STEP_UNKNOWN.
//
//   void NAME_finish(const struct kp_walker *walker, const struct NAME_process *process)
//
//     Runs once after that, even if the walker did not reach the outermost frame. An interpreter
//     that keeps a list of its frames adds them here, with a bpf_loop of its own.
//
// They run only in the processes or files that the host has recognised, and `process` is what it
// told of each. Whatever changes goes in the walk's `runtime_state[ID]`, which starts as zeros, and
// what is read goes in `runtime_buffer`: the stack is short, and the verifier follows each value on
// it.
#pragma once

#include "../walk.h"
#include "hotspot.h"
#include "known_files.h"
#include "luajit.h"
#include "python.h"

// X(ID, NAME) for each runtime that has hooks.
#define KP_EACH_RUNTIME(X) \
    X(KP_RUNTIME_PYTHON, python) X(KP_RUNTIME_LUAJIT, luajit) X(KP_RUNTIME_HOTSPOT, hotspot)

// A taker is compiled with the hooks in KP_HOOKS, and the host may turn some of those off.
static __always_inline bool kp_is_hooked(enum kp_runtime_id runtime)
{
    return KP_HOOKS >> runtime & 1 && stack_settings.runtimes >> runtime & 1;
}

static __always_inline bool kp_walk_has(const struct kp_walk *walk, enum kp_runtime_id runtime)
{
    return kp_is_hooked(runtime) && walk->record.runtimes >> runtime & 1;
}

// What the host told of a runtime in a process, or NULL. `start_stack` is that of its mm_struct.
static __always_inline const struct kp_runtime_process *
kp_runtime_find(enum kp_runtime_id runtime, __u32 pid, __u64 start_stack)
{
    struct kp_runtime_key key = {pid, runtime};
    const struct kp_runtime_process *process = bpf_map_lookup_elem(&walk_processes, &key);
    return process && process->start_stack == start_stack ? process : NULL;
}

static __always_inline void kp_runtime_begin(struct kp_walk *walk, enum kp_runtime_id runtime,
                                             const struct kp_runtime_process *process)
{
    if (!process)
        return;
    walk->record.runtimes |= 1 << runtime;
    bpf_probe_read_kernel(&walk->processes[runtime], sizeof(*process), process);
    __builtin_memset(walk->runtime_state[runtime], 0, sizeof(walk->runtime_state[runtime]));
}

static __always_inline void kp_runtimes_begin(const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
#define KP_BEGIN(id, name)         \
    if (kp_is_hooked(id))          \
        kp_runtime_begin(walk, id, \
                         kp_runtime_find(id, walk->record.head.pid, walk->record.start_stack));
    KP_EACH_RUNTIME(KP_BEGIN)

    // HotSpot cannot be read before it has started.
    if (!(KP_HOOKS & ~(1 << KP_RUNTIME_HOTSPOT)) || walk->record.runtimes)
        return;
    const struct kp_runtime_process *file = kp_find_known_file(walker);
#define KP_BEGIN_FILE(id, name)                                                      \
    if (kp_is_hooked(id) && file && file->data[KP_RUNTIME_DATA_WORDS - 1] == (id)) { \
        kp_runtime_begin(walk, id, file);                                            \
        walk->processes[id].data[0] += walk->found.start;                            \
    }
    KP_EACH_RUNTIME(KP_BEGIN_FILE)
}

static __always_inline enum kp_step kp_runtimes_step(const struct kp_walker *walker)
{
    enum kp_step step = KP_STEP_NATIVE;
#define KP_STEP(id, name)                                                                       \
    if (step != KP_STEP_MOVED && kp_walk_has(walker->walk, id)) {                               \
        enum kp_step own = name##_step(walker, (const void *)walker->walk->processes[id].data); \
        step = own == KP_STEP_NATIVE ? step : own;                                              \
    }
    KP_EACH_RUNTIME(KP_STEP)
    return step;
}

static __always_inline void kp_runtimes_finish(const struct kp_walker *walker)
{
#define KP_FINISH(id, name)            \
    if (kp_walk_has(walker->walk, id)) \
        name##_finish(walker, (const void *)walker->walk->processes[id].data);
    KP_EACH_RUNTIME(KP_FINISH)
}
