// Tables as the packets of a Perfetto trace. Each has `time`, in order; `pid`, `tid` and `comm`
// say whose a row is. A row without a time is left out.
#pragma once

#include "base/map.h"
#include "formats/protobuf.h"
#include "table/table.h"

// Zeroed but for `output`, it is an empty trace.
struct kp_perfetto {
    struct kp_output *output;
    uint32_t sequence; // of packets: one for each table
    uint64_t last_track;
    struct kp_map owners; // the tracks of processes and threads
};

void kp_perfetto_free(struct kp_perfetto *trace);

// Stack samples of one event. The table must have a kp_table_code_column.
void kp_perfetto_samples(struct kp_perfetto *trace, const char *event,
                         const struct kp_table *table);

// A slice for each row, or without `dur` an instant, on tracks called `name`. It is called by its
// text in `titles`, if that is not NULL, and has the row's values in `details` as its arguments.
void kp_perfetto_slices(struct kp_perfetto *trace, const char *name, const struct kp_table *table,
                        const struct kp_column *titles, const struct kp_table *details);

// A track for each column of `values`, called by that column's name and `suffix`.
// They belong to the thread or process of the last row.
void kp_perfetto_counters(struct kp_perfetto *trace, const char *suffix,
                          const struct kp_table *table, const struct kp_table *values);

// For this directory.

// The fields of Trace and TracePacket.
enum {
    KP_TRACE_PACKET = 1,
    KP_PACKET_TIME = 8,
    KP_PACKET_SEQUENCE = 10,
    KP_PACKET_TRACK_EVENT = 11,
    KP_PACKET_INTERNED = 12,
    KP_PACKET_FLAGS = 13,
    KP_PACKET_DEFAULTS = 59,
    KP_PACKET_TRACK = 60,
    KP_PACKET_SAMPLE = 66,
};

// A table's columns of when and whose; any may be NULL.
struct kp_perfetto_rows {
    const struct kp_column *time, *dur, *cpu, *pid, *tid, *comm;
};

// Starts a sequence of packets for the table, and names its processes and threads.
struct kp_perfetto_rows kp_perfetto_start(struct kp_perfetto *trace, const struct kp_table *table);

// A whole number; -1 if it is missing or negative, or `column` is NULL.
static inline int64_t kp_perfetto_number(const struct kp_column *column, size_t row)
{
    double value = column ? kp_column_number(column, row) : -1;
    if (!(value >= 0 && value < 0x1p62))
        return -1;
    return column->type == KP_TYPE_INT64 ? column->int64s[row] : (int64_t)value;
}

// End these with kp_proto_end. A negative time is none. The first appends to the file; the second
// is for any thread.
size_t kp_perfetto_begin_packet(struct kp_perfetto *trace, int64_t time_ns);

static inline size_t kp_perfetto_begin_packet_in(struct kp_buffer *out, uint32_t sequence,
                                                 int64_t time_ns)
{
    size_t packet = kp_proto_begin(out, KP_TRACE_PACKET);
    kp_proto_integer(out, KP_PACKET_SEQUENCE, sequence);
    if (time_ns >= 0)
        kp_proto_integer(out, KP_PACKET_TIME, (uint64_t)time_ns);
    return packet;
}
