#include "perf/events/topology.h"

#include "base/memory.h"
#include "base/sysfs.h"
#include "perf/events/machine.h"

#include <glob.h>
#include <string.h>

// The number that a file starts with.
static int read_id(const char *directory, const char *file, int absent)
{
    KP_AUTO_FREE char *text = kp_sysfs_text("%s/topology/%s", directory, file);
    long id = text && *text ? strtol(text, NULL, 10) : -1;
    return id < 0 ? absent : (int)id;
}

// x86 gives BAD_APICID where it knows of no clusters.
static int read_cluster(const char *directory)
{
    int cluster = read_id(directory, "cluster_id", -1);
    return cluster == UINT16_MAX ? -1 : cluster;
}

static int find_node(const char *directory)
{
    KP_AUTO_FREE char *pattern = kp_format("%s/node[0-9]*", directory);
    glob_t links = {0};
    int node = 0;
    if (glob(pattern, 0, NULL, &links) == 0)
        node = (int)strtol(strrchr(links.gl_pathv[0], '/') + strlen("/node"), NULL, 10);
    globfree(&links);
    return node;
}

struct kp_cpu_place kp_topology_locate(int cpu)
{
    KP_AUTO_FREE char *directory =
        kp_format("%s/sys/devices/system/cpu/cpu%d", kp_machine_root(), cpu);
    return (struct kp_cpu_place){
        .core = read_id(directory, "core_id", cpu),
        .first_cpu = read_id(directory, "thread_siblings_list", cpu),
        .cluster = read_cluster(directory),
        .socket = read_id(directory, "physical_package_id", 0),
        .node = find_node(directory),
    };
}
