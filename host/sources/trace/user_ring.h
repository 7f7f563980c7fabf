// A source for a ring buffer or a perf event array of a user's own object.
#pragma once

#include "collect/source.h"
#include "sources/trace/ring_rows.h"

// Each record is decoded as if it followed a struct kp_row, which has the time of its arrival.
// None of the fields may be a stack or data. It starts running, with what the buffer holds.
struct kp_source *kp_user_ring_open(int map, const struct kp_ring_field *fields, size_t count,
                                    size_t memory, struct kp_error *err);
