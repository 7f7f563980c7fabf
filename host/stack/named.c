#include "stack/named.h"

#include "base/buffer.h"
#include "base/vec.h"
#include "stack/dictionary.h"
#include "symbol/stored.h"
#include "table/builder.h"

#include <string.h>

enum {
    SITE_BYTES = 16, // between the offsets of two sites
};

static struct {
    // It has no columns, and keeps the generations. Its dictionary has the stacks, and its pool has
    // each site's description, whose id gives the site's offset.
    struct kp_builder builder;
    struct kp_strings *module_names;
    KP_VEC(struct kp_module *) modules; // by the id of their name
} generation;

static void forget_modules(struct kp_builder *builder, struct kp_dictionary *old)
{
    (void)builder;
    (void)old;
    kp_strings_release(generation.module_names);
    generation.module_names = kp_strings_new();
    KP_VEC_EACH (module, &generation.modules)
        kp_module_release(*module);
    KP_VEC_FREE(&generation.modules);
}

struct kp_stacks *kp_named_stacks(void)
{
    struct kp_builder *builder = &generation.builder;
    if (!builder->dictionary) {
        kp_builder_init(builder, kp_stacks_dictionary(kp_stacks_new()));
        builder->renewed = forget_modules;
        builder->generation_bytes = 16 << 20; // a new generation describes every site again
        generation.module_names = kp_strings_new();
    }
    kp_builder_renew_if_large(builder);
    return kp_stacks_of(builder->dictionary);
}

static struct kp_module *module_named(const char *name)
{
    uint32_t id = kp_strings_intern_text(generation.module_names, name);
    for (uint32_t next = (uint32_t)generation.modules.count; next <= id; next++) {
        const char *path = kp_strings_get(generation.module_names, next).bytes;
        KP_VEC_PUSH(&generation.modules, kp_stored_new(path, NULL));
    }
    return generation.modules.items[id];
}

static void describe(struct kp_buffer *key, const struct kp_named_site *site)
{
    kp_buffer_append(key, &site->vaddr, sizeof(site->vaddr));
    kp_buffer_append(key, site->module, strlen(site->module) + 1);
    for (size_t i = 0; i < site->frame_count; i++) {
        const struct kp_source_frame *frame = &site->frames[i];
        const char *file = frame->file ? frame->file : "";
        kp_buffer_append(key, frame->func, strlen(frame->func) + 1);
        kp_buffer_append(key, file, strlen(file) + 1);
        kp_buffer_append(key, &frame->line, sizeof(frame->line));
    }
}

uint32_t kp_named_stacks_push(uint32_t caller, const struct kp_named_site *site)
{
    KP_AUTO_BUFFER struct kp_buffer key = {0};
    describe(&key, site);
    uint32_t fresh = kp_strings_count(generation.builder.strings);
    uint32_t id = kp_strings_intern(generation.builder.strings, key.bytes, key.size);
    uint64_t offset = (uint64_t)id * SITE_BYTES, ip = site->ip ? site->ip : offset;
    struct kp_module *module = module_named(site->module);
    if (id == fresh)
        kp_stored_add_code(module, &(struct kp_stored_code){
                                       .offset = offset,
                                       .module_name = site->module,
                                       .has_symbol = true,
                                       .has_vaddr = site->vaddr != 0,
                                       .vaddr = site->vaddr,
                                       .frames = site->frames,
                                       .frame_count = site->frame_count,
                                   });
    struct kp_location location = {
        .module = module, .bias = ip - offset, .flags = kp_location_flags_of(site->kind)};
    struct kp_stacks *stacks = kp_stacks_of(generation.builder.dictionary);
    return kp_stacks_push(stacks, caller, kp_stacks_location(stacks, location), ip);
}
