// A module that reads no file: it is told what its offsets were called when they were saved.
#pragma once

#include "symbol/names.h"

// `build_id` may be NULL. Gives a new reference.
struct kp_module *kp_stored_new(const char *path, const char *build_id);

struct kp_stored_code {
    uint64_t offset;
    bool follows_call; // so that it is named as the byte before it
    const char *module_name;
    bool has_symbol; // else the last frame's `func` only labels it, as in "libc.so.6+0x1230"
    bool has_vaddr;
    uint64_t vaddr;
    const struct kp_source_frame *frames; // from 1 to KP_MAX_INLINE_FRAMES
    size_t frame_count;
};

// These copy what they are given. The first word on an offset stands.
void kp_stored_add_code(struct kp_module *module, const struct kp_stored_code *code);
// `symbol` may be NULL.
void kp_stored_add_data(struct kp_module *module, uint64_t offset, const char *module_name,
                        const char *symbol, uint64_t within);

// Says where the source files that it names are, and that those not changed since `loaded_ns`, a
// wall time, are the ones that ran. It takes over `root`, which may be KP_OWN_ROOT.
void kp_stored_place_sources(struct kp_module *module, int root, uint64_t loaded_ns);

// NULL for any other kind of module.
const char *kp_stored_label(struct kp_module *module, uint64_t offset, bool follows_call);

// Where a stored module holds the module of its own file, once that has been found. NULL for any
// other kind of module.
struct kp_module **kp_stored_file(struct kp_module *module);
