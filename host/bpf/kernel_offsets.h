// Where the running kernel has the fields that programs without relocation read.
#pragma once

#include "base/error.h"
#include "programs/scope.h"
#include "programs/stack.h"

// The kernel's types are read only the first time that either is called.

// Leaves out those that are needed only outside the first pid namespace.
bool kp_kernel_task_offsets(struct kp_task_offsets *offsets, struct kp_error *err);
bool kp_kernel_stack_offsets(struct kp_stack_offsets *offsets, struct kp_error *err);
