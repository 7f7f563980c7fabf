// Appends fields in the wire format of Protocol Buffers. A hot loop appends to a local copy of its
// buffer, which then stays in registers: the inline functions never pass its address on.
#pragma once

#include "formats/pieces.h"

#include <stdint.h>

enum {
    KP_LONGEST_VARINT = 10
};

enum kp_wire_type {
    KP_WIRE_VARINT = 0,
    KP_WIRE_FIXED_64 = 1,
    KP_WIRE_WITH_LENGTH = 2
};

// Gives its end.
static inline char *kp_varint_put(char *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at = (char)value;
    return at + 1;
}

// Alone, this is an item of a packed list.
static inline void kp_proto_varint(struct kp_buffer *out, uint64_t value)
{
    kp_buffer_end_at(out, kp_varint_put(kp_buffer_room(out, KP_LONGEST_VARINT), value));
}

// A field's key, and then its value or its length.
static inline void kp_proto_key(struct kp_buffer *out, unsigned field, enum kp_wire_type type,
                                uint64_t number)
{
    char *at = kp_buffer_room(out, (size_t)2 * KP_LONGEST_VARINT);
    kp_buffer_end_at(out, kp_varint_put(kp_varint_put(at, field << 3 | type), number));
}

// For every kind of integer but the zigzag and fixed ones, and for booleans and enums.
static inline void kp_proto_integer(struct kp_buffer *out, unsigned field, uint64_t value)
{
    kp_proto_key(out, field, KP_WIRE_VARINT, value);
}

void kp_proto_double(struct kp_buffer *out, unsigned field, double value);

static inline void kp_proto_bytes(struct kp_buffer *out, unsigned field, const void *bytes,
                                  size_t size)
{
    kp_proto_key(out, field, KP_WIRE_WITH_LENGTH, size);
    kp_buffer_put(out, bytes, size);
}

// Makes any bytes the valid UTF-8 that a string must be.
void kp_proto_text(struct kp_buffer *out, unsigned field, const char *bytes, size_t size);

// What is appended between these two is the content of a message or a packed list. They nest.
// The first leaves one byte for the length, which is enough for most.
static inline size_t kp_proto_begin(struct kp_buffer *out, unsigned field)
{
    kp_proto_key(out, field, KP_WIRE_WITH_LENGTH, 0);
    return out->size;
}

// For kp_proto_end: moves the content aside for a longer length.
struct kp_buffer kp_proto_end_long(struct kp_buffer out, size_t begun);

static inline void kp_proto_end(struct kp_buffer *out, size_t begun)
{
    if (out->size - begun < 0x80)
        out->bytes[begun - 1] = (char)(out->size - begun);
    else
        *out = kp_proto_end_long(*out, begun);
}
