// The inside of recorded.h, for this folder only.
#pragma once

#include "base/map.h"
#include "symbol/binary.h"
#include "symbol/recorded.h"

struct kp_note {
    char build_id[KP_BUILD_ID_TEXT];
    struct kp_module *listing; // may be NULL
};

// Counted, since the recording's kernel may outlive its kp_modules.
struct kp_notes {
    size_t references;
    struct kp_map by_path;
    struct kp_map jitdumps; // paths by pid
    char *folder;           // the `symbols` option, or NULL
    char *release;          // or NULL
    char *machine;          // or NULL
    bool is_other_host;
    bool is_monotonic;
};

// NULL for live modules.
struct kp_notes *kp_modules_notes(struct kp_modules *modules);
void kp_notes_release(struct kp_notes *notes); // takes NULL

// Never NULL.
const struct kp_note *kp_notes_find(const struct kp_notes *notes, const char *path);

// Whether the recording was made on another kind of CPU than ours, and than that of `elf`.
bool kp_notes_is_foreign(const struct kp_notes *notes);
bool kp_notes_rule_out(const struct kp_notes *notes, Elf *elf);

// A new reference to the KP_FILE_JITDUMP that a process left, else to a KP_FILE_JIT if it left a
// perf map, else NULL.
struct kp_file *kp_notes_jit(const struct kp_notes *notes, pid_t pid);

struct kp_module *kp_listing_new(const char *path, uint64_t bias);
void kp_listing_note_mapping(struct kp_module *module, const struct kp_mapped *mapped);
struct kp_module *kp_recorded_kernel_new(struct kp_notes *notes);
