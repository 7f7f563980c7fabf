#include "resolve/script_frames.h"

#include "base/hash.h"
#include "resolve/resolver.h"
#include "symbol/kind.h"

#define KNOWN_SCRIPTS 16384

struct kp_known_script {
    uint64_t address;
    uint64_t code_version; // of its space; 0 if the slot is free
    uint32_t stack;        // 0 for native code
    uint32_t location;     // of its frame
};

// False if the address is no code.
static bool look_up(struct kp_resolver *resolver, uint64_t address, uint64_t code_version,
                    struct kp_known_script *slot)
{
    struct kp_script_frames *frames = &resolver->script_frames;
    struct kp_stacks *stacks = resolver->recent_stacks;
    struct kp_code_region region;
    if (!kp_resolver_find_code(resolver, address, &region))
        return false;
    // A frame has the same address in each process.
    struct kp_location last = kp_stacks_get_location(stacks, slot->location);
    if (slot->address == address && last.module == region.module && last.bias == region.bias) {
        slot->code_version = code_version;
        return true;
    }
    *slot = (struct kp_known_script){.address = address, .code_version = code_version};
    if (region.module->language) {
        struct kp_location location = {.module = region.module, .bias = region.bias};
        slot->location = kp_stacks_location(stacks, location);
        slot->stack = kp_stacks_push(stacks, 0, slot->location, address);
    } else {
        *frames = (struct kp_script_frames){frames->known, code_version, region.start, region.end};
    }
    return true;
}

uint32_t kp_find_script_frame(struct kp_resolver *resolver, struct kp_addresses user)
{
    struct kp_script_frames *frames = &resolver->script_frames;
    if (!frames->known)
        frames->known = kp_alloc(KNOWN_SCRIPTS, sizeof(*frames->known));
    // Nothing is remembered of a space as it was before its last change.
    const struct kp_space *space = resolver->space;
    uint64_t version = resolver->time_ns < space->changed_ns ? 0 : space->code_version;
    for (size_t i = 0; i < user.count; i++) {
        uint64_t address = user.items[i];
        if (version && version == frames->code_version && address >= frames->native_start &&
            address < frames->native_end)
            continue;
        struct kp_known_script *slot = &frames->known[kp_hash_u64(address) % KNOWN_SCRIPTS];
        bool is_code = (version && slot->code_version == version && slot->address == address) ||
                       look_up(resolver, address, version, slot);
        if (is_code && slot->stack)
            return slot->stack;
        // As in chains.c, the first return address that is no code ends the chain.
        if (!is_code && i > 0)
            break;
    }
    return 0;
}

void kp_script_frames_free(struct kp_script_frames *frames)
{
    free(frames->known);
    *frames = (struct kp_script_frames){0};
}
