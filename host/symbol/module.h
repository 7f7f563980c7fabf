// A module is whatever gives names to addresses: an ELF file, the vDSO, the kernel, or one
// process's JIT code. Getting one reads nothing; each index is built when first needed.
// For the loop thread only.
#pragma once

#include "base/error.h"
#include "symbol/file.h"

// Counted. It may outlive the kp_modules that made it.
struct kp_module;

// Finds modules, and shares one among all mappings of the same content while anything holds it.
struct kp_modules;

struct kp_modules *kp_modules_new_live(void);
// For a recording: files are looked up by path and build id, and nothing live is consulted.
struct kp_modules *kp_modules_new_recorded(void);
void kp_modules_free(struct kp_modules *modules);

// Makes modules got from now on look in `folder` first, by build id, full path and base name.
bool kp_modules_search(struct kp_modules *modules, const char *folder, struct kp_error *err);

// These give a new reference, never NULL: a module without content still has a name.
// `file` is borrowed and may be NULL.
struct kp_module *kp_modules_get(struct kp_modules *modules, const struct kp_mapped *mapped,
                                 struct kp_file *file);
// The kernel with its modules and BPF programs. Its offsets are the addresses themselves.
struct kp_module *kp_modules_kernel(struct kp_modules *modules);

// The ELF file at `path` in our own root. NULL if it can't be read as one.
struct kp_module *kp_modules_open(struct kp_modules *modules, const char *path,
                                  struct kp_error *err);

// The same for an open file, which a process whose root is `root` knows as `path`. Takes over both
// descriptors; `root` may be KP_OWN_ROOT.
struct kp_module *kp_modules_adopt(struct kp_modules *modules, int fd, const char *path, int root);

// The root in which to open the paths that a module names, for kp_path_open. It is borrowed.
int kp_module_root(const struct kp_module *module);

struct kp_module *kp_module_retain(struct kp_module *module);
void kp_module_release(struct kp_module *module);

// Whether the code at one address can change without a new mapping, as a JIT's does.
bool kp_module_is_jit(const struct kp_module *module);

// The offset that stands for what a JIT module had at `address` at that time. In every other
// module a location is its file offset. Neighbouring addresses get neighbouring offsets.
uint64_t kp_module_jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns);

// The symbols of an ELF file, which the module owns; NULL for any other kind.
struct kp_symtab *kp_module_symtab(struct kp_module *module);

// What the unwinder needs. The module owns all that these give.

struct Elf;

// The loaded file, or NULL. It is read, not mapped, so that truncating it raises no SIGBUS: take
// sections with elf_getdata or elf_getdata_rawchunk, and never call elf_rawfile.
struct Elf *kp_module_elf(struct kp_module *module);

// An ELF that holds only the .debug_frame, uncompressed, of the file or else of its debug file,
// or NULL if there is none. Never asks debuginfod.
struct Elf *kp_module_debug_frame(struct kp_module *module);

// Copies bytes of the loaded file. Pages are kept, so only the first use of one is a system call.
bool kp_module_read(struct kp_module *module, uint64_t offset, void *bytes, size_t size);

// The addresses at which the loaded segment that holds `vaddr` starts and ends.
bool kp_module_segment(struct kp_module *module, uint64_t vaddr, uint64_t *start, uint64_t *end);

// A place for the module's unwind table, zeroed at first. `release` runs before any Elf ends.
struct kp_module_slot {
    void *object;
    void (*release)(void *object);
};

struct kp_module_slot *kp_module_cfi_slot(struct kp_module *module);
