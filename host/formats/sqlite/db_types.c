#include "formats/sqlite/db.h"

// Files hold these names, so they never change.
static const struct kp_db_type TYPES[] = {
    {"boolean", KP_TYPE_BOOL, KP_DB_PLAIN},  {"int32", KP_TYPE_INT32, KP_DB_PLAIN},
    {"int64", KP_TYPE_INT64, KP_DB_PLAIN},   {"uint64", KP_TYPE_UINT64, KP_DB_PLAIN},
    {"double", KP_TYPE_DOUBLE, KP_DB_PLAIN}, {"address", KP_TYPE_ADDRESS, KP_DB_PLAIN},
    {"code", KP_TYPE_ADDRESS, KP_DB_CODE},   {"data", KP_TYPE_ADDRESS, KP_DB_DATA},
    {"text", KP_TYPE_TEXT, KP_DB_PLAIN},     {"stack", KP_TYPE_STACK, KP_DB_PLAIN},
};

const struct kp_db_type *kp_db_type_named(const char *name)
{
    for (size_t i = 0; i < KP_COUNT(TYPES); i++) {
        if (strcmp(TYPES[i].name, name) == 0)
            return &TYPES[i];
    }
    return NULL;
}

const struct kp_db_type *kp_db_type_of(const char *column_name, const struct kp_column *column)
{
    if (column->type == KP_TYPE_ADDRESS && column->dictionary)
        return kp_db_type_named(strcmp(column_name, "addr") == 0 ? "data" : "code");
    const struct kp_db_type *type = TYPES;
    while (type->type != column->type)
        type++;
    return type;
}
