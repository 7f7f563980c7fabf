#include "resolve/members.h"

#include "base/memory.h"

struct span {
    uint64_t since_ns;
    uint64_t until_ns;
};

// A thread that execs takes its process's id, just after the thread that had it has exited.
static void join(struct kp_members *members, pid_t tid, uint64_t time_ns)
{
    struct kp_map_entry *entry = kp_map_put(&members->spans, (uint64_t)tid);
    if (!entry->pointer)
        entry->pointer = kp_memdup(&(struct span){.since_ns = time_ns}, sizeof(struct span));
    ((struct span *)entry->pointer)->until_ns = UINT64_MAX;
}

void kp_members_add(struct kp_members *members, pid_t tid)
{
    join(members, tid, 0);
}

void kp_members_apply(struct kp_members *members, const struct kp_change *change)
{
    if (change->kind == KP_CHANGE_EXEC ||
        (change->kind == KP_CHANGE_FORK &&
         kp_members_include(members, change->parent_tid, change->time_ns))) {
        join(members, change->tid, change->time_ns);
    } else if (change->kind == KP_CHANGE_EXIT) {
        struct span *span = kp_map_get(&members->spans, (uint64_t)change->tid);
        if (span)
            span->until_ns = KP_MIN(span->until_ns, change->time_ns);
    }
}

bool kp_members_include(const struct kp_members *members, pid_t tid, uint64_t time_ns)
{
    const struct span *span = kp_map_get(&members->spans, (uint64_t)tid);
    return span && span->since_ns <= time_ns && time_ns <= span->until_ns;
}

static bool keep_span(struct kp_map_entry *entry, void *time_ns)
{
    if (((struct span *)entry->pointer)->until_ns >= *(uint64_t *)time_ns)
        return true;
    free(entry->pointer);
    return false;
}

void kp_members_forget(struct kp_members *members, uint64_t time_ns)
{
    kp_map_filter(&members->spans, keep_span, &time_ns);
}

void kp_members_free(struct kp_members *members)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&members->spans, entry));)
        free(entry->pointer);
    kp_map_free(&members->spans);
}
