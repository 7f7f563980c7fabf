#include "formats/perfdata/features.h"

#include "base/console.h"
#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/listings.h"
#include "formats/perfdata/tracing.h"
#include "symbol/notes.h"

#include <inttypes.h>

#define BUILD_ID_FIELD_BYTES 24

struct kp_bytes kp_perfdata_feature(const struct kp_perfdata *file, enum kp_feature feature)
{
    return (struct kp_bytes){file->features[feature].bytes, file->features[feature].size};
}

const char *kp_perfdata_text(const struct kp_perfdata *file, enum kp_feature feature)
{
    struct kp_scan scan = kp_scan_of(kp_perfdata_feature(file, feature));
    const char *text = kp_scan_sized_string(&scan);
    return text[0] ? text : NULL;
}

const char *kp_perfdata_pmu_name(const struct kp_perfdata *file, uint32_t type)
{
    struct kp_scan scan = kp_scan_of(kp_perfdata_feature(file, KP_FEATURE_PMU_MAPPINGS));
    for (uint32_t count = kp_scan_u32(&scan); count > 0 && !scan.overrun; count--) {
        uint32_t found = kp_scan_u32(&scan);
        const char *name = kp_scan_sized_string(&scan);
        if (found == type && name[0])
            return name;
    }
    return NULL;
}

const char *kp_perfdata_meta(const struct kp_perfdata *file, const char *key)
{
    struct kp_scan scan = kp_scan_of(kp_perfdata_feature(file, KP_FEATURE_SIMPLEPERF_META));
    while (kp_scan_left(&scan) > 0) {
        bool found = strcmp(kp_scan_string(&scan), key) == 0;
        const char *value = kp_scan_string(&scan);
        if (found)
            return value;
    }
    return NULL;
}

bool kp_perfdata_add_build_ids(struct kp_perfdata *file, struct kp_bytes records)
{
    for (struct kp_scan scan = kp_scan_of(records); kp_scan_left(&scan) > 0;) {
        kp_scan_u32(&scan);
        uint64_t misc = kp_scan_number(&scan, sizeof(uint16_t));
        uint64_t size = kp_scan_number(&scan, sizeof(uint16_t));
        struct kp_scan body =
            kp_scan_of(kp_scan_bytes(&scan, size - sizeof(struct perf_event_header)));
        kp_scan_u32(&body);
        const uint8_t *id = kp_scan_items(&body, BUILD_ID_FIELD_BYTES, 1);
        const char *path = kp_scan_string(&body);
        if (body.overrun)
            return false;
        size_t id_size = KP_PERFDATA_BUILD_ID_BYTES;
        if (misc & KP_MISC_BUILD_ID_SIZE)
            id_size = KP_MIN(id[KP_PERFDATA_BUILD_ID_BYTES], id_size);
        // Some tools write zeros for a file that has none.
        static const uint8_t NONE[KP_PERFDATA_BUILD_ID_BYTES];
        uint64_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
        if (memcmp(id, NONE, id_size) == 0 || mode >= PERF_RECORD_MISC_GUEST_KERNEL)
            continue;
        // perf names the kernel by the path of its vmlinux, if it found one.
        bool is_core = mode == PERF_RECORD_MISC_KERNEL && strstr(path, "vmlinux");
        kp_notes_add_build_id(kp_modules_notes(file->modules), is_core ? KP_KERNEL_PATH : path, id,
                              id_size);
    }
    return true;
}

static bool name_events(struct kp_perfdata *file)
{
    struct kp_scan scan = kp_scan_of(kp_perfdata_feature(file, KP_FEATURE_EVENT_DESC));
    uint32_t count = kp_scan_u32(&scan), attr_size = kp_scan_u32(&scan);
    for (uint32_t i = 0; i < count && !scan.overrun; i++) {
        kp_scan_bytes(&scan, attr_size);
        uint32_t id_count = kp_scan_u32(&scan);
        const char *name = kp_scan_sized_string(&scan);
        struct kp_scan ids = kp_scan_of(kp_scan_bytes(&scan, id_count * sizeof(uint64_t)));
        struct kp_perfdata_event *event =
            id_count ? kp_map_get(&file->events_by_id, kp_scan_u64(&ids)) : NULL;
        if (!event && i < file->events.count)
            event = file->events.items[i];
        if (event && !event->name)
            kp_perfdata_name_event(event, name, SIZE_MAX);
    }
    return !scan.overrun;
}

// simpleperf has a line for each event: "NAME,TYPE,CONFIG".
static void name_simpleperf_events(struct kp_perfdata *file)
{
    const char *line = kp_perfdata_meta(file, "event_type_info");
    for (size_t i = 0; line && *line && i < file->events.count; i++) {
        kp_perfdata_name_event(file->events.items[i], line, strcspn(line, ",\n"));
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
}

static void note_machine(struct kp_perfdata *file)
{
    const char *arch = kp_perfdata_text(file, KP_FEATURE_ARCH);
    kp_notes_add_machine(kp_modules_notes(file->modules),
                         kp_perfdata_text(file, KP_FEATURE_HOSTNAME),
                         kp_perfdata_text(file, KP_FEATURE_OSRELEASE), arch);
    if (!arch)
        return;
    file->arch = strcmp(arch, "x86_64") == 0 ? KP_ARCH_X86_64 : KP_ARCH_OTHER;
    if (strcmp(arch, "aarch64") == 0 || strcmp(arch, "arm64") == 0)
        file->arch = KP_ARCH_ARM64;
}

static bool learn(struct kp_perfdata *file, enum kp_feature feature, struct kp_bytes bytes)
{
    switch (feature) {
    case KP_FEATURE_TRACING_DATA:
        return kp_perfdata_add_tracing(file, bytes);
    case KP_FEATURE_BUILD_ID:
        return kp_perfdata_add_build_ids(file, bytes);
    case KP_FEATURE_SIMPLEPERF_FILES:
    case KP_FEATURE_SIMPLEPERF_FILES2:
    case KP_FEATURE_HIPERF_FILES:
        return kp_perfdata_add_listings(file, feature, bytes);
    default:
        break;
    }
    file->features[feature].size = 0;
    kp_buffer_append(&file->features[feature], bytes.data, bytes.size);
    if (feature == KP_FEATURE_SIMPLEPERF_META)
        name_simpleperf_events(file);
    if (feature >= KP_FEATURE_HOSTNAME && feature <= KP_FEATURE_ARCH)
        note_machine(file);
    return feature != KP_FEATURE_EVENT_DESC || name_events(file);
}

void kp_perfdata_add_feature(struct kp_perfdata *file, uint64_t feature, struct kp_bytes bytes,
                             uint64_t offset)
{
    if (feature >= KP_FEATURE_COUNT || bytes.size == 0 ||
        learn(file, (enum kp_feature)feature, bytes) || file->has_damaged_section)
        return;
    file->has_damaged_section = true;
    kp_warn("%s has a damaged section at offset %" PRIu64 "\n"
            "  its rows are read, but some names or fields may be missing",
            file->parts.items[0].input->name, offset);
}

void kp_perfdata_settle_features(struct kp_perfdata *file)
{
    name_events(file);
}
