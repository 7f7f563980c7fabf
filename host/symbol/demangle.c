// libiberty reads Rust and nearly all C++, and can leave parameters out. What it refuses goes to
// libc++abi, which knows what Clang 18 and later write for constraints and template parameters.
#include "symbol/demangle.h"

#include "base/memory.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

// The demanglers keep their work on the stack, in proportion to a symbol's length.
#define MAX_MANGLED 8192

#define ARENA_BYTES (1 << 20)

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
char *__cxa_demangle(const char *mangled, char *buffer, size_t *size, int *status);

static _Thread_local jmp_buf too_long;

// libc++abi has no limit on a name's length, so its memory has one.
static _Thread_local struct {
    char *bytes; // NULL between names
    size_t used;
} arena;

void *kp_demangler_malloc(size_t size)
{
    if (size > ARENA_BYTES - arena.used)
        longjmp(too_long, 1);
    void *block = arena.bytes + arena.used;
    arena.used += size + -size % _Alignof(max_align_t);
    return block;
}

// An older block lies lower in the arena, so `size` bytes can be read from it.
void *kp_demangler_realloc(void *old, size_t size)
{
    void *block = kp_demangler_malloc(size);
    return old ? memmove(block, old, size) : block;
}

void kp_demangler_free(void *block)
{
    (void)block;
}

static void append_piece(const char *piece, size_t size, void *context)
{
    struct kp_demangled *name = context;
    if (size > sizeof name->bytes - name->size)
        longjmp(too_long, 1);
    memcpy(name->bytes + name->size, piece, size);
    name->size += size;
}

// Template arguments and nested names end in "E", and more arguments or an ABI tag may follow.
// Only a name within a function, which starts with "_ZZ", can end otherwise.
static bool may_end_name(const char *symbol, size_t size)
{
    return !symbol[size] || ((symbol[size - 1] == 'E' || symbol[2] == 'Z') && symbol[size] != 'I' &&
                             symbol[size] != 'B');
}

// A function's symbol is its name followed by its types, and a variable's is its name alone. So the
// shortest start of a symbol that demangles is the name without return type and parameters.
static bool demangle_with_libcxxabi(const char *symbol, struct kp_demangled *name)
{
    char start[MAX_MANGLED];
    arena.bytes = kp_realloc(NULL, ARENA_BYTES, 1);
    for (size_t size = 1; symbol[size - 1]; size++) {
        start[size - 1] = symbol[size - 1];
        start[size] = '\0';
        arena.used = 0;
        const char *plain =
            size > 2 && may_end_name(symbol, size) ? __cxa_demangle(start, NULL, NULL, NULL) : NULL;
        if (plain) {
            append_piece(plain, strlen(plain), name);
            return true;
        }
    }
    return false;
}

static bool try_demanglers(const char *symbol, struct kp_demangled *name)
{
    if (setjmp(too_long))
        return false;
    // Rust first: its older mangling, which ends with a hash, is also valid C++.
    bool may_be_rust = symbol[1] == 'R' || strstr(symbol, "17h");
    name->size = 0;
    if (may_be_rust && rust_demangle_callback(symbol, 0, append_piece, name))
        return true;
    name->size = 0;
    if (cplus_demangle_v3_callback(symbol, DMGL_NO_RECURSE_LIMIT, append_piece, name))
        return true;
    name->size = 0;
    return symbol[1] == 'Z' && demangle_with_libcxxabi(symbol, name);
}

bool kp_demangle(const char *symbol, struct kp_demangled *name)
{
    if (!kp_is_mangled(symbol) || strnlen(symbol, MAX_MANGLED) == MAX_MANGLED)
        return false;
    bool is_known = try_demanglers(symbol, name);
    free(arena.bytes);
    arena.bytes = NULL;
    return is_known;
}
