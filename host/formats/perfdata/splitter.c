#include "formats/perfdata/splitter.h"

#include "base/scan.h"

#include <zstd.h>

#define HEADER_BYTES sizeof(struct perf_event_header)
// After a payload, which is not read here, another is likely. So reads start small again, and grow.
#define LEAST_READ_BYTES 4096
#define FIRST_ALLOWANCE (64 << 20)

void kp_blocks_free(kp_blocks *blocks)
{
    KP_VEC_EACH (block, blocks)
        free(*block);
    KP_VEC_FREE(blocks);
}

void kp_splitter_free(struct kp_splitter *splitter)
{
    free(splitter->stored.block);
    free(splitter->unpacked.block);
    kp_blocks_free(&splitter->fresh);
    kp_blocks_free(&splitter->spent);
    ZSTD_freeDCtx(splitter->zstd);
}

static size_t left_in(const struct kp_window *window)
{
    return window->size - window->at;
}

// Leaves room for the longest record from the window's start on.
static struct kp_block *make_room(struct kp_splitter *splitter, struct kp_window *window)
{
    if (window->block && window->at + UINT16_MAX < KP_BLOCK_BYTES)
        return window->block;
    struct kp_block *block = splitter->fresh.count
                                 ? splitter->fresh.items[--splitter->fresh.count]
                                 : kp_realloc(NULL, 1, sizeof(*block) + KP_BLOCK_BYTES);
    *block = (struct kp_block){.references = 1, .spares = splitter->spares};
    if (window->block) {
        memcpy(block->bytes, window->block->bytes + window->at, left_in(window));
        KP_VEC_PUSH(&splitter->spent, window->block);
    }
    *window = (struct kp_window){block, 0, left_in(window)};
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

static enum kp_read fail(const struct kp_splitter *splitter, uint64_t offset, const char *cause,
                         struct kp_error *err)
{
    kp_perfdata_fail(splitter->part->input, offset, err, "%s", cause);
    return KP_READ_FAILED;
}

static enum kp_read end(struct kp_splitter *splitter, uint64_t offset, struct kp_error *err)
{
    const struct kp_perfdata_part *part = splitter->part;
    bool has_rest = left_in(&splitter->stored) > 0;
    if (has_rest && part->input->size >= part->end)
        return fail(splitter, offset, "a record runs past the end of the data", err);
    if (has_rest || left_in(&splitter->unpacked) || part->is_unsized ||
        (part->end != UINT64_MAX && offset < part->end))
        splitter->is_cut = true;
    return KP_READ_END;
}

static enum kp_read next_stored(struct kp_splitter *splitter, struct kp_stored_record *record,
                                struct kp_error *err)
{
    const struct kp_perfdata_part *part = splitter->part;
    struct kp_window *window = &splitter->stored;
    record->offset = part->start + splitter->done;
    for (size_t wanted; left_in(window) < (wanted = peek(window, record));) {
        struct kp_block *block = make_room(splitter, window);
        uint64_t from = record->offset + left_in(window);
        size_t room = KP_MIN(KP_BLOCK_BYTES - window->size, part->end - KP_MIN(from, part->end));
        room = KP_MIN(room, wanted + LEAST_READ_BYTES + splitter->done - splitter->payload_end);
        ssize_t count = kp_input_read(part->input, from, block->bytes + window->size,
                                      KP_MIN(wanted - left_in(window), room), room, err);
        if (count <= 0)
            return count < 0 ? KP_READ_FAILED : end(splitter, record->offset, err);
        window->size += (size_t)count;
    }
    if (record->header.size < HEADER_BYTES) {
        // What follows the records may have been written, or be zeros after a crash.
        if (part->is_unsized && record->header.size == 0)
            return end(splitter, record->offset, err);
        return fail(splitter, record->offset, "a record is shorter than its header", err);
    }
    window->at += record->header.size;
    splitter->done += record->header.size;
    return KP_READ_RECORD;
}

static enum kp_read next_unpacked(struct kp_splitter *splitter, struct kp_stored_record *record,
                                  struct kp_error *err)
{
    struct kp_window *window = &splitter->unpacked;
    record->offset = splitter->packed_offset;
    while (left_in(window) < peek(window, record)) {
        struct kp_block *block = make_room(splitter, window);
        ZSTD_inBuffer in = {splitter->packed.data, splitter->packed.size, 0};
        ZSTD_outBuffer out = {block->bytes + window->size, KP_BLOCK_BYTES - window->size, 0};
        if (ZSTD_isError(ZSTD_decompressStream(splitter->zstd, &out, &in)))
            return fail(splitter, record->offset, "a compressed record cannot be unpacked", err);
        if (out.pos > splitter->allowance)
            return fail(splitter, record->offset, "compressed records grow beyond all measure",
                        err);
        splitter->allowance -= out.pos;
        splitter->packed = (struct kp_bytes){(const char *)in.src + in.pos, in.size - in.pos};
        window->size += out.pos;
        // A record may go on in the next compressed one.
        if (out.pos == 0 && splitter->packed.size == 0)
            return KP_READ_END;
    }
    if (record->header.size < HEADER_BYTES)
        return fail(splitter, record->offset, "a compressed record holds a damaged one", err);
    window->at += record->header.size;
    return KP_READ_RECORD;
}

static struct kp_scan body_of(const struct kp_stored_record *record)
{
    return kp_scan_of(
        (struct kp_bytes){record->bytes + HEADER_BYTES, record->header.size - HEADER_BYTES});
}

static enum kp_read begin_unpacking(struct kp_splitter *splitter,
                                    const struct kp_stored_record *record, struct kp_error *err)
{
    struct kp_scan body = body_of(record);
    bool is_padded = record->header.type == KP_RECORD_COMPRESSED2;
    splitter->packed = is_padded ? kp_scan_bytes(&body, kp_scan_u64(&body)) : kp_scan_rest(&body);
    if (body.overrun)
        return fail(splitter, record->offset, "a compressed record is shorter than it says", err);
    if (!splitter->zstd) {
        splitter->zstd = ZSTD_createDCtx();
        splitter->allowance = FIRST_ALLOWANCE;
    }
    if (!splitter->zstd)
        kp_out_of_memory();
    splitter->allowance += splitter->packed.size * KP_READER_MAX_EXPANSION;
    splitter->packed_offset = record->offset;
    splitter->is_unpacking = true;
    return KP_READ_RECORD;
}

// Two kinds of record are followed by more bytes. Its `payload_size` gets how many the file has.
static enum kp_read pass_payload(struct kp_splitter *splitter, struct kp_stored_record *record,
                                 struct kp_error *err)
{
    struct kp_scan body = body_of(record);
    const struct kp_perfdata_part *part = splitter->part;
    bool is_aux = record->header.type == KP_RECORD_AUXTRACE;
    uint64_t wanted = is_aux ? kp_scan_u64(&body) : kp_scan_u32(&body);
    uint64_t start = record->offset + record->header.size;
    if (is_aux && record->header.size < sizeof(struct kp_auxtrace_record))
        return fail(splitter, record->offset, "a record of AUX data is too short", err);
    if (wanted > KP_MIN(part->end, INT64_MAX) - start)
        return fail(splitter, record->offset, "a record runs past the end of the data", err);
    if (!kp_input_reach(part->input, start + wanted, err))
        return KP_READ_FAILED;
    uint64_t size = record->payload_size = KP_MIN(wanted, part->input->size - start);
    if (size < wanted)
        splitter->is_cut = true;
    if (is_aux)
        memcpy(record->bytes + HEADER_BYTES, &size, sizeof(size));
    splitter->stored.at += KP_MIN(size, left_in(&splitter->stored));
    splitter->payload_end = splitter->done += size;
    return KP_READ_RECORD;
}

static bool has_payload(const struct perf_event_header *header)
{
    // An early simpleperf has the tracing data inside its record.
    return header->type == KP_RECORD_AUXTRACE ||
           (header->type == KP_RECORD_TRACING_DATA && header->size <= 2 * HEADER_BYTES);
}

enum kp_read kp_splitter_next(struct kp_splitter *splitter, struct kp_stored_record *record,
                              struct kp_error *err)
{
    record->payload_size = 0;
    for (;;) {
        if (splitter->is_unpacking) {
            enum kp_read read = next_unpacked(splitter, record, err);
            // AUX data that was compressed has no place in the file to be read from.
            if (read == KP_READ_RECORD && has_payload(&record->header))
                return fail(splitter, record->offset, "a compressed record holds AUX data", err);
            if (read != KP_READ_END)
                return read;
            splitter->is_unpacking = false;
        }
        enum kp_read read = next_stored(splitter, record, err);
        if (read != KP_READ_RECORD)
            return read;
        uint32_t type = record->header.type;
        if (type != KP_RECORD_COMPRESSED && type != KP_RECORD_COMPRESSED2)
            return has_payload(&record->header) ? pass_payload(splitter, record, err) : read;
        if (begin_unpacking(splitter, record, err) == KP_READ_FAILED)
            return KP_READ_FAILED;
    }
}

bool kp_splitter_would_wait(const struct kp_splitter *splitter)
{
    return !splitter->is_unpacking && left_in(&splitter->stored) == 0 &&
           kp_input_would_wait(splitter->part->input, splitter->part->start + splitter->done);
}
