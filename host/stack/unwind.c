#include "stack/unwind.h"

#include <string.h>

enum kp_arch kp_arch_named(const char *machine)
{
    if (strcmp(machine, "x86_64") == 0)
        return KP_ARCH_X86_64;
    return strcmp(machine, "aarch64") == 0 ? KP_ARCH_ARM64 : KP_ARCH_OTHER;
}

uint64_t kp_unwind_register_mask(enum kp_arch arch)
{
    return arch == KP_ARCH_X86_64 ? 0xff01ff : arch == KP_ARCH_ARM64 ? 0x1ffffffff : 0;
}

struct kp_unwind_result kp_unwind(const struct kp_unwind_input *input,
                                  struct kp_unwind_frame *frames, size_t capacity)
{
    size_t count = 0;
    for (; count < input->chain_count; count++) {
        if (count == capacity)
            return (struct kp_unwind_result){count, KP_UNWIND_TOO_DEEP};
        struct kp_code_region region = {0};
        if (!input->locate(input->context, input->chain[count], &region) && count > 0)
            return (struct kp_unwind_result){count, KP_UNWIND_NO_CALLER};
        frames[count] = (struct kp_unwind_frame){
            input->chain[count], {region.module, region.bias, count ? KP_PLACE_RETURN : 0}};
    }
    return (struct kp_unwind_result){count,
                                     input->chain_is_full ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE};
}
