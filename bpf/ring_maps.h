// The maps of a program that writes to one of the host's rings. The host puts its own in their
// place.
#pragma once

#include "library.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_scope_state));
} scope_map SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_ring_state));
} state_map SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring_map SEC(".maps");
