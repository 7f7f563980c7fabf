// Finds the direct calls of some functions in a program's code, without decoding all of it.
#pragma once

#include "base/map.h"
#include "bpf/executable.h"

typedef void kp_call_site_visitor(uint64_t vaddr, void *context);

// Visits each place whose bytes spell a call of one of the keys of `entries`. Such bytes may also
// be data, or the middle of another instruction: the caller must decode the function around them.
void kp_call_sites_find(const struct kp_executable *executable, const struct kp_map *entries,
                        kp_call_site_visitor *visit, void *context);
