// Finds the module behind an address for kperf.symbols: of one ELF file, or of a running process
// as it is now. Once the process has gone, its last known mappings serve.
#pragma once

#include "symbol/names.h"

#include "base/error.h"
#include <sys/types.h>

struct kp_lookup;

// `directory` is the `symbols` option, or NULL.
struct kp_lookup *kp_lookup_file(const char *path, const char *directory, struct kp_error *err);
struct kp_lookup *kp_lookup_process(pid_t pid, const char *directory, struct kp_error *err);
void kp_lookup_free(struct kp_lookup *lookup);

bool kp_lookup_is_kernel(const struct kp_lookup *lookup, uint64_t address);

// Lends the module until the next call. NULL if nothing is at `address`.
struct kp_module *kp_lookup_module(struct kp_lookup *lookup, uint64_t address, uint64_t *offset);

// The file, or a process's program and libraries in the order of their addresses, from 0. Lends the
// module until the next call. NULL after the last.
struct kp_module *kp_lookup_nth_module(struct kp_lookup *lookup, size_t nth);

// Where the function or variable `name` starts. A program is searched before its libraries.
bool kp_lookup_address(struct kp_lookup *lookup, const char *name, uint64_t *address);
