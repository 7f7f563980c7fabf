#include "stack/data_names.h"

#include "stack/data_types.h"
#include "stack/store.h"
#include "symbol/names.h"

#include <string.h>

enum {
    CACHE_LINE_BYTES = 64
};

const char *const kp_data_column_names[] = {"data_symbol", "data_region", "cache_line",
                                            KP_DATA_TYPE_COLUMNS, NULL};

// Each gives NULL for what is not known.
typedef const char *data_symbolizer(struct kp_module *module, uint64_t offset);

static const char *symbol_at(struct kp_module *module, uint64_t offset)
{
    return kp_module_data_symbol(module, offset, NULL);
}

static const char *region_at(struct kp_module *module, uint64_t offset)
{
    static const char *const PLAIN_NAMES[][2] = {
        {"[heap]", "heap"},
        {"[stack]", "stack"},
        {"[anon]", "anonymous"},
        {"[jit]", "anonymous"},
    };
    const char *name = kp_module_name(module, offset);
    for (size_t i = 0; i < KP_COUNT(PLAIN_NAMES); i++) {
        if (strcmp(name, PLAIN_NAMES[i][0]) == 0)
            return PLAIN_NAMES[i][1];
    }
    return name;
}

static struct kp_column *derive_names(const struct kp_column *addresses, data_symbolizer *name_at)
{
    const struct kp_stacks *stacks = kp_stacks_of(addresses->dictionary);
    struct kp_column *column = kp_column_new_text(NULL);
    for (size_t row = 0; row < addresses->count; row++) {
        struct kp_location location = kp_stacks_get_location(stacks, addresses->locations[row]);
        const char *name = location.module
                               ? name_at(location.module, addresses->uint64s[row] - location.bias)
                               : NULL;
        if (name)
            kp_column_push_text(column, name, strlen(name));
        else
            kp_column_push_missing(column);
    }
    return column;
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
