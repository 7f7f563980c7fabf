// Reads the records of perf_event_open(2). Nothing in a record is trusted but its header's size,
// and the results point into it.
#pragma once

#include "base/scan.h"
#include "process/model.h"

#include <linux/perf_event.h>

// Counter values as PERF_SAMPLE_READ or read(2) gives them.
struct kp_values {
    size_t count;
    size_t stride; // in words, from one value to the next
    const uint64_t *first;
    const uint64_t *first_id; // NULL without PERF_FORMAT_ID
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t lost; // of the first event
};

// The fields that follow a sample's stack dump, which most events do not have.
#define KP_SAMPLE_LATE_FIELDS                                                   \
    (PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION | \
     PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |       \
     PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)

// A member whose bit is not in the event's sample_type is zero.
struct kp_sample {
    uint16_t cpu_mode; // PERF_RECORD_MISC_KERNEL and the like
    uint64_t id;
    uint64_t stream_id;
    uint64_t ip;
    pid_t pid;
    pid_t tid;
    uint64_t time_ns;
    uint64_t addr;
    uint32_t cpu;
    uint64_t period; // a fixed one is filled in from the event
    struct kp_values values;
    size_t chain_length;
    const uint64_t *chain;            // with its PERF_CONTEXT_ marks
    const struct kp_raw_stack *stack; // for whoever took it apart from the record to fill in
    struct kp_bytes raw;
    size_t branch_count;
    const struct perf_branch_entry *branches;
    uint64_t regs_abi;
    const uint64_t *regs;
    struct kp_bytes dump; // the bytes in use
    size_t dump_capacity; // the bytes that the record has room for
    uint64_t weight;
    uint16_t instruction_weight; // these two are var2_w and var3_w of PERF_SAMPLE_WEIGHT_STRUCT
    uint16_t retire_weight;
    uint64_t data_source;
    uint64_t transaction;
    uint64_t phys_addr;
    uint64_t cgroup;
    const char *cgroup_path; // for whoever knows it to fill in
    uint64_t data_page_size;
    uint64_t code_page_size;
};

// These return false for a record that is too short for its fields.
bool kp_parse_sample(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_sample *sample);
bool kp_parse_values(uint64_t read_format, struct kp_bytes bytes, struct kp_values *values);

// False too for a record that tells of no change to a process.
bool kp_parse_change(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_change *change);

// The records that a PERF_RECORD_LOST or PERF_RECORD_LOST_SAMPLES stands for; else 0.
uint64_t kp_parse_lost(const struct perf_event_header *record);

// The time of any record, or 0. `attr` is untyped so that this can serve a kp_merge.
uint64_t kp_parse_time(const struct perf_event_header *record, const void *attr);

// What follows a record's header.
static inline struct kp_scan kp_scan_body(const struct perf_event_header *record)
{
    const char *start = (const char *)record;
    return (struct kp_scan){start + sizeof(*record), start + KP_MAX(record->size, sizeof(*record)),
                            false};
}
