#include "table/spec.h"

struct kp_column *kp_column_new_from(const struct kp_column_spec *spec, struct kp_strings *strings,
                                     struct kp_dictionary *dictionary)
{
    struct kp_column *column;
    if (spec->type == KP_TYPE_TEXT)
        column = kp_column_new_text(strings);
    else if (spec->type == KP_TYPE_STACK)
        column = kp_column_new_stack(dictionary);
    else if (spec->type == KP_TYPE_ADDRESS && spec->address != KP_ADDRESS_PLAIN)
        column = kp_column_new_located(dictionary, spec->address);
    else
        column = kp_column_new(spec->type, NULL);
    kp_column_set_unit(column, spec->unit);
    return column;
}
