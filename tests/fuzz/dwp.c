// A .dwp package: the units whose ids stand at the start of its index.
#include "fuzz.h"
#include "symbol/dwarf/package.h"

enum {
    HEADER_BYTES = 16,
    SLOTS = 4,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    KP_AUTO_BINARY struct kp_binary *binary = kp_binary_from_bytes(data, size);
    struct kp_image package = {0};
    if (!binary || !kp_package_read(&package, binary))
        return 0;
    struct kp_bytes index;
    index.data = kp_image_section(&package, ".debug_cu_index", &index.size);
    struct kp_scan ids = kp_scan_of(index);
    kp_scan_part(&ids, HEADER_BYTES);
    for (int slot = 0; slot < SLOTS; slot++) {
        struct kp_image dwo = {0};
        REQUIRE(kp_package_extract(&package, kp_scan_u64(&ids), &dwo) == (dwo.elf != NULL));
        kp_image_free(&dwo);
    }
    kp_image_free(&package);
    return 0;
}
