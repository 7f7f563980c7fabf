// Each CPU's AUX buffer, with the ring that tells of it, and the copying of both into chunks.
//
// Only an SPE event can have an AUX buffer, and the PMU takes no idle one beside the target's. So
// the first event on a CPU owns the buffers. It reads as hung up once its thread has gone, which
// is why the collector polls an idle event of the host's that shares the ring.
#pragma once

#include "perf/rings.h"
#include "sources/spe/notes.h"

struct kp_spe_buffer {
    uint32_t queue; // in chunks
    uint8_t *bytes;
    size_t size;
    struct kp_spe_notes notes; // all that the bytes not yet copied need
    uint64_t head;             // as last seen
    uint64_t copied_ns;        // the bytes up to `head` were written by then
    bool is_fresh;             // something was written since the last copy
    bool is_running;           // by the ring's last word, an event is on the CPU
};

// Set the first three members and zero the rest.
struct kp_spe_buffers {
    const struct kp_cpuset *cpus; // a CPU's queue is its rank among them
    size_t wanted_bytes;          // for each; 0 for the default
    bool overwrites;

    struct kp_rings rings;
    KP_VEC(struct kp_spe_buffer) items; // in step with the rings
    struct kp_spe_moment flushed;       // no byte yet to be copied is older, unless it overwrites
    struct kp_spe_troubles troubles;
    bool has_run;       // some event has been on a CPU
    bool needs_restart; // the kernel may have disabled some event
};

// Sends the output of the SPE event `fd` to the buffers of `cpu`, which it maps at their first use.
// `buffers` is untyped so that this can serve a kp_fanout_plan.
bool kp_spe_buffers_connect(void *buffers, int fd, int cpu, struct kp_error *err);

// Keeps the first three members and the troubles.
void kp_spe_buffers_unmap(struct kp_spe_buffers *buffers);

// Empties the rings, and copies what the AUX buffers have made known into about `room` bytes.
// A buffer tells of its last bytes only when its event stops: unless `flushed` is NULL, each has
// done so since that moment. One that is overwritten is copied only then, and must still be
// stopped.
void kp_spe_buffers_drain(struct kp_spe_buffers *buffers, const struct kp_spe_moment *flushed,
                          size_t room, struct kp_chunks *out);

// The CPUs whose buffers may hold bytes from before `time_ns` that they have not told of, going by
// a drain after that time. The caller is to stop their events: each counts as stopped until its
// ring says otherwise.
struct kp_cpuset kp_spe_buffers_claim_running(struct kp_spe_buffers *buffers, uint64_t time_ns);

// What a chunk of theirs holds. Each can be decoded without those before it.
struct kp_spe_piece kp_spe_chunk_piece(const struct kp_chunk *chunk);
