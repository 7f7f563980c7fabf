// Writes the counters that were read at each sample, as the totals of a group of events.
#pragma once

#include "formats/perfdata/fields.h"

// One sampled event and those that are read with it.
struct kp_written_group;
// Zeroed, it has none.
typedef KP_VEC(struct kp_written_group *) kp_written_groups;

void kp_counters_free(kp_written_groups *groups);

// Whether `field` is among the counters that the table's statistic `read` names.
bool kp_counters_can_hold(const struct kp_table *table, const struct kp_field *field);

struct kp_group_event {
    const char *name;
    struct perf_event_attr attr;
};

// The group of these events, the sampled one first, for rows from `time_ns` on. A new one is added
// to `writer`; NULL if that has no room. `groups` owns the result.
struct kp_written_group *kp_counters_group(kp_written_groups *groups, struct kp_writer *writer,
                                           const struct kp_group_event *events, size_t count,
                                           uint64_t time_ns, struct kp_error *err);

// The id of its sampled event.
uint64_t kp_counters_id(const struct kp_written_group *group);

// Appends a row's PERF_SAMPLE_READ. `members` has a column for each event but the first.
void kp_counters_append(struct kp_written_group *group, struct kp_buffer *body, uint64_t time_ns,
                        uint64_t own_count, const kp_field_list *members, size_t row);
