// CPython. bpf/runtime/python.h captures its frames.
#pragma once

#include "runtime/runtime.h"

extern const struct kp_runtime kp_python_runtime;
