// A language runtime, whose frames appear in stacks between the native ones. Each is one directory
// here with a kp_runtime, listed in list/list.c, and one header of hooks in bpf/runtime (see
// hooks.h there).
//
//   1. `recognises` is asked about each file of code that a process maps.
//   2. `attach` reads the process, and fills in what the hooks must know of it. That goes into a
//   map.
//   3. The hooks run for each stack of that process, and capture raw frames.
//   4. `splice` names those, and puts them among the native frames.
//
// All that comes from a process or from the hooks is hostile input. For the loop thread only.
#pragma once

#include "process/space.h"
#include "programs/runtime/runtime.h"
#include "unwind/unwind.h"

// A live process. It is borrowed for one call.
struct kp_runtime_view {
    pid_t pid;
    const struct kp_space *space;
};

// Reads its memory as it is now. False unless all of it was read.
bool kp_runtime_read(pid_t pid, uint64_t address, void *bytes, size_t size);

// Reads from the copy of its memory that a hook began at `copy`, in frames of `chunk_kind` before
// `end`. False unless all of it is there.
bool kp_runtime_read_copy(const struct kp_runtime_frame *copy, const struct kp_runtime_frame *end,
                          uint8_t chunk_kind, uint64_t address, void *bytes, size_t size);

// Where the process has a virtual address of the file that `mapping` shows; 0 if that is not known.
uint64_t kp_runtime_address(const struct kp_mapping *mapping, uint64_t vaddr);

// A symbol that an ELF module defines and exports. It scans the dynamic symbols, and indexes none.
struct kp_export {
    uint64_t vaddr; // 0 if there is no such symbol
    uint64_t size;
};

struct kp_export kp_runtime_export(struct kp_module *module, const char *name);

// Says once that `version`, such as "Python 3.8", gives only native frames. `known` names the
// versions that give more.
void kp_runtime_warn_unknown(const char *version, const char *known);

// A frame of a stack that is being put together.
struct kp_spliced_frame {
    struct kp_unwind_frame frame;
    uint64_t sp;    // of a native frame, or 0
    uint32_t index; // of a native frame, as kp_runtime_frame's `native`
};

typedef KP_VEC(struct kp_spliced_frame) kp_spliced_frames;

// One stack of a process. Both lists are innermost first, in the order of capture.
struct kp_runtime_stack {
    struct kp_runtime_view process;
    pid_t tid;
    uint64_t time_ns;
    const struct kp_spliced_frame *frames; // the native ones, and those of earlier runtimes
    size_t frame_count;
    bool is_cut;
    const struct kp_runtime_frame *captured; // this runtime's; KP_RUNTIME_FRAMES may not be all
    size_t captured_count;
    // Set it on reading names that were not known. The next stacks are then decoded sooner, while
    // the process is still there to be read.
    bool *has_learned;
};

enum kp_attach_outcome {
    KP_ATTACH_DONE,
    KP_ATTACH_LATER, // it is still starting: ask again at a later stack
    KP_ATTACH_NEVER,
};

struct kp_runtime {
    enum kp_runtime_id id;
    // It is asked once for each module that is mapped, of every process, so it must be quick.
    bool (*recognises)(struct kp_module *module);
    // `mapping` is of the code of the recognised module. `data` has KP_RUNTIME_DATA_WORDS, zeroed.
    // `*state` is NULL at first, and is kept from one call to the next.
    enum kp_attach_outcome (*attach)(const struct kp_runtime_view *process,
                                     const struct kp_mapping *mapping, void *data, void **state);
    // Whether `attach` reads only the file, and the first word of `data` is its only address. The
    // walker then finds later processes of that file by itself. The last word must be unused.
    bool is_known_by_file;
    // Does in a stack dump what its hook does in the kernel; `splice` follows. May be NULL.
    enum kp_foreign_step (*step)(void *state, struct kp_foreign_frame *frame);
    // Appends to `out` the frames to keep of `stack`, and its own. Their modules must last as long
    // as `state`: see functions.h. May be NULL.
    void (*splice)(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out);
    // For a state that is not NULL, some time after the process has ended or run another program.
    void (*detach)(void *state);
};

// Ended by NULL.
extern const struct kp_runtime *const kp_runtime_list[];
