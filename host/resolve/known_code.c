#include "resolve/known_code.h"

#include "resolve/resolver.h"

enum {
    FIRST_PAGES = 4096,
    MOST_PAGES = 65536,
};

// Starts anew with more pages once a program has shown that it runs more code than they hold.
static void make_room(struct kp_known_code *known)
{
    size_t count = known->mask + 1;
    if (known->pages && (known->evictions < count || count == MOST_PAGES))
        return;
    count = known->pages ? 4 * count : FIRST_PAGES;
    free(known->pages);
    known->pages = kp_alloc(count, sizeof(*known->pages));
    known->mask = count - 1;
    known->evictions = 0;
}

const struct kp_code *kp_known_code_learn(struct kp_known_code *known, uint64_t key,
                                          uint64_t address, bool is_return)
{
    struct kp_resolver *resolver = KP_CONTAINER(known, struct kp_resolver, known_code);
    struct kp_code_region region;
    if (!kp_resolver_find_code(resolver, address, &region))
        return NULL;
    struct kp_stacks *stacks = resolver->recent_stacks;
    struct kp_location location = {region.module, region.bias, is_return ? KP_LOCATION_RETURN : 0};
    struct kp_code code = {.start = region.start,
                           .key = key + is_return,
                           .location = kp_stacks_location(stacks, location)};
    code.is_script = kp_location_is_script(kp_stacks_get_location(stacks, code.location));
    struct kp_code *slot = &known->fleeting;
    if (key && !kp_module_is_jit(region.module)) {
        code.size = region.end - region.start;
        make_room(known);
        slot = kp_code_slot(known, code.key, address);
        known->evictions += slot->key >> 1 == key >> 1;
    }
    if (code.size > 1 << KP_CODE_PAGE_SHIFT)
        known->large[is_return] = code;
    *slot = code;
    return slot;
}

void kp_known_code_free(struct kp_known_code *known)
{
    free(known->pages);
    *known = (struct kp_known_code){0};
}
