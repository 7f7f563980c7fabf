// Processes, threads, slices and counters.
#include "formats/perfetto.h"
#include "formats/protobuf.h"
#include "formats/stack_encoder.h"
#include "table/order.h"

#include <math.h>

// The fields of each message.
// clang-format off
enum {
    TRACK_ID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    OWNER_PID = 1, OWNER_TID = 2, OWNER_THREAD_NAME = 5, OWNER_PROCESS_NAME = 6,
    COUNTER_UNIT = 3, COUNTER_UNIT_NAME = 6,

    EVENT_ARGUMENT = 4, EVENT_TYPE = 9, EVENT_TRACK = 11, EVENT_CATEGORY = 22, EVENT_NAME = 23,
    EVENT_VALUE = 44,
    ARGUMENT_BOOL = 2, ARGUMENT_UNSIGNED = 3, ARGUMENT_SIGNED = 4, ARGUMENT_DOUBLE = 5,
    ARGUMENT_TEXT = 6, ARGUMENT_POINTER = 7, ARGUMENT_NAME = 10,
};

enum event_type { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3, COUNTER = 4 };
enum { UNIT_NS = 1, UNIT_BYTES = 3 };
// clang-format on

enum {
    FIELD_BYTES = 24, // roughly, for an argument or a packet without any
};

size_t kp_perfetto_begin_packet(struct kp_perfetto *trace, int64_t time_ns)
{
    kp_output_drain(trace->output);
    return kp_perfetto_begin_packet_in(&trace->output->pending, trace->sequence, time_ns);
}

// A packet with one message in it, which takes more fields until it is ended.
struct open_packet {
    size_t packet;
    size_t message;
};

static void end_packet(struct kp_buffer *out, struct open_packet open)
{
    kp_proto_end(out, open.message);
    kp_proto_end(out, open.packet);
}

// Its id is then `last_track`. `parent` may be 0, and `name` NULL.
static struct open_packet begin_track(struct kp_perfetto *trace, uint64_t parent, const char *name)
{
    struct kp_buffer *out = &trace->output->pending;
    struct open_packet open = {.packet = kp_perfetto_begin_packet(trace, -1)};
    open.message = kp_proto_begin(out, KP_PACKET_TRACK);
    kp_proto_integer(out, TRACK_ID, ++trace->last_track);
    if (parent)
        kp_proto_integer(out, TRACK_PARENT, parent);
    if (name)
        kp_proto_text(out, TRACK_NAME, name, strlen(name));
    return open;
}

static struct open_packet begin_event(struct kp_buffer *out, uint32_t sequence, int64_t time_ns,
                                      uint64_t track, enum event_type type)
{
    struct open_packet open = {.packet = kp_perfetto_begin_packet_in(out, sequence, time_ns)};
    open.message = kp_proto_begin(out, KP_PACKET_TRACK_EVENT);
    kp_proto_integer(out, EVENT_TYPE, type);
    kp_proto_integer(out, EVENT_TRACK, track);
    return open;
}

static void put_text(struct kp_buffer *out, unsigned field, const struct kp_column *column,
                     size_t row)
{
    struct kp_string text = kp_column_text(column, row);
    kp_proto_text(out, field, text.bytes, text.size);
}

// The track of the row's thread or process, which is described when first asked for; 0 for none.
static uint64_t owner_track(struct kp_perfetto *trace, const struct kp_perfetto_rows *rows,
                            size_t row, bool of_thread)
{
    int64_t tid = kp_perfetto_number(rows->tid, row), pid = kp_perfetto_number(rows->pid, row);
    pid = pid < 0 ? tid : pid;
    of_thread &= tid >= 0;
    if (pid < 0)
        return 0;
    struct kp_map_entry *known =
        kp_map_put(&trace->owners, (uint64_t)pid << 32 | (of_thread ? (uint32_t)tid : UINT32_MAX));
    if (known->number)
        return known->number;
    struct kp_buffer *out = &trace->output->pending;
    struct open_packet open = begin_track(trace, 0, NULL);
    size_t owner = kp_proto_begin(out, of_thread ? TRACK_THREAD : TRACK_PROCESS);
    kp_proto_integer(out, OWNER_PID, (uint64_t)pid);
    if (of_thread)
        kp_proto_integer(out, OWNER_TID, (uint64_t)tid);
    if (rows->comm && !kp_column_is_missing(rows->comm, row))
        put_text(out, of_thread ? OWNER_THREAD_NAME : OWNER_PROCESS_NAME, rows->comm, row);
    kp_proto_end(out, owner);
    end_packet(out, open);
    return known->number = trace->last_track;
}

static bool differs_from_next(const struct kp_column *column, size_t row)
{
    return column && kp_column_number(column, row) != kp_column_number(column, row + 1);
}

struct kp_perfetto_rows kp_perfetto_start(struct kp_perfetto *trace, const struct kp_table *table)
{
    const struct kp_column *comm = kp_table_column(table, "comm");
    struct kp_perfetto_rows rows = {
        kp_table_column(table, "time"), kp_table_column(table, "dur"),
        kp_table_column(table, "cpu"),  kp_table_column(table, "pid"),
        kp_table_column(table, "tid"),  comm && comm->type == KP_TYPE_TEXT ? comm : NULL,
    };
    trace->sequence++;
    // Each is called by its last name, which follows an exec; a process by its first thread's.
    KP_VEC(size_t) turns = {0}; // the last row of each run of one thread's, from the end
    for (size_t row = table->rows; row-- > 0;) {
        if (row + 1 == table->rows || differs_from_next(rows.pid, row) ||
            differs_from_next(rows.tid, row))
            KP_VEC_PUSH(&turns, row);
    }
    KP_VEC_EACH (row, &turns) {
        if (kp_perfetto_number(rows.tid, *row) == kp_perfetto_number(rows.pid, *row))
            owner_track(trace, &rows, *row, false);
    }
    KP_VEC_EACH (row, &turns) {
        owner_track(trace, &rows, *row, false);
        owner_track(trace, &rows, *row, true);
    }
    KP_VEC_FREE(&turns);
    return rows;
}

static void put_argument(struct kp_buffer *out, const struct kp_field *field, size_t row,
                         const struct kp_stack_encoder *frames, struct kp_stack_cursor *cursor)
{
    const struct kp_column *column = field->column;
    size_t argument = kp_proto_begin(out, EVENT_ARGUMENT);
    kp_proto_text(out, ARGUMENT_NAME, field->name, strlen(field->name));
    switch (column->type) {
    case KP_TYPE_BOOL:
        kp_proto_integer(out, ARGUMENT_BOOL, column->bools[row]);
        break;
    case KP_TYPE_INT32:
        kp_proto_integer(out, ARGUMENT_SIGNED, (uint64_t)(int64_t)column->int32s[row]);
        break;
    case KP_TYPE_INT64:
        kp_proto_integer(out, ARGUMENT_SIGNED, column->uint64s[row]);
        break;
    case KP_TYPE_UINT64:
        kp_proto_integer(out, ARGUMENT_UNSIGNED, column->uint64s[row]);
        break;
    case KP_TYPE_ADDRESS:
        kp_proto_integer(out, ARGUMENT_POINTER, column->uint64s[row]);
        break;
    case KP_TYPE_DOUBLE:
        kp_proto_double(out, ARGUMENT_DOUBLE, column->doubles[row]);
        break;
    case KP_TYPE_TEXT:
        put_text(out, ARGUMENT_TEXT, column, row);
        break;
    case KP_TYPE_STACK: {
        struct kp_string text = kp_stack_cursor_fold(cursor, frames, column->ids[row]);
        kp_proto_bytes(out, ARGUMENT_TEXT, text.bytes, text.size);
    }
    }
    kp_proto_end(out, argument);
}

// Slices on one track must nest, which a thread's block requests don't. So each goes on the first
// of its owner's tracks that is free, and Perfetto shows tracks of one name as one.
struct lane {
    uint64_t track;
    int64_t busy_until;
};

typedef KP_VEC(struct lane) lane_list;

static uint64_t take_lane(struct kp_perfetto *trace, struct kp_map *lanes_by_owner, uint64_t owner,
                          const char *name, int64_t start, int64_t end)
{
    struct kp_map_entry *entry = kp_map_put(lanes_by_owner, owner);
    lane_list *lanes = entry->pointer = entry->pointer ? entry->pointer : KP_NEW(lane_list);
    KP_VEC_EACH (lane, lanes) {
        if (lane->busy_until <= start) {
            lane->busy_until = end;
            return lane->track;
        }
    }
    end_packet(&trace->output->pending, begin_track(trace, owner, name));
    KP_VEC_PUSH(lanes, (struct lane){trace->last_track, end});
    return trace->last_track;
}

struct slices {
    uint32_t sequence;
    const char *name;
    struct kp_perfetto_rows rows;
    const struct kp_column *titles;
    const kp_fields *details;
    struct kp_stack_encoder *frames; // by detail
    uint64_t *tracks;                // by row
};

// Describes the tracks, and gives that of each row. The caller frees it.
static uint64_t *choose_tracks(struct kp_perfetto *trace, const struct slices *slices, size_t count)
{
    const struct kp_perfetto_rows *rows = &slices->rows;
    uint64_t *tracks = kp_alloc_dense(count + 1, sizeof(*tracks));
    KP_CLEANUP(kp_map_free) struct kp_map lanes = {0};
    for (size_t row = 0; row < count; row++) {
        int64_t start = kp_perfetto_number(rows->time, row),
                dur = kp_perfetto_number(rows->dur, row);
        if (start >= 0)
            tracks[row] = take_lane(trace, &lanes, owner_track(trace, rows, row, true),
                                    slices->name, start, start + KP_MAX(dur, 0));
    }
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&lanes, entry));) {
        KP_VEC_FREE((lane_list *)entry->pointer);
        free(entry->pointer);
    }
    return tracks;
}

static void format_slices(void *context, struct kp_piece piece)
{
    const struct slices *slices = context;
    const kp_fields *details = slices->details;
    struct kp_buffer *out = piece.out;
    KP_AUTO_FREE struct kp_stack_cursor *cursors = kp_alloc(details->count + 1, sizeof(*cursors));
    for (size_t row = piece.first; row < piece.end; row++) {
        int64_t start = kp_perfetto_number(slices->rows.time, row);
        int64_t dur = kp_perfetto_number(slices->rows.dur, row);
        if (start < 0)
            continue;
        uint64_t track = slices->tracks[row];
        struct open_packet open =
            begin_event(out, slices->sequence, start, track, dur < 0 ? INSTANT : SLICE_BEGIN);
        kp_proto_text(out, EVENT_CATEGORY, slices->name, strlen(slices->name));
        if (slices->titles && !kp_column_is_missing(slices->titles, row))
            put_text(out, EVENT_NAME, slices->titles, row);
        else
            kp_proto_text(out, EVENT_NAME, slices->name, strlen(slices->name));
        for (size_t i = 0; i < details->count; i++) {
            if (!kp_column_is_void(details->items[i].column, row))
                put_argument(out, &details->items[i], row, &slices->frames[i], &cursors[i]);
        }
        end_packet(out, open);
        if (dur >= 0)
            end_packet(out, begin_event(out, slices->sequence, start + dur, track, SLICE_END));
    }
    for (size_t i = 0; i < details->count; i++)
        kp_stack_cursor_free(&cursors[i]);
}

void kp_perfetto_slices(struct kp_perfetto *trace, const char *name, const struct kp_table *table,
                        const struct kp_column *titles, const struct kp_table *details)
{
    struct kp_perfetto_rows rows = kp_perfetto_start(trace, table);
    size_t width = details->fields.count, row_bytes = (width + 2) * FIELD_BYTES;
    KP_AUTO_FREE struct kp_stack_encoder *frames = kp_alloc(width + 1, sizeof(*frames));
    for (size_t i = 0; i < width; i++) {
        if (details->fields.items[i].column->type == KP_TYPE_STACK)
            kp_stack_encoder_init_folded(&frames[i], details->fields.items[i].column, NULL);
        row_bytes += kp_stack_encoder_mean_size(&frames[i]);
    }
    struct slices slices = {trace->sequence, name, rows, titles, &details->fields, frames, NULL};
    slices.tracks = choose_tracks(trace, &slices, table->rows);
    kp_pieces_write(trace->output, table->rows, kp_piece_items(row_bytes), format_slices, &slices);
    free(slices.tracks);
    for (size_t i = 0; i < width; i++)
        kp_stack_encoder_free(&frames[i]);
}

static void put_counter_track(struct kp_perfetto *trace, uint64_t owner, const char *name,
                              const char *unit)
{
    struct kp_buffer *out = &trace->output->pending;
    struct open_packet open = begin_track(trace, owner, name);
    size_t counter = kp_proto_begin(out, TRACK_COUNTER);
    if (strcmp(unit, "ns") == 0 || strcmp(unit, "bytes") == 0)
        kp_proto_integer(out, COUNTER_UNIT, unit[0] == 'n' ? UNIT_NS : UNIT_BYTES);
    else if (unit[0])
        kp_proto_text(out, COUNTER_UNIT_NAME, unit, strlen(unit));
    kp_proto_end(out, counter);
    end_packet(out, open);
}

void kp_perfetto_counters(struct kp_perfetto *trace, const char *suffix,
                          const struct kp_table *table, const struct kp_table *values)
{
    struct kp_perfetto_rows rows = kp_perfetto_start(trace, table);
    uint64_t owner = table->rows ? owner_track(trace, &rows, table->rows - 1, true) : 0;
    KP_VEC_EACH (field, &values->fields) {
        KP_AUTO_FREE char *name = kp_format("%s%s", field->name, suffix);
        put_counter_track(trace, owner, name, field->column->unit);
        for (size_t row = 0; row < table->rows; row++) {
            int64_t time_ns = kp_perfetto_number(rows.time, row);
            if (time_ns < 0 || kp_column_is_void(field->column, row))
                continue;
            struct kp_buffer *out = &trace->output->pending;
            struct open_packet open =
                begin_event(out, trace->sequence, time_ns, trace->last_track, COUNTER);
            kp_proto_double(out, EVENT_VALUE, kp_column_number(field->column, row));
            end_packet(out, open);
            kp_output_drain(trace->output);
        }
    }
}

void kp_perfetto_free(struct kp_perfetto *trace)
{
    kp_map_free(&trace->owners);
}
