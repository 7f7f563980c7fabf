// The module of an ELF file. For the loop thread only.
#pragma once

#include "symbol/file.h"
#include "symbol/module.h"

// Where the content of an ELF module comes from.
struct kp_object_origin {
    const char *path;
    struct kp_file *file;  // may be NULL
    const char *build_id;  // hexadecimal; may be empty
    const char *directory; // the `symbols` option, or NULL
    bool is_own_vdso;
    bool may_search; // for the file, by its path and build id
};

struct kp_module *kp_object_new(const struct kp_object_origin *origin);

// The symbols of an ELF file, which the module owns; NULL for any other kind.
struct kp_symtab *kp_module_symtab(struct kp_module *module);

// The types of an ELF file's DWARF, as dwarf/types.h takes them. The module owns them. NULL for any
// other kind, and without DWARF.
struct kp_types *kp_module_types(struct kp_module *module);

// Room for what is known of the instructions of a module that has types.
struct kp_module_slot *kp_module_accesses(struct kp_module *module);

// What the unwinder needs. The module owns all that these give.

struct Elf;
struct kp_golang;
struct stat;

// The loaded file, or NULL. It is read, not mapped, so that truncating it raises no SIGBUS: take
// sections with elf_getdata or elf_getdata_rawchunk, and never call elf_rawfile.
struct Elf *kp_module_elf(struct kp_module *module);

// The status of the very file that was mapped. False if there is none, or it has been changed.
bool kp_module_stat(struct kp_module *module, struct stat *status);

// An ELF that holds only the .debug_frame, uncompressed, of the file or else of its debug file,
// or NULL if there is none. Never asks debuginfod.
struct Elf *kp_module_debug_frame(struct kp_module *module);

// The table of a Go program, or NULL.
const struct kp_golang *kp_module_golang(struct kp_module *module);

// Copies bytes of the loaded file. Pages are kept, so only the first use of one is a system call.
bool kp_module_read(struct kp_module *module, uint64_t offset, void *bytes, size_t size);

// The addresses at which the loaded segment that holds `vaddr` starts and ends.
bool kp_module_segment(struct kp_module *module, uint64_t vaddr, uint64_t *start, uint64_t *end);

// Gives the `start`, `end` and `file_offset` of the executable segment of a loaded file. `part` is
// the mapping of some of that segment, or of a later one.
bool kp_module_code_segment(struct kp_module *module, const struct kp_mapped *part,
                            struct kp_mapped *code);
