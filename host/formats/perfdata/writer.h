// Writes a perf.data in file form. From its first commit on, the file is valid at every moment,
// and has all that was committed. A failed write is reported by the next commit.
#pragma once

#include "base/buffer.h"
#include "formats/perfdata/format.h"
#include "perf/parse.h"

// Every event has these in its sample_type, so all records have the same sample_id.
#define KP_WRITER_SAMPLE_TYPE \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

// Appends a value of `type` to a buffer, from what would initialise it.
#define KP_APPEND(buffer, type, ...) kp_buffer_append(buffer, &(type){__VA_ARGS__}, sizeof(type))

// Appends bytes, and zeros up to a multiple of `alignment`: a power of two, 64 at most.
void kp_append_padded(struct kp_buffer *buffer, const void *bytes, size_t size, size_t alignment);

// The pid and tid, as the one word that records have them in.
static inline uint64_t kp_stamp_task(const struct kp_stamp *stamp)
{
    return (uint64_t)(uint32_t)stamp->tid << 32 | (uint32_t)stamp->pid;
}

struct kp_writer;

// Takes over `fd`, an empty file. `path` is for messages.
struct kp_writer *kp_writer_new(int fd, const char *path, size_t most_events);
void kp_writer_free(struct kp_writer *writer);

// The id of the event with that name and attr, which is added if it is new; 0 if there is no room.
// KP_WRITER_SAMPLE_TYPE, the size and sample_id_all are filled in.
uint64_t kp_writer_event(struct kp_writer *writer, const char *name,
                         const struct perf_event_attr *attr, struct kp_error *err);
// The same, but always a new event, whose id follows that of the last.
uint64_t kp_writer_add_event(struct kp_writer *writer, const char *name,
                             const struct perf_event_attr *attr, struct kp_error *err);

// Appends a record. `body` is padded to whole words, and must leave it below 64 KiB. With a stamp
// it ends in a sample_id, which names the first event.
void kp_writer_record(struct kp_writer *writer, uint32_t type, uint16_t misc, struct kp_bytes body,
                      const struct kp_stamp *stamp);

// Appends bytes as they are: a whole record, or the data of a KP_RECORD_AUXTRACE.
void kp_writer_bytes(struct kp_writer *writer, const void *bytes, size_t size);

// Where in the file the next record will be.
uint64_t kp_writer_offset(const struct kp_writer *writer);

// A string as sections have it: its padded size, then its bytes.
void kp_append_sized_text(struct kp_buffer *buffer, const char *text);

// These set or replace a section. Those of events and build ids are the writer's own.
void kp_writer_feature(struct kp_writer *writer, enum kp_feature feature, struct kp_bytes bytes);
void kp_writer_feature_text(struct kp_writer *writer, enum kp_feature feature, const char *text);

// Widens the stored times of the first and the last sample.
void kp_writer_span(struct kp_writer *writer, uint64_t first_ns, uint64_t last_ns);

// `id` has `size` bytes, 20 at most. The first one for a path counts.
void kp_writer_build_id(struct kp_writer *writer, const char *path, const uint8_t *id, size_t size,
                        bool in_kernel);

bool kp_writer_commit(struct kp_writer *writer, struct kp_error *err);
