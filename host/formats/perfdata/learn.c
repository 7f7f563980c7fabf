#include "formats/perfdata/learn.h"

#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/features.h"
#include "symbol/kernel/kallsyms.h"
#include "symbol/kernel/recorded.h"
#include "symbol/kernel/region.h"
#include "symbol/notes.h"

#include <time.h>

#define EVENT_UPDATE_NAME 2
#define READ_STEP_BYTES 65536

bool kp_perfdata_read_section(struct kp_input *input, struct kp_perfdata_section section,
                              struct kp_buffer *bytes, struct kp_error *err)
{
    bytes->size = 0;
    if (section.size > KP_PERFDATA_MAX_SECTION_BYTES)
        return kp_perfdata_fail(input, section.offset, err, "a section is larger than 512 MiB");
    while (bytes->size < section.size && section.offset < INT64_MAX) {
        char step[READ_STEP_BYTES];
        size_t size = KP_MIN(sizeof(step), section.size - bytes->size);
        ssize_t count = kp_input_read(input, section.offset + bytes->size, step, size, size, err);
        if (count <= 0)
            return count == 0;
        kp_buffer_append(bytes, step, (size_t)count);
    }
    return true;
}

static void learn_kernel_mapping(struct kp_perfdata *file, const struct kp_mapped *mapped)
{
    struct kp_kernel_region region = {KP_REGION_MODULE, mapped->start, mapped->end, mapped->path,
                                      0};
    size_t length = strlen(KP_KERNEL_PATH);
    if (strncmp(mapped->path, KP_KERNEL_PATH, length) == 0) {
        region.kind = KP_REGION_CORE;
        region.name += length;
        region.reference = mapped->file_offset;
        if (mapped->build_id_size)
            kp_notes_add_build_id(kp_modules_notes(file->modules), KP_KERNEL_PATH, mapped->build_id,
                                  mapped->build_id_size);
    } else if (mapped->path[0] != '/' && mapped->path[0] != '[') {
        return;
    }
    kp_kernel_add_region(file->kernel, &region);
}

static bool is_monotonic(const struct kp_perfdata *file)
{
    const struct perf_event_attr *attr = file->events.count ? &file->events.items[0]->attr : NULL;
    return attr && attr->use_clockid && attr->clockid == CLOCK_MONOTONIC &&
           (attr->sample_type & PERF_SAMPLE_TIME);
}

// A jitdump is learnt of ahead of the walk, since code may be mapped before it.
static void learn_mapping(struct kp_perfdata *file, const struct kp_stored_record *stored,
                          struct kp_scan *body)
{
    bool in_kernel =
        (stored->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    KP_AUTO_FREE void *aligned = (uintptr_t)stored->bytes % sizeof(uint64_t)
                                     ? kp_memdup(stored->bytes, stored->header.size)
                                     : NULL;
    const struct perf_event_header *record = aligned ? aligned : stored->bytes;
    struct kp_change change;
    static const struct perf_event_attr NO_ATTR;
    if (!kp_parse_change(&NO_ATTR, record, &change))
        body->overrun = in_kernel;
    else if (in_kernel)
        learn_kernel_mapping(file, &change.mapped);
    else
        kp_notes_add_jitdump(
            kp_modules_notes(file->modules), change.pid, change.mapped.path, is_monotonic(file),
            is_monotonic(file) ? kp_parse_time(record, &file->events.items[0]->attr) : 0);
}

static void learn_kernel_symbol(struct kp_perfdata *file, struct kp_scan *body)
{
    struct kp_kernel_region region = {.kind = KP_REGION_PROGRAM, .start = kp_scan_u64(body)};
    region.end = region.start + kp_scan_u32(body);
    bool is_gone = kp_scan_u32(body) >> 16 & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    region.name = kp_scan_string(body);
    if (!is_gone && !body->overrun)
        kp_kernel_add_region(file->kernel, &region);
}

static void learn_cgroup(struct kp_perfdata *file, struct kp_scan *body)
{
    struct kp_map_entry *entry = kp_map_put(&file->cgroups, kp_scan_u64(body));
    free(entry->pointer);
    entry->pointer = kp_strdup(kp_scan_string(body));
}

static void learn_attr(struct kp_perfdata *file, struct kp_scan *body)
{
    struct kp_scan ahead = *body;
    uint32_t size = (uint32_t)(kp_scan_u64(&ahead) >> 32);
    struct kp_bytes attr = kp_scan_bytes(body, size ? size : PERF_ATTR_SIZE_VER0);
    if (attr.size < PERF_ATTR_SIZE_VER0 || !kp_perfdata_add_event(file, attr, kp_scan_rest(body)))
        body->overrun = true;
}

static void learn_event_update(struct kp_perfdata *file, struct kp_scan *body)
{
    uint64_t kind = kp_scan_u64(body);
    struct kp_perfdata_event *event = kp_map_get(&file->events_by_id, kp_scan_u64(body));
    if (event && kind == EVENT_UPDATE_NAME)
        kp_perfdata_name_event(event, body->at, kp_scan_left(body));
}

static void learn_simpleperf_ids(struct kp_perfdata *file, struct kp_scan *body)
{
    for (uint64_t count = kp_scan_u64(body); count > 0 && !body->overrun; count--) {
        uint64_t index = kp_scan_u64(body), id = kp_scan_u64(body);
        if (index >= file->events.count || !kp_perfdata_add_id(file, file->events.items[index], id))
            body->overrun = true;
    }
}

// These may be longer than a header can say, and then come in pieces.
static void learn_simpleperf(struct kp_perfdata *file, uint32_t type, struct kp_scan *body,
                             uint64_t offset)
{
    if (type == KP_RECORD_SIMPLEPERF_EVENT_ID) {
        learn_simpleperf_ids(file, body);
    } else if (type == KP_RECORD_SIMPLEPERF_KALLSYMS) {
        struct kp_bytes text = kp_scan_bytes(body, kp_scan_u32(body));
        kp_listing_add_kallsyms(
            kp_notes_add_listing(kp_modules_notes(file->modules), KP_KERNEL_PATH, 0), text.data,
            text.size);
    } else if (type == KP_RECORD_SIMPLEPERF_TRACING_DATA || type == KP_RECORD_TRACING_DATA) {
        kp_perfdata_add_feature(file, KP_FEATURE_TRACING_DATA,
                                kp_scan_bytes(body, kp_scan_u32(body)), offset);
    }
}

static void learn_split(struct kp_perfdata *file, uint64_t offset)
{
    struct kp_scan whole = kp_scan_of((struct kp_bytes){file->split.bytes, file->split.size});
    uint32_t type = (uint32_t)kp_scan_u64(&whole);
    learn_simpleperf(file, type, &whole, offset);
    kp_buffer_free(&file->split);
}

static void keep_record(struct kp_buffer *kept, const struct kp_stored_record *record)
{
    kept->size = 0;
    kp_buffer_append(kept, record->bytes, record->header.size);
}

static void learn_body(struct kp_perfdata *file, const struct kp_stored_record *record,
                       struct kp_scan *body)
{
    switch (record->header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        learn_mapping(file, record, body);
        break;
    case PERF_RECORD_KSYMBOL:
        learn_kernel_symbol(file, body);
        break;
    case PERF_RECORD_CGROUP:
        learn_cgroup(file, body);
        break;
    case KP_RECORD_ATTR:
        learn_attr(file, body);
        break;
    case KP_RECORD_EVENT_TYPE:
        kp_perfdata_name_config(file, kp_scan_rest(body));
        break;
    case KP_RECORD_EVENT_UPDATE:
        learn_event_update(file, body);
        break;
    case KP_RECORD_BUILD_ID:
        body->overrun =
            !kp_perfdata_add_build_ids(file, (struct kp_bytes){record->bytes, record->header.size});
        break;
    case KP_RECORD_FEATURE: {
        uint64_t feature = kp_scan_u64(body);
        kp_perfdata_add_feature(file, feature, kp_scan_rest(body), record->offset);
        break;
    }
    case KP_RECORD_AUXTRACE_INFO:
        keep_record(&file->auxtrace_info, record);
        break;
    case KP_RECORD_TIME_CONV:
        keep_record(&file->time_conv, record);
        break;
    case KP_RECORD_SIMPLEPERF_SPLIT:
        kp_buffer_append(&file->split, body->at, kp_scan_left(body));
        body->overrun = file->split.size > KP_PERFDATA_MAX_SECTION_BYTES;
        break;
    case KP_RECORD_SIMPLEPERF_SPLIT_END:
        learn_split(file, record->offset);
        break;
    default:
        learn_simpleperf(file, record->header.type, body, record->offset);
    }
}

bool kp_perfdata_learn(struct kp_perfdata *file, struct kp_input *input,
                       const struct kp_stored_record *record, struct kp_error *err)
{
    if (record->header.type == KP_RECORD_TRACING_DATA && record->header.size <= 16) {
        KP_AUTO_BUFFER struct kp_buffer data = {0};
        struct kp_perfdata_section payload = {record->offset + record->header.size,
                                              record->payload_size};
        if (!kp_perfdata_read_section(input, payload, &data, err))
            return false;
        if (!file->is_cut)
            kp_perfdata_add_feature(file, KP_FEATURE_TRACING_DATA,
                                    (struct kp_bytes){data.bytes, data.size}, payload.offset);
        return true;
    }
    struct kp_scan body = kp_scan_of((struct kp_bytes){record->bytes, record->header.size});
    kp_scan_u64(&body);
    learn_body(file, record, &body);
    return !body.overrun || kp_perfdata_fail(input, record->offset, err,
                                             "a record of type %u is damaged", record->header.type);
}
