// HEADER_NUMA_TOPOLOGY, to and from the statistic "nodes" of table/nodes.h.
#pragma once

#include "formats/perfdata/file.h"
#include "formats/perfdata/writer.h"

// NULL if the file does not say. The caller frees it.
char *kp_perfdata_nodes(const struct kp_perfdata *file);

// The nodes' sizes of memory are written as 0.
void kp_writer_nodes(struct kp_writer *writer, const char *nodes);
