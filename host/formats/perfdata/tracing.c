#include "formats/perfdata/tracing.h"

#include "base/scan.h"

#define MAX_FORMAT_BYTES (1 << 20)

static void add_format(struct kp_perfdata *file, const char *system, struct kp_bytes text)
{
    if (!text.data || text.size > MAX_FORMAT_BYTES)
        return;
    KP_AUTO_FREE char *format = kp_format("%.*s", (int)text.size, (const char *)text.data);
    const char *id = strstr(format, "\nID: ");
    if (!id || strncmp(format, "name: ", strlen("name: ")) != 0)
        return;
    struct kp_map_entry *entry =
        kp_map_put(&file->tracepoints, strtoull(id + strlen("\nID: "), NULL, 10));
    if (entry->pointer)
        return;
    const char *name = format + strlen("name: ");
    struct kp_stored_tracepoint stored = {
        kp_format("%.256s:%.*s", system, (int)strcspn(name, "\n"), name), kp_strdup(format)};
    entry->pointer = kp_memdup(&stored, sizeof(stored));
}

static void add_system(struct kp_perfdata *file, const char *system, struct kp_scan *scan)
{
    for (uint32_t count = kp_scan_u32(scan); count > 0 && !scan->overrun; count--)
        add_format(file, system, kp_scan_bytes(scan, kp_scan_u64(scan)));
}

bool kp_perfdata_add_tracing(struct kp_perfdata *file, struct kp_bytes data)
{
    struct kp_scan scan = kp_scan_of(data);
    const void *magic = kp_scan_items(&scan, strlen(KP_TRACING_MAGIC), 1);
    if (!magic || memcmp(magic, KP_TRACING_MAGIC, strlen(KP_TRACING_MAGIC)) != 0)
        return false;
    // The version; the byte order and the sizes of a long and a page; the layouts of both.
    kp_scan_string(&scan);
    kp_scan_items(&scan, 2 + sizeof(uint32_t), 1);
    for (int header = 0; header < 2; header++) {
        kp_scan_string(&scan);
        kp_scan_bytes(&scan, kp_scan_u64(&scan));
    }
    add_system(file, "ftrace", &scan);
    for (uint32_t count = kp_scan_u32(&scan); count > 0 && !scan.overrun; count--)
        add_system(file, kp_scan_string(&scan), &scan);
    return !scan.overrun;
}

void kp_perfdata_free_tracing(struct kp_perfdata *file)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&file->tracepoints, entry));) {
        struct kp_stored_tracepoint *stored = entry->pointer;
        free(stored->name);
        free(stored->format);
        free(stored);
    }
    kp_map_free(&file->tracepoints);
}

const struct kp_stored_tracepoint *kp_perfdata_tracepoint(const struct kp_perfdata *file,
                                                          const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_TRACEPOINT ? kp_map_get(&file->tracepoints, attr->config) : NULL;
}
