// The fields of a tracepoint, as columns.
#pragma once

#include "perf/parse.h"
#include "table/table.h"

struct kp_tracepoint_field {
    char *name;
    char *declared; // its type in C
    enum kp_type type;
    uint32_t offset;
    uint32_t size;
    uint32_t item_size; // of an array
    bool is_signed;
    bool is_dynamic;  // it holds the place and size of its bytes
    bool is_relative; // that place counts from the field's own end
    bool is_text;     // else an array is given in hex
};

typedef KP_VEC(struct kp_tracepoint_field) kp_tracepoint_fields;

// Reads the text of a `format` file, less the fields that all tracepoints have.
bool kp_tracepoint_parse(kp_tracepoint_fields *fields, const char *format, struct kp_error *err);
void kp_tracepoint_free(kp_tracepoint_fields *fields);

// Appends the field's value in `raw` to `column`; a missing one if `raw` is too short.
void kp_tracepoint_push(const struct kp_tracepoint_field *field, struct kp_bytes raw,
                        struct kp_column *column);
