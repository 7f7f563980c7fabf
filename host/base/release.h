// The running kernel's version. Distributions bring features back to older versions, so try a
// feature to learn whether it is there, unless the version is high enough to settle that.
#pragma once

#include "base/error.h"

// `version` is like "5.13".
bool kp_kernel_is_at_least(const char *version);

// Fills `err` for what needs Linux `version`, and was found missing. Returns false.
bool kp_fail_old_kernel(struct kp_error *err, const char *version, const char *format, ...)
    KP_PRINTF(3);
