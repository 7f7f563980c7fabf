// What a recording says of its machine and binaries. It holds for modules that are got from then
// on. For the loop thread only.
#pragma once

#include "base/map.h"
#include "symbol/build_id.h"
#include "symbol/file.h"
#include "symbol/module.h"

struct Elf;

struct kp_note {
    char build_id[KP_BUILD_ID_TEXT];
    struct kp_module *listing; // may be NULL
};

// Counted, since the recording's kernel may outlive its kp_modules.
struct kp_notes {
    size_t references;
    struct kp_map by_path;
    struct kp_map jitdumps;      // paths by pid
    struct kp_map jitdump_times; // when each was mapped, by pid
    char *directory;             // the `symbols` option, or NULL
    char *release;               // or NULL
    char *machine;               // or NULL
    bool is_other_host;
    bool is_monotonic;
};

void kp_notes_release(struct kp_notes *notes); // takes NULL

// Never NULL.
const struct kp_note *kp_notes_find(const struct kp_notes *notes, const char *path);

// Whether the recording was made on another kind of CPU than ours, and than that of `elf`.
bool kp_notes_is_foreign(const struct kp_notes *notes);
bool kp_notes_rule_out(const struct kp_notes *notes, struct Elf *elf);

// The path that stands for the kernel itself.
#define KP_KERNEL_PATH "[kernel.kallsyms]"

// Each may be NULL: what uname(2) gave there.
void kp_notes_add_machine(struct kp_notes *notes, const char *hostname, const char *release,
                          const char *machine);

void kp_notes_add_build_id(struct kp_notes *notes, const char *path, const void *id, size_t size);

// Says that a process mapped that file, which counts if it is a jitdump. `is_monotonic` is whether
// the recording's times are on the clock that JITs use. `time_ns` is 0 if it is unknown.
void kp_notes_add_jitdump(struct kp_notes *notes, pid_t pid, const char *path, bool is_monotonic,
                          uint64_t time_ns);

// Starts a list of the symbols of `path`, which names its code if the file is not at hand.
// An offset in the file plus `bias` is the address in the list. The result is borrowed.
struct kp_module *kp_notes_add_listing(struct kp_notes *notes, const char *path, uint64_t bias);
