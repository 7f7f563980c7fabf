// Growable bytes. Zeroed, it is empty. After any append a zero byte follows the content.
#pragma once

#include "base/macros.h"

struct kp_buffer {
    char *bytes;
    size_t size;
    size_t capacity;
};

void kp_buffer_append(struct kp_buffer *buffer, const void *bytes, size_t size);
void kp_buffer_append_text(struct kp_buffer *buffer, const char *text);
void kp_buffer_printf(struct kp_buffer *buffer, const char *format, ...) KP_PRINTF(2);
void kp_buffer_free(struct kp_buffer *buffer);

// Frees a local buffer when it leaves scope.
#define KP_AUTO_BUFFER KP_CLEANUP(kp_buffer_free)
