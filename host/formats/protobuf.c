#include "formats/protobuf.h"

#include "base/text.h"

#include <string.h>

enum wire_type {
    VARINT = 0,
    FIXED_64 = 1,
    WITH_LENGTH = 2
};

enum {
    LONGEST_VARINT = 10
};

static size_t encode(uint8_t bytes[LONGEST_VARINT], uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)value | 0x80;
    bytes[size] = (uint8_t)value;
    return size + 1;
}

void kp_proto_varint(struct kp_buffer *out, uint64_t value)
{
    uint8_t bytes[LONGEST_VARINT];
    kp_buffer_append(out, bytes, encode(bytes, value));
}

void kp_proto_integer(struct kp_buffer *out, unsigned field, uint64_t value)
{
    kp_proto_varint(out, field << 3 | VARINT);
    kp_proto_varint(out, value);
}

void kp_proto_double(struct kp_buffer *out, unsigned field, double value)
{
    kp_proto_varint(out, field << 3 | FIXED_64);
    kp_buffer_append(out, &value, sizeof(value));
}

void kp_proto_bytes(struct kp_buffer *out, unsigned field, const void *bytes, size_t size)
{
    size_t begun = kp_proto_begin(out, field);
    kp_buffer_append(out, bytes, size);
    kp_proto_end(out, begun);
}

void kp_proto_text(struct kp_buffer *out, unsigned field, const char *bytes, size_t size)
{
    size_t begun = kp_proto_begin(out, field);
    kp_text_printable(out, bytes, size);
    kp_proto_end(out, begun);
}

// Leaves one byte for the length, which is enough for most.
size_t kp_proto_begin(struct kp_buffer *out, unsigned field)
{
    kp_proto_varint(out, field << 3 | WITH_LENGTH);
    kp_proto_varint(out, 0);
    return out->size;
}

void kp_proto_end(struct kp_buffer *out, size_t begun)
{
    uint8_t length[LONGEST_VARINT];
    size_t content = out->size - begun, size = encode(length, content);
    if (size > 1) {
        kp_buffer_append(out, length, size - 1);
        memmove(out->bytes + begun + size - 1, out->bytes + begun, content);
    }
    memcpy(out->bytes + begun - 1, length, size);
}
