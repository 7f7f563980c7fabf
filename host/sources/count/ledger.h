// Follows the accounts that bpf/count.bpf.c keeps, and reports how they grow.
#pragma once

#include "sources/count/tally.h"

struct kp_ledger;

// The size of a value in the map of accounts.
size_t kp_ledger_account_size(const struct kp_count_plan *plan);

// Borrows the plan and the map's descriptor.
struct kp_ledger *kp_ledger_new(const struct kp_count_plan *plan, int accounts);
void kp_ledger_free(struct kp_ledger *ledger); // takes NULL

// Reports and deletes the accounts of threads that have exited. With `all`, reports the rest too.
void kp_ledger_read(struct kp_ledger *ledger, bool all, struct kp_tally *tally);
