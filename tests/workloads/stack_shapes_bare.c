// stack_shapes without call frame information.
//
// flags: -O2 -g0 -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables
// flags(aarch64): -mbranch-protection=standard
#include "stack_shapes.c" // NOLINT(bugprone-suspicious-include): it is the same program
