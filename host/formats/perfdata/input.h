// The bytes of a file or a pipe, by offset. What comes from a pipe is kept in a nameless temporary
// file, so that it can be read more than once.
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

// Of a pipe that `forgets`, only so much is kept.
#define KP_INPUT_KEPT_BYTES (UINT64_C(1) << 30)

struct kp_input {
    char *name;
    int fd;
    int pipe;      // -1 for a plain file, and once the pipe has ended
    uint64_t size; // so far
    bool forgets;
    uint64_t forgotten; // nothing before this offset can be read
};

// `path` is "-" for standard input.
struct kp_input *kp_input_open(const char *path, struct kp_error *err);
void kp_input_free(struct kp_input *input);

// Reads up to `size` bytes, and waits until there are `least` or the input ends. Returns how many,
// or -1. Any thread may read what lies below `input->size`, while the loop thread reads no more.
ssize_t kp_input_read(struct kp_input *input, uint64_t offset, void *bytes, size_t least,
                      size_t size, struct kp_error *err);

// Waits until the input has `size` bytes or has ended.
bool kp_input_reach(struct kp_input *input, uint64_t size, struct kp_error *err);

// Whether reading at `offset` would have to wait.
bool kp_input_would_wait(const struct kp_input *input, uint64_t offset);
