#include "formats/sites.h"

#include "base/hash.h"
#include "table/encoder.h"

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
    kp_map_free(&sites->mappings_by_location[0]);
    kp_map_free(&sites->mappings_by_location[1]);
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
    return id;
}

// Gives its id.
static uint32_t add_site(struct kp_sites *sites, struct kp_stacks *stacks,
                         struct kp_stack_node node)
{
    struct kp_location location = kp_stacks_get_location(stacks, node.location);
    struct kp_site site = {
        .symbolizer = kp_stacks_symbolizer(stacks),
        .node = node,
        .address = node.ip - (location.flags & KP_LOCATION_RETURN && node.ip ? 1 : 0),
        .kernel = location.flags & KP_LOCATION_KERNEL,
        .store = stacks == sites->encoder.stacks,
    };
    // The kernel is one location, with a mapping for each of its modules.
    struct kp_map_entry *known =
        kp_map_put(&sites->mappings_by_location[site.store], node.location);
    if (!known->number || site.kernel)
        known->number = number_mapping(sites, location, site.address);
    site.mapping = (uint32_t)known->number;
    struct kp_site_mapping *mapping = &sites->mappings.items[site.mapping - 1];
    uint64_t page = site.address - site.address % PAGE_BYTES;
    mapping->start = KP_MIN(mapping->start, page);
    mapping->end = KP_MAX(mapping->end, page + PAGE_BYTES);
    KP_VEC_PUSH(&sites->all, site);
    return (uint32_t)sites->all.count;
}

static void add_rows_without_stacks(struct kp_sites *sites, const struct kp_table *table)
{
    const struct kp_column *code = kp_table_code_column(table);
    struct kp_encoder addresses = {.key_words = 2};
    uint32_t first_id = (uint32_t)sites->all.count + 1;
    for (size_t row = 0; row < table->rows; row++) {
        if (kp_sites_stack(sites, row))
            continue;
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        sites->by_row[row] =
            first_id + kp_encoder_code(&addresses, (uint64_t[]){leaf.ip, leaf.location});
        if (sites->by_row[row] > sites->all.count)
            add_site(sites, kp_stacks_of(code->dictionary), leaf);
    }
    kp_encoder_free(&addresses);
}

void kp_sites_init(struct kp_sites *sites, const struct kp_table *table, enum kp_frame_order order)
{
    *sites = (struct kp_sites){
        .stack = kp_table_stack_column(table),
        .by_row = kp_alloc(table->rows + 1, sizeof(*sites->by_row)),
        .mapping_keys = kp_strings_new(),
    };
    if (sites->stack) {
        kp_stack_encoder_init(&sites->encoder, sites->stack, 0, table->rows, order);
        struct kp_stacks *stacks = sites->encoder.stacks;
        sites->by_frame = kp_alloc(kp_stacks_frame_count(stacks), sizeof(*sites->by_frame));
        sites->all.capacity = sites->encoder.frames.count;
        sites->all.items = kp_realloc_dense(NULL, sites->all.capacity, sizeof(*sites->all.items));
        KP_VEC_EACH (frame, &sites->encoder.frames)
            sites->by_frame[*frame] = add_site(sites, stacks, kp_stacks_frame(stacks, *frame));
    }
    add_rows_without_stacks(sites, table);
}

static void symbolize(struct kp_site *sites, size_t count)
{
    KP_AUTO_FREE struct kp_stack_node *nodes = kp_realloc(NULL, count, sizeof(*nodes));
    for (size_t i = 0; i < count; i++)
        nodes[i] = sites[i].node;
    KP_AUTO_FREE uint32_t *numbers = kp_symbolizer_locate(sites->symbolizer, nodes, count, true);
    for (size_t i = 0; i < count; i++)
        sites[i].number = numbers[i];
}

void kp_sites_symbolize(struct kp_sites *sites)
{
    size_t of_stacks = sites->encoder.frames.count;
    if (of_stacks > 0)
        symbolize(sites->all.items, of_stacks);
    if (sites->all.count > of_stacks)
        symbolize(sites->all.items + of_stacks, sites->all.count - of_stacks);
}

void kp_sites_group(const struct kp_sites *sites, size_t rows, struct kp_groups *groups)
{
    size_t stack_count = sites->stack ? kp_stacks_count(sites->encoder.stacks) : 1;
    // Numbers from 1.
    KP_AUTO_FREE uint32_t *by_stack = kp_alloc_dense(stack_count, sizeof(*by_stack));
    KP_AUTO_FREE uint32_t *by_site = kp_alloc(sites->all.count + 1, sizeof(*by_site));
    *groups = (struct kp_groups){.rows = rows, .of_row = kp_alloc_dense(rows, sizeof(uint32_t))};
    for (uint32_t row = 0; row < rows; row++) {
        uint32_t stack = kp_sites_stack(sites, row);
        uint32_t *number = stack ? &by_stack[stack] : &by_site[sites->by_row[row]];
        if (!*number) {
            KP_VEC_PUSH(&groups->first_rows, row);
            *number = (uint32_t)groups->first_rows.count;
        }
        groups->of_row[row] = *number - 1;
    }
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
