// The module of the running kernel, or of a copy of its symbol list.
#pragma once

#include "symbol/module.h"

// `path` is /proc/kallsyms, or a copy of one.
struct kp_module *kp_kernel_new_listed(const char *path);
