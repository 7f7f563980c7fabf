// Spells C++ and Rust symbols as their source does, less parameters and hashes.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Back references let a short symbol stand for an endless name.
#define KP_MAX_DEMANGLED 32768

struct kp_demangled {
    size_t size;
    char bytes[KP_MAX_DEMANGLED]; // without a zero byte at the end
};

static inline bool kp_is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

// False if `symbol` is not mangled, or if it or its name is too long.
bool kp_demangle(const char *symbol, struct kp_demangled *name);

// What libc++abi's demangler calls in place of the C library: see dependencies.cmake.
void *kp_demangler_malloc(size_t size);
void *kp_demangler_realloc(void *old, size_t size);
void kp_demangler_free(void *block);
