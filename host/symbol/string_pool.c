#include "symbol/string_pool.h"

#include "base/workers.h"
#include "symbol/demangle.h"

// Most pools hold a few short strings, so blocks start small and double.
#define FIRST_BLOCK_SIZE 256
#define BLOCK_DOUBLINGS 8
#define SYMBOLS_A_JOB 128

void kp_string_pool_adopt(struct kp_string_pool *strings, void *block)
{
    KP_VEC_PUSH(&strings->blocks, block);
}

const char *kp_string_pool_copy(struct kp_string_pool *strings, const char *bytes, size_t size)
{
    if (size >= strings->room) {
        size_t block_size = (size_t)FIRST_BLOCK_SIZE
                            << KP_MIN(strings->blocks.count, BLOCK_DOUBLINGS);
        strings->room = KP_MAX(size + 1, block_size);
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

const char *kp_string_pool_demangle(struct kp_string_pool *strings, const char *symbol)
{
    struct kp_demangled name;
    return symbol && kp_demangle(symbol, &name)
               ? kp_string_pool_intern(strings, name.bytes, name.size)
               : symbol;
}

struct demangling {
    const char **symbols;
    size_t count;
    struct kp_string_pool pools[KP_MAX_THREADS];
};

static void demangle_some(void *context, size_t job, size_t slot)
{
    struct demangling *all = context;
    struct kp_string_pool own = all->pools[slot];
    for (size_t i = job * SYMBOLS_A_JOB; i < KP_MIN((job + 1) * SYMBOLS_A_JOB, all->count); i++)
        all->symbols[i] = kp_string_pool_demangle(&own, all->symbols[i]);
    all->pools[slot] = own;
}

void kp_string_pool_demangle_all(struct kp_string_pool *strings, const char **symbols, size_t count)
{
    struct demangling all = {.symbols = symbols, .count = count};
    kp_parallel((count + SYMBOLS_A_JOB - 1) / SYMBOLS_A_JOB, demangle_some, &all);
    for (struct kp_string_pool *pool = all.pools; pool < all.pools + KP_MAX_THREADS; pool++) {
        KP_VEC_EACH (block, &pool->blocks)
            kp_string_pool_adopt(strings, *block);
        pool->blocks.count = 0;
        kp_string_pool_free(pool);
    }
}

void kp_string_pool_free(struct kp_string_pool *strings)
{
    KP_VEC_EACH (block, &strings->blocks)
        free(*block);
    KP_VEC_FREE(&strings->blocks);
    kp_map_free(&strings->interned);
    *strings = (struct kp_string_pool){0};
}
