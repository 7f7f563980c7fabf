// The host's side of taking stacks in BPF programs (bpf/send_stack.h): the maps and settings that
// all of them share, and reading their records. For the loop thread only.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "programs/stack.h"
#include "resolve/resolver.h"

struct bpf_object;
struct kp_chunk;

// There is one walker while any source has joined it. The calls below are for that time.
bool kp_walker_join(struct kp_error *err);
void kp_walker_leave(void);

// Whether this kernel lets programs walk. If not, every stack that they send is a dump.
bool kp_walker_walks(void);

// A bit for each runtime that has been found in a process.
uint32_t kp_walker_runtimes(void);

// Readies an object that includes send_stack.h for loading by libbpf, with the hooks of `runtimes`;
// or, without a walker too, one that will take no stack.
void kp_walker_configure(struct bpf_object *object, uint32_t runtimes);
void kp_walker_leave_out(struct bpf_object *object);

// Appends the instructions of `send_stack` in bpf/library_stack.bpf.c, and of what it calls.
bool kp_walker_function(struct kp_buffer *code, struct kp_error *err);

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
