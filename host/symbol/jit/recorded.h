// Finds what the JITs of a recording have left on this machine.
#pragma once

#include "symbol/notes.h"

// A new reference to the KP_FILE_JITDUMP that a process left, else to a KP_FILE_JIT if it left a
// perf map, else NULL.
struct kp_file *kp_jit_open_recorded(const struct kp_notes *notes, pid_t pid);
