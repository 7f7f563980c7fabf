// Build ids, as bytes and in hexadecimal.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KP_BUILD_ID_TEXT 129

// Leaves `text` empty if the id is too long to be one.
void kp_build_id_format(char text[KP_BUILD_ID_TEXT], const void *id, size_t size);

// Reads a build id in hexadecimal, or its first `most` bytes. Returns how many.
size_t kp_build_id_parse(const char *text, uint8_t *id, size_t most);
