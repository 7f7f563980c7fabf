// An open perf.data of perf, simpleperf or hiperf, in file, pipe or directory form: what it says
// of its events, its machine and its binaries. Counted. For the loop thread only.
//
// Opening reads the header and the records before the first sample or AUX data. Walks add what
// comes later.
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "formats/perfdata/format.h"
#include "formats/perfdata/input.h"
#include "perf/parse.h"
#include "unwind/unwind.h"

#define KP_PERFDATA_MAX_EVENTS 16384
#define KP_PERFDATA_MAX_IDS (1 << 24)
#define KP_PERFDATA_MAX_SECTION_BYTES (512 << 20)

struct kp_perfdata_event {
    uint32_t index;
    struct perf_event_attr attr;
    uint64_t config3; // which the headers that we are built with may lack
    char *name;       // NULL unless the file gives one: see kp_perfdata_event_name
};

// A file that holds records. A directory has several.
struct kp_perfdata_part {
    struct kp_input *input;
    uint64_t start;
    uint64_t end;      // UINT64_MAX if it is not known
    bool is_unsized;   // its writer was stopped before it could fill in the header
    uint64_t absorbed; // how many of its records have been learnt from
};

struct kp_perfdata {
    size_t references;
    char *path;
    const char *form; // "file", "pipe" or "directory"
    KP_VEC(struct kp_perfdata_part) parts;
    KP_VEC(struct kp_perfdata_event *) events;
    struct kp_map events_by_id;
    struct kp_buffer features[KP_FEATURE_COUNT]; // empty if absent, or taken in whole
    struct kp_map tracepoints;                   // see tracing.h
    struct kp_map cgroups;                       // paths by id
    struct kp_buffer split;                      // the pieces so far of one of simpleperf's records

    // Whole records; empty if absent.
    struct kp_buffer auxtrace_info;
    struct kp_buffer time_conv;

    enum kp_arch arch;
    struct kp_modules *modules;
    struct kp_module *kernel;
    bool has_samples; // one comes before any AUX data
    bool is_cut;
    bool has_damaged_section;
};

struct kp_stored_record {
    struct perf_event_header header;
    char *bytes; // all of it, which may not be aligned; retain `block` to keep them
    struct kp_block *block;
    uint64_t offset;       // its own, or that of the compressed record that holds it
    uint64_t payload_size; // so many bytes follow it in its input
};

// Fills `err` with a format error at `offset` of `input`. Returns false.
bool kp_perfdata_fail(const struct kp_input *input, uint64_t offset, struct kp_error *err,
                      const char *format, ...) KP_PRINTF(4);

// Warns, once for the file, that it ends early.
void kp_perfdata_note_cut(struct kp_perfdata *file, const struct kp_perfdata_part *part);
