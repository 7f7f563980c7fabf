#include "formats/perfdata/reader.h"

#include "base/prefetch.h"
#include "formats/perfdata/learn.h"

enum {
    // Less is not worth waking a thread for.
    LEAST_AHEAD_BYTES = 256 << 10,
    // What a record counts for beside its bytes.
    RECORD_BYTES = sizeof(struct kp_stored_record),
    MOST_SPARES = 32,
    PREFETCHED_RECORDS = 12,
};

void kp_block_release(struct kp_block *block)
{
    if (--block->references > 0)
        return;
    // A fresh block costs a fault for each page.
    if (block->spares->count < MOST_SPARES)
        KP_VEC_PUSH(block->spares, block);
    else
        free(block);
}

// Batches grow with what has been read, so that a small file touches little memory. A pipe's
// next record may be long in coming.
static size_t batch_bytes(const struct kp_record_reader *reader)
{
    return reader->part->input->pipe >= 0 ? 0 : KP_MIN(reader->split_bytes / 8, reader->most_bytes);
}

static void split_batch(struct kp_task *task)
{
    struct kp_record_reader *reader = KP_CONTAINER(task, struct kp_record_reader, task);
    struct kp_record_batch *batch = reader->next;
    // The loop thread writes to the reader meanwhile, and would take its cache lines away.
    struct kp_splitter splitter = reader->splitter;
    __typeof__(batch->records) records = batch->records;
    size_t bytes = 0, wanted = reader->wanted_bytes;
    enum kp_read read;
    records.count = 0;
    do {
        KP_VEC_RESERVE(&records, records.count + 1);
        kp_prefetch_to_write(&records.items[records.count],
                             (size_t)PREFETCHED_RECORDS * RECORD_BYTES);
        read = kp_splitter_next(&splitter, &records.items[records.count], &batch->failure);
        if (read == KP_READ_RECORD)
            bytes += records.items[records.count++].header.size + RECORD_BYTES;
    } while (read == KP_READ_RECORD && bytes < wanted && !splitter.is_cut);
    reader->splitter = splitter;
    reader->splitter.spent = batch->spent;
    batch->spent = splitter.spent;
    batch->records = records;
    batch->then = read;
    batch->is_cut = splitter.is_cut;
    batch->done = splitter.done;
    reader->split_bytes += bytes;
}

void kp_record_reader_open(struct kp_record_reader *reader, struct kp_perfdata *file,
                           struct kp_perfdata_part *part, size_t most_bytes)
{
    *reader = (struct kp_record_reader){.file = file,
                                        .part = part,
                                        .most_bytes = most_bytes,
                                        .batch = &reader->batches[0],
                                        .next = &reader->batches[1],
                                        .task.run = split_batch,
                                        .splitter = {.part = part, .spares = &reader->spares}};
}

void kp_record_reader_close(struct kp_record_reader *reader)
{
    kp_task_wait(&reader->task);
    kp_splitter_free(&reader->splitter);
    kp_blocks_free(&reader->spares);
    for (size_t i = 0; i < KP_COUNT(reader->batches); i++) {
        kp_blocks_free(&reader->batches[i].spent);
        KP_VEC_FREE(&reader->batches[i].records);
    }
}

static void prepare_batch(struct kp_record_reader *reader)
{
    reader->wanted_bytes = batch_bytes(reader);
    kp_blocks *fresh = &reader->splitter.fresh;
    while (reader->spares.count > 0 && fresh->count < MOST_SPARES)
        KP_VEC_PUSH(fresh, reader->spares.items[--reader->spares.count]);
}

static void turn_to_next_batch(struct kp_record_reader *reader)
{
    struct kp_record_batch *used = reader->batch;
    while (used->spent.count > 0)
        kp_block_release(used->spent.items[--used->spent.count]);
    if (reader->is_ahead) {
        kp_task_wait(&reader->task);
    } else {
        prepare_batch(reader);
        split_batch(&reader->task);
    }
    reader->batch = reader->next;
    reader->next = used;
    reader->given = 0;
    reader->is_ahead =
        reader->batch->then == KP_READ_RECORD && batch_bytes(reader) >= LEAST_AHEAD_BYTES;
    if (reader->is_ahead) {
        prepare_batch(reader);
        kp_task_start(&reader->task);
    }
}

static bool learn(struct kp_record_reader *reader, const struct kp_stored_record *record,
                  struct kp_error *err)
{
    if (reader->count++ < reader->part->absorbed)
        return true;
    if (!kp_perfdata_learn(reader->file, reader->part->input, record, err))
        return false;
    reader->part->absorbed++;
    return true;
}

enum kp_read kp_record_reader_next(struct kp_record_reader *reader,
                                   const struct kp_stored_record **record, struct kp_error *err)
{
    if (reader->given == reader->batch->records.count && reader->batch->then == KP_READ_RECORD)
        turn_to_next_batch(reader);
    const struct kp_record_batch *batch = reader->batch;
    size_t left = batch->records.count - reader->given;
    // A cut is found at the end, or in the payload of the batch's last record.
    if (batch->is_cut && left == (batch->then == KP_READ_RECORD))
        kp_perfdata_note_cut(reader->file, reader->part);
    if (left == 0) {
        if (batch->then == KP_READ_FAILED)
            *err = batch->failure;
        return batch->then;
    }
    *record = &batch->records.items[reader->given++];
    if (left > PREFETCHED_RECORDS)
        kp_prefetch_record((*record)[PREFETCHED_RECORDS].bytes);
    return (*record)->header.type == PERF_RECORD_SAMPLE || learn(reader, *record, err)
               ? KP_READ_RECORD
               : KP_READ_FAILED;
}

bool kp_record_reader_would_wait(const struct kp_record_reader *reader)
{
    return !reader->is_ahead && reader->given == reader->batch->records.count &&
           kp_splitter_would_wait(&reader->splitter);
}

uint64_t kp_record_reader_done(const struct kp_record_reader *reader)
{
    const struct kp_record_batch *batch = reader->batch;
    return reader->given < batch->records.count
               ? batch->records.items[reader->given].offset - reader->part->start
               : batch->done;
}
