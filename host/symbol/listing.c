#include "symbol/listing.h"

#include "symbol/kind.h"
#include "symbol/spans.h"
#include "symbol/string_pool.h"

#define PAGE_BYTES 4096
// How far the last symbol reaches, if it has no size.
#define LAST_SYMBOL_BYTES 16384

struct listed {
    uint64_t start;
    uint64_t size;
    const char *name;
};

struct listing {
    struct kp_module module;
    uint64_t bias;
    KP_VEC(struct listed) symbols;
    bool is_sorted;
    bool awaits_mapping;
    struct kp_string_pool strings;
};

void kp_listing_add(struct kp_module *module, uint64_t start, uint64_t size, const char *name,
                    size_t name_size)
{
    struct listing *listing = (struct listing *)module;
    KP_VEC_PUSH(
        &listing->symbols,
        (struct listed){start, size, kp_string_pool_copy(&listing->strings, name, name_size)});
    listing->is_sorted = false;
}

void kp_listing_await_mapping(struct kp_module *module, uint64_t address)
{
    struct listing *listing = (struct listing *)module;
    listing->bias = address;
    listing->awaits_mapping = true;
}

void kp_listing_note_mapping(struct kp_module *module, const struct kp_mapped *mapped)
{
    struct listing *listing = (struct listing *)module;
    if (listing->awaits_mapping && mapped->executable) {
        listing->bias -= listing->bias % PAGE_BYTES + mapped->file_offset;
        listing->awaits_mapping = false;
    }
}

static bool listing_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    *vaddr = offset + ((struct listing *)module)->bias;
    return true;
}

static const char *listing_function(struct kp_module *module, uint64_t offset)
{
    struct listing *listing = (struct listing *)module;
    if (!listing->is_sorted && listing->symbols.count)
        KP_VEC_SORT_BY_START(&listing->symbols);
    listing->is_sorted = true;
    uint64_t address = offset + listing->bias;
    size_t count = KP_VEC_COUNT_UP_TO(&listing->symbols, address);
    if (count == 0)
        return NULL;
    const struct listed *symbol = &listing->symbols.items[count - 1];
    uint64_t open_size = count < listing->symbols.count ? UINT64_MAX : LAST_SYMBOL_BYTES;
    bool holds = address - symbol->start < (symbol->size ? symbol->size : open_size);
    // Android's loader puts this before each of its symbols, which would keep them mangled.
    size_t prefix = strncmp(symbol->name, "__dl_", 5) == 0 ? 5 : 0;
    return holds ? kp_string_pool_demangle(&listing->strings, symbol->name + prefix) : NULL;
}

static void listing_clear(struct kp_module *module)
{
    struct listing *listing = (struct listing *)module;
    KP_VEC_FREE(&listing->symbols);
    kp_string_pool_free(&listing->strings);
}

struct kp_module *kp_listing_new(const char *path, uint64_t bias)
{
    static const struct kp_module_kind kind = {
        .vaddr = listing_vaddr,
        .function = listing_function,
        .clear = listing_clear,
    };
    struct listing *listing = kp_module_new(sizeof *listing, &kind, path);
    listing->bias = bias;
    return &listing->module;
}
