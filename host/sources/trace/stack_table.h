// Unwinds the stack records of a BPF ring, and keeps the results for the rows that name them.
// For the loop thread only.
#pragma once

#include "base/map.h"
#include "resolve/resolver.h"
#include "resolve/truncations.h"
#include "table/column.h"

struct kp_row;

// The latest stack of a slot.
struct kp_stack_entry {
    uint64_t token;
    uint64_t time_ns;
    uint32_t stack;
    pid_t tid;
    bool once;
    enum kp_unwind_end end;
};

// Zeroed, it is empty.
struct kp_stack_table {
    struct kp_map slots;          // of entries
    struct kp_stack_entry latest; // if it is to be named once, and is not in `slots`
    uint64_t lost;                // rows whose stack did not arrive
    struct kp_truncations truncations;
};

// Forgets the stacks, and keeps the totals.
void kp_stack_table_clear(struct kp_stack_table *table);

// Interns in `stacks` a record of the kind KP_RECORD_STACK.
void kp_stack_table_add(struct kp_stack_table *table, const struct kp_row *record, size_t size,
                        struct kp_resolver *resolver, struct kp_stacks *stacks);

// Moves to a new generation the stacks that rows may still name.
void kp_stack_table_carry(struct kp_stack_table *table, const struct kp_resolver *resolver,
                          struct kp_dictionary *to, struct kp_dictionary *from);

void kp_stack_table_push(struct kp_stack_table *table, struct kp_column *column, uint64_t token);
