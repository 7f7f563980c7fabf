// Turns the records of a BPF ring into rows, by a list of fields. For the loop thread only.
#pragma once

#include "collect/source.h"
#include "sources/field.h"

struct kp_row;
struct kp_ring_rows;

// Copies the fields, which may be those of the records' head. It follows `target` if any is a
// stack, code or data. `symbols` may be NULL.
struct kp_ring_rows *kp_ring_rows_open(const struct kp_record_field *fields, size_t count,
                                       struct kp_target *target, const char *symbols,
                                       struct kp_error *err);
void kp_ring_rows_free(struct kp_ring_rows *rows); // takes NULL

// Borrowed, for the pump of the source. It is closed unless a field needs it.
struct kp_resolver *kp_ring_rows_resolver(struct kp_ring_rows *rows);

// Whether that process is among those that it follows.
bool kp_ring_rows_follows(const struct kp_ring_rows *rows, pid_t pid);

// These take a record of the kind KP_RECORD_ROW, and one of KP_RECORD_STACK.
void kp_ring_rows_add(struct kp_ring_rows *rows, const struct kp_row *row, size_t size);
void kp_ring_rows_add_stack(struct kp_ring_rows *rows, const struct kp_row *record, size_t size);

// Stops following the target. No more records can be added.
void kp_ring_rows_finish(struct kp_ring_rows *rows);

// The queued rows in order of time, which `take` removes from the queue.
struct kp_table *kp_ring_rows_read(struct kp_ring_rows *rows, bool take);

// Reports lost_mappings if it follows a target; with stacks also lost_stacks and truncated.
void kp_ring_rows_report(const struct kp_ring_rows *rows, kp_stat_visitor *visit, void *context);
