// Fixes a sample's addresses to modules, by the mappings of its moment, and interns its stack.
#pragma once

#include "perf/parse.h"
#include "resolve/known_chains.h"

struct kp_interned_frame {
    struct kp_unwind_frame frame;
    uint32_t location;
    uint32_t stack; // that ends in it
};

// The mapping that was last sampled, in that version of a space.
struct kp_recent_code {
    uint64_t version;
    uint64_t start;
    uint64_t end;
    uint32_t location;
};

// Set the first three members and zero the rest.
struct kp_resolver {
    struct kp_model *model;
    struct kp_module *kernel; // borrowed
    enum kp_arch arch;

    const struct kp_space *space;
    uint64_t time_ns;
    uint64_t chain_hash;
    uint64_t callers_hash; // 0 if the chain cannot be among the known ones
    struct kp_unwind_frame *frames;

    // The last stack that was interned, outermost first: the next mostly starts the same.
    struct kp_stacks *recent_stacks; // held
    KP_VEC(struct kp_interned_frame) recent;
    struct kp_recent_code recent_code;
    struct kp_known_chains known_chains; // whole ones, and ones without their innermost address
};

void kp_resolver_free(struct kp_resolver *resolver);

// Turns to a sample. The calls below are about that one. What its stack needs is fetched from
// memory meanwhile, so it pays to ask for that last.
void kp_resolver_begin(struct kp_resolver *resolver, const struct kp_sample *sample);

// The location of an address in the kernel, or of one in the sample's process.
struct kp_location kp_resolver_locate(const struct kp_resolver *resolver, uint64_t address,
                                      bool kernel);

// The id in `stacks` of the sampled instruction's location. A guest's or a hypervisor's is nowhere.
uint32_t kp_resolver_code(struct kp_resolver *resolver, const struct kp_sample *sample,
                          struct kp_stacks *stacks);

// The location of a data address. The part of a .bss that is mapped anonymously counts as its
// file's.
struct kp_location kp_resolver_data(const struct kp_resolver *resolver, uint64_t address);

// A chain that ends in a second PERF_CONTEXT_USER stands for a stack that was cut.
// The id of its stack in `stacks`: kernel frames on top of user ones. `*end` says if it is whole.
uint32_t kp_resolver_stack(struct kp_resolver *resolver, const struct perf_event_attr *attr,
                           const struct kp_sample *sample, struct kp_stacks *stacks,
                           enum kp_unwind_end *end);

// Its taken branches in the form of a stack: latest first, each one's target and then its source.
uint32_t kp_resolver_branches(const struct kp_resolver *resolver, const struct kp_sample *sample,
                              struct kp_stacks *stacks);

// For an address whose mode the record does not give.
static inline bool kp_is_kernel_address(uint64_t address)
{
    return address >> 55 == 0x1ff;
}
