// The host names a function later, when it may have been freed or its process have ended. So the
// first stack to have a prototype wakes the host, and carries a copy of it and of its strings.
#pragma once

#include "luajit_native.h"

enum {
    LUAJIT_SEEN_SLOTS = 16384,
    LUAJIT_LARGEST_COPIED = 8192, // prototype
    LUAJIT_LONGEST_NAME = 64,     // of the constants that are copied
    // Copies never fill the list of frames, since a full one means that calls are missing.
    LUAJIT_COPY_FRAMES = KP_RUNTIME_FRAMES - 8,
};

// A cache of the code that the host has been told of.
struct luajit_seen {
    __u32 hashes[LUAJIT_SEEN_SLOTS];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct luajit_seen));
} luajit_seen SEC(".maps");

static __always_inline bool luajit_is_seen(const struct kp_walker *walker, __u64 hash)
{
    const struct luajit_seen *seen = bpf_map_lookup_elem(&luajit_seen, &(__u32){0});
    hash = luajit_mix(hash, walker->walk->record.head.pid);
    return !seen || seen->hashes[kp_below(hash, LUAJIT_SEEN_SLOTS)] == hash >> 32;
}

// Wakes the host for code that is new, so that it can read all of it while the process lives.
static __always_inline void luajit_announce(const struct kp_walker *walker, __u64 hash)
{
    struct luajit_seen *seen = bpf_map_lookup_elem(&luajit_seen, &(__u32){0});
    hash = luajit_mix(hash, walker->walk->record.head.pid);
    if (!seen || seen->hashes[kp_below(hash, LUAJIT_SEEN_SLOTS)] == hash >> 32)
        return;
    seen->hashes[kp_below(hash, LUAJIT_SEEN_SLOTS)] = hash >> 32;
    struct kp_dump_budget *budget = bpf_map_lookup_elem(&walk_budget, &(__u32){0});
    if (budget && budget->hurries < 2)
        budget->hurries = 2;
}

// Turns to the next string of the prototype in the buffer: its chunk's name, and then its
// constants.
static __always_inline void luajit_begin_string(const struct kp_walker *walker)
{
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    struct luajit_copying *copying = &buffer->copying;
    const struct luajit_string *head = (const void *)buffer->tail;
    __u64 number = buffer->proto.sizekgc - --copying->strings_left;
    copying->address =
        number ? luajit_word(walker, buffer->proto.k - 8 * number) : buffer->proto.chunkname;
    copying->end = 0;
    if (!kp_walk_read(walker, buffer->tail, sizeof(*head), copying->address) ||
        head->gct != LUAJIT_STRING ||
        (head->len > LUAJIT_LONGEST_NAME && copying->address != buffer->proto.chunkname))
        return;
    copying->end = copying->address + sizeof(*head) +
                   (head->len < LUAJIT_LONGEST_STRING ? head->len : LUAJIT_LONGEST_STRING);
    luajit_add(walker, LUAJIT_COPY, copying->address, 0, 0);
}

// Turns to the prototype of a call. One for which this stack has no room is left to a later one.
static __always_inline void luajit_begin_proto(const struct kp_walker *walker,
                                               const struct kp_runtime_frame *call)
{
    struct luajit_buffer *buffer = LUAJIT_BUFFER(walker);
    kp_walk_read(walker, &buffer->proto, sizeof(buffer->proto), call->code);
    if (buffer->proto.sizept > LUAJIT_LARGEST_COPIED) {
        luajit_announce(walker, call->detail ^ call->code);
        return;
    }
    __u64 chunks = (buffer->proto.sizept + 2 * LUAJIT_LONGEST_STRING) / KP_RUNTIME_CHUNK_BYTES;
    if (walker->walk->record.runtime_count + chunks > LUAJIT_COPY_FRAMES) {
        luajit_announce(walker, call->detail);
        return;
    }
    luajit_announce(walker, call->detail ^ call->code);
    buffer->copying.address = call->code;
    buffer->copying.end = call->code + buffer->proto.sizept;
    buffer->copying.strings_left = buffer->proto.sizekgc + 1ULL;
    luajit_add(walker, LUAJIT_COPY, call->code, call->detail, 0);
}

// Copies one more chunk, or turns to the next string, or to the next call with a new prototype.
static long luajit_copy(__u32 index, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    struct luajit_copying *copying = &LUAJIT_BUFFER(walker)->copying;
    if (walk->record.runtime_count >= LUAJIT_COPY_FRAMES)
        return 1;
    if (copying->address < copying->end)
        return !kp_walk_copy_chunk(walker, KP_RUNTIME_LUAJIT, LUAJIT_BYTES, &copying->address,
                                   &copying->end);
    if (copying->strings_left) {
        luajit_begin_string(walker);
        return 0;
    }
    if (copying->next_index >= walk->record.runtime_count)
        return 1;
    const struct kp_runtime_frame *call =
        &walk->runtime_frames[kp_below(copying->next_index++, KP_RUNTIME_FRAMES)];
    if (call->runtime != KP_RUNTIME_LUAJIT || call->kind != LUAJIT_LUA_CALL)
        return call->runtime == KP_RUNTIME_LUAJIT && call->kind == LUAJIT_COPY;
    if (!luajit_is_seen(walker, call->detail ^ call->code))
        luajit_begin_proto(walker, call);
    return 0;
}
