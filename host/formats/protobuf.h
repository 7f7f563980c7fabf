// Appends fields in the wire format of Protocol Buffers.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// Alone, this is an item of a packed list.
void kp_proto_varint(struct kp_buffer *out, uint64_t value);

// For every kind of integer but the zigzag and fixed ones, and for booleans and enums.
void kp_proto_integer(struct kp_buffer *out, unsigned field, uint64_t value);
void kp_proto_double(struct kp_buffer *out, unsigned field, double value);
void kp_proto_bytes(struct kp_buffer *out, unsigned field, const void *bytes, size_t size);
// Makes any bytes the valid UTF-8 that a string must be.
void kp_proto_text(struct kp_buffer *out, unsigned field, const char *bytes, size_t size);

// What is appended between these two is the content of a message or a packed list. They nest.
size_t kp_proto_begin(struct kp_buffer *out, unsigned field);
void kp_proto_end(struct kp_buffer *out, size_t begun);
