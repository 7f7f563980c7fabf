// Remembers which of the target's threads dirtied a page of a file, until that page is written.
#pragma once

#include "block_kernel.h"

enum {
    STRETCH_PAGES = 64,
    MOST_STRETCHES = 64, // of one folio or bio
};

// Who caused some I/O.
struct culprit {
    __u64 ids; // as from kp_current_ids
    __u64 process_start;
    __u64 thread_start;
    __u64 goroutine;
    __u64 stack;
    void *namespace; // of its mounts
    char comm[16];
};

struct stretch_key {
    void *mapping;
    __u64 number;
};

struct stretch {
    __u64 pages; // a bit for each that is dirty by the target's doing
    struct culprit last;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 262144);
    __type(key, struct stretch_key);
    __type(value, struct stretch);
} stretches SEC(".maps");

// Some pages of a file: from `first`, and before `end`.
struct page_range {
    void *mapping;
    __u64 first;
    __u64 end;
    struct culprit culprit;
    bool found;
};

static __always_inline struct page_range range_of(struct folio___block *folio)
{
    __u64 first = BPF_CORE_READ(folio, index);
    return (struct page_range){BPF_CORE_READ(folio, mapping), first, first + pages_of(folio)};
}

// The range's pages in its `nth` stretch; none past its end.
static __always_inline __u64 part_of(const struct page_range *range, __u32 nth,
                                     struct stretch_key *key)
{
    *key = (struct stretch_key){range->mapping, range->first / STRETCH_PAGES + nth};
    __u64 start = key->number * STRETCH_PAGES;
    if (start >= range->end)
        return 0;
    __u64 from = nth == 0 ? ~0ULL << range->first % STRETCH_PAGES : ~0ULL;
    return range->end - start >= STRETCH_PAGES ? from : from & ~(~0ULL << (range->end - start));
}

static long mark_part(__u32 nth, struct page_range *range)
{
    struct stretch_key key;
    struct stretch fresh = {part_of(range, nth, &key), range->culprit};
    if (!fresh.pages)
        return 1;
    struct stretch *stretch = bpf_map_lookup_elem(&stretches, &key);
    if (stretch) {
        __sync_fetch_and_or(&stretch->pages, fresh.pages);
        stretch->last = fresh.last;
    }
    range->found = stretch || bpf_map_update_elem(&stretches, &key, &fresh, BPF_ANY) == 0;
    return !range->found;
}

static long clear_part(__u32 nth, struct page_range *range)
{
    struct stretch_key key;
    __u64 pages = part_of(range, nth, &key);
    struct stretch *stretch = pages ? bpf_map_lookup_elem(&stretches, &key) : 0;
    if (stretch && stretch->pages & pages) {
        if (!range->found)
            range->culprit = stretch->last;
        range->found = true;
        if ((__sync_fetch_and_and(&stretch->pages, ~pages) & ~pages) == 0)
            bpf_map_delete_elem(&stretches, &key);
    }
    return !pages;
}

// Lays the pages to the range's culprit. False if there is no room.
static __always_inline bool mark_dirty(struct page_range *range)
{
    KP_BLUR(*range);
    bpf_loop(MOST_STRETCHES, mark_part, range, 0);
    return range->found;
}

// Forgets the pages. If the target had dirtied any, gives true and sets the range's culprit.
static __always_inline bool clear_dirty(struct page_range *range)
{
    KP_BLUR(*range);
    bpf_loop(MOST_STRETCHES, clear_part, range, 0);
    return range->found;
}

// Who last dirtied a page near the range's first, or NULL.
static __always_inline const struct culprit *last_dirtier(const struct page_range *range)
{
    struct stretch_key key = {range->mapping, range->first / STRETCH_PAGES};
    const struct stretch *stretch = bpf_map_lookup_elem(&stretches, &key);
    return stretch ? &stretch->last : 0;
}
