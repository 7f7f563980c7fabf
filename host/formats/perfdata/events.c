#include "formats/perfdata/events.h"

#include "base/scan.h"
#include "formats/perfdata/tracing.h"
#include "perf/events/generic.h"

#include <inttypes.h>

#define CONFIG3_OFFSET 128
#define WORD sizeof(uint64_t)
// What simpleperf gives the members of a group that are only read.
#define ENDLESS_PERIOD (UINT64_C(1) << 62)

bool kp_perfdata_add_id(struct kp_perfdata *file, struct kp_perfdata_event *event, uint64_t id)
{
    if (file->events_by_id.count >= KP_PERFDATA_MAX_IDS)
        return false;
    kp_map_put(&file->events_by_id, id)->pointer = event;
    return true;
}

// A file that was cut does not name its architecture, but the registers that it dumps do.
static void guess_arch(struct kp_perfdata *file, uint64_t registers)
{
    const uint64_t arm64_pc = UINT64_C(1) << 32, x86_r15 = UINT64_C(1) << 23;
    if (file->features[KP_FEATURE_ARCH].size == 0 && (registers & (arm64_pc | x86_r15)))
        file->arch = registers & arm64_pc ? KP_ARCH_ARM64 : KP_ARCH_X86_64;
}

bool kp_perfdata_add_event(struct kp_perfdata *file, struct kp_bytes attr, struct kp_bytes ids)
{
    if (file->events.count == KP_PERFDATA_MAX_EVENTS)
        return false;
    struct kp_perfdata_event *event = KP_NEW(struct kp_perfdata_event);
    event->index = (uint32_t)file->events.count;
    KP_VEC_PUSH(&file->events, event);
    memcpy(&event->attr, attr.data, KP_MIN(attr.size, sizeof(event->attr)));
    guess_arch(file, event->attr.sample_regs_user);
    if (attr.size >= CONFIG3_OFFSET + WORD)
        memcpy(&event->config3, (const char *)attr.data + CONFIG3_OFFSET, WORD);
    for (struct kp_scan scan = kp_scan_of(ids); kp_scan_left(&scan) >= WORD;) {
        if (!kp_perfdata_add_id(file, event, kp_scan_u64(&scan)))
            return false;
    }
    return true;
}

void kp_perfdata_name_event(struct kp_perfdata_event *event, const char *name, size_t most)
{
    size_t length = strnlen(name, KP_MIN(most, UINT16_MAX));
    if (length == 0)
        return;
    free(event->name);
    event->name = kp_format("%.*s", (int)length, name);
}

void kp_perfdata_name_config(struct kp_perfdata *file, struct kp_bytes entry)
{
    struct kp_scan scan = kp_scan_of(entry);
    uint64_t config = kp_scan_u64(&scan);
    KP_VEC_EACH (event, &file->events) {
        if (!(*event)->name && (*event)->attr.config == config) {
            kp_perfdata_name_event(*event, scan.at, kp_scan_left(&scan));
            break;
        }
    }
}

char *kp_perfdata_event_name(const struct kp_perfdata *file, const struct kp_perfdata_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const struct kp_stored_tracepoint *tracepoint = kp_perfdata_tracepoint(file, attr);
    if (event->name || tracepoint)
        return kp_strdup(event->name ? event->name : tracepoint->name);
    // The upper half of a generic event's config picks one of a hybrid CPU's PMUs.
    char *name = kp_generic_name(attr->type, (uint32_t)attr->config);
    if (name)
        return name;
    if (attr->type == PERF_TYPE_RAW)
        return kp_format("r%" PRIx64, (uint64_t)attr->config);
    return kp_format("%u/config=0x%" PRIx64 "/", attr->type, (uint64_t)attr->config);
}

// All events of a file have their id in the same place. 0 if the record has none.
static uint64_t id_of(const struct perf_event_attr *attr, const char *record)
{
    struct perf_event_header header;
    memcpy(&header, record, sizeof(header));
    uint64_t type = attr->sample_type, id = 0;
    bool is_outermost = type & PERF_SAMPLE_IDENTIFIER;
    if (!is_outermost && !(type & PERF_SAMPLE_ID))
        return 0;
    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    size_t between =
        is_outermost ? 0 : (size_t)__builtin_popcountll(type & (is_sample ? before : after));
    size_t reach = (between + 1) * WORD;
    if (header.size >= sizeof(header) + reach && (is_sample || attr->sample_id_all))
        memcpy(&id, record + (is_sample ? reach : header.size - reach), WORD);
    return id;
}

const struct kp_perfdata_event *kp_perfdata_event_of(const struct kp_perfdata *file,
                                                     const void *record)
{
    if (file->events.count == 0)
        return NULL;
    const struct kp_perfdata_event *first = file->events.items[0];
    uint64_t id = file->events.count > 1 ? id_of(&first->attr, record) : 0;
    const struct kp_perfdata_event *event = id ? kp_map_get(&file->events_by_id, id) : first;
    uint32_t type;
    memcpy(&type, record, sizeof(type));
    return event || type == PERF_RECORD_SAMPLE ? event : first;
}

bool kp_perfdata_event_samples(const struct kp_perfdata *file,
                               const struct kp_perfdata_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    bool is_aux = file->auxtrace_info.size > 0 && attr->type >= PERF_TYPE_MAX && !file->has_samples;
    bool is_dummy = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
    bool is_only_read = (attr->sample_type & PERF_SAMPLE_READ) &&
                        (attr->sample_period == 0 || attr->sample_period >= ENDLESS_PERIOD);
    return !is_aux && !is_dummy && !is_only_read;
}

struct kp_stamp kp_perfdata_stamp(const struct kp_perfdata_event *event,
                                  const struct perf_event_header *record)
{
    uint64_t type = event->attr.sample_id_all ? event->attr.sample_type : 0;
    uint64_t all = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                   PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    struct kp_stamp stamp = {.pid = -1, .tid = -1, .cpu = -1};
    struct kp_scan scan = kp_scan_body(record);
    if (!kp_scan_items(&scan, kp_scan_left(&scan) - (size_t)__builtin_popcountll(type & all) * WORD,
                       1))
        return stamp;
    if (type & PERF_SAMPLE_TID) {
        stamp.pid = (int32_t)kp_scan_u32(&scan);
        stamp.tid = (int32_t)kp_scan_u32(&scan);
    }
    stamp.time_ns = kp_scan_u64_if(&scan, type & PERF_SAMPLE_TIME);
    kp_scan_u64_if(&scan, type & PERF_SAMPLE_ID);
    kp_scan_u64_if(&scan, type & PERF_SAMPLE_STREAM_ID);
    if (type & PERF_SAMPLE_CPU)
        stamp.cpu = (int32_t)kp_scan_u32(&scan);
    return stamp;
}
