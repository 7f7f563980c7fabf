#include "formats/page_data.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/workers.h"
#include "formats/deflate.h"
#include "formats/formats.h"
#include "formats/protobuf.h"

#include <math.h>

// Up to here a difference, doubled, is still exact in a double.
#define LARGEST_VARINT 0x1p51

enum {
    COMPRESSION_LEVEL = 1,
    LINE_BYTES = 512 << 10, // before compression
    LEAST_SHARED_ROWS = 1 << 14,
    MISSING = 0
};

static inline void append_present(struct kp_buffer *out, int64_t value)
{
    kp_proto_varint(out, 1 + (value < 0 ? 2 * (uint64_t)-value - 1 : 2 * (uint64_t)value));
}

static void append_line(struct kp_buffer *texts, const struct kp_column *column, size_t row)
{
    if (column->type == KP_TYPE_TEXT) {
        struct kp_string text = kp_column_text(column, row);
        kp_text_printable(texts, text.bytes, text.size);
    } else {
        KP_AUTO_BUFFER struct kp_buffer folded = {0};
        kp_fold_stack(&folded, column->dictionary, column->ids[row]);
        kp_text_printable(texts, folded.size ? folded.bytes : "", folded.size);
    }
    kp_buffer_append_text(texts, "\n");
}

static void pack_texts(const struct kp_column *column, struct kp_buffer *values,
                       struct kp_buffer *texts)
{
    // Numbers from 1. Strings are few, so they have an array.
    KP_CLEANUP(kp_map_free) struct kp_map by_stack = {0};
    KP_AUTO_FREE uint64_t *by_string =
        column->strings ? kp_alloc(kp_strings_count(column->strings), sizeof(*by_string)) : NULL;
    uint64_t lines = 0;
    for (size_t row = 0; row < column->count; row++) {
        if (kp_column_is_missing(column, row)) {
            kp_proto_varint(values, MISSING);
            continue;
        }
        uint32_t id = column->ids[row];
        uint64_t *line = by_string ? &by_string[id] : &kp_map_put(&by_stack, id)->number;
        if (!*line) {
            *line = ++lines;
            append_line(texts, column, row);
        }
        append_present(values, (int64_t)*line - 1);
    }
}

static void pack_whole_numbers(const struct kp_column *column, bool as_steps, struct kp_buffer *out)
{
    int64_t previous = 0;
    for (size_t row = 0; row < column->count; row++) {
        double value = kp_column_number(column, row);
        if (isnan(value)) {
            kp_proto_varint(out, MISSING);
            continue;
        }
        append_present(out, (int64_t)value - previous);
        previous = as_steps ? (int64_t)value : 0;
    }
}

static void pack_doubles(const struct kp_column *column, struct kp_buffer *out)
{
    for (size_t row = 0; row < column->count; row++) {
        double value = kp_column_number(column, row);
        kp_buffer_append(out, &value, sizeof(value));
    }
}

static void pack_words(const struct kp_column *column, struct kp_buffer *out)
{
    kp_buffer_append(out, column->values, column->count * sizeof(uint64_t));
    for (size_t row = 0; row < column->count; row++) {
        bool is_missing = kp_column_is_missing(column, row);
        kp_buffer_append(out, &is_missing, 1);
    }
}

static const char *pack_column(const struct kp_column *column, struct kp_buffer *values,
                               struct kp_buffer *texts)
{
    if (column->type == KP_TYPE_TEXT || column->type == KP_TYPE_STACK) {
        pack_texts(column, values, texts);
        return "varints";
    }
    bool fits = true;
    double previous = 0, sum_of_values = 0, sum_of_steps = 0;
    for (size_t row = 0; row < column->count && fits; row++) {
        double value = kp_column_number(column, row);
        if (isnan(value))
            continue;
        fits = fabs(value) < LARGEST_VARINT && value == (double)(int64_t)value;
        sum_of_values += fabs(value);
        sum_of_steps += fabs(value - previous);
        previous = value;
    }
    if (fits) {
        // Steps hide repeats from the compressor, so they must be much the shorter.
        bool as_steps = 128 * sum_of_steps < sum_of_values;
        pack_whole_numbers(column, as_steps, values);
        return as_steps ? "steps" : "varints";
    }
    if (column->type == KP_TYPE_DOUBLE) {
        pack_doubles(column, values);
        return "doubles";
    }
    pack_words(column, values);
    return "words";
}

static void pack(struct kp_page_column *packed)
{
    // Buffers of its own, since the columns share cache lines.
    struct kp_buffer values = {0}, texts = {0};
    packed->encoding = pack_column(packed->column, &values, &texts);
    packed->values = values;
    packed->texts = texts;
}

// Stacks are symbolized, which only the loop thread may do.
static bool is_shared(const struct kp_column *column)
{
    return column->type != KP_TYPE_STACK && column->count >= LEAST_SHARED_ROWS;
}

static void pack_if_shared(void *context, size_t index, size_t slot)
{
    (void)slot;
    struct kp_page_column *packed = (struct kp_page_column *)context + index;
    if (is_shared(packed->column))
        pack(packed);
}

void kp_page_pack(struct kp_page_column *columns, size_t count)
{
    bool shares_any = false;
    for (size_t i = 0; i < count; i++) {
        if (is_shared(columns[i].column))
            shares_any = true;
        else
            pack(&columns[i]);
    }
    kp_parallel(shares_any ? count : 0, pack_if_shared, columns);
}

static void append_base64(struct kp_buffer *out, const uint8_t *bytes, size_t size)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *to = kp_buffer_room(out, (size + 2) / 3 * 4);
    for (size_t at = 0; at < size; at += 3) {
        size_t left = size - at;
        uint32_t group = (uint32_t)bytes[at] << 16 | (left > 1 ? (uint32_t)bytes[at + 1] << 8 : 0) |
                         (left > 2 ? bytes[at + 2] : 0);
        for (size_t i = 0; i < 4; i++)
            *to++ = i <= left ? DIGITS[group >> (18 - 6 * i) & 63] : (char)'=';
    }
    kp_buffer_end_at(out, to);
}

static void append_embedded(struct kp_buffer *out, const char *bytes, size_t size)
{
    KP_AUTO_BUFFER struct kp_buffer compressed = {0};
    kp_append_deflated(&compressed, bytes, size, KP_ZLIB, COMPRESSION_LEVEL);
    append_base64(out, (const uint8_t *)compressed.bytes, compressed.size);
}

struct kp_page_line {
    struct kp_task task;
    struct kp_buffer plain;
    struct kp_buffer text;
};

static void embed_line(struct kp_task *task)
{
    struct kp_page_line *line = KP_CONTAINER(task, struct kp_page_line, task);
    append_embedded(&line->text, line->plain.bytes, line->plain.size);
    kp_buffer_free(&line->plain);
}

static void end_line(struct kp_page_blob *blob)
{
    struct kp_page_line *line = KP_NEW(struct kp_page_line);
    *line = (struct kp_page_line){.task.run = embed_line, .plain = blob->pending};
    blob->pending = (struct kp_buffer){0};
    KP_VEC_PUSH(&blob->lines, line);
    kp_task_start(&line->task);
}

void kp_page_blob_add(struct kp_page_blob *blob, const char *bytes, size_t size)
{
    blob->size += size;
    for (size_t done = 0, part; done < size; done += part) {
        part = KP_MIN(size - done, LINE_BYTES - blob->pending.size);
        kp_buffer_append(&blob->pending, bytes + done, part);
        if (blob->pending.size == LINE_BYTES)
            end_line(blob);
    }
}

// From the last, so that this thread takes those that no worker has come to.
static void wait_for_lines(const struct kp_page_blob *blob)
{
    for (size_t i = blob->lines.count; i-- > 0;)
        kp_task_wait(&blob->lines.items[i]->task);
}

void kp_page_blob_write(struct kp_page_blob *blob, struct kp_string head, struct kp_output *output)
{
    if (blob->pending.size > 0)
        end_line(blob);
    append_embedded(&output->pending, head.bytes, head.size);
    wait_for_lines(blob);
    KP_VEC_EACH (line, &blob->lines) {
        kp_output_write(output, "\n", 1);
        kp_output_write(output, (*line)->text.bytes, (*line)->text.size);
    }
}

void kp_page_blob_free(struct kp_page_blob *blob)
{
    wait_for_lines(blob);
    KP_VEC_EACH (line, &blob->lines) {
        kp_buffer_free(&(*line)->text);
        free(*line);
    }
    KP_VEC_FREE(&blob->lines);
    kp_buffer_free(&blob->pending);
}
