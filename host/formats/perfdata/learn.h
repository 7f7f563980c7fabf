// The records that describe a recording, and not what happened in it.
#pragma once

#include "formats/perfdata/file.h"

// Takes in any record, and ignores those of other kinds.
bool kp_perfdata_learn(struct kp_perfdata *file, struct kp_input *input,
                       const struct kp_stored_record *record, struct kp_error *err);

// Whether a record maps a part of a kernel, and not of a process.
static inline bool kp_perfdata_maps_kernel(const struct perf_event_header *header)
{
    uint16_t mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return (header->type == PERF_RECORD_MMAP || header->type == PERF_RECORD_MMAP2) &&
           (mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL);
}

// Replaces `bytes` by a section of `input`, or by as much of it as there is.
bool kp_perfdata_read_section(struct kp_input *input, struct kp_perfdata_section section,
                              struct kp_buffer *bytes, struct kp_error *err);
