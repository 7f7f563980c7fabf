#include "formats/parquet/thrift.h"

#include "formats/protobuf.h"

#include <string.h>

enum {
    LONG_LIST = 15
};

static void append_byte(struct kp_buffer *out, size_t value)
{
    kp_buffer_append(out, &(uint8_t){(uint8_t)value}, 1);
}

void kp_thrift_zigzag(struct kp_buffer *out, int64_t value)
{
    kp_proto_varint(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

// Parquet's field numbers are never more than 15 apart, so the short form always does.
static void begin_field(struct kp_thrift *parent, unsigned field, enum kp_thrift_type type)
{
    if (field == KP_THRIFT_ITEM)
        return;
    append_byte(parent->out, (field - parent->last_field) << 4 | type);
    parent->last_field = field;
}

void kp_thrift_true(struct kp_thrift *parent, unsigned field)
{
    begin_field(parent, field, KP_THRIFT_TRUE);
}

void kp_thrift_i32(struct kp_thrift *parent, unsigned field, int32_t value)
{
    begin_field(parent, field, KP_THRIFT_I32);
    kp_thrift_zigzag(parent->out, value);
}

void kp_thrift_i64(struct kp_thrift *parent, unsigned field, int64_t value)
{
    begin_field(parent, field, KP_THRIFT_I64);
    kp_thrift_zigzag(parent->out, value);
}

void kp_thrift_bytes(struct kp_thrift *parent, unsigned field, const void *bytes, size_t size)
{
    begin_field(parent, field, KP_THRIFT_STRING);
    kp_proto_varint(parent->out, size);
    kp_buffer_append(parent->out, bytes, size);
}

void kp_thrift_string(struct kp_thrift *parent, unsigned field, const char *string)
{
    kp_thrift_bytes(parent, field, string, strlen(string));
}

void kp_thrift_list(struct kp_thrift *parent, unsigned field, enum kp_thrift_type type,
                    size_t count)
{
    begin_field(parent, field, KP_THRIFT_LIST);
    append_byte(parent->out, KP_MIN(count, LONG_LIST) << 4 | type);
    if (count >= LONG_LIST)
        kp_proto_varint(parent->out, count);
}

struct kp_thrift kp_thrift_struct(struct kp_thrift *parent, unsigned field)
{
    begin_field(parent, field, KP_THRIFT_STRUCT);
    return (struct kp_thrift){.out = parent->out};
}

void kp_thrift_end(struct kp_thrift *finished)
{
    append_byte(finished->out, 0);
}
