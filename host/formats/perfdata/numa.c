// The section is a count, and for each node its number, its total and free memory, and a list of
// CPUs.
#include "formats/perfdata/numa.h"

#include "base/scan.h"
#include "formats/perfdata/features.h"

char *kp_perfdata_nodes(const struct kp_perfdata *file)
{
    struct kp_scan scan = kp_scan_of(kp_perfdata_feature(file, KP_FEATURE_NUMA_TOPOLOGY));
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    for (uint32_t count = kp_scan_u32(&scan); count > 0 && !scan.overrun; count--) {
        uint32_t node = kp_scan_u32(&scan);
        kp_scan_bytes(&scan, 2 * sizeof(uint64_t));
        const char *cpus = kp_scan_sized_string(&scan);
        int length = (int)strspn(cpus, "0123456789,-");
        if (length > 0)
            kp_buffer_printf(&text, "%s%u:%.*s", text.size ? " " : "", node, length, cpus);
    }
    return text.size && !scan.overrun ? kp_strdup(text.bytes) : NULL;
}

void kp_writer_nodes(struct kp_writer *writer, const char *nodes)
{
    KP_AUTO_BUFFER struct kp_buffer section = {0};
    KP_AUTO_FREE char *copy = kp_strdup(nodes);
    uint32_t count = 0;
    KP_APPEND(&section, uint32_t, count);
    for (char *rest = copy, *entry; (entry = strsep(&rest, " "));) {
        char *cpus;
        uint32_t node = (uint32_t)strtoul(entry, &cpus, 10);
        if (*cpus++ != ':')
            continue;
        KP_APPEND(&section, uint32_t, node);
        KP_APPEND(&section, uint64_t, 0);
        KP_APPEND(&section, uint64_t, 0);
        kp_append_sized_text(&section, cpus);
        count++;
    }
    memcpy(section.bytes, &count, sizeof(count));
    kp_writer_feature(writer, KP_FEATURE_NUMA_TOPOLOGY,
                      (struct kp_bytes){section.bytes, section.size});
}
