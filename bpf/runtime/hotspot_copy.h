// The host names a method later, when its class may have been unloaded or its VM have ended. So the
// first stack to have a method also carries a copy of its names and of its line table, and the
// first to have a call in compiled code carries an outline of the methods that are inlined there.
#pragma once

#include "hotspot_walker.h"

enum {
    HOTSPOT_SEEN_SLOTS = 32768,
    HOTSPOT_COPY_STEPS = 8 * KP_RUNTIME_FRAMES,
};

// A cache of the methods and the calls that the host has been told of.
struct hotspot_seen {
    __u32 hashes[HOTSPOT_SEEN_SLOTS];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct hotspot_seen));
} hotspot_seen SEC(".maps");

// What is under way, from the outermost task in. A key is noted only once all of it has been sent.
struct hotspot_copying {
    __u64 next_index, end_index; // in the captured frames

    __u64 call_key;
    __u64 compiled, position; // the Method of an nmethod, and an offset in its code
    __u64 pcs, scopes, metadata;
    __u64 is_searching, low, high; // among its PcDescs
    __u64 scope;                   // the offset of the next one to outline
    __u64 cursor;

    __u64 method_key;
    __u64 body, pool;
    __u64 next_part;

    __u64 address, end;
};

_Static_assert(sizeof(struct hotspot_copying) <= KP_RUNTIME_BUFFER_WORDS * 8, "buffer");

#define HOTSPOT_COPYING(walker) ((struct hotspot_copying *)(walker)->walk->runtime_buffer)

static __always_inline __u64 hotspot_key(const struct kp_walk *walk, __u64 code, __u64 detail)
{
    const __u64 odd = 0x9e3779b97f4a7c15;
    __u64 hash = ((walk->record.start_stack + walk->record.head.pid) * odd + code) * odd;
    hash = (hash ^ hash >> 32 ^ detail) * odd;
    return (hash ^ hash >> 32) | 1ULL << 63;
}

static __always_inline bool hotspot_is_seen(__u64 key)
{
    const struct hotspot_seen *seen = bpf_map_lookup_elem(&hotspot_seen, &(__u32){0});
    return !seen || seen->hashes[kp_below(key, HOTSPOT_SEEN_SLOTS)] == key >> 32;
}

static __always_inline void hotspot_note_seen(__u64 *key)
{
    struct hotspot_seen *seen = bpf_map_lookup_elem(&hotspot_seen, &(__u32){0});
    if (seen)
        seen->hashes[kp_below(*key, HOTSPOT_SEEN_SLOTS)] = *key >> 32;
    *key = 0;
}

// Turns to the method's next part, which host/runtime/hotspot/methods.c would read likewise.
static __always_inline void hotspot_begin_part(const struct kp_walker *walker)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    const struct hotspot_layout *at = &HOTSPOT_PROCESS(walker)->at;
    if (copying->next_part == HOTSPOT_PART_LINES) {
        copying->address = copying->body + at->const_method_size +
                           (__u16)hotspot_word(walker, copying->body + at->code_size);
        copying->end = copying->body;
        if (hotspot_word(walker, copying->body + at->method_flags) & HOTSPOT_HAS_LINE_TABLE)
            copying->end += 8ULL * (__u32)hotspot_word(walker, copying->body + at->method_words);
    } else {
        __u64 slot;
        if (copying->next_part == HOTSPOT_PART_CLASS) {
            slot = hotspot_word(walker, copying->pool + at->pool_holder) + at->class_name;
        } else {
            __u64 index = (__u16)hotspot_word(walker, copying->next_part == HOTSPOT_PART_NAME
                                                          ? copying->body + at->name_index
                                                          : copying->pool + at->source_index);
            slot = index ? copying->pool + at->pool_size + 8 * index : 0;
        }
        copying->address = hotspot_word(walker, slot);
        copying->end = (__u16)hotspot_word(walker, copying->address + at->symbol_length);
        copying->address += at->symbol_body;
        copying->end += copying->address;
    }
    if (copying->end < copying->address)
        copying->end = copying->address;
    if (copying->end - copying->address > HOTSPOT_MOST_COPIED)
        copying->end = copying->address + HOTSPOT_MOST_COPIED;
    hotspot_add(walker, HOTSPOT_PART, copying->address, copying->end - copying->address,
                copying->next_part);
    copying->next_part++;
}

static __always_inline void hotspot_begin_method(const struct kp_walker *walker, __u64 method,
                                                 __u64 identity)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    const struct hotspot_layout *at = &HOTSPOT_PROCESS(walker)->at;
    __u64 key = hotspot_key(walker->walk, method, identity);
    if (hotspot_is_seen(key))
        return;
    copying->method_key = key;
    hotspot_add(walker, HOTSPOT_METHOD, method, identity, 0);
    copying->body = hotspot_word(walker, method + at->const_method);
    copying->pool = hotspot_word(walker, copying->body + at->constants);
    copying->next_part = 0;
}

// UNSIGNED5, as in host/runtime/hotspot/streams.c. Those of a scope have at most three bytes.
static __always_inline __u64 hotspot_next_number(const struct kp_walker *walker)
{
    const __u64 first_high_byte = 192;
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    __u64 bytes = hotspot_word(walker, copying->cursor), sum = 0, goes_on = 1;
    // Without branches, for the verifier's sake.
#pragma unroll
    for (int i = 0; i < 4; i++, bytes >>= 8) {
        sum += goes_on * ((bytes & 0xff) - HOTSPOT_PROCESS(walker)->at.least_byte) << 6 * i;
        copying->cursor += goes_on;
        goes_on &= ((bytes & 0xff) + 0x100 - first_high_byte) >> 8;
        barrier_var(goes_on);
    }
    return sum;
}

// Adds the next scope of the outline. Without any, that is the compiled method at no known index.
static __always_inline void hotspot_outline_scope(const struct kp_walker *walker)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    copying->position = 0;
    if (copying->scope) {
        copying->cursor = copying->scopes + copying->scope;
        copying->scope = hotspot_next_number(walker);
        copying->compiled =
            hotspot_word(walker, copying->metadata + 8 * (hotspot_next_number(walker) - 1));
        // The entry of a method is noted as the index before the first.
        copying->position = hotspot_next_number(walker) ?: 1;
    }
    __u64 identity = hotspot_identity(walker, HOTSPOT_PROCESS(walker), copying->compiled);
    hotspot_add(walker, copying->scope ? HOTSPOT_INLINED_SCOPE : HOTSPOT_LAST_SCOPE,
                copying->compiled, identity, copying->position);
    hotspot_begin_method(walker, copying->compiled, identity);
}

// One step of a binary search for the PcDesc of the call. True once that is over.
static __always_inline bool hotspot_search(const struct kp_walker *walker)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    const struct hotspot_layout *at = &HOTSPOT_PROCESS(walker)->at;
    if (copying->low >= copying->high)
        return true;
    copying->cursor = (copying->low + copying->high) / 2;
    __u64 offset = (__u32)hotspot_word(walker, copying->pcs + copying->cursor * at->pc_size);
    if (offset == copying->position) {
        copying->scope = (__u32)hotspot_word(walker, copying->pcs + copying->cursor * at->pc_size +
                                                         at->pc_scope);
        return true;
    }
    // The first stands for the offset -1.
    if ((__s32)offset < (__s64)copying->position)
        copying->low = copying->cursor + 1;
    else
        copying->high = copying->cursor;
    return false;
}

// Finds the nmethod's tables, as host/runtime/hotspot/nmethods.c does.
static __always_inline void hotspot_begin_outline(const struct kp_walker *walker, __u64 blob)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    const struct hotspot_layout *at = &HOTSPOT_PROCESS(walker)->at;
    copying->compiled = hotspot_word(walker, blob + at->method);
    copying->pcs = (__u32)hotspot_word(walker, blob + at->pcs);
    copying->scopes = hotspot_word(walker, blob + at->scopes);
    if (at->has_offsets) {
        copying->high = (__u32)copying->scopes - copying->pcs;
        __u64 fixed = hotspot_word(walker, blob + at->immutable);
        copying->pcs += fixed;
        copying->scopes = fixed + (__u32)copying->scopes;
        copying->metadata = hotspot_word(walker, blob + at->mutable_data);
        copying->metadata += (__u32)hotspot_word(walker, blob + at->relocation_size);
    } else {
        copying->high = (__u32)hotspot_word(walker, blob + at->pcs_end) - copying->pcs;
        copying->pcs += blob;
        copying->metadata = blob + (__u32)hotspot_word(walker, blob + at->metadata);
    }
    copying->low = 0;
    copying->high = copying->position ? (__u32)copying->high / at->pc_size : 0;
    copying->is_searching = true;
}

static __always_inline void hotspot_turn_to_frame(const struct kp_walker *walker)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    const struct kp_runtime_frame *frame =
        &walker->walk->runtime_frames[kp_below(copying->next_index++, KP_RUNTIME_FRAMES)];
    if (frame->runtime != KP_RUNTIME_HOTSPOT)
        return;
    if (frame->kind == HOTSPOT_INTERPRETED) {
        hotspot_begin_method(walker, frame->code, frame->detail);
    } else if (frame->kind == HOTSPOT_COMPILED) {
        // An interrupted instruction has no scope of its own, and there are too many of those.
        copying->position = copying->next_index == 1 && !frame->native ? 0 : frame->position;
        __u64 key = hotspot_key(walker->walk, frame->code, copying->position << 32 | frame->detail);
        if (hotspot_is_seen(key))
            return;
        copying->call_key = key;
        hotspot_add(walker, HOTSPOT_OUTLINE, frame->code, frame->detail, copying->position);
        hotspot_begin_outline(walker, frame->code);
    }
}

// Takes one step of the innermost task that is under way.
static long hotspot_copy(__u32 index, const struct kp_walker *walker)
{
    struct hotspot_copying *copying = HOTSPOT_COPYING(walker);
    // What finds no room is left to a later stack.
    if (walker->walk->record.runtime_count >= KP_RUNTIME_FRAMES)
        return 1;
    if (copying->address < copying->end) {
        kp_walk_copy_chunk(walker, KP_RUNTIME_HOTSPOT, HOTSPOT_BYTES, &copying->address,
                           &copying->end);
    } else if (copying->method_key) {
        if (copying->next_part < HOTSPOT_PARTS)
            hotspot_begin_part(walker);
        else
            hotspot_note_seen(&copying->method_key);
    } else if (copying->is_searching || copying->scope) {
        if (copying->is_searching && !hotspot_search(walker))
            return 0;
        copying->is_searching = false;
        hotspot_outline_scope(walker);
    } else if (copying->call_key) {
        hotspot_note_seen(&copying->call_key);
    } else if (copying->next_index < copying->end_index) {
        hotspot_turn_to_frame(walker);
    } else {
        return 1;
    }
    return 0;
}

static __always_inline void hotspot_copy_news(const struct kp_walker *walker)
{
    *HOTSPOT_COPYING(walker) =
        (struct hotspot_copying){.end_index = walker->walk->record.runtime_count};
    bpf_loop(HOTSPOT_COPY_STEPS, hotspot_copy, (void *)walker, 0);
}
