#include "formats/perfdata/reader.h"

#include "base/scan.h"
#include "formats/perfdata/learn.h"

#include <zstd.h>

#define HEADER_BYTES sizeof(struct perf_event_header)
// After a payload, which is not read here, another is likely. So reads start small again, and grow.
#define LEAST_READ_BYTES 4096
#define FIRST_ALLOWANCE (64 << 20)

void kp_block_release(struct kp_block *block)
{
    if (block && --block->references == 0)
        free(block);
}

void kp_record_reader_free(struct kp_record_reader *reader)
{
    kp_block_release(reader->stored.block);
    kp_block_release(reader->unpacked.block);
    ZSTD_freeDCtx(reader->zstd);
}

static size_t left_in(const struct kp_window *window)
{
    return window->block ? window->block->size - window->at : 0;
}

// Leaves room for the longest record from the window's start on.
static struct kp_block *make_room(struct kp_window *window)
{
    if (window->block && window->at + UINT16_MAX < KP_BLOCK_BYTES)
        return window->block;
    struct kp_block *block = kp_realloc(NULL, 1, sizeof(*block) + KP_BLOCK_BYTES);
    *block = (struct kp_block){.references = 1, .size = left_in(window)};
    if (block->size)
        memcpy(block->bytes, window->block->bytes + window->at, block->size);
    kp_block_release(window->block);
    *window = (struct kp_window){block, 0};
    return block;
}

// The bytes that the window must have for its next record to be known whole.
static inline size_t peek(const struct kp_window *window, struct kp_stored_record *record)
{
    if (left_in(window) < HEADER_BYTES)
        return HEADER_BYTES;
    record->block = window->block;
    record->bytes = window->block->bytes + window->at;
    memcpy(&record->header, record->bytes, HEADER_BYTES);
    return KP_MAX(record->header.size, HEADER_BYTES);
}

static enum kp_read fail(const struct kp_record_reader *reader, uint64_t offset, const char *cause,
                         struct kp_error *err)
{
    kp_perfdata_fail(reader->part->input, offset, err, "%s", cause);
    return KP_READ_FAILED;
}

static enum kp_read end(const struct kp_record_reader *reader, uint64_t offset,
                        struct kp_error *err)
{
    const struct kp_perfdata_part *part = reader->part;
    bool has_rest = left_in(&reader->stored) > 0;
    if (has_rest && part->input->size >= part->end)
        return fail(reader, offset, "a record runs past the end of the data", err);
    if (has_rest || left_in(&reader->unpacked) || part->is_unsized ||
        (part->end != UINT64_MAX && offset < part->end))
        kp_perfdata_note_cut(reader->file, part);
    return KP_READ_END;
}

static enum kp_read next_stored(struct kp_record_reader *reader, struct kp_stored_record *record,
                                struct kp_error *err)
{
    const struct kp_perfdata_part *part = reader->part;
    struct kp_window *window = &reader->stored;
    record->offset = part->start + reader->done;
    for (size_t wanted; left_in(window) < (wanted = peek(window, record));) {
        struct kp_block *block = make_room(window);
        uint64_t from = record->offset + left_in(window);
        size_t room = KP_MIN(KP_BLOCK_BYTES - block->size, part->end - KP_MIN(from, part->end));
        room = KP_MIN(room, wanted + LEAST_READ_BYTES + reader->done - reader->payload_end);
        ssize_t count = kp_input_read(part->input, from, block->bytes + block->size,
                                      KP_MIN(wanted - left_in(window), room), room, err);
        if (count <= 0)
            return count < 0 ? KP_READ_FAILED : end(reader, record->offset, err);
        block->size += (size_t)count;
    }
    if (record->header.size < HEADER_BYTES) {
        // What follows the records may have been written, or be zeros after a crash.
        if (part->is_unsized && record->header.size == 0)
            return end(reader, record->offset, err);
        return fail(reader, record->offset, "a record is shorter than its header", err);
    }
    window->at += record->header.size;
    reader->done += record->header.size;
    return KP_READ_RECORD;
}

static enum kp_read next_unpacked(struct kp_record_reader *reader, struct kp_stored_record *record,
                                  struct kp_error *err)
{
    struct kp_window *window = &reader->unpacked;
    record->offset = reader->packed_offset;
    while (left_in(window) < peek(window, record)) {
        struct kp_block *block = make_room(window);
        ZSTD_inBuffer in = {reader->packed.data, reader->packed.size, 0};
        ZSTD_outBuffer out = {block->bytes + block->size, KP_BLOCK_BYTES - block->size, 0};
        if (ZSTD_isError(ZSTD_decompressStream(reader->zstd, &out, &in)))
            return fail(reader, record->offset, "a compressed record cannot be unpacked", err);
        if (out.pos > reader->allowance)
            return fail(reader, record->offset, "compressed records grow beyond all measure", err);
        reader->allowance -= out.pos;
        reader->packed = (struct kp_bytes){(const char *)in.src + in.pos, in.size - in.pos};
        block->size += out.pos;
        // A record may go on in the next compressed one.
        if (out.pos == 0 && reader->packed.size == 0)
            return KP_READ_END;
    }
    if (record->header.size < HEADER_BYTES)
        return fail(reader, record->offset, "a compressed record holds a damaged one", err);
    window->at += record->header.size;
    return KP_READ_RECORD;
}

static struct kp_scan body_of(const struct kp_stored_record *record)
{
    return kp_scan_of(
        (struct kp_bytes){record->bytes + HEADER_BYTES, record->header.size - HEADER_BYTES});
}

static enum kp_read begin_unpacking(struct kp_record_reader *reader,
                                    const struct kp_stored_record *record, struct kp_error *err)
{
    struct kp_scan body = body_of(record);
    bool is_padded = record->header.type == KP_RECORD_COMPRESSED2;
    reader->packed = is_padded ? kp_scan_bytes(&body, kp_scan_u64(&body)) : kp_scan_rest(&body);
    if (body.overrun)
        return fail(reader, record->offset, "a compressed record is shorter than it says", err);
    if (!reader->zstd) {
        reader->zstd = ZSTD_createDCtx();
        reader->allowance = FIRST_ALLOWANCE;
    }
    if (!reader->zstd)
        kp_out_of_memory();
    reader->allowance += reader->packed.size * KP_READER_MAX_EXPANSION;
    reader->packed_offset = record->offset;
    reader->is_unpacking = true;
    return KP_READ_RECORD;
}

// Two kinds of record are followed by more bytes. `*size` gets how many of those the file has.
static enum kp_read pass_payload(struct kp_record_reader *reader,
                                 const struct kp_stored_record *record, uint64_t *size,
                                 struct kp_error *err)
{
    struct kp_scan body = body_of(record);
    const struct kp_perfdata_part *part = reader->part;
    bool is_aux = record->header.type == KP_RECORD_AUXTRACE;
    uint64_t wanted = is_aux ? kp_scan_u64(&body) : kp_scan_u32(&body);
    uint64_t start = record->offset + record->header.size;
    if (is_aux && record->header.size < sizeof(struct kp_auxtrace_record))
        return fail(reader, record->offset, "a record of AUX data is too short", err);
    if (wanted > KP_MIN(part->end, INT64_MAX) - start)
        return fail(reader, record->offset, "a record runs past the end of the data", err);
    if (!kp_input_reach(part->input, start + wanted, err))
        return KP_READ_FAILED;
    *size = KP_MIN(wanted, part->input->size - start);
    if (*size < wanted)
        kp_perfdata_note_cut(reader->file, part);
    if (is_aux)
        memcpy(record->bytes + HEADER_BYTES, size, sizeof(*size));
    reader->stored.at += KP_MIN(*size, left_in(&reader->stored));
    reader->payload_end = reader->done += *size;
    return KP_READ_RECORD;
}

static bool has_payload(const struct perf_event_header *header)
{
    // An early simpleperf has the tracing data inside its record.
    return header->type == KP_RECORD_AUXTRACE ||
           (header->type == KP_RECORD_TRACING_DATA && header->size <= 2 * HEADER_BYTES);
}

static enum kp_read next_record(struct kp_record_reader *reader, struct kp_stored_record *record,
                                uint64_t *payload_size, struct kp_error *err)
{
    for (;;) {
        if (reader->is_unpacking) {
            enum kp_read read = next_unpacked(reader, record, err);
            // AUX data that was compressed has no place in the file to be read from.
            if (read == KP_READ_RECORD && has_payload(&record->header))
                return fail(reader, record->offset, "a compressed record holds AUX data", err);
            if (read != KP_READ_END)
                return read;
            reader->is_unpacking = false;
        }
        enum kp_read read = next_stored(reader, record, err);
        if (read != KP_READ_RECORD)
            return read;
        uint32_t type = record->header.type;
        if (type != KP_RECORD_COMPRESSED && type != KP_RECORD_COMPRESSED2)
            return has_payload(&record->header) ? pass_payload(reader, record, payload_size, err)
                                                : read;
        if (begin_unpacking(reader, record, err) == KP_READ_FAILED)
            return KP_READ_FAILED;
    }
}

enum kp_read kp_record_reader_next(struct kp_record_reader *reader, struct kp_stored_record *record,
                                   struct kp_error *err)
{
    uint64_t payload_size = 0;
    enum kp_read read = next_record(reader, record, &payload_size, err);
    if (read != KP_READ_RECORD || record->header.type == PERF_RECORD_SAMPLE ||
        reader->count++ < reader->part->absorbed)
        return read;
    if (!kp_perfdata_learn(reader->file, reader->part->input, record, payload_size, err))
        return KP_READ_FAILED;
    reader->part->absorbed++;
    return read;
}

bool kp_record_reader_would_wait(const struct kp_record_reader *reader)
{
    return !reader->is_unpacking && left_in(&reader->stored) == 0 &&
           kp_input_would_wait(reader->part->input, reader->part->start + reader->done);
}
