// Numbers the distinct code addresses in a table's stacks, as profile formats want them.
#pragma once

#include "base/map.h"
#include "stack/symbolizer.h"

// Where a module lay in some process, as far as its addresses show. Its id is its index plus 1.
struct kp_site_mapping {
    struct kp_module *module; // NULL if nothing was mapped
    const char *path;         // the module's name where it has no file, as in "[ext4]"
    uint64_t bias;
    uint64_t start; // whole pages
    uint64_t end;
};

// Its id is its index plus 1.
struct kp_site {
    struct kp_symbolizer *symbolizer;
    struct kp_stack_node node;
    uint64_t address; // for a return address, the byte before it
    uint32_t mapping;
    bool kernel;
};

// It borrows from the table.
struct kp_sites {
    const struct kp_column *stack; // may be NULL
    const struct kp_column *code;
    KP_VEC(struct kp_site) all;
    KP_VEC(struct kp_site_mapping) mappings;
    KP_VEC(uint32_t) path; // the ids in the latest row's stack, innermost first
    struct kp_strings *site_keys;
    struct kp_strings *mapping_keys;
    struct kp_map by_node;
};

// The table must have a kp_table_code_column.
void kp_sites_init(struct kp_sites *sites, const struct kp_table *table);
void kp_sites_free(struct kp_sites *sites);

// Sets `path` from the row's `stack`, else from its `ip`, else to one unknown address.
void kp_sites_follow(struct kp_sites *sites, size_t row);

// The id of `key` among `keys`, from 1. Sets `is_new` if it was not there.
uint32_t kp_key_number(struct kp_strings *keys, const void *key, size_t size, bool *is_new);
