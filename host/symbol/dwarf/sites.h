// Finds the code of what has no symbol: a source line, and a function's inlined calls.
#pragma once

#include "symbol/types/types.h"

typedef void kp_site_visitor(uint64_t vaddr, void *context);

// `types` is of kp_dwarf_types_new, for both. An address may be visited more than once.

// Visits where each inlined call of the functions called `name`, without a namespace, begins.
void kp_dwarf_inlined_calls(struct kp_types *types, const char *name, kp_site_visitor *visit,
                            void *context);

// Visits the first statement of a line, in each function and inlined call that has code for it.
// `file` is a path, or its last components. Returns `line` if it has code, else the next that has,
// or 0.
unsigned kp_dwarf_line_sites(struct kp_types *types, const char *file, unsigned line,
                             kp_site_visitor *visit, void *context);
