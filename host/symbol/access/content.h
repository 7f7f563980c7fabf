// What is known of a register's content, without running the code: a lattice, whose values only
// lose precision where paths meet.
#pragma once

#include "symbol/types/layout.h"

enum kp_content_kind {
    KP_CONTENT_UNSEEN,  // no path has come here yet
    KP_CONTENT_NUMBER,  // also an ELF address; with a stride of 1, anything at all
    KP_CONTENT_POINTER, // into an object of `type`, which may be void
    KP_CONTENT_FRAME,   // counted from the CFA
    KP_CONTENT_OPAQUE,  // such as the distance between two objects: adding it leads anywhere
};

// Its kind's origin, plus `offset`, plus an unknown multiple of `stride`.
struct kp_content {
    enum kp_content_kind kind;
    uint32_t stride;
    union {
        kp_type_id type; // of a pointer; canonical
        // Numbers with the same one, if it is not 0, have the same unknown multiplier. It shows
        // that `16 * i - i` is a multiple of 15.
        uint64_t origin;
    };
    int64_t offset;
};

#define KP_ANY_CONTENT ((struct kp_content){.kind = KP_CONTENT_NUMBER, .stride = 1})

static inline struct kp_content kp_content_of_number(int64_t number)
{
    return (struct kp_content){.kind = KP_CONTENT_NUMBER, .offset = number};
}

// What a variable of that type holds: a pointer to the start of its target, else anything.
struct kp_content kp_content_of_type(struct kp_types *types, kp_type_id type);

// a + b * scale
struct kp_content kp_content_add(struct kp_types *types, struct kp_content a, struct kp_content b,
                                 int64_t scale);

// What holds on both of two paths.
struct kp_content kp_content_meet(struct kp_types *types, struct kp_content a, struct kp_content b);

// Of two pointers that DWARF puts in one register, the one that says more.
struct kp_content kp_content_choose(struct kp_types *types, struct kp_content a,
                                    struct kp_content b);

// What a register holds, given what the code before it `computed` and what DWARF `declared`.
struct kp_content kp_content_refine(struct kp_types *types, struct kp_content computed,
                                    struct kp_content declared);
