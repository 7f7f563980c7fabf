// The module of a binary that is known only by the symbols that a recording lists for it.
#pragma once

#include "symbol/file.h"
#include "symbol/module.h"

// An offset in the file plus `bias` is the address in the list.
struct kp_module *kp_listing_new(const char *path, uint64_t bias);

// Makes `address` that of the start of its first executable mapping, in place of a bias.
void kp_listing_await_mapping(struct kp_module *module, uint64_t address);
// A size of 0 reaches to the next symbol.
void kp_listing_add(struct kp_module *module, uint64_t start, uint64_t size, const char *name,
                    size_t name_size);
void kp_listing_note_mapping(struct kp_module *module, const struct kp_mapped *mapped);
