// What a recording says of its binaries, for the result of kp_modules_new_recorded. It holds for
// modules that are got from then on. For the loop thread only.
#pragma once

#include "symbol/module.h"

// The path that stands for the kernel itself.
#define KP_KERNEL_PATH "[kernel.kallsyms]"

// Each may be NULL: what uname(2) gave there.
void kp_modules_note_machine(struct kp_modules *modules, const char *hostname, const char *release,
                             const char *machine);

void kp_modules_note_build_id(struct kp_modules *modules, const char *path, const void *id,
                              size_t size);

// Says that a process mapped that file, which counts if it is a jitdump. `is_monotonic` is whether
// the recording's times are on the clock that JITs use.
void kp_modules_note_jitdump(struct kp_modules *modules, pid_t pid, const char *path,
                             bool is_monotonic);

// Reads a build id in hexadecimal, or its first `most` bytes. Returns how many.
size_t kp_build_id_parse(const char *text, uint8_t *id, size_t most);

// Starts a list of the symbols of `path`, which names its code if the file is not at hand.
// An offset in the file plus `bias` is the address in the list. The result is borrowed.
struct kp_module *kp_modules_note_listing(struct kp_modules *modules, const char *path,
                                          uint64_t bias);
// Makes `address` that of the start of its first executable mapping, in place of a bias.
void kp_listing_await_mapping(struct kp_module *module, uint64_t address);
// A size of 0 reaches to the next symbol.
void kp_listing_add(struct kp_module *module, uint64_t start, uint64_t size, const char *name,
                    size_t name_size);
// Adds the functions of a text in the form of /proc/kallsyms.
void kp_listing_add_kallsyms(struct kp_module *module, const char *text, size_t size);
