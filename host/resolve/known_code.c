#include "resolve/known_code.h"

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

const struct kp_code *kp_known_code_add(struct kp_known_code *known, uint64_t address,
                                        struct kp_code code)
{
    struct kp_code *slot = &known->fleeting;
    if (code.size > 0) {
        make_room(known);
        slot = kp_code_slot(known, code.key, address);
        known->evictions += slot->key >> 1 == code.key >> 1;
    }
    if (code.size > 1 << KP_CODE_PAGE_SHIFT)
        known->large[code.key & 1] = code;
    *slot = code;
    return slot;
}

void kp_known_code_free(struct kp_known_code *known)
{
    free(known->pages);
    *known = (struct kp_known_code){0};
}
