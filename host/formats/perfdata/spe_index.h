// Finds the SPE data in a file. For the loop thread only.
#pragma once

#include "formats/perfdata/walk.h"
#include "sources/spe/notes.h"
#include "spe/machine.h"

// A stretch of a buffer's stream, as it lies in a file.
struct kp_spe_extent {
    struct kp_input *input;
    uint64_t position;
    uint64_t size;
    uint64_t offset; // in the stream
};

struct kp_spe_stored_buffer {
    int cpu;     // or -1
    pid_t owner; // or -1
    KP_VEC(struct kp_spe_extent) extents;
    const struct kp_spe_notes *notes; // or NULL
};

// Where a file's SPE data lies, and all that is needed to decode it. Zeroed, it is empty.
struct kp_spe_index {
    KP_VEC(struct kp_spe_stored_buffer) buffers;
    struct kp_map notes; // owns them
    struct kp_spe_machine machine;
    bool has_clock;
    struct kp_spe_clock clock;
    struct kp_spe_troubles troubles;
    bool overwrites;

    // It owns one of these.
    struct kp_walk *walk; // at its end
    struct kp_input *raw;
};

// Free the index after a failure too.
bool kp_spe_index_perfdata(struct kp_spe_index *index, struct kp_perfdata *file,
                           struct kp_error *err);
// A file that is one buffer's bytes and nothing else.
bool kp_spe_index_raw(struct kp_spe_index *index, const char *path, struct kp_error *err);
void kp_spe_index_free(struct kp_spe_index *index);
