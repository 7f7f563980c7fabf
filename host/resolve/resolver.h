// Fixes addresses to modules, by the mappings of their moment, and interns stacks. Every source
// has one, which follows a live target or is fed by a recording. For the loop thread only.
#pragma once

#include "resolve/known_chains.h"
#include "resolve/known_code.h"
#include "resolve/last_chains.h"
#include "resolve/raw_stack.h"
#include "resolve/sideband.h"
#include "runtime/processes.h"
#include "symbol/kernel/running.h"

struct kp_interned_frame {
    struct kp_unwind_frame frame;
    uint32_t location;
    uint32_t stack; // that ends in it
};

// The stack of one frame of a runtime.
struct kp_script_frame {
    uint64_t address;
    uint32_t stack; // 0 until it is needed
};

// What a source will ask about. Each takes in those before it.
enum kp_following {
    KP_FOLLOW_THREADS,
    KP_FOLLOW_CODE,
    KP_FOLLOW_DATA,
};

// A target after the first, of a source that probes on several write to.
struct kp_further_target {
    const struct kp_target *target;
    struct kp_sideband_user sideband;
    uint64_t ended_ns; // or 0
};

// Zeroed, it is closed. It must not move while it is open.
struct kp_resolver {
    struct kp_model *model; // NULL while it is closed
    struct kp_module *kernel;
    enum kp_arch arch;
    struct kp_sideband_user sideband;
    enum kp_following following;
    bool has_runtimes; // else its stacks have native frames alone
    KP_VEC(struct kp_further_target *) further;
    uint64_t lost_mappings; // records that the sideband missed; it outlasts closing

    // What it is turned to.
    const struct kp_space *space;
    uint64_t time_ns;
    uint64_t chain_hash;
    uint64_t callers_hash;            // 0 if the stack is not to be looked for among the known ones
    struct kp_last_chain *last_chain; // its thread's, if the stack is a plain call chain
    size_t shared_count;              // of the outermost addresses that it has in common with that
    struct kp_unwind_frame *frames;
    uint64_t *stack_pointers; // in step with them, in a process with a runtime
    kp_spliced_frames spliced;

    // The last stack that was interned, outermost first: the next mostly starts the same.
    struct kp_stacks *recent_stacks; // not held, lest an idle source keep its files open
    uint64_t recent_serial;          // of that store
    KP_VEC(struct kp_interned_frame) recent;
    struct kp_known_code known_code;
    uint32_t kernel_location;            // 0 until it is needed
    struct kp_known_chains known_chains; // whole ones, and ones without their innermost address
    struct kp_last_chains last_chains;
    KP_VEC(struct kp_script_frame) script_frames; // by location
};

// Opens it on the sideband of a live target. `symbols` is a directory of debug files, or NULL.
bool kp_resolver_follow(struct kp_resolver *resolver, struct kp_target *target,
                        enum kp_following following, const char *symbols, struct kp_error *err);
// Has it follow another target too, if it follows any. Not for stacks.
bool kp_resolver_add_target(struct kp_resolver *resolver, struct kp_target *target,
                            struct kp_error *err);
// Lets it leave such a target, once no question can be about the time up to now.
void kp_resolver_end_target(struct kp_resolver *resolver, const struct kp_target *target);
// Opens it on an empty model, to which the caller applies a recording's changes. Borrows `modules`.
void kp_resolver_replay(struct kp_resolver *resolver, struct kp_modules *modules,
                        struct kp_module *kernel, enum kp_arch arch);
// It may be closed already.
void kp_resolver_close(struct kp_resolver *resolver);

// Call it after taking records from a feed, and before resolving them. These two do nothing unless
// it follows a target.
void kp_resolver_update(struct kp_resolver *resolver);
// Promises that no later question is about a time before this one.
void kp_resolver_forget_before(struct kp_resolver *resolver, uint64_t time_ns);

// Turns to a process at a moment. The calls below are about that one.
void kp_resolver_turn_to(struct kp_resolver *resolver, pid_t pid, uint64_t time_ns);
// The same for those of a stack. What that stack needs is fetched from memory meanwhile, so it pays
// to ask for it last.
void kp_resolver_turn_to_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw);

// The id in `stacks` of the stack that it was turned to: kernel frames on top of user ones.
// `*end` says if it is whole.
uint32_t kp_resolver_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                           struct kp_stacks *stacks, enum kp_unwind_end *end);

// The same later, for many plain call chains, which a worker interns meanwhile. It need only have
// been turned to the process. False for any other stack, which is not queued. While any are,
// nothing of `stacks` but its locations may be used, and no other store.
bool kp_resolver_queue_stack(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                             struct kp_stacks *stacks, enum kp_unwind_end *end);
// Takes the ids of those, of which there must be some. Valid until the next plain call chain.
const uint32_t *kp_resolver_queued_stacks(struct kp_resolver *resolver, size_t *count);

// The id in `stacks` of a stack that has only the innermost frame of a runtime in a recording's
// call chain, or 0 if there is none. It must have been turned to the chain's process.
uint32_t kp_resolver_script_frame(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                                  struct kp_stacks *stacks);

// Unwinds a stack only for what the kernel's walker can be taught from it.
void kp_resolver_study(struct kp_resolver *resolver, const struct kp_raw_stack *raw);

// The module of an address in the kernel: `kernel`, or that of a BPF program which ran at
// `time_ns`.
static inline struct kp_module *kp_resolver_kernel(const struct kp_resolver *resolver,
                                                   uint64_t address, uint64_t time_ns)
{
    bool is_live = resolver->sideband.sideband && resolver->kernel;
    return is_live ? kp_kernel_at(resolver->kernel, address, time_ns) : resolver->kernel;
}

// The location of an instruction; and the id of that in `stacks`, which is quicker.
struct kp_location kp_resolver_locate(const struct kp_resolver *resolver, uint64_t address,
                                      enum kp_cpu_mode mode);
uint32_t kp_resolver_code(struct kp_resolver *resolver, uint64_t address, enum kp_cpu_mode mode,
                          struct kp_stacks *stacks);

// The slow half of the next one.
const struct kp_code *kp_resolver_learn_code(struct kp_resolver *resolver, uint64_t key,
                                             uint64_t address, bool is_return);

// The mapping of a user address, with its location in `recent_stacks`; NULL if it is no code. `key`
// is the kp_code_key of what it is turned to. Valid until the next call.
static inline const struct kp_code *
kp_resolver_user_code(struct kp_resolver *resolver, uint64_t key, uint64_t address, bool is_return)
{
    const struct kp_code *code = kp_known_code_find(&resolver->known_code, key, address, is_return);
    return code ? code : kp_resolver_learn_code(resolver, key, address, is_return);
}

// A kp_code_resolver, whose context is the resolver.
bool kp_resolver_find_code(void *context, uint64_t address, struct kp_code_region *out);

// The location of a data address. The part of a .bss that is mapped anonymously counts as its
// file's.
struct kp_location kp_resolver_data(const struct kp_resolver *resolver, uint64_t address);
