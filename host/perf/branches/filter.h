// Which branches a PMU is to record, in the words of `perf record --branch-filter`.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>

// Gives the branch_sample_type for words with commas between them. With only privilege levels, or
// for NULL, that is of any branch.
bool kp_branch_filter_parse(const char *words, uint64_t *bits, struct kp_error *err);
void kp_branch_filter_format(uint64_t bits, struct kp_buffer *words);

// Whether every taken branch is recorded, so that the code between two records ran straight
// through.
bool kp_branch_filter_keeps_all(const char *words);
