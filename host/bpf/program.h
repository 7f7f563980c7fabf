// Loads instructions that were generated at run time, and makes the maps that they keep for
// themselves. Each function that gives an int gives a descriptor for the caller to close, or -1.
#pragma once

#include "base/error.h"

#include <linux/bpf.h>
#include <stdint.h>

struct kp_program {
    enum bpf_prog_type type;
    enum bpf_attach_type attach_type; // these three for the type TRACING
    uint32_t function_id;
    const char *module; // NULL for a function of the kernel's
    bool is_sleepable;
    const char *name;
    const void *code;
    size_t size;
};

// If it was the verifier that refused, `*log` is what it said, for the caller to free.
int kp_program_load(const struct kp_program *program, char **log, struct kp_error *err);

// An array of one value, which may be per CPU, or task storage.
int kp_program_map(enum bpf_map_type type, uint32_t value_size, struct kp_error *err);

// Runs a raw tracepoint's program once in this thread.
bool kp_program_run(int fd, const uint64_t *arguments, size_t count, struct kp_error *err);
