// One pass over the records in a perf ring buffer, by the protocol of perf_event_mmap_page in
// linux/perf_event.h. A copy of a reader can go over the same records again.
#pragma once

#include "base/macros.h"

#include <linux/perf_event.h>
#include <stdint.h>
#include <string.h>

struct kp_ring_reader {
    struct perf_event_mmap_page *page;
    const char *data;
    size_t size;
    uint64_t position; // of the next record
    uint64_t head;
    void *scratch;
    size_t scratch_size;
};

// A record that wraps around the ring's end is put together in `scratch`, as much of it as fits.
static inline struct kp_ring_reader kp_ring_reader_begin(struct perf_event_mmap_page *page,
                                                         void *scratch, size_t scratch_size)
{
    return (struct kp_ring_reader){
        .page = page,
        .data = (const char *)page + page->data_offset,
        .size = page->data_size,
        .position = page->data_tail,
        .head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE),
        .scratch = scratch,
        .scratch_size = scratch_size,
    };
}

// Where the byte is that comes `ahead` after the start of the next record.
static inline const char *kp_ring_reader_peek(const struct kp_ring_reader *reader, size_t ahead)
{
    return reader->data + ((reader->position + ahead) & (reader->size - 1));
}

// NULL after the last record that was there at the beginning. Valid until the next call.
static inline const struct perf_event_header *kp_ring_reader_next(struct kp_ring_reader *reader)
{
    if (reader->position >= reader->head)
        return NULL;
    const char *start = kp_ring_reader_peek(reader, 0);
    const struct perf_event_header *record = (const void *)start;
    size_t before_end = (size_t)(reader->data + reader->size - start);
    reader->position += record->size;
    if (record->size <= before_end)
        return record;
    size_t size = KP_MIN((size_t)record->size, reader->scratch_size);
    before_end = KP_MIN(before_end, size);
    memcpy(reader->scratch, start, before_end);
    memcpy((char *)reader->scratch + before_end, reader->data, size - before_end);
    return reader->scratch;
}

// Gives the room of all those records back to the kernel, read or not.
static inline void kp_ring_reader_end(const struct kp_ring_reader *reader)
{
    __atomic_store_n(&reader->page->data_tail, reader->head, __ATOMIC_RELEASE);
}
