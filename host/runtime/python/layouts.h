// The layout of each version of CPython, which is the same on x86-64 and arm64.
// tests/spec/runtimes/python_layout.c compares these with a version's own headers.
#pragma once

#include "programs/runtime/python_process.h"

#include <stdbool.h>
#include <stddef.h>

// How much of the start of _PyRuntime kp_python_layout wants.
#define KP_PYTHON_DESCRIPTION_BYTES 1024

// Fills `layout` for Python 3.`minor`. From 3.13 a build describes itself in `description`, the
// _Py_DebugOffsets that _PyRuntime starts with. False for an unknown version or an absurd
// description.
bool kp_python_layout(unsigned minor, const __u64 *description, struct python_layout *layout);
