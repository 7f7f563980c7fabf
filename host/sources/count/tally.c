#include "sources/count/tally.h"

#include "base/map.h"
#include "perf/events/topology.h"

#include <math.h>

// One event of one row.
struct cell {
    double estimate;
    uint64_t enabled_ns;
    uint64_t running_ns;
    uint64_t unseen_ns; // the part of `enabled_ns` from origins where it never got a turn
    bool reported;
};

struct entry {
    struct kp_count_key key;
    char comm[KP_COMM_SIZE];
    uint64_t named_ns;
};

struct kp_tally {
    const struct kp_count_plan *plan;
    KP_VEC(struct kp_cpu_place) places; // by CPU, as far as they were needed
    KP_VEC(struct entry) entries;
    KP_VEC(struct cell) cells; // a run for each entry
    struct kp_map by_key;      // from a hash, or the next free number, to an entry's index
    struct kp_reading *merged; // scratch, one for each event
};

struct kp_reading kp_reading_since(struct kp_reading now, struct kp_reading before)
{
    return (struct kp_reading){
        now.value - KP_MIN(now.value, before.value),
        now.enabled_ns - KP_MIN(now.enabled_ns, before.enabled_ns),
        now.running_ns - KP_MIN(now.running_ns, before.running_ns),
    };
}

struct kp_reading kp_reading_sum(struct kp_reading a, struct kp_reading b)
{
    return (struct kp_reading){a.value + b.value, a.enabled_ns + b.enabled_ns,
                               a.running_ns + b.running_ns};
}

static void locate_cpus(struct kp_tally *tally, const struct kp_cpuset *cpus)
{
    KP_CPUSET_EACH (cpu, cpus) {
        while (tally->places.count <= (size_t)cpu)
            KP_VEC_PUSH(&tally->places, kp_topology_locate((int)tally->places.count));
    }
}

struct kp_tally *kp_tally_new(const struct kp_count_plan *plan)
{
    struct kp_tally *tally = KP_NEW(struct kp_tally);
    tally->plan = plan;
    KP_VEC_RESERVE(&tally->cells, 1);
    tally->merged = kp_alloc(plan->counted.count + 1, sizeof(struct kp_reading));
    if (plan->per & KP_PER_ANY_CPU) {
        locate_cpus(tally, &plan->cpus);
        KP_VEC_EACH (slot, &plan->slots) {
            if (slot->encoding->uncore)
                locate_cpus(tally, &slot->encoding->cpus);
        }
    }
    return tally;
}

void kp_tally_clear(struct kp_tally *tally)
{
    tally->entries.count = 0;
    tally->cells.count = 0;
    kp_map_free(&tally->by_key);
}

void kp_tally_free(struct kp_tally *tally)
{
    kp_map_free(&tally->by_key);
    KP_VEC_FREE(&tally->places);
    KP_VEC_FREE(&tally->entries);
    KP_VEC_FREE(&tally->cells);
    free(tally->merged);
    free(tally);
}

static struct kp_count_key key_of(const struct kp_tally *tally,
                                  const struct kp_count_origin *origin)
{
    unsigned per = tally->plan->per;
    struct kp_cpu_place place = {-1, -1, -1, -1, -1};
    if (origin->cpu >= 0 && (size_t)origin->cpu < tally->places.count)
        place = tally->places.items[origin->cpu];
    bool in_core = per & (KP_PER_CPU | KP_PER_CORE);
    return (struct kp_count_key){
        .cgroup = per & KP_PER_CGROUP ? origin->cgroup : 0,
        .pid = per & KP_PER_ANY_TASK ? origin->pid : -1,
        .tid = per & KP_PER_THREAD ? origin->tid : -1,
        .cpu = per & KP_PER_CPU ? origin->cpu : -1,
        .socket = in_core || per & (KP_PER_CLUSTER | KP_PER_SOCKET) ? place.socket : -1,
        .node = in_core || per & KP_PER_NODE ? place.node : -1,
        .cluster = per & KP_PER_CLUSTER ? place.cluster : -1,
        .core = in_core ? place.core : -1,
        .first_cpu = in_core ? place.first_cpu : -1,
    };
}

static size_t find_entry(struct kp_tally *tally, struct kp_count_key key)
{
    uint64_t hash = kp_hash_bytes(&key, sizeof(key));
    for (const struct kp_map_entry *found; (found = kp_map_find(&tally->by_key, hash)); hash++) {
        if (memcmp(&tally->entries.items[found->number].key, &key, sizeof(key)) == 0)
            return found->number;
    }
    kp_map_put(&tally->by_key, hash)->number = tally->entries.count;
    KP_VEC_PUSH(&tally->entries, (struct entry){.key = key});
    for (size_t i = 0; i < tally->plan->counted.count; i++)
        KP_VEC_PUSH(&tally->cells, (struct cell){0});
    return tally->entries.count - 1;
}

static void add_to_cell(struct cell *cell, struct kp_reading change, bool multiplexed)
{
    if (!multiplexed || change.running_ns > change.enabled_ns)
        change.running_ns = change.enabled_ns;
    cell->enabled_ns += change.enabled_ns;
    cell->running_ns += change.running_ns;
    if (change.running_ns == change.enabled_ns)
        cell->estimate += (double)change.value;
    else if (change.running_ns == 0)
        cell->unseen_ns += change.enabled_ns;
    else
        cell->estimate +=
            (double)change.value * (double)change.enabled_ns / (double)change.running_ns;
}

static bool is_idle(const struct kp_count_plan *plan, const struct kp_reading *changes)
{
    for (size_t i = 0; i < plan->slots.count; i++) {
        if (changes[i].value || changes[i].enabled_ns)
            return false;
    }
    return true;
}

void kp_tally_add(struct kp_tally *tally, const struct kp_count_origin *origin,
                  const struct kp_reading *changes, bool uncore)
{
    const struct kp_count_plan *plan = tally->plan;
    if (!uncore && plan->per & KP_PER_ANY_TASK && is_idle(plan, changes))
        return;
    size_t index = find_entry(tally, key_of(tally, origin));
    struct entry *entry = &tally->entries.items[index];
    if (origin->comm[0] && origin->named_ns >= entry->named_ns) {
        memcpy(entry->comm, origin->comm, KP_COMM_SIZE);
        entry->named_ns = origin->named_ns;
    }
    struct cell *cells = &tally->cells.items[index * plan->counted.count];

    for (size_t i = 0; i < plan->slots.count; i++) {
        const struct kp_count_slot *slot = &plan->slots.items[i];
        if (kp_count_slot_is_uncore(plan, i) != uncore ||
            !kp_count_slot_runs_on(plan, i, origin->cpu))
            continue;
        cells[slot->counted].reported = true;
        if (origin->cpu >= 0) {
            add_to_cell(&cells[slot->counted], changes[i], slot->multiplexed);
            continue;
        }
        // A task's event is enabled on each kind of core all along, and runs on one at a time.
        struct kp_reading *merged = &tally->merged[slot->counted];
        merged->value += changes[i].value;
        merged->running_ns += slot->multiplexed ? changes[i].running_ns : changes[i].enabled_ns;
        merged->enabled_ns = KP_MAX(merged->enabled_ns, changes[i].enabled_ns);
    }
    for (size_t i = 0; origin->cpu < 0 && i < plan->counted.count; i++) {
        add_to_cell(&cells[i], tally->merged[i], true);
        tally->merged[i] = (struct kp_reading){0};
    }
}

void kp_tally_drop_levels(struct kp_tally *tally)
{
    const struct kp_count_plan *plan = tally->plan;
    for (size_t i = 0; i < plan->counted.count; i++) {
        if (!plan->counted.items[i].event->snapshot)
            continue;
        for (size_t cell = i; cell < tally->cells.count; cell += plan->counted.count)
            tally->cells.items[cell] = (struct cell){0};
    }
}

// Origins where the event never got a turn are taken to be like the rest.
static double estimate(const struct cell *cell)
{
    if (!cell->reported || (cell->unseen_ns && cell->unseen_ns == cell->enabled_ns))
        return NAN;
    if (!cell->unseen_ns)
        return cell->estimate;
    return cell->estimate * (double)cell->enabled_ns / (double)(cell->enabled_ns - cell->unseen_ns);
}

static int compare_rows(const void *left, const void *right)
{
    const struct kp_count_key *a = &((const struct kp_count_row *)left)->key;
    const struct kp_count_key *b = &((const struct kp_count_row *)right)->key;
    const int orders[] = {
        KP_COMPARE(a->cgroup, b->cgroup),   KP_COMPARE(a->pid, b->pid),
        KP_COMPARE(a->tid, b->tid),         KP_COMPARE(a->cpu, b->cpu),
        KP_COMPARE(a->socket, b->socket),   KP_COMPARE(a->node, b->node),
        KP_COMPARE(a->cluster, b->cluster), KP_COMPARE(a->first_cpu, b->first_cpu),
    };
    for (size_t i = 0; i < KP_COUNT(orders); i++) {
        if (orders[i])
            return orders[i];
    }
    return 0;
}

struct kp_chunk *kp_tally_rows(const struct kp_tally *tally, uint64_t time_ns, uint64_t duration_ns)
{
    const struct kp_count_plan *plan = tally->plan;
    struct kp_chunk *chunk = kp_chunk_new(0, tally->entries.count * kp_count_row_size(plan));
    const struct entry *entry = tally->entries.items;
    const struct cell *cell = tally->cells.items;
    for (struct kp_count_row *row = NULL; (row = kp_count_row_next(chunk, plan, row));) {
        *row = (struct kp_count_row){time_ns, duration_ns, entry->key, .coverage = 1};
        memcpy(row->comm, entry->comm, KP_COMM_SIZE);
        for (size_t i = 0; i < plan->counted.count; i++, cell++) {
            row->values[i] = round(estimate(cell)) * plan->counted.items[i].event->scale;
            if (cell->enabled_ns)
                row->coverage =
                    KP_MIN(row->coverage, (double)cell->running_ns / (double)cell->enabled_ns);
        }
        entry++;
    }
    qsort(chunk->bytes, tally->entries.count, kp_count_row_size(plan), compare_rows);
    return chunk;
}
