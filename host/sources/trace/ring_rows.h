// Turns the rows of a BPF ring into columns, by a layout. For the loop thread only.
#pragma once

#include "sources/trace/stack_table.h"
#include "table/table.h"

enum kp_ring_type {
    KP_RING_SIGNED,
    KP_RING_UNSIGNED,
    KP_RING_BOOL,
    KP_RING_ADDRESS,
    KP_RING_CODE,  // an address in the row's process or the kernel: it gives `func` and the like
    KP_RING_DATA,  // an address in the row's process: it gives `data_symbol` and the like
    KP_RING_TEXT,  // up to a zero byte, the field's end or the record's
    KP_RING_PATH,  // as bpf/path.h writes it; nil if empty
    KP_RING_NAME,  // a number that stands for one of `names`; any other is shown as a number
    KP_RING_ERRNO, // shown by name; 0 is nil
    KP_RING_TASK,  // a pid or tid as the host numbers them; 0 is nil
    KP_RING_STACK, // a token
};

struct kp_ring_name {
    int64_t number;
    const char *text;
};

// A field of the records, which may be one of their head's. Numbers have 1, 2, 4 or 8 bytes.
struct kp_ring_field {
    const char *name;
    const char *member; // for a tracer: what its program calls the field, if not `name`
    const char *unit;   // or NULL
    enum kp_ring_type type;
    uint32_t offset;
    uint32_t size;
    uint32_t missing; // it is nil if the head's `missing` has any of these bits
    const struct kp_ring_name *names;
    size_t name_count;
};

struct kp_ring_rows;

// Copies the fields, and borrows `book`, which may be NULL if none is a stack, code or data.
struct kp_ring_rows *kp_ring_rows_new(const struct kp_ring_field *fields, size_t count,
                                      struct kp_stack_table *book);
void kp_ring_rows_free(struct kp_ring_rows *rows); // takes NULL

void kp_ring_rows_add(struct kp_ring_rows *rows, const struct kp_row *row, size_t size);

// The queued rows in order of time, which `take` removes from the queue.
struct kp_table *kp_ring_rows_read(struct kp_ring_rows *rows, bool take);
