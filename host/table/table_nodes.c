#include "table/nodes.h"

#include "base/cpuset.h"
#include "base/memory.h"
#include "table/packed.h"
#include "table/table.h"

#include <stdlib.h>
#include <string.h>

const struct kp_field *kp_nodes_source(const struct kp_table *table)
{
    if (!kp_table_stat_text(table, "nodes"))
        return NULL;
    const struct kp_field *cpu = kp_fields_find(&table->fields, NULL, "cpu");
    return cpu && kp_type_is_number(cpu->column->type) ? cpu : NULL;
}

// Each CPU's node plus one, or 0. The caller frees it.
static uint32_t *parse_nodes(const char *text)
{
    uint32_t *nodes = kp_alloc(KP_MAX_CPUS, sizeof(*nodes));
    KP_AUTO_FREE char *copy = kp_strdup(text);
    for (char *rest = copy, *entry; (entry = strsep(&rest, " "));) {
        char *list;
        unsigned long node = strtoul(entry, &list, 10);
        struct kp_cpuset cpus;
        struct kp_error ignored;
        if (*list != ':' || node >= INT32_MAX || !kp_cpuset_parse(&cpus, list + 1, &ignored))
            continue;
        KP_CPUSET_EACH (cpu, &cpus)
            nodes[cpu] = (uint32_t)node + 1;
    }
    return nodes;
}

struct kp_column *kp_nodes_derive(const struct kp_table *table)
{
    KP_AUTO_FREE uint32_t *nodes = parse_nodes(kp_table_stat_text(table, "nodes"));
    const struct kp_column *cpus = kp_column_unpack(kp_nodes_source(table)->column);
    struct kp_column *column = kp_column_new(KP_TYPE_INT32, NULL);
    kp_column_reserve(column, cpus->count);
    for (size_t row = 0; row < cpus->count; row++) {
        double cpu = kp_column_number(cpus, row);
        uint32_t entry = cpu >= 0 && cpu < KP_MAX_CPUS ? nodes[(size_t)cpu] : 0;
        if (entry)
            kp_column_push_int32(column, (int32_t)entry - 1);
        else
            kp_column_push_missing(column);
    }
    return column;
}
