#include "symbol/names.h"

#include "base/workers.h"
#include "symbol/kind.h"
#include "symbol/paths.h"
#include "symbol/spans.h"

const char *kp_module_name(struct kp_module *module, uint64_t offset)
{
    return module->kind->name ? module->kind->name(module, offset) : kp_path_base(module->path);
}

const char *kp_module_path(const struct kp_module *module)
{
    return module->path;
}

const char *kp_module_build_id(struct kp_module *module)
{
    return module->kind->build_id ? module->kind->build_id(module) : NULL;
}

bool kp_module_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    return module->kind->vaddr && module->kind->vaddr(module, offset, vaddr);
}

const char *kp_module_function(struct kp_module *module, uint64_t offset)
{
    return module->kind->function ? module->kind->function(module, offset) : NULL;
}

const char *kp_module_data_symbol(struct kp_module *module, uint64_t offset, uint64_t *within)
{
    uint64_t unwanted;
    if (!module->kind->data_symbol)
        return NULL;
    return module->kind->data_symbol(module, offset, within ? within : &unwanted);
}

size_t kp_module_frames(struct kp_module *module, uint64_t offset,
                        struct kp_source_frame frames[KP_MAX_INLINE_FRAMES])
{
    if (module->kind->frames)
        return module->kind->frames(module, offset, frames);
    const char *function = kp_module_function(module, offset);
    frames[0] = (struct kp_source_frame){.func = function, .symbol = function};
    return 1;
}

// Each holds a few descriptors until it is done.
#define MODULES_AT_ONCE 32

struct preparation {
    struct kp_module *module;
    bool with_frames;
    KP_VEC(uint64_t) offsets;
};

static void prepare_module(void *context, size_t index, size_t slot)
{
    (void)slot;
    struct preparation *own = (struct preparation *)context + index;
    KP_VEC_SORT_BY_START(&own->offsets);
    own->module->kind->prepare(own->module, own->offsets.items, own->offsets.count,
                               own->with_frames);
    KP_VEC_FREE(&own->offsets);
}

void kp_modules_prepare(const struct kp_module_address *addresses, size_t count, bool with_frames)
{
    KP_VEC(struct preparation) all = {0};
    KP_VEC_RESERVE(&all, MODULES_AT_ONCE);
    KP_CLEANUP(kp_map_free) struct kp_map numbers = {0};
    for (size_t i = 0; i < count; i++) {
        struct kp_module *module = addresses[i].module;
        if (!module || !module->kind->prepare)
            continue;
        struct kp_map_entry *entry = kp_map_put(&numbers, (uintptr_t)module);
        if (!entry->number) {
            KP_VEC_PUSH(&all, (struct preparation){.module = module, .with_frames = with_frames});
            entry->number = all.count;
        }
        KP_VEC_PUSH(&all.items[entry->number - 1].offsets, addresses[i].offset);
    }
    for (size_t first = 0; first < all.count; first += MODULES_AT_ONCE) {
        size_t end = KP_MIN(first + MODULES_AT_ONCE, all.count);
        for (size_t i = first; i < end; i++)
            all.items[i].module->kind->find_files(all.items[i].module, with_frames);
        kp_parallel(end - first, prepare_module, all.items + first);
    }
    KP_VEC_FREE(&all);
}

bool kp_module_find(struct kp_module *module, const char *name, uint64_t *offset)
{
    return module->kind->find && module->kind->find(module, name, offset);
}

bool kp_module_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset)
{
    return module->kind->offset && module->kind->offset(module, vaddr, offset);
}
