#include "stack/data_names.h"

#include "base/hash.h"
#include "stack/data_types.h"
#include "stack/store.h"
#include "symbol/names.h"
#include "table/optional.h"
#include "table/packed.h"

#include <string.h>

enum {
    CACHE_LINE_BYTES = 64,
    RECENT_ADDRESSES = 4096,
};

const char *const kp_data_column_names[] = {"data_symbol", "data_region", "cache_line",
                                            KP_DATA_TYPE_COLUMNS, NULL};

// Each gives NULL for what is not known.
typedef const char *data_symbolizer(struct kp_module *module, uint64_t offset);

static const char *symbol_at(struct kp_module *module, uint64_t offset)
{
    return kp_module_data_symbol(module, offset, NULL);
}

// NULL unless the name is that of memory without a file.
static const char *plain_name(const char *name)
{
    static const char *const PLAIN_NAMES[][2] = {
        {"[heap]", "heap"},
        {"[stack]", "stack"},
        {"[anon]", "anonymous"},
        {"[jit]", "anonymous"},
    };
    for (size_t i = 0; name[0] == '[' && i < KP_COUNT(PLAIN_NAMES); i++) {
        if (strcmp(name, PLAIN_NAMES[i][0]) == 0)
            return PLAIN_NAMES[i][1];
    }
    return NULL;
}

static bool is_plain_memory(const struct kp_module *module)
{
    return !module || plain_name(kp_module_path(module));
}

static const char *region_at(struct kp_module *module, uint64_t offset)
{
    const char *name = kp_module_name(module, offset), *plain = plain_name(name);
    return plain ? plain : name;
}

// A name is its string's id plus 1. The empty string stands for none.
struct resolver {
    const struct kp_stacks *stacks;
    data_symbolizer *name_at;
    struct kp_strings *strings;
    uint32_t *by_location; // 0 unless all of it is known to have one name
    struct recent {
        uint64_t address;
        uint32_t location;
        uint32_t name;
    } * recent; // by the hash of the address
};

static uint32_t name_address(struct resolver *resolver, uint32_t location_id, uint64_t address)
{
    struct recent *recent = &resolver->recent[kp_hash_u64(address) % RECENT_ADDRESSES];
    if (recent->name && recent->address == address && recent->location == location_id)
        return recent->name;
    struct kp_location location = kp_stacks_get_location(resolver->stacks, location_id);
    const char *text =
        location.module ? resolver->name_at(location.module, address - location.bias) : NULL;
    uint32_t name = 1 + (text ? kp_strings_intern_text(resolver->strings, text) : 0);
    if (is_plain_memory(location.module))
        resolver->by_location[location_id] = name;
    *recent = (struct recent){address, location_id, name};
    return name;
}

// The column is coded, since few names differ.
static struct kp_column *derive_names(const struct kp_column *addresses, data_symbolizer *name_at)
{
    const struct kp_stacks *stacks = kp_stacks_of(addresses->dictionary);
    size_t count = addresses->count;
    KP_AUTO_COLUMN struct kp_column *names = kp_column_new_text(NULL);
    KP_AUTO_COLUMN struct kp_column *codes = kp_column_new(KP_TYPE_INT32, NULL);
    kp_column_reserve(codes, count);
    codes->count = count;
    KP_AUTO_FREE uint32_t *by_location =
        kp_alloc(kp_stacks_location_count(stacks), sizeof(*by_location));
    KP_AUTO_FREE struct recent *recent = kp_alloc(RECENT_ADDRESSES, sizeof(*recent));
    struct resolver resolver = {stacks, name_at, names->strings, by_location, recent};
    const uint32_t *locations = addresses->locations;
    uint32_t *ids = codes->ids;
    for (size_t row = 0; row < count; row++) {
        uint32_t name = by_location[locations[row]];
        name = name ? name : name_address(&resolver, locations[row], addresses->uint64s[row]);
        ids[row] = name - 1;
    }
    for (uint32_t id = 0; id < kp_strings_count(names->strings); id++)
        kp_column_push_optional_id(names, id);
    return kp_column_new_coded(names, codes);
}

static struct kp_column *derive_cache_lines(const struct kp_column *addresses)
{
    struct kp_column *column = kp_column_new(KP_TYPE_ADDRESS, NULL);
    for (size_t row = 0; row < addresses->count; row++) {
        uint64_t address = addresses->uint64s[row];
        if (kp_column_is_missing(addresses, row))
            kp_column_push_missing(column);
        else
            kp_column_push_uint64(column, address - address % CACHE_LINE_BYTES);
    }
    return column;
}

struct kp_column *kp_derive_data_column(const struct kp_column *addresses, const char *name)
{
    if (strcmp(name, "cache_line") == 0)
        return derive_cache_lines(addresses);
    return derive_names(addresses, strcmp(name, "data_symbol") == 0 ? symbol_at : region_at);
}
