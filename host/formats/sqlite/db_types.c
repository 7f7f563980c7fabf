#include "formats/sqlite/db.h"

// Files hold these names, so they never change. Only "frame" is in none: a reader asks for it.
static const struct kp_db_type TYPES[] = {
    {.name = "boolean", .type = KP_TYPE_BOOL},
    {.name = "int32", .type = KP_TYPE_INT32},
    {.name = "int64", .type = KP_TYPE_INT64},
    {.name = "uint64", .type = KP_TYPE_UINT64},
    {.name = "double", .type = KP_TYPE_DOUBLE},
    {.name = "address", .type = KP_TYPE_ADDRESS},
    {.name = "code", .type = KP_TYPE_ADDRESS, .address = KP_ADDRESS_CODE},
    {.name = "data", .type = KP_TYPE_ADDRESS, .address = KP_ADDRESS_DATA},
    {.name = "text", .type = KP_TYPE_TEXT},
    {.name = "stack", .type = KP_TYPE_STACK},
    {.name = "frame", .type = KP_TYPE_STACK, .is_one_frame = true},
};

const struct kp_db_type *kp_db_type_named(const char *name)
{
    for (size_t i = 0; i < KP_COUNT(TYPES); i++) {
        if (strcmp(TYPES[i].name, name) == 0)
            return &TYPES[i];
    }
    return NULL;
}

const struct kp_db_type *kp_db_type_of(const struct kp_column *column)
{
    const struct kp_db_type *type = TYPES;
    while (type->type != column->type || type->address != column->address)
        type++;
    return type;
}
