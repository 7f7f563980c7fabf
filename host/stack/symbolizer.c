#include "stack/symbolizer.h"

#include "base/buffer.h"
#include "symbol/cfi/cfi.h"
#include "symbol/interner.h"
#include "symbol/stored.h"
#include "table/index.h"

#include <inttypes.h>

struct location {
    struct kp_module *module;
    uint64_t offset;
    uint32_t flags;
    struct kp_frame_names names;
    uint32_t first_frame;
    uint32_t frame_count; // 0 until DWARF was asked
    uint32_t revision;    // of a JIT module, when `names` were resolved
};

struct kp_symbolizer {
    struct kp_stacks *stacks;    // its owner
    struct kp_interner interner; // the store keeps its modules
    KP_VEC(struct location) locations;
    KP_VEC(struct kp_named_frame) frames;
    struct kp_index index;
};

static void release(void *object)
{
    struct kp_symbolizer *symbolizer = object;
    kp_strings_release(symbolizer->interner.strings);
    kp_map_free(&symbolizer->interner.ids);
    KP_VEC_FREE(&symbolizer->locations);
    KP_VEC_FREE(&symbolizer->frames);
    kp_index_free(&symbolizer->index);
    free(symbolizer);
}

static size_t bytes(const void *object)
{
    const struct kp_symbolizer *symbolizer = object;
    return kp_strings_bytes(symbolizer->interner.strings) +
           symbolizer->interner.ids.capacity * sizeof(struct kp_map_entry) +
           kp_index_bytes(&symbolizer->index) +
           symbolizer->locations.capacity * sizeof(struct location) +
           symbolizer->frames.capacity * sizeof(struct kp_named_frame);
}

struct kp_symbolizer *kp_stacks_symbolizer(struct kp_stacks *stacks)
{
    struct kp_stacks_cache *cache = kp_stacks_cache(stacks);
    if (!cache->object) {
        struct kp_symbolizer *symbolizer = KP_NEW(struct kp_symbolizer);
        symbolizer->stacks = stacks;
        symbolizer->interner.strings = kp_strings_new();
        *cache = (struct kp_stacks_cache){symbolizer, bytes, release};
    }
    return cache->object;
}

struct kp_strings *kp_symbolizer_strings(struct kp_symbolizer *symbolizer)
{
    return symbolizer->interner.strings;
}

// A return address may be the first byte of the next function, so the call is looked up instead.
static uint64_t lookup_offset(const struct location *location)
{
    return location->offset - (location->flags & KP_LOCATION_RETURN && location->offset ? 1 : 0);
}

// The start of the function if the unwind tables know it, so that it has one name throughout.
static uint64_t nameless_offset(const struct location *location)
{
    uint64_t offset;
    // A JIT module's offsets mean nothing outside this program.
    bool found = kp_module_is_jit(location->module)
                     ? kp_module_vaddr(location->module, location->offset, &offset)
                     : kp_cfi_function_start(location->module, lookup_offset(location), &offset);
    return found ? offset : location->offset;
}

static struct kp_frame_names resolve(struct kp_interner *interner, const struct location *location)
{
    struct kp_strings *strings = interner->strings;
    if (!location->module) {
        bool cut = location->flags & KP_LOCATION_TRUNCATED;
        uint32_t name = kp_strings_intern_text(strings, cut ? "[truncated]" : "[unknown]");
        return (struct kp_frame_names){.func = name, .module = name, .has_symbol = cut};
    }
    const char *module = kp_module_name(location->module, lookup_offset(location));
    const char *func = kp_module_function(location->module, lookup_offset(location));
    KP_AUTO_BUFFER struct kp_buffer nameless = {0};
    const char *label =
        kp_stored_label(location->module, location->offset, location->flags & KP_LOCATION_RETURN);
    if (!func && label)
        kp_buffer_append_text(&nameless, label);
    else if (!func)
        kp_buffer_printf(&nameless, "%s+0x%" PRIx64, module, nameless_offset(location));
    uint32_t func_id =
        func ? kp_interner_id(interner, func) : kp_strings_intern_text(strings, nameless.bytes);
    return (struct kp_frame_names){
        .func = func_id, .module = kp_interner_id(interner, module), .has_symbol = func != NULL};
}

struct lookup {
    const struct kp_symbolizer *symbolizer;
    const struct location *wanted;
};

static bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct location *a = &lookup->symbolizer->locations.items[id - 1], *b = lookup->wanted;
    return a->module == b->module && a->offset == b->offset && a->flags == b->flags;
}

static struct location wanted_at(struct kp_location location, uint64_t ip)
{
    return (struct location){.module = location.module,
                             .offset = location.module ? ip - location.bias : 0,
                             .flags = location.flags};
}

static uint64_t hash_of(const struct location *location)
{
    return kp_hash_add((uintptr_t)location->module, location->offset);
}

void kp_symbolizer_prepare(struct kp_symbolizer *symbolizer, const struct kp_stack_node *nodes,
                           size_t count, bool with_frames)
{
    KP_VEC(struct kp_module_address) addresses = {0};
    for (const struct kp_stack_node *node = nodes; node < nodes + count; node++) {
        struct location wanted =
            wanted_at(kp_stacks_get_location(symbolizer->stacks, node->location), node->ip);
        uint32_t id = kp_index_find(&symbolizer->index, hash_of(&wanted), matches,
                                    &(struct lookup){symbolizer, &wanted});
        if (!id || (with_frames && symbolizer->locations.items[id - 1].frame_count == 0))
            KP_VEC_PUSH(&addresses,
                        (struct kp_module_address){lookup_offset(&wanted), wanted.module});
    }
    kp_modules_prepare(addresses.items, addresses.count, with_frames);
    KP_VEC_FREE(&addresses);
}

static struct location *locate(struct kp_symbolizer *symbolizer, uint32_t location_id, uint64_t ip)
{
    struct kp_location location = kp_stacks_get_location(symbolizer->stacks, location_id);
    struct location wanted = wanted_at(location, ip);
    uint32_t fresh = (uint32_t)symbolizer->locations.count + 1;
    uint32_t id = kp_index_intern(&symbolizer->index, hash_of(&wanted), fresh, matches,
                                  &(struct lookup){symbolizer, &wanted});
    if (id == fresh)
        KP_VEC_PUSH(&symbolizer->locations, wanted);
    struct location *found = &symbolizer->locations.items[id - 1];
    // A JIT may announce code long after it ran, and a new entry may put an older one in doubt.
    uint32_t revision = found->module ? (uint32_t)kp_module_revision(found->module, false) : 0;
    if (id == fresh || revision != found->revision) {
        struct kp_frame_names names = resolve(&symbolizer->interner, found);
        names.kind = kp_location_kind(location);
        if (names.func != found->names.func)
            found->frame_count = 0;
        found->names = names;
        found->revision = revision;
    }
    return found;
}

struct kp_frame_names kp_symbolizer_names(struct kp_symbolizer *symbolizer, uint32_t location,
                                          uint64_t ip)
{
    return locate(symbolizer, location, ip)->names;
}

static void resolve_frames(struct kp_symbolizer *symbolizer, struct location *location)
{
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    frames[0] = (struct kp_source_frame){0};
    size_t count =
        location->module ? kp_module_frames(location->module, lookup_offset(location), frames) : 1;
    location->first_frame = (uint32_t)symbolizer->frames.count;
    location->frame_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        struct kp_named_frame frame = {.func = location->names.func, .line = frames[i].line};
        if (i + 1 < count && frames[i].func)
            frame.func = kp_interner_id(&symbolizer->interner, frames[i].func);
        frame.file = kp_interner_id(&symbolizer->interner, frames[i].file);
        KP_VEC_PUSH(&symbolizer->frames, frame);
    }
}

const struct kp_named_frame *kp_symbolizer_frames(struct kp_symbolizer *symbolizer,
                                                  uint32_t location_id, uint64_t ip, size_t *count)
{
    struct location *location = locate(symbolizer, location_id, ip);
    if (location->frame_count == 0)
        resolve_frames(symbolizer, location);
    *count = location->frame_count;
    return &symbolizer->frames.items[location->first_frame];
}
