#include "symbol/module.h"

#include "symbol/kind.h"

#include <stdlib.h>

struct kp_module *kp_module_retain(struct kp_module *module)
{
    if (module)
        module->references++;
    return module;
}

int kp_module_root(const struct kp_module *module)
{
    return module->root;
}

void kp_module_release(struct kp_module *module)
{
    if (!module || --module->references > 0)
        return;
    if (module->owner)
        kp_map_remove(module->owner, module->key);
    if (module->cfi.release)
        module->cfi.release(module->cfi.object);
    if (module->kind->clear)
        module->kind->clear(module);
    free(module->path);
    free(module);
}

bool kp_module_is_jit(const struct kp_module *module)
{
    return module->kind->jit_offset;
}

uint64_t kp_module_jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns)
{
    return module->kind->jit_offset(module, address, time_ns);
}
