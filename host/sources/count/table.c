#include "sources/count/table.h"

#include "sources/count/backend.h"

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

struct rows {
    KP_VEC(const char *) starts;
    struct kp_table *table;
};

static void add_doubles(const struct rows *rows, const char *name, const char *unit, size_t offset)
{
    struct kp_column *column = kp_column_new(KP_TYPE_DOUBLE, unit);
    KP_VEC_EACH (row, &rows->starts)
        kp_column_push_double(column, *(const double *)(*row + offset));
    kp_table_add(rows->table, name, column);
}

static void add_times(const struct rows *rows, const char *name, size_t offset)
{
    struct kp_column *column = kp_column_new(KP_TYPE_INT64, "ns");
    KP_VEC_EACH (row, &rows->starts)
        kp_column_push_int64(column, *(const int64_t *)(*row + offset));
    kp_table_add(rows->table, name, column);
}

static void add_ids(const struct rows *rows, const char *name, size_t offset)
{
    struct kp_column *column = kp_column_new(KP_TYPE_INT32, NULL);
    KP_VEC_EACH (row, &rows->starts) {
        int32_t id = *(const int32_t *)(*row + offset);
        if (id < 0)
            kp_column_push_missing(column);
        else
            kp_column_push_int32(column, id);
    }
    kp_table_add(rows->table, name, column);
}

// Of threads, or with `cgroups` of those.
static void add_names(const struct rows *rows, const char *name,
                      const struct kp_cgroup_names *cgroups)
{
    struct kp_column *column = kp_column_new_text(NULL);
    KP_VEC_EACH (start, &rows->starts) {
        const struct kp_count_row *row = (const void *)*start;
        const char *text = cgroups ? kp_map_get(&cgroups->by_id, row->key.cgroup) : row->comm;
        if (text && *text)
            kp_column_push_text(column, text, cgroups ? strlen(text) : strnlen(text, KP_COMM_SIZE));
        else
            kp_column_push_missing(column);
    }
    kp_table_add(rows->table, name, column);
}

#define AT(member) offsetof(struct kp_count_row, member)

struct kp_table *kp_count_table(const struct kp_count_plan *plan, const struct kp_chunk *first,
                                const struct kp_cgroup_names *names)
{
    static const struct {
        const char *name;
        unsigned per;
        size_t offset;
    } IDS[] = {
        {"cpu", KP_PER_CPU, AT(key.cpu)},
        {"core", KP_PER_CPU | KP_PER_CORE, AT(key.core)},
        {"socket", KP_PER_CPU | KP_PER_CORE | KP_PER_SOCKET, AT(key.socket)},
        {"node", KP_PER_CPU | KP_PER_CORE | KP_PER_NODE, AT(key.node)},
        {"pid", KP_PER_ANY_TASK, AT(key.pid)},
        {"tid", KP_PER_THREAD, AT(key.tid)},
    };
    struct rows rows = {.table = kp_table_new()};
    for (const struct kp_chunk *chunk = first; chunk; chunk = chunk->next) {
        for (struct kp_count_row *row = NULL; (row = kp_count_row_next(chunk, plan, row));)
            KP_VEC_PUSH(&rows.starts, (const char *)row);
    }

    add_times(&rows, "time", AT(time_ns));
    add_times(&rows, "dur", AT(duration_ns));
    add_doubles(&rows, "coverage", NULL, AT(coverage));
    for (size_t i = 0; i < KP_COUNT(IDS); i++) {
        if (plan->per & IDS[i].per)
            add_ids(&rows, IDS[i].name, IDS[i].offset);
    }
    if (plan->per & KP_PER_ANY_TASK)
        add_names(&rows, "comm", NULL);
    if (plan->per & KP_PER_CGROUP)
        add_names(&rows, "cgroup", names);
    for (size_t i = 0; i < plan->counted.count; i++) {
        const struct kp_counted *counted = &plan->counted.items[i];
        add_doubles(&rows, counted->column, counted->event->unit, AT(values) + i * sizeof(double));
    }
    KP_VEC_FREE(&rows.starts);
    return rows.table;
}
