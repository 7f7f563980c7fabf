// Writes Thrift's compact protocol, in which Parquet keeps its metadata. A field is written as the
// difference of its number from the one before it, so give a struct's fields in ascending order.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

enum kp_thrift_type {
    KP_THRIFT_TRUE = 1,
    KP_THRIFT_I32 = 5,
    KP_THRIFT_I64 = 6,
    KP_THRIFT_STRING = 8,
    KP_THRIFT_LIST = 9,
    KP_THRIFT_STRUCT = 12,
};

// In place of a field's number: the value is the next item of a list.
#define KP_THRIFT_ITEM 0

// One struct that is being written. Set `out`, and end it with kp_thrift_end.
struct kp_thrift {
    struct kp_buffer *out;
    unsigned last_field;
};

void kp_thrift_true(struct kp_thrift *parent, unsigned field);
void kp_thrift_i32(struct kp_thrift *parent, unsigned field, int32_t value);
void kp_thrift_i64(struct kp_thrift *parent, unsigned field, int64_t value);
void kp_thrift_bytes(struct kp_thrift *parent, unsigned field, const void *bytes, size_t size);
void kp_thrift_string(struct kp_thrift *parent, unsigned field, const char *string);

// Exactly `count` items must follow.
void kp_thrift_list(struct kp_thrift *parent, unsigned field, enum kp_thrift_type type,
                    size_t count);

struct kp_thrift kp_thrift_struct(struct kp_thrift *parent, unsigned field);
void kp_thrift_end(struct kp_thrift *finished);

// Parquet's own encodings have these integers too. An unsigned one is protobuf's varint.
void kp_thrift_zigzag(struct kp_buffer *out, int64_t value);
