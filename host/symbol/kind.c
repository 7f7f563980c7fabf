#include "symbol/kind.h"

#include "base/memory.h"
#include "symbol/paths.h"

void *kp_module_new(size_t size, const struct kp_module_kind *kind, const char *path)
{
    struct kp_module *module = kp_alloc(1, size);
    *module = (struct kp_module){
        .kind = kind, .references = 1, .path = kp_strdup(path), .root = KP_OWN_ROOT};
    return module;
}

bool kp_same_address(struct kp_module *module, uint64_t address, uint64_t *result)
{
    (void)module;
    *result = address;
    return true;
}
