// Interns the strings that modules give. Those stay in place, so each is hashed only once, as long
// as the modules live.
#pragma once

#include "base/map.h"
#include "table/strings.h"

// Zero it, and set `strings`, which it borrows. Free `ids` in the end.
struct kp_interner {
    struct kp_strings *strings;
    struct kp_map ids; // by address
};

// 0 for NULL.
static inline uint32_t kp_interner_id(struct kp_interner *interner, const char *text)
{
    if (!text)
        return 0;
    struct kp_map_entry *known = kp_map_find(&interner->ids, (uintptr_t)text);
    if (!known) {
        known = kp_map_put(&interner->ids, (uintptr_t)text);
        known->number = kp_strings_intern_text(interner->strings, text);
    }
    return (uint32_t)known->number;
}
