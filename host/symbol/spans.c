#include "symbol/spans.h"

#include <stdbool.h>

static uint64_t start_of(const char *item)
{
    uint64_t start;
    memcpy(&start, item, sizeof start);
    return start;
}

// Inlined for each common size, at which a copy is a few instructions and not a call.
KP_INLINED void distribute(char *to, const char *from, size_t size, size_t item_size, int shift)
{
    size_t places[257] = {0};
    for (size_t at = 0; at < size; at += item_size)
        places[(uint8_t)(start_of(from + at) >> shift) + 1] += item_size;
    for (size_t byte = 1; byte < 256; byte++)
        places[byte] += places[byte - 1];
    for (size_t at = 0; at < size; at += item_size) {
        size_t *place = &places[(uint8_t)(start_of(from + at) >> shift)];
        memcpy(to + *place, from + at, item_size);
        *place += item_size;
    }
}

// A radix sort: a file's addresses differ in only three or four of their bytes.
void kp_sort_by_start(void *items, size_t count, size_t item_size)
{
    char *from = items;
    size_t size = count * item_size;
    uint64_t differing = 0;
    bool is_sorted = true;
    for (size_t at = item_size; at < size; at += item_size) {
        differing |= start_of(from + at) ^ start_of(from);
        is_sorted &= start_of(from + at - item_size) <= start_of(from + at);
    }
    if (is_sorted)
        return;
    char *spare = kp_populated(kp_realloc(NULL, count, item_size), size), *to = spare;
    for (int shift = 0; shift < 64; shift += 8) {
        if ((uint8_t)(differing >> shift) == 0)
            continue;
        if (item_size == 16)
            distribute(to, from, size, 16, shift);
        else if (item_size == 32)
            distribute(to, from, size, 32, shift);
        else
            distribute(to, from, size, item_size, shift);
        char *filled = to;
        to = from;
        from = filled;
    }
    if (from == spare)
        memcpy(items, spare, size);
    free(spare);
}

void kp_spans_add(struct kp_spans *spans, uint64_t start, uint64_t end, uint32_t value)
{
    if (start < end)
        KP_VEC_PUSH(&spans->all, (struct kp_span){start, KP_MIN(end - start, UINT32_MAX), value});
}

// The ranges that have begun, with the highest value on top.
struct heap {
    struct kp_span *items;
    size_t count;
};

static void heap_push(struct heap *heap, struct kp_span span)
{
    size_t at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2].value < span.value; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = span;
}

static void heap_pop(struct heap *heap)
{
    struct kp_span last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && heap->items[child + 1].value > heap->items[child].value)
            child++;
        if (heap->items[child].value <= last.value)
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
}

static bool have_overlaps(const struct kp_span *sorted, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (sorted[i].start - sorted[i - 1].start < sorted[i - 1].size)
            return true;
    }
    return false;
}

// They are sorted.
static void flatten(struct kp_spans *spans)
{
    size_t count = spans->all.count;
    const struct kp_span *sorted = spans->all.items;
    // The heap never holds more than the ranges already taken, so it can live in their place.
    struct heap open = {spans->all.items, 0};
    struct kp_spans flat = {0};
    KP_VEC_RESERVE(&flat.all, count);
    uint64_t at = 0;
    for (size_t next = 0; next < count || open.count > 0;) {
        if (open.count == 0)
            at = sorted[next].start;
        while (next < count && sorted[next].start <= at)
            heap_push(&open, sorted[next++]);
        struct kp_span top = open.items[0];
        uint64_t end = top.start + top.size;
        if (next < count && sorted[next].start < end)
            end = sorted[next].start;
        else
            heap_pop(&open);
        kp_spans_add(&flat, at, end, top.value);
        at = KP_MAX(at, end);
    }
    kp_spans_free(spans);
    *spans = flat;
}

void kp_spans_seal(struct kp_spans *spans)
{
    if (spans->all.count == 0)
        return;
    KP_VEC_SORT_BY_START(&spans->all);
    if (have_overlaps(spans->all.items, spans->all.count))
        flatten(spans);
    spans->all.capacity = spans->all.count;
    spans->all.items = kp_realloc(spans->all.items, spans->all.count, sizeof(struct kp_span));
}

uint32_t kp_spans_find(const struct kp_spans *spans, uint64_t address)
{
    size_t count = KP_VEC_COUNT_UP_TO(&spans->all, address);
    if (count == 0)
        return KP_NO_SPAN;
    const struct kp_span *span = &spans->all.items[count - 1];
    return address - span->start < span->size ? span->value : KP_NO_SPAN;
}

void kp_spans_free(struct kp_spans *spans)
{
    KP_VEC_FREE(&spans->all);
}
