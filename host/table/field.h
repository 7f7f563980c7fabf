// A column as one table holds it: under a name, and with the rules that operations follow.
#pragma once

#include "base/vec.h"
#include "table/spec.h"

// A counted object of a higher layer, which tables only pass on.
struct kp_attachment {
    size_t references;
    void (*destroy)(struct kp_attachment *attachment);
};

// Both take NULL.
struct kp_attachment *kp_attachment_retain(struct kp_attachment *attachment);
void kp_attachment_release(struct kp_attachment *attachment);

struct kp_field {
    char *name;
    struct kp_column *column; // may be packed, until kp_table_unpack
    // As in struct kp_column_spec.
    enum kp_aggregation aggregation;
    bool is_key;
    bool hidden;
    // Makes it a metric, which grouping works out anew from its inputs. Those are hidden fields, so
    // that they stay with it when the visible ones are left out.
    struct kp_attachment *formula;
    char *metric; // of a hidden field: the one that it belongs to, or NULL
};

typedef KP_VEC(struct kp_field) kp_fields;

// `metric` is NULL for a field that belongs to none. Gives NULL if there is no such field.
struct kp_field *kp_fields_find(const kp_fields *fields, const char *metric, const char *name);

// Adds a copy of `model` that takes over a reference to `column`. It replaces one of its name.
void kp_fields_put(kp_fields *fields, const struct kp_field *model, struct kp_column *column);

void kp_fields_remove_owned(kp_fields *fields, const char *metric);
void kp_fields_free(kp_fields *fields);

bool kp_field_belongs_to(const struct kp_field *field, const char *metric);

// The names, up to a NULL, of the columns that can be derived from `field`.
const char *const *kp_field_derived_names(const struct kp_field *field);
