#include "table/index.h"

#include "base/memory.h"

#include <string.h>

void kp_index_grow(struct kp_index *index)
{
    size_t capacity = KP_MAX(index->capacity * 2, 16);
    struct kp_index_slot *slots = kp_realloc_dense(NULL, capacity, sizeof(*slots));
    // Fresh pages that were first read, as calloc's would be, fault again when they are written.
    memset(slots, 0, capacity * sizeof(*slots));
    for (size_t old = 0; old < index->capacity; old++) {
        if (!index->slots[old].id)
            continue;
        size_t at = index->slots[old].hash;
        while (slots[at & (capacity - 1)].id)
            at++;
        slots[at & (capacity - 1)] = index->slots[old];
    }
    free(index->slots);
    index->slots = slots;
    index->capacity = capacity;
}

void kp_index_free(struct kp_index *index)
{
    free(index->slots);
    *index = (struct kp_index){0};
}
