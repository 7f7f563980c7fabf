// Goes through the branches of a Table: the branch records of samples (LBR, BRBE), the branch
// operations among SPE rows, or rows that kp_branches_table has made of either.
#pragma once

#include "perf/data_source.h"
#include "stack/store.h"
#include "table/table.h"

struct kp_branch {
    size_t row;
    struct kp_stack_node from; // an address and its location; `caller` means nothing
    struct kp_stack_node to;
    uint64_t previous_target; // of the record before it in its sample, or 0
    uint64_t previous_source; // likewise
    enum kp_answer mispredicted;
    bool taken;
    bool lacks_target; // an SPE record need not have one; `to` is then zeroed
    uint32_t cycles;   // since the record before it, or 0
    const char *type;  // NULL if unknown
};

// It borrows from the table.
struct kp_branch_reader {
    struct kp_dictionary *from_locations;
    struct kp_dictionary *to_locations;
    bool is_spe; // each branch was sampled by itself, whether taken or not

    const struct kp_column *records, *flags, *from, *to, *previous_target, *mispredicted, *taken,
        *cycles, *type, *op, *op_raw, *events;
    size_t rows;
    size_t next_row;
    KP_VEC(struct kp_branch) unread; // of the last row, latest first
};

// Fails if the table has none of those columns. Free the reader either way.
bool kp_branch_reader_init(struct kp_branch_reader *reader, const struct kp_table *table,
                           struct kp_error *err);
void kp_branch_reader_free(struct kp_branch_reader *reader);

// The next branch in the order of execution, valid until the next call; NULL at the end.
const struct kp_branch *kp_branch_reader_next(struct kp_branch_reader *reader);

// How often the same branch occurs.
struct kp_branch_tally {
    struct kp_branch branch; // only its addresses count
    uint64_t count;
    uint64_t mispredicted;
    bool has_prediction; // whether any of them said if it was mispredicted
};

typedef KP_VEC(struct kp_branch_tally) kp_branch_tallies;

// Reads all branches. Each counts as often as its row does in `counts`, which may be NULL.
kp_branch_tallies kp_branch_reader_tally(struct kp_branch_reader *reader,
                                         const struct kp_column *counts, bool by_previous);
