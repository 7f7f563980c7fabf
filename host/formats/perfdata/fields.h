// Writes the columns of tracepoints' rows as their raw data, and the formats that describe it.
// Zeroed, it has no formats.
#pragma once

#include "formats/perfdata/writer.h"
#include "table/table.h"

struct kp_written_format {
    char *system;
    char *text; // less its line "ID:"
};

typedef KP_VEC(struct kp_written_format) kp_written_formats;
typedef KP_VEC(const struct kp_field *) kp_field_list;

void kp_formats_free(kp_written_formats *formats);

// Whether a tracepoint can have such a field.
bool kp_fields_can_hold(const struct kp_field *field);

// The id of the tracepoint "SYSTEM:NAME" with those fields. A new one is stored in `writer`.
uint64_t kp_formats_add(kp_written_formats *formats, struct kp_writer *writer, const char *event,
                        const kp_field_list *fields);

// Appends a row's PERF_SAMPLE_RAW: less than 16 KiB for up to KP_MAX_FIELDS fields.
#define KP_MAX_FIELDS 256
void kp_fields_append(struct kp_buffer *body, uint64_t id, int32_t tid, const kp_field_list *fields,
                      size_t row);
