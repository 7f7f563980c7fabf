// A failure as the user will read it: what failed and why, then what to do.
//
// A function that can fail takes `struct kp_error *err` last, fills it, and returns false, NULL
// or -1. It leaves `err` alone on success.
#pragma once

#include "base/macros.h"

#include <stdbool.h>

enum kp_error_code {
    KP_ERROR_USAGE,
    KP_ERROR_UNSUPPORTED,
    KP_ERROR_PERMISSION,
    KP_ERROR_NOT_FOUND,
    KP_ERROR_FORMAT,
    KP_ERROR_SYSTEM,
};

struct kp_error {
    enum kp_error_code code;
    int errnum; // 0 unless a system call failed
    char message[768];
    char remedy[384]; // may be empty
};

// These three return false, for `return kp_fail(...)`.
bool kp_fail(struct kp_error *err, enum kp_error_code code, const char *format, ...) KP_PRINTF(3);

// Appends ": " and the cause. The code and a general remedy follow from `errnum`.
bool kp_fail_errno(struct kp_error *err, int errnum, const char *format, ...) KP_PRINTF(3);

// Sets or replaces the remedy of a filled error.
bool kp_error_advise(struct kp_error *err, const char *format, ...) KP_PRINTF(2);

// The `.code` that scripts see.
const char *kp_error_code_name(enum kp_error_code code);
