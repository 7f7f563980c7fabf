#include "formats/sqlite/db.h"

// Files hold these names, so they never change.
static const struct kp_db_type TYPES[] = {
    {"boolean", KP_TYPE_BOOL, KP_ADDRESS_PLAIN},  {"int32", KP_TYPE_INT32, KP_ADDRESS_PLAIN},
    {"int64", KP_TYPE_INT64, KP_ADDRESS_PLAIN},   {"uint64", KP_TYPE_UINT64, KP_ADDRESS_PLAIN},
    {"double", KP_TYPE_DOUBLE, KP_ADDRESS_PLAIN}, {"address", KP_TYPE_ADDRESS, KP_ADDRESS_PLAIN},
    {"code", KP_TYPE_ADDRESS, KP_ADDRESS_CODE},   {"data", KP_TYPE_ADDRESS, KP_ADDRESS_DATA},
    {"text", KP_TYPE_TEXT, KP_ADDRESS_PLAIN},     {"stack", KP_TYPE_STACK, KP_ADDRESS_PLAIN},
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
