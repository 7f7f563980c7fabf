#include "perf/parse.h"

#include <sys/sysmacros.h>

#define HAS_ARRAY_AFTER_RAW \
    (PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
// PERF_SAMPLE_BRANCH_COUNTERS, of Linux 6.8.
#define BRANCH_COUNTERS (1U << 19)

static void take_values(struct kp_scan *scan, uint64_t format, struct kp_values *values)
{
    bool group = format & PERF_FORMAT_GROUP;
    size_t extras = !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);
    values->count = group ? kp_scan_u64(scan) : 1;
    values->stride = 1 + extras;
    if (!group)
        values->first = kp_scan_items(scan, 1, sizeof(uint64_t));
    values->enabled_ns = kp_scan_u64_if(scan, format & PERF_FORMAT_TOTAL_TIME_ENABLED);
    values->running_ns = kp_scan_u64_if(scan, format & PERF_FORMAT_TOTAL_TIME_RUNNING);

    size_t words = group ? values->stride : extras;
    const uint64_t *rest = words ? kp_scan_items(scan, values->count, words * sizeof(*rest)) : NULL;
    if (group)
        values->first = rest;
    if (rest && (format & PERF_FORMAT_ID))
        values->first_id = rest + group;
    if (rest && values->count > 0 && (format & PERF_FORMAT_LOST))
        values->lost = rest[words - 1];
}

bool kp_parse_values(uint64_t read_format, struct kp_bytes bytes, struct kp_values *values)
{
    struct kp_scan scan = {bytes.data, (const char *)bytes.data + bytes.size, false};
    *values = (struct kp_values){0};
    take_values(&scan, read_format, values);
    return !scan.overrun;
}

static void take_fixed_part(struct kp_scan *scan, uint64_t type, struct kp_sample *sample)
{
    sample->id = kp_scan_u64_if(scan, type & PERF_SAMPLE_IDENTIFIER);
    sample->ip = kp_scan_u64_if(scan, type & PERF_SAMPLE_IP);
    uint64_t task = kp_scan_u64_if(scan, type & PERF_SAMPLE_TID);
    sample->pid = (pid_t)task;
    sample->tid = (pid_t)(task >> 32);
    sample->time_ns = kp_scan_u64_if(scan, type & PERF_SAMPLE_TIME);
    sample->addr = kp_scan_u64_if(scan, type & PERF_SAMPLE_ADDR);
    if (type & PERF_SAMPLE_ID)
        sample->id = kp_scan_u64(scan);
    sample->stream_id = kp_scan_u64_if(scan, type & PERF_SAMPLE_STREAM_ID);
    sample->cpu = (uint32_t)kp_scan_u64_if(scan, type & PERF_SAMPLE_CPU);
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = kp_scan_u64(scan);
}

static const uint64_t *take_registers(struct kp_scan *scan, uint64_t mask, uint64_t *abi)
{
    *abi = kp_scan_u64(scan);
    return *abi ? kp_scan_items(scan, (uint64_t)__builtin_popcountll(mask), sizeof(uint64_t))
                : NULL;
}

static void take_dump(struct kp_scan *scan, struct kp_sample *sample)
{
    sample->dump_capacity = kp_scan_u64(scan);
    if (sample->dump_capacity == 0)
        return;
    sample->dump.data = kp_scan_items(scan, sample->dump_capacity, 1);
    sample->dump.size = kp_scan_u64(scan);
    scan->overrun |= sample->dump.size > sample->dump_capacity || sample->dump_capacity % 8;
}

static void take_late_fields(struct kp_scan *scan, const struct perf_event_attr *attr,
                             struct kp_sample *sample)
{
    uint64_t type = attr->sample_type;
    union perf_sample_weight weight = {kp_scan_u64_if(scan, type & PERF_SAMPLE_WEIGHT_TYPE)};
    bool has_parts = type & PERF_SAMPLE_WEIGHT_STRUCT;
    sample->weight = has_parts ? weight.var1_dw : weight.full;
    sample->instruction_weight = has_parts ? weight.var2_w : 0;
    sample->retire_weight = has_parts ? weight.var3_w : 0;
    sample->data_source = kp_scan_u64_if(scan, type & PERF_SAMPLE_DATA_SRC);
    sample->transaction = kp_scan_u64_if(scan, type & PERF_SAMPLE_TRANSACTION);
    if (type & PERF_SAMPLE_REGS_INTR)
        take_registers(scan, attr->sample_regs_intr, &(uint64_t){0});
    sample->phys_addr = kp_scan_u64_if(scan, type & PERF_SAMPLE_PHYS_ADDR);
    sample->cgroup = kp_scan_u64_if(scan, type & PERF_SAMPLE_CGROUP);
    sample->data_page_size = kp_scan_u64_if(scan, type & PERF_SAMPLE_DATA_PAGE_SIZE);
    sample->code_page_size = kp_scan_u64_if(scan, type & PERF_SAMPLE_CODE_PAGE_SIZE);
}

// gcc zeroes a whole sample with `rep stos`, which costs more than parsing it.
static void clear_optional_parts(struct kp_sample *sample)
{
    sample->values = (struct kp_values){0};
    sample->raw = sample->dump = (struct kp_bytes){0};
    sample->chain = sample->regs = NULL;
    sample->branches = NULL;
    sample->cgroup_path = NULL;
    sample->chain_length = sample->branch_count = sample->regs_abi = sample->dump_capacity = 0;
    sample->weight = sample->data_source = sample->transaction = sample->phys_addr = 0;
    sample->cgroup = sample->data_page_size = sample->code_page_size = 0;
    sample->instruction_weight = sample->retire_weight = 0;
}

bool kp_parse_sample(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_sample *sample)
{
    uint64_t type = attr->sample_type;
    struct kp_scan scan = kp_scan_body(record);
    clear_optional_parts(sample);
    sample->stack = NULL;
    sample->cpu_mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    sample->period = attr->freq ? 0 : attr->sample_period;
    take_fixed_part(&scan, type, sample);
    if (type & PERF_SAMPLE_READ)
        take_values(&scan, attr->read_format, &sample->values);
    if (type & PERF_SAMPLE_CALLCHAIN) {
        sample->chain_length = kp_scan_u64(&scan);
        sample->chain = kp_scan_items(&scan, sample->chain_length, sizeof(*sample->chain));
    }
    if (type & PERF_SAMPLE_RAW) {
        sample->raw.size = kp_scan_u32(&scan);
        sample->raw.data = kp_scan_items(&scan, sample->raw.size, 1);
        // With its length it fills whole words, or what follows would be out of line.
        scan.overrun |= sample->raw.size % 8 != 4 && (type & HAS_ARRAY_AFTER_RAW);
    }
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        sample->branch_count = kp_scan_u64(&scan);
        kp_scan_u64_if(&scan, attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX);
        sample->branches = kp_scan_items(&scan, sample->branch_count, sizeof(*sample->branches));
        if (attr->branch_sample_type & BRANCH_COUNTERS)
            kp_scan_items(&scan, sample->branch_count, sizeof(uint64_t));
    }
    if (type & PERF_SAMPLE_REGS_USER)
        sample->regs = take_registers(&scan, attr->sample_regs_user, &sample->regs_abi);
    if (type & PERF_SAMPLE_STACK_USER)
        take_dump(&scan, sample);
    if (type & KP_SAMPLE_LATE_FIELDS)
        take_late_fields(&scan, attr, sample);
    return !scan.overrun;
}

static void take_file_identity(struct kp_scan *scan, bool by_build_id, struct kp_mapped *mapped)
{
    if (by_build_id) {
        uint32_t size = kp_scan_u32(scan) & 0xff;
        mapped->build_id = kp_scan_items(scan, 20, 1);
        mapped->build_id_size = KP_MIN(size, 20);
    } else {
        uint32_t major_number = kp_scan_u32(scan);
        mapped->device = makedev(major_number, kp_scan_u32(scan));
        mapped->inode = kp_scan_u64(scan);
        mapped->inode_generation = kp_scan_u64(scan);
    }
}

static void take_mapping(struct kp_scan *scan, const struct perf_event_attr *attr,
                         const struct perf_event_header *record, struct kp_change *change)
{
    struct kp_mapped *mapped = &change->mapped;
    mapped->pid = change->pid;
    mapped->time_ns = change->time_ns;
    mapped->start = kp_scan_u64(scan);
    mapped->end = mapped->start + kp_scan_u64(scan);
    mapped->file_offset = kp_scan_u64(scan);
    mapped->executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (record->type == PERF_RECORD_MMAP2) {
        // The kernel leaves this flag set for every event after one that asked for build ids.
        // `perf inject` sets it unasked, but then the size is no disk's major number.
        bool flagged = record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
        bool has_size = scan->at < scan->end && (*scan->at == 16 || *scan->at == 20);
        take_file_identity(scan, flagged && (attr->build_id || has_size), mapped);
        kp_scan_items(scan, 2, sizeof(uint32_t));
    }
    mapped->path = kp_scan_string(scan);
}

bool kp_parse_change(const struct perf_event_attr *attr, const struct perf_event_header *record,
                     struct kp_change *change)
{
    struct kp_scan scan = kp_scan_body(record);
    *change = (struct kp_change){.time_ns = kp_parse_time(record, attr)};
    change->pid = (pid_t)kp_scan_u32(&scan);
    switch (record->type) {
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        change->kind = record->type == PERF_RECORD_FORK ? KP_CHANGE_FORK : KP_CHANGE_EXIT;
        change->parent_pid = (pid_t)kp_scan_u32(&scan);
        change->tid = (pid_t)kp_scan_u32(&scan);
        change->parent_tid = (pid_t)kp_scan_u32(&scan);
        break;
    case PERF_RECORD_COMM:
        change->kind =
            record->misc & PERF_RECORD_MISC_COMM_EXEC ? KP_CHANGE_EXEC : KP_CHANGE_RENAME;
        change->tid = (pid_t)kp_scan_u32(&scan);
        change->comm = kp_scan_string(&scan);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        change->kind = KP_CHANGE_MAP;
        change->tid = (pid_t)kp_scan_u32(&scan);
        take_mapping(&scan, attr, record, change);
        break;
    default:
        return false;
    }
    return !scan.overrun;
}

uint64_t kp_parse_lost(const struct perf_event_header *record)
{
    struct kp_scan scan = kp_scan_body(record);
    kp_scan_u64_if(&scan, record->type == PERF_RECORD_LOST);
    return kp_scan_u64_if(&scan, record->type == PERF_RECORD_LOST ||
                                     record->type == PERF_RECORD_LOST_SAMPLES);
}

uint64_t kp_parse_time(const struct perf_event_header *record, const void *attr)
{
    const struct perf_event_attr *event = attr;
    uint64_t type = event->sample_type;
    struct kp_scan scan = kp_scan_body(record);
    uint64_t skipped;
    if (record->type == PERF_RECORD_SAMPLE) {
        skipped = !!(type & PERF_SAMPLE_IDENTIFIER) + !!(type & PERF_SAMPLE_IP) +
                  !!(type & PERF_SAMPLE_TID);
    } else if (event->sample_id_all) {
        uint64_t from_time_on = PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
        uint64_t words = (size_t)(scan.end - scan.at) / sizeof(uint64_t);
        skipped = words - (uint64_t)__builtin_popcountll(type & from_time_on);
    } else {
        return 0;
    }
    kp_scan_items(&scan, skipped, sizeof(uint64_t));
    return kp_scan_u64_if(&scan, type & PERF_SAMPLE_TIME);
}
