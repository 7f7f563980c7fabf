// Unwinds the stack records of a BPF ring, and keeps the results for the rows that name them.
// For the loop thread only.
#pragma once

#include "process/target.h"
#include "table/column.h"

struct kp_row;
struct kp_stack_offsets;

struct kp_stack_table;

struct kp_stack_totals {
    uint64_t lost; // rows whose stack did not arrive
    uint64_t truncated;
    uint64_t lost_mappings;
};

// Asks the running kernel, the first time, for what its programs need to take a stack.
bool kp_stack_offsets_learn(struct kp_stack_offsets *offsets, struct kp_error *err);

// Follows the target's mappings: with `data` those that hold no code too. `symbols` may be NULL.
struct kp_stack_table *kp_stack_table_open(struct kp_target *target, bool data, const char *symbols,
                                           struct kp_error *err);
// Stops following. Only columns can be made afterwards.
void kp_stack_table_finish(struct kp_stack_table *book);
void kp_stack_table_free(struct kp_stack_table *book); // takes NULL

// Call it after taking from the feed, and before adding what was taken. No record that is still to
// be added may be from before `needs_from_ns`.
void kp_stack_table_update(struct kp_stack_table *book, uint64_t needs_from_ns);

// `record` is of the kind KP_RECORD_STACK.
void kp_stack_table_add(struct kp_stack_table *book, const struct kp_row *record, size_t size);

// What columns of stacks and of addresses are made with. Borrowed.
struct kp_dictionary *kp_stack_table_dictionary(struct kp_stack_table *book);
// Begins a new dictionary if this one has grown large. No column may be half filled.
void kp_stack_table_new_generation(struct kp_stack_table *book);

void kp_stack_table_push_stack(struct kp_stack_table *book, struct kp_column *column,
                               uint64_t token);
void kp_stack_table_push_address(struct kp_stack_table *book, struct kp_column *column,
                                 const struct kp_row *row, uint64_t address, bool is_code);

struct kp_stack_totals kp_stack_table_totals(const struct kp_stack_table *book);
