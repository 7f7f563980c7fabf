#include "sources/count/ledger.h"

#include "base/map.h"
#include "programs/count.h"
#include "sources/count/backend.h"

#include <bpf/bpf.h>
#include <errno.h>

enum {
    BATCH = 512,
};

// A row for the target's cgroup `outer` includes the tasks of `inner`.
struct nesting {
    uint64_t inner;
    uint64_t outer;
};

struct kp_ledger {
    const struct kp_count_plan *plan;
    int map;
    size_t account_size;
    KP_VEC(uint64_t) cgroups; // the target's, if rows are per cgroup
    KP_VEC(struct nesting) nestings;
    struct kp_map reported; // from an account's serial to its sums at the last report

    // Scratch.
    KP_VEC(struct kp_bpf_account_key) keys;
    KP_VEC(char) accounts;
    struct kp_reading *changes;
};

size_t kp_ledger_account_size(const struct kp_count_plan *plan)
{
    return offsetof(struct kp_bpf_account, sums) + plan->slots.count * sizeof(struct kp_bpf_sums);
}

static void list_cgroups(struct kp_ledger *ledger, const struct kp_target *target)
{
    struct kp_map seen = {0};
    KP_VEC_EACH (outer, &target->cgroups) {
        uint64_t id = kp_cgroup_id(outer);
        if (kp_map_put(&seen, id)->number++ > 0)
            continue;
        KP_VEC_PUSH(&ledger->cgroups, id);
        struct kp_map inside = {0};
        KP_VEC_EACH (inner, &target->cgroups) {
            struct nesting nesting = {kp_cgroup_id(inner), id};
            if (nesting.inner != id && kp_count_cgroup_within(inner, outer) &&
                kp_map_put(&inside, nesting.inner)->number++ == 0)
                KP_VEC_PUSH(&ledger->nestings, nesting);
        }
        kp_map_free(&inside);
    }
    kp_map_free(&seen);
}

struct kp_ledger *kp_ledger_new(const struct kp_count_plan *plan, int accounts)
{
    struct kp_ledger *ledger = KP_NEW(struct kp_ledger);
    ledger->plan = plan;
    ledger->map = accounts;
    ledger->account_size = kp_ledger_account_size(plan);
    ledger->changes = kp_alloc(plan->slots.count, sizeof(struct kp_reading));
    if (plan->per & KP_PER_CGROUP)
        list_cgroups(ledger, plan->target);
    return ledger;
}

void kp_ledger_free(struct kp_ledger *ledger)
{
    if (!ledger)
        return;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&ledger->reported, entry));)
        free(entry->pointer);
    kp_map_free(&ledger->reported);
    KP_VEC_FREE(&ledger->cgroups);
    KP_VEC_FREE(&ledger->nestings);
    KP_VEC_FREE(&ledger->keys);
    KP_VEC_FREE(&ledger->accounts);
    free(ledger->changes);
    free(ledger);
}

static struct kp_bpf_account *account_at(const struct kp_ledger *ledger, size_t index)
{
    return (void *)(ledger->accounts.items + index * ledger->account_size);
}

static void copy_map(struct kp_ledger *ledger)
{
    ledger->keys.count = 0;
    __u64 position = 0;
    for (bool more = true, first = true; more; first = false) {
        size_t done = ledger->keys.count;
        KP_VEC_RESERVE(&ledger->keys, done + BATCH);
        // The last one must be whole as a struct.
        KP_VEC_RESERVE(&ledger->accounts,
                       (done + BATCH) * ledger->account_size + sizeof(struct kp_bpf_account));
        __u32 count = BATCH;
        more = bpf_map_lookup_batch(ledger->map, first ? NULL : &position, &position,
                                    ledger->keys.items + done, account_at(ledger, done), &count,
                                    NULL) == 0;
        if (more || errno == ENOENT)
            ledger->keys.count += count;
    }
}

static void report(struct kp_ledger *ledger, const struct kp_bpf_account_key *key,
                   const struct kp_bpf_account *account, struct kp_tally *tally)
{
    size_t slots = ledger->plan->slots.count;
    struct kp_map_entry *entry = kp_map_put(&ledger->reported, account->serial);
    if (!entry->pointer)
        entry->pointer = kp_alloc(slots, sizeof(struct kp_bpf_sums));
    struct kp_bpf_sums *before = entry->pointer;
    for (size_t i = 0; i < slots; i++) {
        const struct kp_bpf_sums *now = &account->sums[i];
        uint64_t enabled_ns = now->enabled_ns - before[i].enabled_ns;
        uint64_t missed_ns = KP_MIN(now->missed_ns - before[i].missed_ns, enabled_ns);
        ledger->changes[i] =
            (struct kp_reading){now->value - before[i].value, enabled_ns, enabled_ns - missed_ns};
        before[i] =
            (struct kp_bpf_sums){now->value, now->enabled_ns, before[i].missed_ns + missed_ns};
    }

    struct kp_count_origin origin = {key->cpu, (pid_t)key->pid, (pid_t)key->tid, key->cgroup,
                                     .named_ns = account->named_ns};
    memcpy(origin.comm, account->comm, sizeof(origin.comm));
    kp_tally_add(tally, &origin, ledger->changes, false);
    KP_VEC_EACH (nesting, &ledger->nestings) {
        origin.cgroup = nesting->outer;
        if (nesting->inner == key->cgroup)
            kp_tally_add(tally, &origin, ledger->changes, false);
    }
}

// The copy may be from just before its last growth, so this looks again.
static void close_account(struct kp_ledger *ledger, const struct kp_bpf_account_key *key,
                          struct kp_bpf_account *account, struct kp_tally *tally)
{
    bpf_map_lookup_elem(ledger->map, key, account);
    bpf_map_delete_elem(ledger->map, key);
    report(ledger, key, account, tally);
    free(kp_map_get(&ledger->reported, account->serial));
    kp_map_remove(&ledger->reported, account->serial);
}

// CPUs and cgroups where nothing ran have rows too.
static void report_zeros(struct kp_ledger *ledger, struct kp_tally *tally)
{
    const struct kp_count_plan *plan = ledger->plan;
    struct kp_count_origin origin = KP_COUNT_ANYWHERE;
    memset(ledger->changes, 0, plan->slots.count * sizeof(struct kp_reading));
    KP_CPUSET_EACH (cpu, &plan->cpus) {
        origin.cpu = cpu;
        if (!(plan->per & KP_PER_CGROUP))
            kp_tally_add(tally, &origin, ledger->changes, false);
        KP_VEC_EACH (cgroup, &ledger->cgroups) {
            origin.cgroup = *cgroup;
            kp_tally_add(tally, &origin, ledger->changes, false);
        }
    }
}

static uint64_t thread_of(const struct kp_bpf_account_key *key)
{
    return kp_hash_add(key->born_ns, key->tid);
}

void kp_ledger_read(struct kp_ledger *ledger, bool all, struct kp_tally *tally)
{
    copy_map(ledger);
    struct kp_map exited = {0};
    for (size_t i = 0; i < ledger->keys.count; i++) {
        if (account_at(ledger, i)->closed)
            kp_map_put(&exited, thread_of(&ledger->keys.items[i]));
    }
    for (size_t i = 0; i < ledger->keys.count; i++) {
        const struct kp_bpf_account_key *key = &ledger->keys.items[i];
        if (kp_map_find(&exited, thread_of(key)))
            close_account(ledger, key, account_at(ledger, i), tally);
        else if (all)
            report(ledger, key, account_at(ledger, i), tally);
    }
    kp_map_free(&exited);
    if (all)
        report_zeros(ledger, tally);
}
