// Joins columns end to end, across types of number and generations of pools and dictionaries.
#include "base/map.h"
#include "table/column.h"

#include <math.h>
#include <string.h>

bool kp_column_has_values(const struct kp_column *column)
{
    return column && (column->missing ? memchr(column->missing, 0, column->count) != NULL
                                      : column->count > 0);
}

// Whether the value of a number is the same in the integer type `type`.
static bool fits(const struct kp_column *column, size_t row, enum kp_type type)
{
    double value = kp_column_number(column, row);
    if (column->type == type || kp_column_is_missing(column, row))
        return true;
    return value == floor(value) &&
           (type == KP_TYPE_INT64 ? fabs(value) < 0x1p63 : value >= 0 && value < 0x1p64);
}

static bool all_fit(const struct kp_column_part *parts, size_t count, enum kp_type type)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t row = 0; parts[i].column && row < parts[i].count; row++) {
            if (!fits(parts[i].column, row, type))
                return false;
        }
    }
    return true;
}

// An empty column that can hold the values of all parts, or NULL.
static struct kp_column *common_column(const struct kp_column_part *parts, size_t count)
{
    const struct kp_column *model = NULL;
    for (size_t i = 0; i < count && !kp_column_has_values(model); i++) {
        if (parts[i].column && (!model || kp_column_has_values(parts[i].column)))
            model = parts[i].column;
    }
    if (!model)
        return NULL;

    bool same_type = true, same_ids = true;
    const char *unit = model->unit;
    const struct kp_dictionary *dictionary = model->dictionary;
    enum kp_address_kind address = model->address;
    for (size_t i = 0; i < count; i++) {
        const struct kp_column *column = parts[i].column;
        if (!kp_column_has_values(column))
            continue;
        if (column->type != model->type &&
            !(kp_type_is_number(column->type) && kp_type_is_number(model->type)))
            return NULL;
        if (address && column->address && column->address != address)
            return NULL;
        address = address ? address : column->address;
        same_type &= column->type == model->type;
        same_ids &= column->strings == model->strings && column->dictionary == model->dictionary;
        unit = unit[0] ? unit : column->unit;
        dictionary = dictionary ? dictionary : column->dictionary;
    }

    struct kp_column *result;
    if (!same_type) {
        result = kp_column_new(all_fit(parts, count, KP_TYPE_INT64)    ? KP_TYPE_INT64
                               : all_fit(parts, count, KP_TYPE_UINT64) ? KP_TYPE_UINT64
                                                                       : KP_TYPE_DOUBLE,
                               NULL);
    } else if (same_ids) {
        result = kp_column_new_like(model);
    } else if (!dictionary) {
        result = kp_column_new_text(NULL);
    } else {
        struct kp_dictionary *merged = dictionary->kind->create();
        result = model->type == KP_TYPE_STACK ? kp_column_new_stack(merged)
                                              : kp_column_new_located(merged, address);
        kp_dictionary_release(merged);
    }
    kp_column_set_unit(result, unit);
    return result;
}

// The id in `to` of the text, stack or location `id` of `from`. `known` remembers the answers.
static uint32_t import(struct kp_column *to, const struct kp_column *from, uint32_t id,
                       struct kp_map *known)
{
    if (id == 0 || (to->strings == from->strings && to->dictionary == from->dictionary))
        return id;
    struct kp_map_entry *entry = kp_map_put(known, id);
    if (entry->number)
        return (uint32_t)entry->number;
    if (to->strings) {
        struct kp_string text = kp_strings_get(from->strings, id);
        entry->number = kp_strings_intern(to->strings, text.bytes, text.size);
    } else {
        const struct kp_dictionary_kind *kind = to->dictionary->kind;
        entry->number = (to->locations ? kind->import_location
                                       : kind->import_stack)(to->dictionary, from->dictionary, id);
    }
    return (uint32_t)entry->number;
}

static void push_number(struct kp_column *to, const struct kp_column *from, size_t row)
{
    if (to->type == KP_TYPE_DOUBLE)
        kp_column_push_double(to, kp_column_number(from, row));
    else if (from->type == KP_TYPE_INT64 || from->type == KP_TYPE_UINT64)
        kp_column_push_uint64(to, from->uint64s[row]);
    else if (to->type == KP_TYPE_INT64)
        kp_column_push_int64(to, (int64_t)kp_column_number(from, row));
    else
        kp_column_push_uint64(to, (uint64_t)kp_column_number(from, row));
}

static void append(struct kp_column *to, const struct kp_column *from, size_t count)
{
    if (from && from->type == to->type && !from->missing && !to->locations &&
        from->strings == to->strings && from->dictionary == to->dictionary) {
        size_t size = kp_type_size(to->type);
        memcpy((char *)to->values + to->count * size, from->values, count * size);
        to->count += count;
        return;
    }
    struct kp_map known = {0};
    for (size_t row = 0; row < count; row++) {
        if (!from || kp_column_is_missing(from, row))
            kp_column_push_missing(to);
        else if (to->locations)
            kp_column_push_located(to, from->uint64s[row],
                                   from->locations ? import(to, from, from->locations[row], &known)
                                                   : 0);
        else if (to->type == KP_TYPE_TEXT || to->type == KP_TYPE_STACK)
            kp_column_push_id(to, import(to, from, from->ids[row], &known));
        else if (to->type == KP_TYPE_BOOL)
            kp_column_push_bool(to, from->bools[row]);
        else if (to->type == KP_TYPE_INT32)
            kp_column_push_int32(to, from->int32s[row]);
        else if (to->type == KP_TYPE_ADDRESS)
            kp_column_push_uint64(to, from->uint64s[row]);
        else
            push_number(to, from, row);
    }
    kp_map_free(&known);
}

struct kp_column *kp_column_concat(const struct kp_column_part *parts, size_t count)
{
    struct kp_column *result = common_column(parts, count);
    if (!result)
        return NULL;
    size_t rows = 0;
    for (size_t i = 0; i < count; i++)
        rows += parts[i].count;
    kp_column_reserve(result, rows);
    for (size_t i = 0; i < count; i++)
        append(result, parts[i].column, parts[i].count);
    return result;
}
