// The events of a perf.data, and which of them a record belongs to.
#pragma once

#include "formats/perfdata/file.h"

// `attr` may be of any size, older or newer than ours. `ids` are 64-bit words.
// False if the file has too many events or ids.
bool kp_perfdata_add_event(struct kp_perfdata *file, struct kp_bytes attr, struct kp_bytes ids);
bool kp_perfdata_add_id(struct kp_perfdata *file, struct kp_perfdata_event *event, uint64_t id);
void kp_perfdata_name_event(struct kp_perfdata_event *event, const char *name, size_t most);

// Takes in a config and a name, as perf stored them before Linux 3.12.
void kp_perfdata_name_config(struct kp_perfdata *file, struct kp_bytes entry);

// The stored name, or else the usual one for its type and config. The caller frees it.
char *kp_perfdata_event_name(const struct kp_perfdata *file, const struct kp_perfdata_event *event);

// The event of a record of the kernel's, which need not be aligned. NULL for a sample with an id
// that no event has, and if there are no events.
const struct kp_perfdata_event *kp_perfdata_event_of(const struct kp_perfdata *file,
                                                     const void *record);

// False for an event that only brings mappings, AUX data or values for its group's samples.
bool kp_perfdata_event_samples(const struct kp_perfdata *file,
                               const struct kp_perfdata_event *event);

// The sample_id that ends a record other than a sample.
struct kp_stamp kp_perfdata_stamp(const struct kp_perfdata_event *event,
                                  const struct perf_event_header *record);
