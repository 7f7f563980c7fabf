#include "formats/sites.h"

enum {
    PAGE_BYTES = 4096
};

uint32_t kp_key_number(struct kp_strings *keys, const void *key, size_t size, bool *is_new)
{
    uint32_t fresh = kp_strings_count(keys), id = kp_strings_intern(keys, key, size);
    *is_new = id == fresh;
    return id;
}

void kp_sites_init(struct kp_sites *sites, const struct kp_table *table)
{
    *sites = (struct kp_sites){
        .stack = kp_table_stack_column(table),
        .code = kp_table_code_column(table),
        .site_keys = kp_strings_new(),
        .mapping_keys = kp_strings_new(),
    };
}

void kp_sites_free(struct kp_sites *sites)
{
    KP_VEC_FREE(&sites->all);
    KP_VEC_FREE(&sites->mappings);
    KP_VEC_FREE(&sites->path);
    kp_strings_release(sites->site_keys);
    kp_strings_release(sites->mapping_keys);
    kp_map_free(&sites->by_node);
}

static const char *path_of(struct kp_location location, uint64_t address)
{
    if (!location.module)
        return location.flags & KP_LOCATION_TRUNCATED ? "[truncated]" : "[unknown]";
    return location.flags & KP_LOCATION_KERNEL
               ? kp_module_name(location.module, address - location.bias)
               : kp_module_path(location.module);
}

static uint32_t number_mapping(struct kp_sites *sites, struct kp_location location,
                               uint64_t address)
{
    const char *path = path_of(location, address);
    uint64_t key[] = {(uintptr_t)location.module, location.bias, kp_hash_bytes(path, strlen(path))};
    uint64_t page = address - address % PAGE_BYTES;
    bool is_new;
    uint32_t id = kp_key_number(sites->mapping_keys, key, sizeof(key), &is_new);
    if (is_new)
        KP_VEC_PUSH(&sites->mappings,
                    (struct kp_site_mapping){location.module, path, location.bias, page, page});
    struct kp_site_mapping *mapping = &sites->mappings.items[id - 1];
    mapping->start = KP_MIN(mapping->start, page);
    mapping->end = KP_MAX(mapping->end, page + PAGE_BYTES);
    return id;
}

static uint32_t number_site(struct kp_sites *sites, struct kp_stacks *stacks,
                            struct kp_stack_node node)
{
    struct kp_location location = kp_stacks_get_location(stacks, node.location);
    uint64_t key[] = {(uintptr_t)location.module, location.bias, location.flags, node.ip};
    bool is_new;
    uint32_t id = kp_key_number(sites->site_keys, key, sizeof(key), &is_new);
    if (is_new) {
        uint64_t address = node.ip - (location.flags & KP_LOCATION_RETURN && node.ip ? 1 : 0);
        KP_VEC_PUSH(&sites->all, (struct kp_site){kp_stacks_symbolizer(stacks), node, address,
                                                  number_mapping(sites, location, address),
                                                  location.flags & KP_LOCATION_KERNEL});
    }
    return id;
}

void kp_sites_follow(struct kp_sites *sites, size_t row)
{
    sites->path.count = 0;
    if (!sites->stack || !sites->stack->ids[row]) {
        KP_VEC_PUSH(&sites->path, number_site(sites, kp_stacks_of(sites->code->dictionary),
                                              kp_column_leaf(sites->code, row)));
        return;
    }
    struct kp_stacks *stacks = kp_stacks_of(sites->stack->dictionary);
    for (uint32_t id = sites->stack->ids[row]; id;) {
        struct kp_stack_node node = kp_stacks_node(stacks, id);
        struct kp_map_entry *known = kp_map_put(&sites->by_node, id);
        if (!known->number)
            known->number = number_site(sites, stacks, node);
        KP_VEC_PUSH(&sites->path, (uint32_t)known->number);
        id = node.caller;
    }
}
