#include "table/field.h"

struct kp_attachment *kp_attachment_retain(struct kp_attachment *attachment)
{
    if (attachment)
        attachment->references++;
    return attachment;
}

void kp_attachment_release(struct kp_attachment *attachment)
{
    if (attachment && --attachment->references == 0)
        attachment->destroy(attachment);
}

static void clear(struct kp_field *field)
{
    free(field->name);
    free(field->metric);
    kp_column_release(field->column);
    kp_attachment_release(field->formula);
}

bool kp_field_belongs_to(const struct kp_field *field, const char *metric)
{
    return field->metric && metric ? strcmp(field->metric, metric) == 0 : field->metric == metric;
}

struct kp_field *kp_fields_find(const kp_fields *fields, const char *metric, const char *name)
{
    KP_VEC_EACH (field, fields) {
        if (strcmp(field->name, name) == 0 && kp_field_belongs_to(field, metric))
            return field;
    }
    return NULL;
}

void kp_fields_put(kp_fields *fields, const struct kp_field *model, struct kp_column *column)
{
    struct kp_field field = *model;
    field.name = kp_strdup(model->name);
    field.metric = model->metric ? kp_strdup(model->metric) : NULL;
    field.column = column;
    kp_attachment_retain(field.formula);
    struct kp_field *old = kp_fields_find(fields, field.metric, field.name);
    if (old) {
        clear(old);
        *old = field;
    } else {
        KP_VEC_PUSH(fields, field);
    }
}

void kp_fields_remove_owned(kp_fields *fields, const char *metric)
{
    size_t kept = 0;
    KP_VEC_EACH (field, fields) {
        if (kp_field_belongs_to(field, metric))
            clear(field);
        else
            fields->items[kept++] = *field;
    }
    fields->count = kept;
}

void kp_fields_free(kp_fields *fields)
{
    KP_VEC_EACH (field, fields)
        clear(field);
    KP_VEC_FREE(fields);
}

const char *const *kp_field_derived_names(const struct kp_field *field)
{
    static const char *const none[] = {NULL};
    const struct kp_dictionary *dictionary = field->column->dictionary;
    const char *const *names = dictionary ? dictionary->kind->derived_names(field->column) : NULL;
    return names ? names : none;
}
