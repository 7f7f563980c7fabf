#include "record/parse.h"

#include <sys/sysmacros.h>

// Reading past the end gives zeros and sets `overrun`, so one check at the end is enough.
struct cursor {
    const char *at;
    const char *end;
    bool overrun;
};

static struct cursor body_of(const struct perf_event_header *record)
{
    const char *start = (const char *)record;
    return (struct cursor){start + sizeof(*record), start + KP_MAX(record->size, sizeof(*record)),
                           false};
}

static inline const void *take_items(struct cursor *cursor, uint64_t count, size_t size)
{
    const char *items = cursor->at;
    if (count > (size_t)(cursor->end - items) / size) {
        cursor->overrun = true;
        cursor->at = cursor->end;
        return NULL;
    }
    cursor->at += count * size;
    return items;
}

static inline uint64_t take_u64(struct cursor *cursor)
{
    uint64_t value = 0;
    const void *bytes = take_items(cursor, 1, sizeof(value));
    if (bytes)
        memcpy(&value, bytes, sizeof(value));
    return value;
}

static inline uint32_t take_u32(struct cursor *cursor)
{
    uint32_t value = 0;
    const void *bytes = take_items(cursor, 1, sizeof(value));
    if (bytes)
        memcpy(&value, bytes, sizeof(value));
    return value;
}

static inline uint64_t take_u64_if(struct cursor *cursor, uint64_t present)
{
    return present ? take_u64(cursor) : 0;
}

static const char *take_text(struct cursor *cursor)
{
    cursor->overrun |= !memchr(cursor->at, '\0', (size_t)(cursor->end - cursor->at));
    return cursor->at;
}

static void take_values(struct cursor *cursor, uint64_t format, struct kp_values *values)
{
    bool group = format & PERF_FORMAT_GROUP;
    size_t extras = !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);
    values->count = group ? take_u64(cursor) : 1;
    values->stride = 1 + extras;
    if (!group)
        values->first = take_items(cursor, 1, sizeof(uint64_t));
    values->enabled_ns = take_u64_if(cursor, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    values->running_ns = take_u64_if(cursor, format & PERF_FORMAT_TOTAL_TIME_RUNNING);

    size_t words = group ? values->stride : extras;
    const uint64_t *rest = words ? take_items(cursor, values->count, words * sizeof(*rest)) : NULL;
    if (group)
        values->first = rest;
    if (rest && values->count > 0 && (format & PERF_FORMAT_LOST))
        values->lost = rest[words - 1];
}

bool kp_parse_values(uint64_t read_format, struct kp_bytes bytes, struct kp_values *values)
{
    struct cursor cursor = {bytes.data, (const char *)bytes.data + bytes.size, false};
    *values = (struct kp_values){0};
    take_values(&cursor, read_format, values);
    return !cursor.overrun;
}

static void take_fixed_part(struct cursor *cursor, uint64_t type, struct kp_sample *sample)
{
    sample->id = take_u64_if(cursor, type & PERF_SAMPLE_IDENTIFIER);
    sample->ip = take_u64_if(cursor, type & PERF_SAMPLE_IP);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = (pid_t)take_u32(cursor);
        sample->tid = (pid_t)take_u32(cursor);
    }
    sample->time_ns = take_u64_if(cursor, type & PERF_SAMPLE_TIME);
    sample->addr = take_u64_if(cursor, type & PERF_SAMPLE_ADDR);
    if (type & PERF_SAMPLE_ID)
        sample->id = take_u64(cursor);
    sample->stream_id = take_u64_if(cursor, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU) {
        sample->cpu = take_u32(cursor);
        take_u32(cursor);
    }
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = take_u64(cursor);
}

static const uint64_t *take_registers(struct cursor *cursor, uint64_t mask, uint64_t *abi)
{
    *abi = take_u64(cursor);
    return *abi ? take_items(cursor, (uint64_t)__builtin_popcountll(mask), sizeof(uint64_t)) : NULL;
}

static void take_dump(struct cursor *cursor, struct kp_sample *sample)
{
    sample->dump_capacity = take_u64(cursor);
    if (sample->dump_capacity == 0)
        return;
    sample->dump.data = take_items(cursor, sample->dump_capacity, 1);
    sample->dump.size = take_u64(cursor);
    cursor->overrun |= sample->dump.size > sample->dump_capacity || sample->dump_capacity % 8;
}

bool kp_parse_sample(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_sample *sample)
{
    uint64_t type = attr->sample_type;
    struct cursor cursor = body_of(record);
    *sample = (struct kp_sample){
        .cpu_mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK,
        .period = attr->freq ? 0 : attr->sample_period,
    };
    take_fixed_part(&cursor, type, sample);
    if (type & PERF_SAMPLE_READ)
        take_values(&cursor, attr->read_format, &sample->values);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        sample->chain_length = take_u64(&cursor);
        sample->chain = take_items(&cursor, sample->chain_length, sizeof(*sample->chain));
    }
    if (type & PERF_SAMPLE_RAW) {
        sample->raw.size = take_u32(&cursor);
        sample->raw.data = take_items(&cursor, sample->raw.size, 1);
        // With its length it fills whole words, or what follows would be out of line.
        cursor.overrun |= sample->raw.size % 8 != 4;
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        sample->branch_count = take_u64(&cursor);
        take_u64_if(&cursor, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
        sample->branches = take_items(&cursor, sample->branch_count, sizeof(*sample->branches));
    }
    if (type & PERF_SAMPLE_REGS_USER)
        sample->regs = take_registers(&cursor, attr->sample_regs_user, &sample->regs_abi);
    if (type & PERF_SAMPLE_STACK_USER)
        take_dump(&cursor, sample);
    sample->weight = take_u64_if(&cursor, type & PERF_SAMPLE_WEIGHT_TYPE);
    if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        sample->weight = (uint32_t)sample->weight;
    sample->data_source = take_u64_if(&cursor, type & PERF_SAMPLE_DATA_SRC);
    take_u64_if(&cursor, type & PERF_SAMPLE_TRANSACTION);
    if (type & PERF_SAMPLE_REGS_INTR)
        take_registers(&cursor, attr->sample_regs_intr, &(uint64_t){0});
    sample->phys_addr = take_u64_if(&cursor, type & PERF_SAMPLE_PHYS_ADDR);
    return !cursor.overrun;
}

static void take_file_identity(struct cursor *cursor, bool by_build_id, struct kp_mapped *mapped)
{
    if (by_build_id) {
        uint32_t size = take_u32(cursor) & 0xff;
        mapped->build_id = take_items(cursor, 20, 1);
        mapped->build_id_size = KP_MIN(size, 20);
    } else {
        uint32_t major_number = take_u32(cursor);
        mapped->device = makedev(major_number, take_u32(cursor));
        mapped->inode = take_u64(cursor);
        mapped->inode_generation = take_u64(cursor);
    }
}

static void take_mapping(struct cursor *cursor, const struct perf_event_attr *attr,
                         const struct perf_event_header *record, struct kp_change *change)
{
    struct kp_mapped *mapped = &change->mapped;
    mapped->pid = change->pid;
    mapped->time_ns = change->time_ns;
    mapped->start = take_u64(cursor);
    mapped->end = mapped->start + take_u64(cursor);
    mapped->file_offset = take_u64(cursor);
    mapped->executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (record->type == PERF_RECORD_MMAP2) {
        // The kernel leaves this flag set for every event after one that asked for build ids.
        bool flagged = record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
        take_file_identity(cursor, flagged && attr->build_id, mapped);
        take_items(cursor, 2, sizeof(uint32_t));
    }
    mapped->path = take_text(cursor);
}

bool kp_parse_change(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_change *change)
{
    struct cursor cursor = body_of(record);
    *change = (struct kp_change){.time_ns = kp_parse_time(record, attr)};
    change->pid = (pid_t)take_u32(&cursor);
    switch (record->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change->kind = record->type == PERF_RECORD_FORK ? KP_CHANGE_FORK : KP_CHANGE_EXIT;
        change->parent_pid = (pid_t)take_u32(&cursor);
        change->tid = (pid_t)take_u32(&cursor);
        change->parent_tid = (pid_t)take_u32(&cursor);
        break;
    case PERF_RECORD_COMM:
        change->kind =
            record->misc & PERF_RECORD_MISC_COMM_EXEC ? KP_CHANGE_EXEC : KP_CHANGE_RENAME;
        change->tid = (pid_t)take_u32(&cursor);
        change->comm = take_text(&cursor);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        change->kind = KP_CHANGE_MAP;
        change->tid = (pid_t)take_u32(&cursor);
        take_mapping(&cursor, attr, record, change);
        break;
    default:
        return false;
    }
    return !cursor.overrun;
}

uint64_t kp_parse_lost(const struct perf_event_header *record)
{
    struct cursor cursor = body_of(record);
    take_u64_if(&cursor, record->type == PERF_RECORD_LOST);
    return take_u64_if(&cursor, record->type == PERF_RECORD_LOST ||
                                    record->type == PERF_RECORD_LOST_SAMPLES);
}

uint64_t kp_parse_time(const struct perf_event_header *record, const void *attr)
{
    const struct perf_event_attr *event = attr;
    uint64_t type = event->sample_type;
    struct cursor cursor = body_of(record);
    uint64_t skipped;
    if (record->type == PERF_RECORD_SAMPLE) {
        uint64_t before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
        skipped = (uint64_t)__builtin_popcountll(type & before);
    } else if (event->sample_id_all) {
        uint64_t from_time_on = PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
        uint64_t words = (size_t)(cursor.end - cursor.at) / sizeof(uint64_t);
        skipped = words - (uint64_t)__builtin_popcountll(type & from_time_on);
    } else {
        return 0;
    }
    take_items(&cursor, skipped, sizeof(uint64_t));
    return take_u64_if(&cursor, type & PERF_SAMPLE_TIME);
}
