// One address space through time: from a fork or exec to the next.
#pragma once

#include "base/vec.h"
#include "symbol/file.h"
#include "symbol/module.h"

struct kp_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t bias; // an address less this is its offset in the module
    uint64_t born_ns;
    uint64_t died_ns; // only of a replaced one
    struct kp_module *module;
    bool executable;
    bool from_start; // it was made at offset 0 of its file
    bool was_code;   // it is data that took the place of a file's code
};

struct kp_space {
    struct kp_space *previous; // what the pid meant before `born_ns`
    uint64_t born_ns;
    uint64_t version;          // new at each change, and never that of another space
    uint64_t code_version;     // likewise, but it stays while all code that was mapped does
    uint64_t changed_ns;       // from then on, `current` is all that counts
    bool complete;             // else it may have mappings that we never heard of
    bool awaits_program;       // an exec has mapped no code yet
    struct kp_mapping program; // the code that exec mapped; without a module if that was not seen
    KP_VEC(struct kp_mapping) current;  // sorted, without overlaps
    KP_VEC(struct kp_mapping) replaced; // in order of death
};

// Takes over `previous`, which may be NULL.
struct kp_space *kp_space_new(struct kp_space *previous, uint64_t born_ns);
// Frees the earlier ones too. Takes NULL.
void kp_space_free(struct kp_space *space);

// Gives a new space the mappings that `parent` has now.
void kp_space_inherit(struct kp_space *space, const struct kp_space *parent);

// Puts `mapping` over whatever was there. Takes over its reference to the module.
void kp_space_map(struct kp_space *space, struct kp_mapping mapping);

// Makes the mapping that is now at `address` the space's `program`.
void kp_space_note_program(struct kp_space *space, uint64_t address);

// Whether anything is now mapped in that range.
bool kp_space_overlaps(const struct kp_space *space, uint64_t start, uint64_t end);

// What was at `address` at that time, or NULL. Valid until the space changes.
const struct kp_mapping *kp_space_find(const struct kp_space *space, uint64_t address,
                                       uint64_t time_ns);

// Drops what only a question about a time before `time_ns` would need.
void kp_space_forget(struct kp_space *space, uint64_t time_ns);
