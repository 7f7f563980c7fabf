// Tells a perf.data's reader of threads and mappings. A Table has no records of those, only what
// each address meant at its moment. So before each row, this writes whatever a reader does not yet
// know for it. Give it the rows of a table in order of time.
#pragma once

#include "record/perfdata/writer.h"
#include "stack/store.h"

struct kp_narrator;

// Borrows `writer`.
struct kp_narrator *kp_narrator_new(struct kp_writer *writer);
void kp_narrator_free(struct kp_narrator *narrator);

// Turns to a row, and names its thread unless `comm` is NULL.
void kp_narrator_begin(struct kp_narrator *narrator, const struct kp_stamp *stamp,
                       const char *comm);

// Makes `address` mean `place` in that row.
void kp_narrator_place(struct kp_narrator *narrator, uint64_t address, struct kp_place place,
                       bool is_code);
