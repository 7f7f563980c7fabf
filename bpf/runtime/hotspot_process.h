// What the host tells the walker of a HotSpot VM, and what the walker captures of its frames.
#pragma once

#include <linux/types.h>

enum {
    HOTSPOT_HEAPS = 3, // a segmented code cache has so many
    HOTSPOT_HEADER_BYTES = 512,
    HOTSPOT_MOST_COPIED = 1024, // bytes of one part of a method
    HOTSPOT_HAS_LINE_TABLE = 1, // of ConstMethod's flags
};

// What a struct kp_runtime_frame holds.
enum hotspot_frame_kind {
    HOTSPOT_UNKNOWN,
    HOTSPOT_INTERPRETED, // `code` is the Method, `detail` its identity, `position` a bytecode index
    HOTSPOT_COMPILED,    // the nmethod, its compile id, and the offset in its code
    HOTSPOT_STUB,        // `detail` is the address of the CodeBlob's name
    HOTSPOT_CALL_STUB,   // through which the VM calls Java
    HOTSPOT_INTERPRETER, // between two methods

    // What follows the frames that were walked. This one comes if there is a dump, and `detail`
    // counts the collections so far.
    HOTSPOT_COLLECTIONS,
    // A frame in the dump lies between its own place and its caller's: the pc, the frame pointer,
    // and the low half of the stack pointer.
    HOTSPOT_PLACE,
    // As HOTSPOT_COMPILED, with an offset of 0 for the whole. Its scopes follow, innermost first: a
    // Method, its identity, and the bytecode index plus 1.
    HOTSPOT_OUTLINE,
    HOTSPOT_INLINED_SCOPE,
    HOTSPOT_LAST_SCOPE,
    // A Method and its identity. Each of its parts follows, as an address and a size, and then
    // bytes.
    HOTSPOT_METHOD,
    HOTSPOT_PART,
    HOTSPOT_BYTES,
};

enum hotspot_part {
    HOTSPOT_PART_CLASS,
    HOTSPOT_PART_NAME,
    HOTSPOT_PART_FILE,
    HOTSPOT_PART_LINES,
    HOTSPOT_PARTS,
};

// Sizes of the VM's types, and offsets in them.
struct hotspot_layout {
    __u32 block_size; // of HeapBlock
    __u32 blob_size, blob_name, blob_header_size, blob_frame_size, blob_code;
    __u32 nmethod_size, compile_id, verified_entry, stubs, deopt, deopt_method_handle, original_pc;
    __u32 method, pcs, scopes, pc_size, pc_scope;
    __u32 metadata, pcs_end;                        // before 25
    __u32 immutable, mutable_data, relocation_size; // in 25
    __u32 const_method;                             // in Method
    __u32 const_method_size, constants, code_size, method_words, method_flags, name_index;
    __u32 pool_size, pool_holder, source_index, class_name;
    __u32 symbol_length, symbol_body;
    __u32 least_byte;  // of a compressed number
    __u32 has_offsets; // a CodeBlob has offsets to its parts, where it once had addresses
};

struct hotspot_process {
    __u64 code_start, code_end; // of the code cache
    __u64 interpreter_start, interpreter_end;
    __u64 call_stub_return;
    __u64 collections; // where the VM counts them
    struct hotspot_heap {
        __u64 start, end;
        __u64 segment_map;
    } heaps[HOTSPOT_HEAPS];
    __u64 segment_shift;
    struct hotspot_layout at;
};

// One frame, and then its caller.
struct hotspot_walk {
    __u64 pc, sp, fp;
    __u64 is_calling;
    // Registers, or 0 unless this is the innermost frame. `link` is where a return address is kept
    // while it is not on the stack: x86-64's interpreter uses rax.
    __u64 link, bytecode_pointer;

    // The frame that was left.
    __u64 code, detail;
    __u32 position, kind;

    // Variables, which are kept here so that the verifier does not follow their values.
    __u64 word;
    __u64 pool, class_hash; // of the last method, whose caller is often of the same class
    union {
        struct {
            __u64 const_method, bytecode_size, sender_sp;
        };
        struct {
            __u64 segment;       // an address in a segment map
            __u64 before, after; // the machine code around `pc`
            __u32 frame_bytes, shape;
        };
    };
};
