// What a module calls the code or data at an offset. For the loop thread only.
// Every string is arbitrary bytes, and stays valid and in place as long as the module lives.
#pragma once

#include "symbol/module.h"
#include "symbol/source_file.h"

// The most frames that one address gives.
#define KP_MAX_INLINE_FRAMES 256

struct kp_source_frame {
    const char *func;   // demangled; NULL if unknown
    const char *symbol; // the same as the file spells it
    const char *file;   // NULL if unknown
    uint32_t line;      // 0 if unknown
    bool inlined;
    // Of the innermost frame only, for kp_source_file_is_current. Each is NULL if unknown.
    const uint8_t *md5;
    const struct kp_build_time *built;
};

// Such as "libc.so.6", "[vdso]" or "[jit]"; in the kernel "[kernel]", "[ext4]" or "[bpf]".
const char *kp_module_name(struct kp_module *module, uint64_t offset);

// The path as the process saw it, less " (deleted)".
const char *kp_module_path(const struct kp_module *module);

// In hexadecimal; NULL if there is none.
const char *kp_module_build_id(struct kp_module *module);

// The ELF virtual address of an offset, as addr2line takes it; for the kernel and JIT code, the
// address itself. False if the module's content is not at hand or loads nothing from there.
bool kp_module_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr);

// The demangled function around `offset`, or NULL, as in a gap between symbols. Reads no DWARF.
const char *kp_module_function(struct kp_module *module, uint64_t offset);

// The variable around `offset`, or NULL. Offsets go on past a segment's bytes into its .bss.
// `within`, unless NULL, gets the distance from the variable's start.
const char *kp_module_data_symbol(struct kp_module *module, uint64_t offset, uint64_t *within);

// Fills `frames` from the innermost inlined function to the one that kp_module_function gives,
// and returns how many: at least 1, though that one may know nothing.
size_t kp_module_frames(struct kp_module *module, uint64_t offset,
                        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES]);

struct kp_module_address {
    uint64_t offset;
    struct kp_module *module; // may be NULL
};

// Does on all cores most of what kp_module_function, or `with_frames` kp_module_frames, will need
// at these addresses. Those give the same without it.
void kp_modules_prepare(const struct kp_module_address *addresses, size_t count, bool with_frames);

// The offset at which the function or variable `name`, mangled or not, starts.
bool kp_module_find(struct kp_module *module, const char *name, uint64_t *offset);

// The reverse of kp_module_vaddr.
bool kp_module_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset);
