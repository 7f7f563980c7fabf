// The host's side of taking stacks in BPF programs (bpf/take_stack.h): the maps and settings that
// all of them share, and reading their records. For the loop thread only.
#pragma once

#include "base/error.h"
#include "programs/stack.h"
#include "resolve/resolver.h"

struct kp_chunk;

// There is one walker while any source has joined it. The calls below are for that time.
bool kp_walker_join(struct kp_error *err);
void kp_walker_leave(void);

// Whether this kernel lets programs walk. If not, every stack that they send is a dump.
bool kp_walker_walks(void);

// A bit for each runtime that has been found in a process.
uint32_t kp_walker_runtimes(void);

// What every taker is linked with. The descriptors are borrowed.
struct kp_walker_parts {
    struct kp_stack_settings settings;
    int scratch_map;
    int budget_map;
    int rules_map; // -1 before kp_walker_make_rules
    int processes_map;
};

struct kp_walker_parts kp_walker_parts(void);

// Makes the table of rules, which takes megabytes, unless it is there.
bool kp_walker_make_rules(struct kp_error *err);

// Whether takers have sent so many dumps that loading the walker costs less than going on.
bool kp_walker_pays(void);

// Has the next stacks decoded at once, and whole, since the walker has much to learn from them.
void kp_walker_hurry(void);

// Looks for runtimes in the processes that a target has now, so that their first stacks have them.
void kp_walker_survey(struct kp_resolver *resolver, const struct kp_target *target);

// A record as the resolver takes it. `raw` points into the record, and to the other members.
struct kp_parsed_stack {
    struct kp_raw_stack raw;
    struct kp_stack_walk walk;
    struct kp_stack_dump dump;
    uint64_t registers[KP_STACK_REGISTERS];
};

// False if the record is too short for its parts.
bool kp_walker_parse(const struct kp_row *record, size_t size, struct kp_parsed_stack *stack);

// Learns from stack records that make no rows, as kp_ring_take_lesson gives them, and frees them.
// Takes NULL. It also looks at the processes that have just got a runtime.
void kp_walker_study(struct kp_resolver *resolver, struct kp_chunk *lesson);

// Has the programs of a ring give each row and sample its goroutine. It needs no kp_walker_join.
bool kp_walker_find_goroutines(volatile struct kp_ring_state *state, struct kp_error *err);
