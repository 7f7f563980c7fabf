// The table that Go's runtime keeps for its own tracebacks, and that stripping leaves in place.
#pragma once

#include "symbol/elf/symtab.h"
#include "symbol/names.h"

struct kp_golang;

// NULL unless `binary` is a 64-bit program of Go 1.18 or later.
struct kp_golang *kp_golang_new(const struct kp_binary *binary);
void kp_golang_free(struct kp_golang *golang);

// The names belong to `golang`.
void kp_golang_add_symbols(const struct kp_golang *golang, struct kp_symtab *symtab);

// What the runtime knows of the frame at an instruction.
struct kp_golang_frame {
    const char *function; // may be NULL
    int32_t size;         // how far the stack pointer has moved since the function began
    bool has_frame;       // at some instruction
    bool is_top;          // of its stack
    bool writes_sp;       // in a way that `size` does not follow
};

// False outside Go code.
bool kp_golang_frame_at(const struct kp_golang *golang, uint64_t vaddr,
                        struct kp_golang_frame *frame);

// As kp_module_frames.
size_t kp_golang_frames(const struct kp_golang *golang, uint64_t vaddr,
                        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES]);
