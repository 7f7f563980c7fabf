#include "sources/count/table.h"

#include "sources/count/backend.h"
#include "table/builder.h"

#include <fts.h>
#include <inttypes.h>
#include <sys/stat.h>

static void learn(struct kp_cgroup_names *names, uint64_t id, const char *name)
{
    struct kp_map_entry *entry = kp_map_put(&names->by_id, id);
    if (!entry->pointer)
        entry->pointer = kp_strdup(name);
}

// Names those that are `wanted` by their paths inside the hierarchy.
static void search_hierarchy(struct kp_cgroup_names *names, const struct kp_map *wanted)
{
    struct kp_cgroup root;
    if (!kp_cgroup_open(&root, "", &(struct kp_error){0}))
        return;
    FTS *tree =
        fts_open((char *[]){root.path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D && kp_map_find(wanted, entry->fts_ino)) {
            const char *inside = entry->fts_path + strlen(root.path);
            KP_AUTO_FREE char *name = kp_format("/%s", inside + strspn(inside, "/"));
            learn(names, entry->fts_ino, name);
        }
    }
    if (tree)
        fts_close(tree);
    kp_cgroup_close(&root);
}

void kp_cgroup_names_learn(struct kp_cgroup_names *names, const struct kp_count_plan *plan,
                           const struct kp_chunk *chunk)
{
    if (names->by_id.count == 0) {
        KP_VEC_EACH (cgroup, &plan->target->cgroups)
            learn(names, kp_cgroup_id(cgroup), cgroup->name);
    }
    struct kp_map wanted = {0};
    for (struct kp_count_row *row = NULL; (row = kp_count_row_next(chunk, plan, row));) {
        if (row->key.cgroup && !kp_map_find(&names->by_id, row->key.cgroup))
            kp_map_put(&wanted, row->key.cgroup);
    }
    if (wanted.count > 0)
        search_hierarchy(names, &wanted);
    for (const struct kp_map_entry *entry = NULL; (entry = kp_map_next(&wanted, entry));) {
        KP_AUTO_FREE char *stand_in = kp_format("[cgroup %" PRIu64 "]", entry->key);
        learn(names, entry->key, stand_in);
    }
    kp_map_free(&wanted);
}

void kp_cgroup_names_free(struct kp_cgroup_names *names)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&names->by_id, entry));)
        free(entry->pointer);
    kp_map_free(&names->by_id);
}

#define AT(member) offsetof(struct kp_count_row, member)

// The columns before those of the events. One is there if rows are per any of `per`, or that is 0.
static const struct {
    struct kp_column_spec spec;
    size_t offset;
    unsigned per;
} COLUMNS[] = {
    {{.name = "time", .type = KP_TYPE_INT64, .unit = "ns"}, AT(time_ns), 0},
    {{.name = "dur", .type = KP_TYPE_INT64, .unit = "ns"}, AT(duration_ns), 0},
    {{.name = "coverage", .type = KP_TYPE_DOUBLE}, AT(coverage), 0},
    {{.name = "cpu", .type = KP_TYPE_INT32}, AT(key.cpu), KP_PER_CPU},
    {{.name = "core", .type = KP_TYPE_INT32}, AT(key.core), KP_PER_CPU | KP_PER_CORE},
    {{.name = "cluster", .type = KP_TYPE_INT32}, AT(key.cluster), KP_PER_CLUSTER},
    {{.name = "socket", .type = KP_TYPE_INT32},
     AT(key.socket),
     KP_PER_CPU | KP_PER_CORE | KP_PER_CLUSTER | KP_PER_SOCKET},
    {{.name = "node", .type = KP_TYPE_INT32}, AT(key.node), KP_PER_CPU | KP_PER_CORE | KP_PER_NODE},
    {{.name = "pid", .type = KP_TYPE_INT32}, AT(key.pid), KP_PER_ANY_TASK},
    {{.name = "tid", .type = KP_TYPE_INT32}, AT(key.tid), KP_PER_THREAD},
    {{.name = "comm", .type = KP_TYPE_TEXT}, AT(comm), KP_PER_ANY_TASK},
    {{.name = "cgroup", .type = KP_TYPE_TEXT}, AT(key.cgroup), KP_PER_CGROUP},
};

// An empty name and a negative id are nil.
static void push_cell(const struct kp_builder *builder, size_t index,
                      const struct kp_count_row *row, const struct kp_cgroup_names *cgroups)
{
    const void *value = (const char *)row + COLUMNS[index].offset;
    struct kp_column *column = kp_builder_cell(builder, index);
    if (column->type == KP_TYPE_TEXT) {
        bool is_comm = value == row->comm;
        const char *name = is_comm ? row->comm : kp_map_get(&cgroups->by_id, row->key.cgroup);
        if (name && *name)
            kp_column_push_text(column, name, is_comm ? strnlen(name, KP_COMM_SIZE) : strlen(name));
    } else if (column->type == KP_TYPE_DOUBLE) {
        kp_column_push_double(column, *(const double *)value);
    } else if (column->type == KP_TYPE_INT64) {
        kp_column_push_uint64(column, *(const uint64_t *)value);
    } else if (*(const int32_t *)value >= 0) {
        kp_column_push_int32(column, *(const int32_t *)value);
    }
}

struct kp_table *kp_count_table(const struct kp_count_plan *plan, const struct kp_chunk *first,
                                const struct kp_cgroup_names *names)
{
    KP_CLEANUP(kp_builder_free) struct kp_builder builder;
    kp_builder_init(&builder, NULL);
    for (size_t i = 0; i < KP_COUNT(COLUMNS); i++) {
        if (!COLUMNS[i].per || plan->per & COLUMNS[i].per)
            kp_builder_define(&builder, i, &COLUMNS[i].spec);
    }
    size_t first_event = builder.columns.count;
    KP_VEC_EACH (counted, &plan->counted)
        kp_builder_append(&builder, &(struct kp_column_spec){.name = counted->column,
                                                             .type = KP_TYPE_DOUBLE,
                                                             .unit = counted->event->unit});

    for (const struct kp_chunk *chunk = first; chunk; chunk = chunk->next) {
        for (struct kp_count_row *row = NULL; (row = kp_count_row_next(chunk, plan, row));) {
            kp_builder_add_row(&builder);
            for (size_t i = 0; i < first_event; i++) {
                if (kp_builder_has(&builder, i))
                    push_cell(&builder, i, row, names);
            }
            for (size_t i = 0; i < plan->counted.count; i++)
                kp_column_push_double(kp_builder_dense_cell(&builder, first_event + i),
                                      row->values[i]);
        }
    }
    return kp_builder_drain(&builder);
}
