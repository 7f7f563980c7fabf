#include "stack/symbolizer.h"

#include "base/buffer.h"
#include "symbol/cfi/cfi.h"
#include "symbol/interner.h"
#include "symbol/spans.h"
#include "symbol/stored.h"
#include "table/group.h"
#include "table/index.h"

#include <inttypes.h>

// How many items ahead a loop starts to fetch from memory.
#define LOOK_AHEAD 12

struct location {
    struct kp_module *module;
    uint64_t offset;
    uint32_t flags;
    struct kp_frame_names names; // its `module` is 0 until it is resolved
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
    struct kp_groups latest_groups;
    struct {
        const char *module;
        uint64_t offset;
        uint32_t func;
    } latest_nameless;
};

static void release(void *object)
{
    struct kp_symbolizer *symbolizer = object;
    kp_strings_release(symbolizer->interner.strings);
    kp_map_free(&symbolizer->interner.ids);
    KP_VEC_FREE(&symbolizer->locations);
    KP_VEC_FREE(&symbolizer->frames);
    kp_index_free(&symbolizer->index);
    kp_groups_free(&symbolizer->latest_groups);
    free(symbolizer);
}

static size_t bytes(const void *object)
{
    const struct kp_symbolizer *symbolizer = object;
    return kp_strings_bytes(symbolizer->interner.strings) +
           symbolizer->interner.ids.capacity * sizeof(struct kp_map_entry) +
           kp_index_bytes(&symbolizer->index) +
           (symbolizer->latest_groups.rows + symbolizer->latest_groups.first_rows.capacity) *
               sizeof(uint32_t) +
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

struct kp_groups *kp_symbolizer_latest_groups(struct kp_symbolizer *symbolizer)
{
    return &symbolizer->latest_groups;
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

static uint32_t nameless_func(struct kp_symbolizer *symbolizer, const struct location *location,
                              const char *module)
{
    const char *label =
        kp_stored_label(location->module, location->offset, location->flags & KP_LOCATION_RETURN);
    if (label)
        return kp_strings_intern_text(symbolizer->interner.strings, label);
    uint64_t offset = nameless_offset(location);
    if (symbolizer->latest_nameless.module != module ||
        symbolizer->latest_nameless.offset != offset) {
        KP_AUTO_BUFFER struct kp_buffer name = {0};
        kp_buffer_printf(&name, "%s+0x%" PRIx64, module, offset);
        symbolizer->latest_nameless.module = module;
        symbolizer->latest_nameless.offset = offset;
        symbolizer->latest_nameless.func =
            kp_strings_intern_text(symbolizer->interner.strings, name.bytes);
    }
    return symbolizer->latest_nameless.func;
}

static struct kp_frame_names resolve(struct kp_symbolizer *symbolizer,
                                     const struct location *location)
{
    struct kp_interner *interner = &symbolizer->interner;
    struct kp_strings *strings = interner->strings;
    if (!location->module) {
        bool cut = location->flags & KP_LOCATION_TRUNCATED;
        uint32_t name = kp_strings_intern_text(strings, cut ? "[truncated]" : "[unknown]");
        return (struct kp_frame_names){.func = name, .module = name, .has_symbol = cut};
    }
    const char *module = kp_module_name(location->module, lookup_offset(location));
    const char *func = kp_module_function(location->module, lookup_offset(location));
    uint32_t func_id =
        func ? kp_interner_id(interner, func) : nameless_func(symbolizer, location, module);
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

static struct location wanted_at(const struct kp_symbolizer *symbolizer, struct kp_stack_node node)
{
    struct kp_location location = kp_stacks_get_location(symbolizer->stacks, node.location);
    return (struct location){.module = location.module,
                             .offset = location.module ? node.ip - location.bias : 0,
                             .flags = location.flags};
}

static uint64_t hash_of(struct location location)
{
    return kp_hash_add((uintptr_t)location.module, location.offset);
}

static uint32_t number_of(struct kp_symbolizer *symbolizer, struct kp_stack_node node)
{
    struct location wanted = wanted_at(symbolizer, node);
    uint32_t fresh = (uint32_t)symbolizer->locations.count + 1;
    uint32_t id = kp_index_intern(&symbolizer->index, hash_of(wanted), fresh, matches,
                                  &(struct lookup){symbolizer, &wanted});
    if (id == fresh)
        KP_VEC_PUSH(&symbolizer->locations, wanted);
    return id - 1;
}

// A JIT may announce code long after it ran, and a new entry may put an older one in doubt.
static uint32_t revision_of(const struct location *location)
{
    return location->module ? (uint32_t)kp_module_revision(location->module, false) : 0;
}

static void update_names(struct kp_symbolizer *symbolizer, struct location *location)
{
    uint32_t revision = revision_of(location);
    if (location->names.module && revision == location->revision)
        return;
    struct kp_frame_names names = resolve(symbolizer, location);
    names.kind = kp_location_kind((struct kp_location){.flags = location->flags});
    if (names.func != location->names.func)
        location->frame_count = 0;
    location->names = names;
    location->revision = revision;
}

static uint32_t locate_one(struct kp_symbolizer *symbolizer, uint32_t location, uint64_t ip)
{
    uint32_t number = number_of(symbolizer, (struct kp_stack_node){.ip = ip, .location = location});
    update_names(symbolizer, &symbolizer->locations.items[number]);
    return number;
}

struct kp_frame_names kp_symbolizer_names_at(const struct kp_symbolizer *symbolizer,
                                             uint32_t number)
{
    return symbolizer->locations.items[number].names;
}

struct kp_frame_names kp_symbolizer_names(struct kp_symbolizer *symbolizer, uint32_t location,
                                          uint64_t ip)
{
    return kp_symbolizer_names_at(symbolizer, locate_one(symbolizer, location, ip));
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

const struct kp_named_frame *kp_symbolizer_frames_at(struct kp_symbolizer *symbolizer,
                                                     uint32_t number, size_t *count)
{
    struct location *location = &symbolizer->locations.items[number];
    if (location->frame_count == 0)
        resolve_frames(symbolizer, location);
    *count = location->frame_count;
    return &symbolizer->frames.items[location->first_frame];
}

const struct kp_named_frame *kp_symbolizer_frames(struct kp_symbolizer *symbolizer,
                                                  uint32_t location, uint64_t ip, size_t *count)
{
    return kp_symbolizer_frames_at(symbolizer, locate_one(symbolizer, location, ip), count);
}

struct pending {
    uint64_t offset;
    uint32_t number;
};

// All cores read what the modules will be asked for. They are then asked in order of address, so
// each answer lies beside the last one.
static void resolve_all(struct kp_symbolizer *symbolizer, struct pending *pending, size_t count,
                        bool with_frames)
{
    struct location *locations = symbolizer->locations.items;
    kp_sort_by_start(pending, count, sizeof(*pending));
    KP_AUTO_FREE struct kp_module_address *addresses = kp_realloc(NULL, count, sizeof(*addresses));
    for (size_t i = 0; i < count; i++)
        addresses[i] =
            (struct kp_module_address){pending[i].offset, locations[pending[i].number].module};
    kp_modules_prepare(addresses, count, with_frames);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            __builtin_prefetch(&locations[pending[i + LOOK_AHEAD].number].names);
        struct location *location = &locations[pending[i].number];
        update_names(symbolizer, location);
        if (with_frames && location->frame_count == 0)
            resolve_frames(symbolizer, location);
    }
}

uint32_t *kp_symbolizer_locate(struct kp_symbolizer *symbolizer, const struct kp_stack_node *nodes,
                               size_t count, bool with_frames)
{
    uint32_t *numbers = kp_realloc(NULL, count, sizeof(*numbers));
    KP_AUTO_FREE struct pending *pending = kp_realloc(NULL, count, sizeof(*pending));
    KP_VEC_RESERVE(&symbolizer->locations, count);
    kp_with_huge_pages(symbolizer->locations.items,
                       symbolizer->locations.capacity * sizeof(struct location));
    while (symbolizer->index.capacity < count)
        kp_index_grow(&symbolizer->index);
    size_t pending_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            kp_index_expect(&symbolizer->index,
                            hash_of(wanted_at(symbolizer, nodes[i + LOOK_AHEAD])));
        numbers[i] = number_of(symbolizer, nodes[i]);
        const struct location *location = &symbolizer->locations.items[numbers[i]];
        if (!location->names.module || (with_frames && location->frame_count == 0) ||
            location->revision != revision_of(location))
            pending[pending_count++] = (struct pending){lookup_offset(location), numbers[i]};
    }
    resolve_all(symbolizer, pending, pending_count, with_frames);
    return numbers;
}
