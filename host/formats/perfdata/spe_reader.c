#include "formats/perfdata/spe_reader.h"

#include <stdatomic.h>

// What is read at once should stay in the cache until it is decoded.
enum {
    ALL_WINDOWS_BYTES = 256 << 10,
    LEAST_WINDOW_BYTES = 16 << 10,
    READ_AHEAD_BYTES = 1 << 20, // less is not worth a thread
    LEAST_USUAL_RECORD_BYTES = 32,
};

struct queue {
    size_t extent;
    uint64_t done; // of that
    size_t breaks_passed;
    uint8_t *window; // made at first use
};

struct kp_spe_reader {
    struct kp_spe_index index;
    struct queue *queues;
    size_t window_bytes;
    uint64_t total_bytes;
    // Another thread may fetch.
    _Atomic uint64_t read_bytes;
    atomic_bool has_failed;
    struct kp_error failure;
    struct kp_spe_trace *trace;
    struct kp_spe_rows *rows;
};

static void add_notes(struct kp_spe_piece *piece, struct queue *queue,
                      const struct kp_spe_notes *notes)
{
    piece->switches = notes->switches.items;
    piece->switch_count = notes->switches.count;
    while (queue->breaks_passed < notes->breaks.count &&
           notes->breaks.items[queue->breaks_passed] < piece->offset)
        queue->breaks_passed++;
    piece->break_count = notes->breaks.count - queue->breaks_passed;
    piece->breaks = piece->break_count ? notes->breaks.items + queue->breaks_passed : NULL;
}

static bool fetch(void *context, uint32_t number, struct kp_spe_piece *piece)
{
    struct kp_spe_reader *reader = context;
    const struct kp_spe_index *index = &reader->index;
    const struct kp_spe_stored_buffer *buffer = &index->buffers.items[number];
    struct queue *queue = &reader->queues[number];
    if (queue->extent == buffer->extents.count || reader->has_failed)
        return false;

    const struct kp_spe_extent *extent = &buffer->extents.items[queue->extent];
    size_t size = KP_MIN(extent->size - queue->done, reader->window_bytes);
    uint64_t position = extent->position + queue->done;
    if (!queue->window)
        queue->window = kp_realloc(NULL, reader->window_bytes, 1);
    ssize_t got =
        kp_input_read(extent->input, position, queue->window, size, size, &reader->failure);
    if (got >= 0 && (size_t)got < size)
        kp_perfdata_fail(extent->input, position, &reader->failure, "it has shrunk");
    reader->has_failed = got != (ssize_t)size;
    *piece = (struct kp_spe_piece){
        .bytes = queue->window,
        .size = size,
        .offset = extent->offset + queue->done,
        .starts_snapshot = index->overwrites && queue->done == 0,
        .clock = index->has_clock ? &index->clock : NULL,
        .owner = buffer->owner,
    };
    if (buffer->notes)
        add_notes(piece, queue, buffer->notes);

    reader->read_bytes += size;
    queue->done += size;
    if (queue->done == extent->size) {
        queue->extent++;
        queue->done = 0;
    }
    return !reader->has_failed;
}

struct kp_spe_reader *kp_spe_reader_new(struct kp_spe_index *index, uint32_t left_out)
{
    struct kp_spe_reader *reader = KP_NEW(struct kp_spe_reader);
    size_t count = index->buffers.count;
    KP_AUTO_FREE struct kp_spe_origin *origins = kp_alloc(count, sizeof(*origins));
    for (size_t i = 0; i < count; i++) {
        const struct kp_spe_stored_buffer *buffer = &index->buffers.items[i];
        origins[i] =
            (struct kp_spe_origin){buffer->cpu, kp_spe_machine_midr(&index->machine, buffer->cpu)};
        KP_VEC_EACH (extent, &buffer->extents)
            reader->total_bytes += extent->size;
    }
    reader->queues = kp_alloc(count, sizeof(*reader->queues));
    reader->window_bytes =
        KP_MAX(ALL_WINDOWS_BYTES / KP_MAX(count, 1) / 4096 * 4096, LEAST_WINDOW_BYTES);
    reader->trace = kp_spe_trace_new((uint32_t)count, fetch, reader);
    reader->rows = kp_spe_rows_new(origins, count, index->has_clock, left_out);
    reader->index = *index;
    *index = (struct kp_spe_index){0};
    if (reader->total_bytes >= READ_AHEAD_BYTES)
        kp_spe_trace_read_ahead(reader->trace);
    return reader;
}

void kp_spe_reader_free(struct kp_spe_reader *reader)
{
    kp_spe_trace_free(reader->trace);
    for (size_t i = 0; i < reader->index.buffers.count; i++)
        free(reader->queues[i].window);
    free(reader->queues);
    kp_spe_rows_free(reader->rows);
    kp_spe_index_free(&reader->index);
    free(reader);
}

bool kp_spe_reader_load(struct kp_spe_reader *reader, size_t count)
{
    struct kp_resolver *resolver = reader->index.walk ? kp_walk_resolver(reader->index.walk) : NULL;
    kp_spe_rows_expect(reader->rows, KP_MIN(count, reader->total_bytes / LEAST_USUAL_RECORD_BYTES));
    if (kp_spe_rows_add(reader->rows, reader->trace, resolver, UINT64_MAX, count) == count)
        return true;
    kp_spe_trace_finish(reader->trace);
    return false;
}

struct kp_table *kp_spe_reader_read(struct kp_spe_reader *reader, bool take, struct kp_error *err)
{
    if (!reader->has_failed)
        return kp_spe_rows_read(reader->rows, take);
    *err = reader->failure;
    return NULL;
}

void kp_spe_reader_stats(const struct kp_spe_reader *reader, kp_stat_visitor *visit, void *context)
{
    kp_spe_rows_report(reader->rows, reader->trace, reader->index.troubles, visit, context);
}

double kp_spe_reader_progress(const struct kp_spe_reader *reader)
{
    return reader->total_bytes ? (double)reader->read_bytes / (double)reader->total_bytes : 1;
}
