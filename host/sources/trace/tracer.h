// A source of the rows that one of the built-in programs sends: one that includes bpf/tracer.h.
//
// A program's section says what is done with it:
//   raw_tp/NAME, tp_btf/NAME   attached, in the reverse of their order in the file
//   ?raw_tp/NAME               the same, if this kernel has that tracepoint
//   perf_event                 attached on each CPU to the software event that the request names
//   iter/task, iter.s/task     run for each task at the end, to send what is unfinished
//   raw_tp                     run once at the end, for the same purpose
// One of the last two kinds whose name begins with at_start is run instead at each start.
// Any other is loaded, and left to the caller.
#pragma once

#include "sources/trace/ring_source.h"

// A constant of the program: a number, or the first elements of an array of numbers.
struct kp_tracer_setting {
    const char *name;
    const int64_t *values;
    size_t count;
};

struct kp_tracer_event {
    const char *program;
    uint64_t config; // PERF_COUNT_SW_*
};

// A map of the program that is one which exists, or whose values have another size than declared.
struct kp_tracer_map {
    const char *name;
    int fd;              // borrowed, or -1
    uint32_t value_size; // without `fd`
};

struct kp_tracer_request {
    const char *object; // bpf/NAME.bpf.c
    // A field of size 0 is looked up by its name in the program's KP_ROW_TYPE.
    struct kp_ring_request ring;
    const struct kp_tracer_setting *settings;
    size_t setting_count;
    const struct kp_tracer_event *events;
    size_t event_count;
    const struct kp_tracer_map *maps;
    size_t map_count;
    const char *const *unwanted; // programs that are not to be loaded
    size_t unwanted_count;
};

// It starts paused. `*bpf` is its loaded object, borrowed until the source is stopped.
struct kp_bpf;
struct kp_source *kp_tracer_open(const struct kp_tracer_request *request, const struct kp_bpf **bpf,
                                 struct kp_error *err);

// `kind` is "programs" or "maps". The descriptor is borrowed.
typedef void kp_descriptor_visitor(const char *kind, const char *name, int fd, void *context);
void kp_tracer_descriptors(const struct kp_bpf *bpf, kp_descriptor_visitor *visit, void *context);
