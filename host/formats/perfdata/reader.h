// The records of one part of a perf.data, unpacked, in the order in which they are stored. The
// first reader to pass a record that describes the recording has the file learn from it.
//
// Of a large file, a worker reads, unpacks and splits the next batch while this one is used.
#pragma once

#include "base/workers.h"
#include "formats/perfdata/splitter.h"

struct kp_record_batch {
    KP_VEC(struct kp_stored_record) records;
    kp_blocks spent;   // no later record lies in these
    enum kp_read then; // KP_READ_RECORD if there are more
    struct kp_error failure;
    bool is_cut;
    uint64_t done; // the splitter's, after it
};

// It must not move.
struct kp_record_reader {
    struct kp_perfdata *file;
    struct kp_perfdata_part *part;
    uint64_t count; // of the records given that are no samples
    size_t most_bytes;
    kp_blocks spares;
    struct kp_record_batch batches[2];
    struct kp_record_batch *batch; // the one in use
    size_t given;                  // of its records

    bool is_ahead;

    // These are the task's while `is_ahead`.
    struct kp_task task;
    struct kp_splitter splitter;
    struct kp_record_batch *next;
    size_t wanted_bytes;  // of that
    uint64_t split_bytes; // so far
};

// A batch has about `most_bytes` of records; with 0, it reads nothing before it is asked to.
void kp_record_reader_open(struct kp_record_reader *reader, struct kp_perfdata *file,
                           struct kp_perfdata_part *part, size_t most_bytes);
// Nothing else may hold its blocks any longer.
void kp_record_reader_close(struct kp_record_reader *reader);

// `*record` is valid until the next call.
enum kp_read kp_record_reader_next(struct kp_record_reader *reader,
                                   const struct kp_stored_record **record, struct kp_error *err);
bool kp_record_reader_would_wait(const struct kp_record_reader *reader);

// About how many bytes of the part lie before the next record.
uint64_t kp_record_reader_done(const struct kp_record_reader *reader);

void kp_block_release(struct kp_block *block);

// Starts to fetch a record's header and fixed fields, which another CPU may have read.
static inline void kp_prefetch_record(const char *bytes)
{
    __builtin_prefetch(bytes);
    __builtin_prefetch(bytes + 8 * sizeof(uint64_t));
    __builtin_prefetch(bytes + 16 * sizeof(uint64_t));
}
