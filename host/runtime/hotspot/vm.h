// What is known of one HotSpot VM, and the parts that find it out.
#pragma once

#include "programs/runtime/hotspot_process.h"
#include "runtime/functions.h"
#include "runtime/hotspot/streams.h"
#include "runtime/runtime.h"

// What only the host needs of the VM's layout: addresses of variables, sizes and offsets.
struct kp_hotspot_layout {
    uint64_t version, heaps, interpreter, call_stub_return;
    uint64_t array_length, array_data;
    uint64_t heap_memory, heap_segment_map, heap_segment_shift, space_start, space_end, block_used;
    uint64_t queue_buffer, queue_limit, queue_end;
    uint64_t immutable_size, mutable_size; // in 25
    uint64_t java_heap, collections, class_loader, next_loader, is_for_one_class;
};

// About what one more entry adds to a map.
#define KP_HOTSPOT_ENTRY_BYTES 48

typedef KP_VEC(struct kp_runtime_frame) kp_hotspot_frames;

struct kp_hotspot {
    pid_t pid;
    int version; // 0 until the layouts have been read
    int attempts;
    struct kp_module *library; // libjvm.so
    uint64_t library_bias;     // what the process adds to its virtual addresses
    struct hotspot_process process;
    struct kp_hotspot_layout at;

    struct kp_script_functions java, stubs;
    struct kp_map methods;    // by address and identity
    struct kp_map nmethods;   // by address and compile id
    struct kp_map outlines;   // by those and an offset
    struct kp_map stub_names; // frames' offsets, by the name's address
    size_t cached_bytes;
    bool has_learned; // since the last stack

    // The frames in the dump of the current stack: those that the walker had identified, and
    // others.
    kp_hotspot_frames scouted, stepped;
    struct kp_map remembered; // what steps over the others need, for when the VM has ended
};

// An unsigned number of up to 8 bytes; 0 if it cannot be read.
static inline uint64_t kp_hotspot_number(const struct kp_hotspot *vm, uint64_t address, size_t size)
{
    uint64_t value = 0;
    return kp_runtime_read(vm->pid, address, &value, size) ? value : 0;
}

// Reads as much of a C string as fits. It is empty if it cannot be read.
void kp_hotspot_string(const struct kp_hotspot *vm, uint64_t address, char *text, size_t size);

// structs.c: fills in `version`, `process` and `at`. `mapping` is of libjvm.so.
enum kp_attach_outcome kp_hotspot_describe(struct kp_hotspot *vm, const struct kp_mapping *mapping);

// dump.c: as kp_runtime's `step`.
enum kp_foreign_step kp_hotspot_step(void *state, struct kp_foreign_frame *frame);
// What the walker would capture as the identity of the Method that is now at that address.
uint64_t kp_hotspot_identity(struct kp_hotspot *vm, uint64_t method);

// methods.c. A method belongs to the VM's cache, until kp_hotspot_forget.
struct kp_java_method;
// NULL unless that method is known or is still there.
struct kp_java_method *kp_hotspot_method(struct kp_hotspot *vm, uint64_t address,
                                         uint64_t identity);
// What a method is made from. The names end with a zero, and the file's may be empty.
struct kp_java_parts {
    char bytes[HOTSPOT_PARTS][HOTSPOT_MOST_COPIED + 1];
    size_t lines_size;
};
// Adds one that is not known yet, from the walker's copy of that time.
void kp_hotspot_take_method(struct kp_hotspot *vm, uint64_t address, uint64_t identity,
                            const struct kp_java_parts *parts, uint64_t time_ns);
// Notes that the method was at its address at that time.
void kp_hotspot_note_seen(struct kp_java_method *method, uint64_t time_ns);
// Whether it is known to have been there already, and not a class that has since been unloaded.
bool kp_hotspot_was_there(const struct kp_java_method *method, uint64_t time_ns);
// An index of -1 gives no line.
struct kp_unwind_frame kp_hotspot_frame(struct kp_hotspot *vm, struct kp_java_method *method,
                                        int64_t bytecode_index);
void kp_hotspot_forget_methods(struct kp_hotspot *vm);

// nmethods.c: the method that was compiled, or NULL.
struct kp_java_method *kp_hotspot_compiled_method(struct kp_hotspot *vm,
                                                  const struct kp_runtime_frame *frame);
// Appends the methods of a compiled frame, innermost first; false if they are not known.
// With `must_be_call`, that includes a position that the compiler did not note as one of a call.
bool kp_hotspot_add_compiled(struct kp_hotspot *vm, const struct kp_runtime_frame *frame,
                             const struct kp_spliced_frame *native, bool must_be_call,
                             kp_spliced_frames *out);
// Empties the caches of nmethods, of outlines and of methods.
void kp_hotspot_forget(struct kp_hotspot *vm);

// copies.c: learns the methods and outlines among the captured frames of a stack of that time.
void kp_hotspot_learn(struct kp_hotspot *vm, const struct kp_runtime_frame *first,
                      const struct kp_runtime_frame *end, uint64_t time_ns);
// As kp_hotspot_add_compiled, by an outline. Away from a call, it gives the compiled method alone.
bool kp_hotspot_add_outlined(struct kp_hotspot *vm, const struct kp_runtime_frame *compiled,
                             struct kp_spliced_frame frame, kp_spliced_frames *out);
void kp_hotspot_forget_outlines(struct kp_hotspot *vm);
