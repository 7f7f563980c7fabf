// Which field of a type an access touches.
#pragma once

#include "base/buffer.h"
#include "symbol/types/types.h"

// An access at `offset` plus an unknown multiple of `stride`.
struct kp_reach {
    int64_t offset;
    uint64_t stride; // 0 if the offset is exact
    uint64_t size;   // 0 if unknown
};

// Makes an access to an array of `*type`, or to a type that is an array, one to a single item.
void kp_layout_enter_items(struct kp_types *types, kp_type_id *type, struct kp_reach *reach);

// False in padding, outside the type, and if no array accounts for the stride.
//
// `path` gets the field, as in ".buyer.id" or ".items[].count". It stops at a union of which
// several members lie there. Where that has no name, as among bit fields, it lists them:
// ".state|flags". `pointer` gets the type of the pointer that starts there, or 0. Either may be
// NULL.
bool kp_layout_find(struct kp_types *types, kp_type_id type, struct kp_reach reach,
                    struct kp_buffer *path, kp_type_id *pointer);

// Whether an `inner` starts at `offset` of `outer`, at any depth.
bool kp_layout_holds(struct kp_types *types, kp_type_id outer, int64_t offset, kp_type_id inner);

// What the address of every object of that type is a multiple of, at the least.
uint64_t kp_layout_alignment(struct kp_types *types, kp_type_id type);
