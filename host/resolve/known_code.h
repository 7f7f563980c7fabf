// A bounded cache of the locations of user code, by page. Its ids are those of one store. Zeroed,
// it is empty.
#pragma once

#include "base/hash.h"
#include "process/space.h"
#include "stack/store.h"

enum {
    KP_CODE_PAGE_SHIFT = 12,
};

// A mapping.
struct kp_code {
    uint64_t start;
    uint64_t size; // 0 if it may mean something else at another time
    uint64_t key;  // its space's, plus 1 if `location` is that of return addresses
    uint32_t location;
    bool is_script;
};

struct kp_known_code {
    struct kp_code large[2]; // the latest of several pages, by whether they are for returns
    struct kp_code *pages;   // made at first use
    size_t mask;             // one less than their number
    size_t evictions;        // of a space's pages by others of its own, since they were made
    struct kp_code fleeting;
};

// Stands for a space at a moment. It is 0, which finds nothing, before the space's last change.
static inline uint64_t kp_code_key(const struct kp_space *space, uint64_t time_ns)
{
    return time_ns < space->changed_ns ? 0 : space->code_version << 1;
}

static inline bool kp_code_holds(const struct kp_code *code, uint64_t key, uint64_t address)
{
    return address - code->start < code->size && code->key == key;
}

static inline struct kp_code *kp_code_slot(const struct kp_known_code *known, uint64_t key,
                                           uint64_t address)
{
    // Hashed, since many libraries are mapped at multiples of a large power of two.
    return &known->pages[(kp_hash_u64(address >> KP_CODE_PAGE_SHIFT) + key) & known->mask];
}

// NULL if it is not known. What these two give is valid until the next addition.
static inline const struct kp_code *kp_known_code_find(const struct kp_known_code *known,
                                                       uint64_t key, uint64_t address,
                                                       bool is_return)
{
    if (kp_code_holds(&known->large[is_return], key + is_return, address))
        return &known->large[is_return];
    const struct kp_code *code =
        known->pages ? kp_code_slot(known, key + is_return, address) : NULL;
    return code && kp_code_holds(code, key + is_return, address) ? code : NULL;
}

// `code` is that of `address`. It is only copied if its size is 0.
const struct kp_code *kp_known_code_add(struct kp_known_code *known, uint64_t address,
                                        struct kp_code code);

void kp_known_code_free(struct kp_known_code *known);
