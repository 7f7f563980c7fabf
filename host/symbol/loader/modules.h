// Finds the module of a mapping. For the loop thread only.
#pragma once

#include "base/error.h"
#include "symbol/file.h"
#include "symbol/module.h"
#include "symbol/notes.h"

// Finds modules, and shares one among all mappings of the same content while anything holds it.
struct kp_modules;

struct kp_modules *kp_modules_new_live(void);
// For a recording: files are looked up by path and build id, and nothing live is consulted.
struct kp_modules *kp_modules_new_recorded(void);
void kp_modules_free(struct kp_modules *modules);

// Makes modules got from now on look in `directory` first, by build id, full path and base name.
bool kp_modules_search(struct kp_modules *modules, const char *directory, struct kp_error *err);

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

// What a recording says of its binaries; NULL for live modules. It is borrowed.
struct kp_notes *kp_modules_notes(struct kp_modules *modules);

// A module of symbol/stored.h has only names, so its file stands in for it if that very build is
// here. Lends it, or gives NULL. `module` may be NULL, and `modules` is of a recording.
struct kp_module *kp_modules_file_of(struct kp_modules *modules, struct kp_module *module);
