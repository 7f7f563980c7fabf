#include "base/buffer.h"

#include "base/vec.h"

#include <stdarg.h>
#include <stdio.h>

// Lengthens the content by `size` unset bytes and returns the first.
static char *extend(struct kp_buffer *buffer, size_t size)
{
    size_t wanted = buffer->size + size + 1;
    if (!buffer->bytes || wanted > buffer->capacity) {
        buffer->bytes = kp_vec_grow(buffer->bytes, &buffer->capacity, wanted, 1);
        kp_with_huge_pages(buffer->bytes, buffer->capacity);
    }
    char *added = buffer->bytes + buffer->size;
    buffer->size += size;
    added[size] = '\0';
    return added;
}

void kp_buffer_append(struct kp_buffer *buffer, const void *bytes, size_t size)
{
    char *added = extend(buffer, size);
    if (size)
        memcpy(added, bytes, size);
}

void kp_buffer_append_text(struct kp_buffer *buffer, const char *text)
{
    kp_buffer_append(buffer, text, strlen(text));
}

void kp_buffer_printf(struct kp_buffer *buffer, const char *format, ...)
{
    char small[128];
    va_list args;
    va_start(args, format);
    size_t size = (size_t)vsnprintf(small, sizeof(small), format, args);
    va_end(args);
    if (size < sizeof(small)) {
        kp_buffer_append(buffer, small, size);
        return;
    }
    va_start(args, format);
    vsnprintf(extend(buffer, size), size + 1, format, args);
    va_end(args);
}

void kp_buffer_free(struct kp_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct kp_buffer){0};
}
