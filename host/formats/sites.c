#include "formats/sites.h"

#include "base/hash.h"

enum {
    PAGE_BYTES = 4096
};

uint32_t kp_key_number(struct kp_strings *keys, const void *key, size_t size, bool *is_new)
{
    uint32_t fresh = kp_strings_count(keys), id = kp_strings_intern(keys, key, size);
    *is_new = id == fresh;
    return id;
}

void kp_sites_free(struct kp_sites *sites)
{
    KP_VEC_FREE(&sites->all);
    KP_VEC_FREE(&sites->mappings);
    kp_stack_encoder_free(&sites->encoder);
    free(sites->by_frame);
    free(sites->by_row);
    kp_strings_release(sites->site_keys);
    kp_strings_release(sites->mapping_keys);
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
                                                  location.flags & KP_LOCATION_KERNEL,
                                                  stacks == sites->encoder.stacks});
    }
    return id;
}

// Formats will ask for the functions at each site.
static void prepare(const struct kp_sites *sites, bool store)
{
    KP_VEC(struct kp_stack_node) nodes = {0};
    struct kp_symbolizer *symbolizer = NULL;
    KP_VEC_EACH (site, &sites->all) {
        if (site->store == store) {
            KP_VEC_PUSH(&nodes, site->node);
            symbolizer = site->symbolizer;
        }
    }
    if (symbolizer)
        kp_symbolizer_prepare(symbolizer, nodes.items, nodes.count, true);
    KP_VEC_FREE(&nodes);
}

void kp_sites_init(struct kp_sites *sites, const struct kp_table *table, enum kp_frame_order order)
{
    *sites = (struct kp_sites){
        .stack = kp_table_stack_column(table),
        .by_row = kp_alloc(table->rows + 1, sizeof(*sites->by_row)),
        .site_keys = kp_strings_new(),
        .mapping_keys = kp_strings_new(),
    };
    if (sites->stack) {
        kp_stack_encoder_init(&sites->encoder, sites->stack, 0, table->rows, order);
        struct kp_stacks *stacks = sites->encoder.stacks;
        sites->by_frame = kp_alloc(kp_stacks_frame_count(stacks), sizeof(*sites->by_frame));
        KP_VEC_EACH (frame, &sites->encoder.frames)
            sites->by_frame[*frame] = number_site(sites, stacks, kp_stacks_frame(stacks, *frame));
    }
    const struct kp_column *code = kp_table_code_column(table);
    for (size_t row = 0; row < table->rows; row++) {
        if (!kp_sites_stack(sites, row))
            sites->by_row[row] =
                number_site(sites, kp_stacks_of(code->dictionary), kp_column_leaf(code, row));
    }
    prepare(sites, false);
    prepare(sites, true);
}

void kp_sites_encode(struct kp_sites *sites, kp_site_encoder *encode, const void *context)
{
    struct kp_stack_encoder *encoder = &sites->encoder;
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    KP_VEC_EACH (frame, &encoder->frames) {
        bytes.size = 0;
        encode(context, sites->by_frame[*frame], &bytes);
        encoder->by_frame[*frame] = kp_stack_encoder_add(encoder, bytes.bytes, bytes.size);
    }
}
