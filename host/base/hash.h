#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t kp_hash_bytes(const void *bytes, size_t size);

// Every bit of the result depends on every bit of `value`.
static inline uint64_t kp_hash_u64(uint64_t value)
{
    unsigned __int128 product = (unsigned __int128)(value ^ (value >> 32)) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

// Extends `hash` by one more part of a compound key.
static inline uint64_t kp_hash_add(uint64_t hash, uint64_t value)
{
    return kp_hash_u64(hash * 0xd6e8feb86659fd93 + value);
}
