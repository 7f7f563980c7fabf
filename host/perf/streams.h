// What must be remembered from one sample of a thread to its next. Zeroed, it is empty.
#pragma once

#include "base/map.h"
#include "perf/parse.h"

struct kp_streams {
    struct kp_map owners; // by thread and CPU
    struct kp_map totals; // by the id of a thread's or CPU's own event
};

void kp_streams_free(struct kp_streams *streams);

// Where two events watch one thread on one CPU, this holds for the samples of only one of them.
// `thread` is the sample's.
bool kp_streams_owns(struct kp_streams *streams, const struct kp_sample *sample,
                     const struct kp_thread *thread);

// Fills `changes` with what each of the sample's values has gained since its event's last sample.
// With `per_thread`, the event ends with its thread.
void kp_streams_changes(struct kp_streams *streams, const struct kp_sample *sample, bool per_thread,
                        uint64_t *changes);

// Drops what concerns threads that `model` has forgotten.
void kp_streams_forget(struct kp_streams *streams, struct kp_model *model);
