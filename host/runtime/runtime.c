#include "runtime/runtime.h"

#include "symbol/names.h"

#include <sys/uio.h>

bool kp_runtime_read(pid_t pid, uint64_t address, void *bytes, size_t size)
{
    struct iovec to = {bytes, size}, from = {(void *)(uintptr_t)address, size};
    return process_vm_readv(pid, &to, 1, &from, 1, 0) == (ssize_t)size;
}

uint64_t kp_runtime_address(const struct kp_mapping *mapping, uint64_t vaddr)
{
    // A segment may start within its first page, but the mapping's middle is in it or is padding.
    uint64_t addresses[] = {mapping->start, mapping->start + (mapping->end - mapping->start) / 2};
    for (size_t i = KP_COUNT(addresses); i-- > 0;) {
        uint64_t known;
        if (kp_module_vaddr(mapping->module, addresses[i] - mapping->bias, &known))
            return addresses[i] - known + vaddr;
    }
    return 0;
}
