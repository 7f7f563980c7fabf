// Makes rows of what a live sampler's rings held: perf's records, and its program's stacks.
#pragma once

#include "collect/merge.h"
#include "collect/source.h"
#include "perf/streams.h"
#include "sources/sample/program.h"
#include "sources/sample/rows.h"
#include "sources/sample/stack_queue.h"

// Zero it, and set the members up to `merge`. What they point to is the sampler's.
struct kp_sample_decoder {
    const struct kp_source *source;
    const struct kp_target *target;
    const struct kp_sample_group *group;
    const struct kp_fanout *fanout;
    const struct kp_sample_program *program;
    struct kp_resolver *resolver;
    struct kp_rows *rows;
    struct kp_rows_event *event;
    struct kp_merge merge;

    struct kp_stack_queue stacks;
    struct kp_buffer held_back; // in place of that, if the program sends the samples
    struct kp_streams streams;
    uint64_t *changes; // one for each of the group's events
    uint64_t forgotten_ns;

    uint64_t sampled;       // the periods of all samples
    uint64_t skipped_ticks; // that those of the target's take in
    uint64_t dumps;
    uint64_t lost_stacks; // of samples that are kept
    uint64_t throttled;
    uint64_t dropped_with_stacks;
    uint64_t lost_otherwise;
};

// These are a kp_pump's `decode` and `discard`.
void kp_sample_decode(struct kp_sample_decoder *decoder, struct kp_chunks *chunks,
                      uint64_t watermark_ns);
void kp_sample_decoder_discard(struct kp_sample_decoder *decoder);

// Frees what it holds, and keeps the counts.
void kp_sample_decoder_finish(struct kp_sample_decoder *decoder);
