#include "stack/namer.h"

#include "base/buffer.h"
#include "symbol/cfi.h"
#include "symbol/stored.h"
#include "table/index.h"

#include <inttypes.h>

struct location {
    struct kp_module *module;
    uint64_t offset;
    uint32_t flags;
    struct kp_names names;
    uint32_t first_frame;
    uint32_t frame_count; // 0 until DWARF was asked
};

struct kp_namer {
    struct kp_stacks *stacks; // its owner
    struct kp_strings *strings;
    KP_VEC(struct location) locations;
    KP_VEC(struct kp_named_frame) frames;
    struct kp_index index;
};

struct kp_namer *kp_namer_new(struct kp_stacks *stacks)
{
    struct kp_namer *namer = KP_NEW(struct kp_namer);
    namer->stacks = stacks;
    namer->strings = kp_strings_new();
    return namer;
}

void kp_namer_free(struct kp_namer *namer)
{
    if (!namer)
        return;
    kp_strings_release(namer->strings);
    KP_VEC_FREE(&namer->locations);
    KP_VEC_FREE(&namer->frames);
    kp_index_free(&namer->index);
    free(namer);
}

size_t kp_namer_bytes(const struct kp_namer *namer)
{
    return kp_strings_bytes(namer->strings) + kp_index_bytes(&namer->index) +
           namer->locations.capacity * sizeof(struct location) +
           namer->frames.capacity * sizeof(struct kp_named_frame);
}

struct kp_strings *kp_namer_strings(struct kp_namer *namer)
{
    return namer->strings;
}

// A return address may be the first byte of the next function, so the call is looked up instead.
static uint64_t lookup_offset(const struct location *location)
{
    return location->offset - (location->flags & KP_PLACE_RETURN && location->offset ? 1 : 0);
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

static struct kp_names resolve(struct kp_strings *strings, const struct location *location)
{
    if (!location->module) {
        bool cut = location->flags & KP_PLACE_TRUNCATED;
        uint32_t name = kp_strings_intern_text(strings, cut ? "[truncated]" : "[unknown]");
        return (struct kp_names){name, name, cut};
    }
    const char *module = kp_module_name(location->module, lookup_offset(location));
    const char *func = kp_module_function(location->module, lookup_offset(location));
    KP_AUTO_BUFFER struct kp_buffer nameless = {0};
    const char *label =
        kp_stored_label(location->module, location->offset, location->flags & KP_PLACE_RETURN);
    if (!func && label)
        kp_buffer_append_text(&nameless, label);
    else if (!func)
        kp_buffer_printf(&nameless, "%s+0x%" PRIx64, module, nameless_offset(location));
    uint32_t func_id = kp_strings_intern_text(strings, func ? func : nameless.bytes);
    return (struct kp_names){func_id, kp_strings_intern_text(strings, module), func != NULL};
}

struct lookup {
    const struct kp_namer *namer;
    const struct location *wanted;
};

static bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const struct location *a = &lookup->namer->locations.items[id - 1], *b = lookup->wanted;
    return a->module == b->module && a->offset == b->offset && a->flags == b->flags;
}

static struct location *locate(struct kp_namer *namer, uint32_t place_id, uint64_t ip)
{
    struct kp_place place = kp_stacks_get_place(namer->stacks, place_id);
    struct location wanted = {
        .module = place.module, .offset = place.module ? ip - place.bias : 0, .flags = place.flags};
    uint32_t fresh = (uint32_t)namer->locations.count + 1;
    uint32_t id =
        kp_index_intern(&namer->index, kp_hash_add((uintptr_t)place.module, wanted.offset), fresh,
                        matches, &(struct lookup){namer, &wanted});
    if (id == fresh) {
        wanted.names = resolve(namer->strings, &wanted);
        KP_VEC_PUSH(&namer->locations, wanted);
    }
    return &namer->locations.items[id - 1];
}

struct kp_names kp_namer_names(struct kp_namer *namer, uint32_t place, uint64_t ip)
{
    return locate(namer, place, ip)->names;
}

static void resolve_frames(struct kp_namer *namer, struct location *location)
{
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    frames[0] = (struct kp_source_frame){0};
    size_t count =
        location->module ? kp_module_frames(location->module, lookup_offset(location), frames) : 1;
    location->first_frame = (uint32_t)namer->frames.count;
    location->frame_count = (uint32_t)count;
    for (size_t i = 0; i < count; i++) {
        struct kp_named_frame frame = {.func = location->names.func, .line = frames[i].line};
        if (i + 1 < count && frames[i].func)
            frame.func = kp_strings_intern_text(namer->strings, frames[i].func);
        if (frames[i].file)
            frame.file = kp_strings_intern_text(namer->strings, frames[i].file);
        KP_VEC_PUSH(&namer->frames, frame);
    }
}

const struct kp_named_frame *kp_namer_frames(struct kp_namer *namer, uint32_t place, uint64_t ip,
                                             size_t *count)
{
    struct location *location = locate(namer, place, ip);
    if (location->frame_count == 0)
        resolve_frames(namer, location);
    *count = location->frame_count;
    return &namer->frames.items[location->first_frame];
}
