// The mappings that a process has now.
#pragma once

#include "base/error.h"
#include "symbol/file.h"

// `mapped` and its path last only for the call.
typedef void kp_maps_visitor(const struct kp_mapped *mapped, void *context);

// Visits every mapping in order of address, with paths written as mapping records have them.
bool kp_maps_walk(pid_t pid, kp_maps_visitor *visit, void *context, struct kp_error *err);
