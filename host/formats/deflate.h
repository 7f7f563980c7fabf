// Compressing with DEFLATE, on any thread.
#pragma once

#include "base/buffer.h"

enum kp_deflate_format {
    KP_GZIP,
    KP_ZLIB,
};

// Levels are from 1 to 12.
void kp_append_deflated(struct kp_buffer *out, const char *bytes, size_t size,
                        enum kp_deflate_format format, int level);
