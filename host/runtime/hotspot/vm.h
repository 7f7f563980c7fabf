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
    uint64_t method, pcs, scopes, pc_size, pc_scope;
    uint64_t metadata, pcs_end;                                                      // before 25
    uint64_t immutable, immutable_size, mutable_data, mutable_size, relocation_size; // in 25
    uint64_t method_words, method_flags, name_index, pool_size, source_index;
    uint64_t java_heap, collections, class_loader, next_loader, is_for_one_class;
    uint64_t symbol_length, symbol_body;
};

// About what one more entry adds to a map.
#define KP_HOTSPOT_ENTRY_BYTES 48

struct kp_hotspot {
    pid_t pid;
    int version; // 0 until the layouts have been read
    int attempts;
    struct hotspot_process process;
    struct kp_hotspot_layout at;

    struct kp_script_functions java, stubs;
    struct kp_map methods;    // by address and identity
    struct kp_map nmethods;   // by address and compile id
    struct kp_map stub_names; // frames' offsets, by the name's address
    size_t cached_bytes;
    bool has_learned; // since the last stack

    KP_VEC(struct kp_runtime_frame) stepped; // found in the dump of the current stack
    struct kp_map remembered;                // what such steps need, for when the VM has ended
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
// Empties the caches of nmethods and of methods.
void kp_hotspot_forget(struct kp_hotspot *vm);
