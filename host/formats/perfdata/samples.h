// The samples of a perf.data as rows: one for each SAMPLE record. For the loop thread only.
#pragma once

#include "collect/source.h"
#include "formats/perfdata/file.h"
#include "table/table.h"

enum kp_wanted_stacks {
    KP_STACKS_STORED,
    KP_STACKS_ALWAYS, // samples without call chains get their one frame
    KP_STACKS_NONE,
    KP_STACKS_OF_SCRIPTS, // none until a frame of a runtime is mapped; then the innermost such
};

struct kp_samples_request {
    const uint32_t *events; // indexes of those that are wanted
    size_t event_count;     // 0 for all
    enum kp_wanted_stacks stacks;
    size_t memory;
    bool leaves_out_threads; // `cpu`, `pid`, `tid` and `comm`
};

struct kp_samples;

struct kp_samples *kp_samples_open(struct kp_perfdata *file,
                                   const struct kp_samples_request *request, struct kp_error *err);
void kp_samples_free(struct kp_samples *samples);

// Decodes until `count` more rows are queued, a pipe has no more for now, or the file has ended.
bool kp_samples_decode(struct kp_samples *samples, size_t count, struct kp_error *err);
bool kp_samples_have_ended(const struct kp_samples *samples);

// A new table of the queued rows, which stay queued unless it takes them.
struct kp_table *kp_samples_read(struct kp_samples *samples, bool take);

void kp_samples_stats(const struct kp_samples *samples, kp_stat_visitor *visit, void *context);
// As kp_walk_progress.
double kp_samples_progress(const struct kp_samples *samples);
