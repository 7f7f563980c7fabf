// Numbers the distinct code addresses in a table's stacks, as profile formats want them.
#pragma once

#include "base/map.h"
#include "formats/stack_encoder.h"
#include "stack/symbolizer.h"
#include "table/group.h"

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
    uint32_t number; // the symbolizer's, after kp_sites_symbolize
    bool kernel;
    bool store; // 1 for that of the stacks; after a concat, `ip` may have another
};

// It borrows from the table.
struct kp_sites {
    const struct kp_column *stack; // may be NULL
    KP_VEC(struct kp_site) all;
    KP_VEC(struct kp_site_mapping) mappings;
    struct kp_stack_encoder encoder; // of `stack`
    uint32_t *by_frame;              // the store's
    uint32_t *by_row; // of those without a stack: their `ip`, else an unknown address
    struct kp_strings *mapping_keys;
    struct kp_map mappings_by_location[2]; // by kp_site's `store`
};

// The table must have a kp_table_code_column.
void kp_sites_init(struct kp_sites *sites, const struct kp_table *table, enum kp_frame_order order);
void kp_sites_free(struct kp_sites *sites);

// Finds the functions at all sites. Meanwhile other threads may encode stacks.
void kp_sites_symbolize(struct kp_sites *sites);

// As kp_symbolizer_frames.
static inline const struct kp_named_frame *kp_site_frames(const struct kp_site *site, size_t *count)
{
    return kp_symbolizer_frames_at(site->symbolizer, site->number, count);
}

// Groups the table's rows by their stack, or else their site. Any thread may run it.
void kp_sites_group(const struct kp_sites *sites, size_t rows, struct kp_groups *groups);

// Appends what stands for a site in a stack.
typedef void kp_site_encoder(const void *context, uint32_t site, struct kp_buffer *out);

// Gives the frames of `encoder` their bytes.
void kp_sites_encode(struct kp_sites *sites, kp_site_encoder *encode, const void *context);

// 0 if the row has none.
static inline uint32_t kp_sites_stack(const struct kp_sites *sites, size_t row)
{
    return sites->stack ? sites->stack->ids[row] : 0;
}

// The id of the row's innermost site.
static inline uint32_t kp_sites_leaf(const struct kp_sites *sites, size_t row)
{
    uint32_t stack = kp_sites_stack(sites, row);
    return stack ? sites->by_frame[kp_stacks_link(sites->encoder.stacks, stack).frame]
                 : sites->by_row[row];
}

// The id of `key` among `keys`, from 1. Sets `is_new` if it was not there.
uint32_t kp_key_number(struct kp_strings *keys, const void *key, size_t size, bool *is_new);
