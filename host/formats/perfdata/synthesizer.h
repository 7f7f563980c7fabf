// Tells a perf.data's reader of threads and mappings. A Table has no records of those, only what
// each address meant at its moment. So before each row, this writes whatever a reader does not yet
// know for it. Give it the rows of a table in order of time.
#pragma once

#include "formats/perfdata/writer.h"
#include "stack/store.h"

struct kp_synthesizer;

// Borrows `writer`.
struct kp_synthesizer *kp_synthesizer_new(struct kp_writer *writer);
void kp_synthesizer_free(struct kp_synthesizer *synthesizer);

// Turns to a row, and names its thread unless `comm` is NULL.
void kp_synthesizer_begin(struct kp_synthesizer *synthesizer, const struct kp_stamp *stamp,
                          const char *comm);

// As kp_synthesizer_location, for a frame. Returns the address to write: a runtime's frame is given
// one of its own.
uint64_t kp_synthesizer_frame(struct kp_synthesizer *synthesizer, uint64_t address,
                              struct kp_location location);

// Never 0. While it stays the same, an address that was told of needs no telling again.
uint64_t kp_synthesizer_revision(const struct kp_synthesizer *synthesizer);

// Makes `address` mean `location` in that row.
void kp_synthesizer_location(struct kp_synthesizer *synthesizer, uint64_t address,
                             struct kp_location location, bool is_code);
