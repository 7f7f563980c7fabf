#include "symbol/string_pool.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#define BLOCK_SIZE 16384

// The demangler keeps its work on the stack, in proportion to a symbol's length.
#define MAX_MANGLED 8192

// Back references let a short symbol stand for an endless name.
#define MAX_DEMANGLED 32768

void kp_string_pool_adopt(struct kp_string_pool *strings, void *block)
{
    KP_VEC_PUSH(&strings->blocks, block);
}

const char *kp_string_pool_copy(struct kp_string_pool *strings, const char *bytes, size_t size)
{
    if (size >= strings->room) {
        strings->room = KP_MAX(size + 1, BLOCK_SIZE);
        strings->next = kp_realloc(NULL, strings->room, 1);
        kp_string_pool_adopt(strings, strings->next);
    }
    char *copy = memcpy(strings->next, bytes, size);
    copy[size] = '\0';
    strings->next += size + 1;
    strings->room -= size + 1;
    return copy;
}

const char *kp_string_pool_intern(struct kp_string_pool *strings, const char *bytes, size_t size)
{
    struct kp_map_entry *entry = kp_map_put(&strings->interned, kp_hash_bytes(bytes, size));
    const char *known = entry->pointer;
    if (!known || strnlen(known, size + 1) != size || memcmp(known, bytes, size) != 0)
        entry->pointer = (void *)kp_string_pool_copy(strings, bytes, size);
    return entry->pointer;
}

struct demangled {
    jmp_buf too_long;
    size_t size;
    char bytes[MAX_DEMANGLED];
};

static void append_piece(const char *piece, size_t size, void *context)
{
    struct demangled *name = context;
    if (size > sizeof name->bytes - name->size)
        longjmp(name->too_long, 1);
    memcpy(name->bytes + name->size, piece, size);
    name->size += size;
}

static bool demangle(const char *symbol, struct demangled *name)
{
    if (setjmp(name->too_long))
        return false;
    // Rust first: its older mangling is also valid C++.
    name->size = 0;
    if (rust_demangle_callback(symbol, 0, append_piece, name))
        return true;
    name->size = 0;
    return cplus_demangle_v3_callback(symbol, DMGL_NO_RECURSE_LIMIT, append_piece, name);
}

const char *kp_string_pool_demangle(struct kp_string_pool *strings, const char *symbol)
{
    if (!symbol || symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R') ||
        strnlen(symbol, MAX_MANGLED) == MAX_MANGLED)
        return symbol;
    struct demangled name;
    return demangle(symbol, &name) ? kp_string_pool_intern(strings, name.bytes, name.size) : symbol;
}

void kp_string_pool_free(struct kp_string_pool *strings)
{
    KP_VEC_EACH (block, &strings->blocks)
        free(*block);
    KP_VEC_FREE(&strings->blocks);
    kp_map_free(&strings->interned);
    *strings = (struct kp_string_pool){0};
}
