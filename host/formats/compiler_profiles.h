// The profile of one binary, as text that an optimizer reads.
#pragma once

#include "formats/output.h"
#include "perf/branches/profile.h"

// BOLT's .fdata.
void kp_export_bolt(struct kp_output *output, const struct kp_branch_profile *profile);

// LLVM's sample profile. Fails if the binary has no debug information.
bool kp_export_llvm(struct kp_output *output, const struct kp_branch_profile *profile,
                    struct kp_error *err);
