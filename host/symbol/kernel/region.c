#include "symbol/kernel/region.h"

#include "symbol/kind.h"

bool kp_kernel_region(struct kp_module *kernel, uint64_t address, struct kp_kernel_region *region)
{
    return kernel->kind->region && kernel->kind->region(kernel, address, region);
}

const char *kp_kernel_build_id(struct kp_module *kernel)
{
    return kernel->kind->kernel_build_id ? kernel->kind->kernel_build_id(kernel) : "";
}
