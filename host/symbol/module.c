#include "symbol/module.h"

#include "symbol/kind.h"

#include <stdlib.h>

static size_t unmapped_count;

static void set_unmapped(struct kp_module *module, bool is_unmapped)
{
    unmapped_count = unmapped_count - module->is_unmapped + is_unmapped;
    module->is_unmapped = is_unmapped;
}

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
    set_unmapped(module, false);
    if (module->owner)
        kp_map_remove(module->owner, module->key);
    if (module->cfi.release)
        module->cfi.release(module->cfi.object);
    if (module->derived.release)
        module->derived.release(module->derived.object);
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

uint64_t kp_module_revision(struct kp_module *module, bool at_once)
{
    return module->kind->revision ? module->kind->revision(module, at_once) : 0;
}

struct kp_module *kp_module_retain_mapped(struct kp_module *module)
{
    if (module && module->mappings++ == 0)
        set_unmapped(module, false);
    return kp_module_retain(module);
}

void kp_module_release_mapped(struct kp_module *module)
{
    if (module && --module->mappings == 0)
        set_unmapped(module, module->holds_file);
    kp_module_release(module);
}

bool kp_module_is_unmapped(const struct kp_module *module)
{
    return module->is_unmapped;
}

size_t kp_module_count_unmapped(void)
{
    return unmapped_count;
}

bool kp_module_is_unshared(const struct kp_module *module)
{
    return module->references == 1;
}
