#include "formats/perfdata/counters.h"

#include "base/hash.h"

struct kp_written_group {
    uint64_t key;      // a hash of its events
    uint64_t first_id; // the others follow
    uint64_t latest_ns;
    uint64_t totals[];
};

void kp_counters_free(kp_written_groups *groups)
{
    KP_VEC_EACH (group, groups)
        free(*group);
    KP_VEC_FREE(groups);
}

bool kp_counters_can_hold(const struct kp_table *table, const struct kp_field *field)
{
    const char *read = kp_table_stat_text(table, "read");
    KP_AUTO_FREE char *names = kp_format(" %s ", read ? read : "");
    KP_AUTO_FREE char *name = kp_format(" %s ", field->name);
    return read && field->column->type == KP_TYPE_INT64 && strstr(names, name);
}

struct kp_written_group *kp_counters_group(kp_written_groups *groups, struct kp_writer *writer,
                                           const struct kp_group_event *events, size_t count,
                                           uint64_t time_ns, struct kp_error *err)
{
    uint64_t key = 0;
    for (size_t i = 0; i < count; i++) {
        key = kp_hash_add(key, kp_hash_bytes(events[i].name, strlen(events[i].name)));
        key = kp_hash_add(key, kp_hash_bytes(&events[i].attr, sizeof(events[i].attr)));
    }
    // A reader takes differences in order of time, so earlier rows need totals of their own.
    KP_VEC_EACH (group, groups) {
        if ((*group)->key == key && (*group)->latest_ns <= time_ns)
            return *group;
    }
    uint64_t last_id = 0;
    for (size_t i = 0; i < count; i++) {
        struct perf_event_attr attr = events[i].attr;
        attr.sample_type |= PERF_SAMPLE_READ;
        attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
        attr.sample_period = i == 0 ? attr.sample_period : 0;
        last_id = kp_writer_add_event(writer, events[i].name, &attr, err);
        if (!last_id)
            return NULL;
    }
    struct kp_written_group *group = kp_alloc(1, sizeof(*group) + count * sizeof(uint64_t));
    group->key = key;
    group->first_id = last_id + 1 - count;
    KP_VEC_PUSH(groups, group);
    return group;
}

uint64_t kp_counters_id(const struct kp_written_group *group)
{
    return group->first_id;
}

void kp_counters_append(struct kp_written_group *group, struct kp_buffer *body, uint64_t time_ns,
                        uint64_t own_count, const kp_field_list *members, size_t row)
{
    group->latest_ns = time_ns;
    KP_APPEND(body, uint64_t, members->count + 1);
    for (size_t i = 0; i <= members->count; i++) {
        group->totals[i] += i == 0 ? own_count : members->items[i - 1]->column->uint64s[row];
        KP_APPEND(body, uint64_t[2], group->totals[i], group->first_id + i);
    }
}
