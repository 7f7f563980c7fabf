#include "symbol/names.h"

#include "symbol/kind.h"
#include "symbol/paths.h"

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

bool kp_module_find(struct kp_module *module, const char *name, uint64_t *offset)
{
    return module->kind->find && module->kind->find(module, name, offset);
}

bool kp_module_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset)
{
    return module->kind->offset && module->kind->offset(module, vaddr, offset);
}
