#include "formats/perfdata/spe_index.h"

#include "formats/perfdata/events.h"
#include "formats/perfdata/features.h"

enum {
    MOST_BUFFERS = 16384,
    // The header of an AUXTRACE_INFO, with its kind.
    INFO_HEADER_BYTES = 16,
    // perf pads each stretch of data to a multiple of this.
    PADDED_TO = 8,
};

struct time_conv {
    struct perf_event_header header;
    uint64_t shift;
    uint64_t multiplier;
    uint64_t zero_ns;
    // An older one ends here.
    uint64_t epoch;
    uint64_t mask;
    uint8_t has_zero;
    uint8_t is_short;
};

static uint64_t notes_key(int cpu, pid_t tid)
{
    return cpu >= 0 ? (uint64_t)cpu : UINT64_C(1) << 32 | (uint32_t)tid;
}

static void note(struct kp_spe_index *index, uint64_t key, const struct kp_walk_record *record,
                 struct kp_stamp stamp, struct kp_spe_troubles *troubles)
{
    struct kp_map_entry *entry = kp_map_put(&index->notes, key);
    if (!entry->pointer)
        entry->pointer = KP_NEW(struct kp_spe_notes);
    struct kp_spe_notes *notes = entry->pointer;
    kp_spe_notes_add(notes, record->header,
                     (struct kp_spe_switch){record->time_ns, stamp.pid, stamp.tid}, troubles);
    index->overwrites |= notes->overwrites;
}

static void take_note(struct kp_spe_index *index, const struct kp_walk_record *record)
{
    if (record->header->type == PERF_RECORD_SAMPLE)
        return;
    struct kp_stamp stamp = kp_perfdata_stamp(record->event, record->header);
    // The kernel's own would name a thread.
    if (record->header->type == PERF_RECORD_LOST && stamp.tid < 0 && stamp.cpu < 0) {
        index->troubles.noted += kp_parse_lost(record->header);
        return;
    }
    note(index, notes_key(stamp.cpu, stamp.tid), record, stamp, &index->troubles);
    // Its buffer may be a thread's, though the record names a CPU.
    const struct kp_aux_range *range = kp_aux_range_of(record->header);
    if (stamp.cpu >= 0 && range && range->flags & PERF_AUX_FLAG_PARTIAL)
        note(index, notes_key(-1, stamp.tid), record, stamp, &(struct kp_spe_troubles){0});
}

static void add_extent(struct kp_spe_stored_buffer *buffer, struct kp_spe_extent extent)
{
    size_t count = buffer->extents.count;
    struct kp_spe_extent *last = count ? &buffer->extents.items[count - 1] : NULL;
    uint64_t end = last ? last->offset + last->size : 0;
    // A stream never comes back to its start, so this writer keeps no offsets.
    if (extent.offset == 0)
        extent.offset = end;
    if (last && end - extent.offset < KP_MIN(PADDED_TO, last->size))
        last->size -= end - extent.offset;
    if (extent.size > 0)
        KP_VEC_PUSH(&buffer->extents, extent);
}

static bool add_data(struct kp_spe_index *index, struct kp_map *by_number,
                     const struct kp_walk_record *record, struct kp_error *err)
{
    const struct kp_auxtrace_record *data = (const void *)record->header;
    struct kp_map_entry *entry = kp_map_put(by_number, data->index);
    if (entry->number == 0) {
        if (index->buffers.count == MOST_BUFFERS)
            return kp_perfdata_fail(record->input, record->offset, err,
                                    "it has more than %d AUX buffers", MOST_BUFFERS);
        KP_VEC_PUSH(&index->buffers, (struct kp_spe_stored_buffer){.cpu = KP_MAX(data->cpu, -1),
                                                                   .owner = KP_MAX(data->tid, -1)});
        entry->number = index->buffers.count;
    }
    add_extent(&index->buffers.items[entry->number - 1],
               (struct kp_spe_extent){record->input, record->offset + data->header.size, data->size,
                                      data->offset});
    return true;
}

static void attach_notes(const struct kp_spe_index *index, struct kp_spe_stored_buffer *buffer)
{
    const struct kp_spe_notes *notes = buffer->notes =
        kp_map_get(&index->notes, notes_key(buffer->cpu, buffer->owner));
    // The owner of a CPU's buffer is merely the command that was recorded, and switches know
    // better.
    if (notes && notes->switches.count > 0 && buffer->cpu >= 0)
        buffer->owner = notes->switches.count == 1 ? notes->switches.items->tid : -1;
}

static void read_clock(struct kp_spe_index *index, const struct kp_buffer *record)
{
    struct time_conv conv = {0};
    if (record->size >= offsetof(struct time_conv, epoch))
        memcpy(&conv, record->bytes, KP_MIN(record->size, sizeof(conv)));
    index->has_clock = conv.multiplier != 0 && conv.shift < 64;
    index->clock = (struct kp_spe_clock){conv.shift, conv.multiplier, conv.zero_ns, conv.epoch,
                                         conv.is_short ? conv.mask : UINT64_MAX};
}

static bool read_machine(struct kp_spe_machine *machine, const struct kp_perfdata *file,
                         struct kp_error *err)
{
    const struct kp_buffer *info = &file->auxtrace_info;
    size_t header = KP_MIN(info->size, INFO_HEADER_BYTES);
    if (!kp_spe_machine_read_info(machine, (const uint64_t *)(info->bytes + header),
                                  (info->size - header) / sizeof(uint64_t)))
        return kp_perfdata_fail(file->parts.items->input, file->parts.items->start, err,
                                "its AUXTRACE_INFO is in none of SPE's forms");
    const char *cpuid = kp_perfdata_text(file, KP_FEATURE_CPUID);
    if (cpuid && strncmp(cpuid, "0x", 2) == 0)
        machine->midr = (uint32_t)strtoull(cpuid, NULL, 16);
    return true;
}

bool kp_spe_index_perfdata(struct kp_spe_index *index, struct kp_perfdata *file,
                           struct kp_error *err)
{
    // AUX data lies far from the other records of its moment, so those are all read first.
    KP_VEC_EACH (part, &file->parts)
        part->input->forgets = false;
    index->walk = kp_walk_new(file, 256 << 20);
    KP_CLEANUP(kp_map_free) struct kp_map by_number = {0};
    struct kp_walk_record record;
    for (enum kp_walk_step step; (step = kp_walk_next(index->walk, &record, err)) != KP_WALK_END;) {
        if (step == KP_WALK_FAILED)
            return false;
        if (step == KP_WALK_RECORD && record.event)
            take_note(index, &record);
        else if (step == KP_WALK_RECORD && !add_data(index, &by_number, &record, err))
            return false;
    }
    KP_VEC_EACH (buffer, &index->buffers)
        attach_notes(index, buffer);
    read_clock(index, &file->time_conv);
    return read_machine(&index->machine, file, err);
}

bool kp_spe_index_raw(struct kp_spe_index *index, const char *path, struct kp_error *err)
{
    index->raw = kp_input_open(path, err);
    if (!index->raw || !kp_input_reach(index->raw, UINT64_MAX, err))
        return false;
    KP_VEC_PUSH(&index->buffers, (struct kp_spe_stored_buffer){.cpu = -1, .owner = -1});
    add_extent(index->buffers.items, (struct kp_spe_extent){index->raw, .size = index->raw->size});
    return true;
}

void kp_spe_index_free(struct kp_spe_index *index)
{
    KP_VEC_EACH (buffer, &index->buffers)
        KP_VEC_FREE(&buffer->extents);
    KP_VEC_FREE(&index->buffers);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&index->notes, entry));) {
        kp_spe_notes_free(entry->pointer);
        free(entry->pointer);
    }
    kp_map_free(&index->notes);
    kp_spe_machine_free(&index->machine);
    if (index->walk)
        kp_walk_free(index->walk);
    if (index->raw)
        kp_input_free(index->raw);
}
