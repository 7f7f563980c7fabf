// Splits one set of counters on each CPU among the tasks that run there.
//
// When a watched task gets a CPU, the counters' values become the baseline; when it leaves, their
// growth is added to its account. Accounts only grow, and the host takes differences. They are
// written only by `settle`, which nothing here can interrupt on the same CPU.
//
// A global function is verified once, and not on each path that leads to it, which halves the time
// to load. It must test the pointers that it is given, and on Linux 6.1 cannot use them as keys.
#include "count.h"
#include "task_state.h"

#define MAX_CGROUP_DEPTH 32

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct kp_bpf_count_settings settings SEC(".rodata.settings");
struct kp_bpf_count_status status SEC(".data.status");

// Set by `introduce`.
struct pid_view host_view;
__u64 seeded_ns; // a task born later has only reused a seed's id

struct cpu_state {
    __u64 current; // the task that was last seen to get this CPU
    __u64 owner;   // the same if it is watched, else 0
    __u64 exiting; // the owner, if `at_exit` holds where its counts end
    __u64 accounts_made;
    bool watched; // this CPU belongs to the target
    struct kp_bpf_account_key key;
    struct bpf_perf_event_value baseline[KP_BPF_MAX_SLOTS];
    struct bpf_perf_event_value at_exit[KP_BPF_MAX_SLOTS];
    struct kp_bpf_account blank;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpus SEC(".maps");

// At cpu * slot_count + slot.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, __u8);
} seeds SEC(".maps");

// The living threads of a target of tasks, by address.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u64);
    __type(value, struct kp_bpf_account_key);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct kp_bpf_account_key));
} accounts SEC(".maps");

static __always_inline struct cpu_state *this_cpu(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&cpus, &only);
}

static __always_inline struct task_struct *current_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

static __always_inline bool watches_tasks(void)
{
    return TASKS_ONLY || settings.scope == KP_BPF_PROCESSES || settings.scope == KP_BPF_THREADS;
}

static __always_inline void name_thread(struct task_struct *task, struct kp_bpf_account_key *key)
{
    if (!settings.by_thread)
        return;
    key->tid = tid_in(&host_view, task);
    key->pid = pid_in(&host_view, task);
    key->born_ns = key->tid ? BPF_CORE_READ(task, start_time) : 0;
}

static __always_inline bool is_seed(struct task_struct *task)
{
    bool whole = settings.scope == KP_BPF_PROCESSES;
    __u64 id = whole ? pid_in(&host_view, task) : tid_in(&host_view, task);
    if (!bpf_map_lookup_elem(&seeds, &id) || BPF_CORE_READ(task, flags) & PF_EXITING)
        return false;
    struct task_struct *first = whole ? BPF_CORE_READ(task, group_leader) : task;
    return BPF_CORE_READ(first, start_time) <= seeded_ns;
}

static __always_inline bool enrol(struct task_struct *task, struct kp_bpf_account_key *key)
{
    name_thread(task, key);
    if (bpf_map_update_elem(&threads, &task, key, BPF_ANY) == 0)
        return true;
    __sync_fetch_and_add(&status.lost, 1);
    return false;
}

static __always_inline bool find_thread(struct task_struct *task, struct kp_bpf_account_key *key)
{
    const struct kp_bpf_account_key *known = bpf_map_lookup_elem(&threads, &task);
    if (!known)
        return !status.waiting && is_seed(task) && enrol(task, key);
    *key = *known;
    return true;
}

// The nearest of the target's cgroups that holds the task, or 0.
static __always_inline __u64 find_cgroup(struct task_struct *task)
{
    struct cgroup_subsys_state *group = cgroup_of(task, settings.cgroup_v2);
    for (int depth = 0; group && depth < MAX_CGROUP_DEPTH; depth++) {
        __u64 id = cgroup_id_of(group);
        if (bpf_map_lookup_elem(&seeds, &id))
            return id;
        group = BPF_CORE_READ(group, parent);
    }
    return 0;
}

// Whether the task is watched. If so, fills in the zeroed key of its account on this CPU.
static __always_inline bool identify(struct task_struct *task, struct kp_bpf_account_key *key)
{
    if (!watches_tasks())
        name_thread(task, key);
    else if (!find_thread(task, key))
        return false;

    if (!TASKS_ONLY && settings.scope == KP_BPF_CGROUPS) {
        __u64 cgroup = find_cgroup(task);
        if (!cgroup)
            return false;
        key->cgroup = settings.by_cgroup ? cgroup : 0;
    } else if (!TASKS_ONLY && settings.by_cgroup) {
        key->cgroup = cgroup_id_of(cgroup_of(task, settings.cgroup_v2));
    }
    key->cpu = settings.by_cpu || !key->tid ? (__s32)bpf_get_smp_processor_id() : KP_BPF_ANY_CPU;
    return true;
}

// Gives zeros for a slot that has no event on this CPU.
static __always_inline void read_counter(__u32 slot, struct bpf_perf_event_value *into)
{
    __u64 index = bpf_get_smp_processor_id() * settings.slot_count + slot;
    bpf_perf_event_read_value(&counters, index, into, sizeof(*into));
}

static __always_inline void read_counters(struct bpf_perf_event_value *into)
{
    for (__u32 slot = 0; slot < settings.slot_count && slot < KP_BPF_MAX_SLOTS; slot++)
        read_counter(slot, &into[slot]);
}

static __always_inline struct kp_bpf_account *open_account(struct cpu_state *cpu)
{
    struct kp_bpf_account *account = bpf_map_lookup_elem(&accounts, &cpu->key);
    if (account)
        return account;
    cpu->blank.serial = (__u64)bpf_get_smp_processor_id() << 48 | ++cpu->accounts_made;
    bpf_map_update_elem(&accounts, &cpu->key, &cpu->blank, BPF_NOEXIST);
    account = bpf_map_lookup_elem(&accounts, &cpu->key);
    if (!account)
        __sync_fetch_and_add(&status.lost, 1);
    return account;
}

// Without a branch, which would double the verifier's paths.
static __always_inline __u64 growth(__u64 now, __u64 before)
{
    __s64 change = (__s64)(now - before);
    __s64 sign = change >> 63;
    barrier_var(sign);
    return change & ~sign;
}

// Moves `baseline` up to now, and adds its growth until `end`, which may be the baseline itself.
KP_VERIFIED_ONCE int charge_slot(__u32 slot, struct bpf_perf_event_value *baseline,
                                 const struct bpf_perf_event_value *end, struct kp_bpf_sums *sums,
                                 __u64 switches)
{
    if (!baseline || !end || !sums)
        return 0;
    struct bpf_perf_event_value before = *baseline;
    read_counter(slot, baseline);
    sums->enabled_ns += growth(end->enabled, before.enabled);
    sums->missed_ns += growth(end->enabled - end->running, before.enabled - before.running);
    // The kernel counts a switch after this has run, which would charge it to the next task.
    sums->value +=
        settings.switch_slots >> slot & 1 ? switches : growth(end->counter, before.counter);
    return 0;
}

static __always_inline void charge(struct cpu_state *cpu, struct kp_bpf_account *account,
                                   bool exited, __u64 switches)
{
    const struct bpf_perf_event_value *ends = exited ? cpu->at_exit : cpu->baseline;
    for (__u32 slot = 0; slot < settings.slot_count && slot < KP_BPF_MAX_SLOTS; slot++)
        charge_slot(slot, &cpu->baseline[slot], &ends[slot], &account->sums[slot], switches);
}

static __always_inline void sign(struct kp_bpf_account *account, struct task_struct *task)
{
    account->named_ns = bpf_ktime_get_ns();
    if (settings.process_names)
        BPF_CORE_READ_STR_INTO(&account->comm, task, group_leader, comm);
    else
        bpf_get_current_comm(account->comm, sizeof(account->comm));
}

// Begins the turn of the task at `address`. `settle` may interrupt this, so the owner is set last.
__noinline int begin_turn(__u64 address, bool has_baseline)
{
    struct cpu_state *cpu = this_cpu();
    if (!cpu)
        return 0;
    struct kp_bpf_account_key key = {0};
    cpu->current = address;
    if (!identify((struct task_struct *)address, &key))
        return 0;
    if (!has_baseline)
        read_counters(cpu->baseline);
    cpu->key = key;
    barrier();
    cpu->owner = address;
    return 0;
}

// Ends the turn of the current task. Returns whether that has moved the baseline up to now.
__noinline int end_turn(__u64 address, bool switching)
{
    struct cpu_state *cpu = this_cpu();
    struct task_struct *task = (struct task_struct *)address;
    if (!cpu || cpu->owner != address)
        return false;
    bool exited = cpu->exiting == address;
    struct kp_bpf_account *account = open_account(cpu);
    if (account)
        charge(cpu, account, exited, switching && !exited ? status.running : 0);
    if (account && settings.by_thread) {
        sign(account, task);
        if (exited ||
            (!watches_tasks() && switching && cpu->key.tid && read_state(task) == TASK_DEAD))
            account->closed = true;
    }
    if (exited)
        bpf_map_delete_elem(&threads, &address);
    return account != 0;
}

// Ends the turn of the current task, `prev`, and begins that of `next`, which may be the same.
static __always_inline void settle(struct cpu_state *cpu, struct task_struct *prev,
                                   struct task_struct *next, bool switching)
{
    __u64 address = (__u64)prev;
    if (cpu->current && cpu->current != address &&
        (cpu->owner || !watches_tasks() || bpf_map_lookup_elem(&threads, &address)))
        __sync_fetch_and_add(&status.lost, 1);
    bool has_baseline = end_turn(address, switching);
    cpu->owner = cpu->exiting = 0;
    begin_turn((__u64)next, has_baseline);
}

// The host also runs this, without tasks, on each of the target's CPUs: that counts a task that
// does not switch.
SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *event)
{
    struct task_struct *next = (void *)event->args[2];
    struct cpu_state *cpu = this_cpu();
    if (!cpu || (next && !cpu->watched))
        return 0;
    cpu->watched = true;
    struct task_struct *prev = next ? (void *)event->args[1] : current_task();
    settle(cpu, prev, next ? next : prev, next);
    return 0;
}

// Some kernels leave a switch unreported now and then. Where the scheduler has a tracepoint on its
// way out, this begins the turn that would otherwise be lost.
SEC("raw_tp/sched_exit_tp")
int on_resume(void)
{
    struct task_struct *task = current_task();
    struct cpu_state *cpu = this_cpu();
    if (!cpu || !cpu->watched || cpu->current == (__u64)task)
        return 0;
    if (cpu->owner)
        __sync_fetch_and_add(&status.lost, 1);
    cpu->owner = cpu->exiting = 0;
    begin_turn((__u64)task, false);
    return 0;
}

// A task that has moved itself to another cgroup begins a turn there. Interrupts are off.
SEC("raw_tp/cgroup_attach_task")
int on_move(void)
{
    struct cpu_state *cpu = this_cpu();
    if (cpu && cpu->watched)
        settle(cpu, current_task(), current_task(), false);
    return 0;
}

// The host runs this in its own context, each time that it has added seeds.
SEC("raw_tp")
int introduce(void)
{
    host_view = pid_view_of(current_task());
    seeded_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *event)
{
    struct task_struct *parent = (void *)event->args[0];
    struct task_struct *child = (void *)event->args[1];
    struct kp_bpf_account_key key = {0};
    if (!find_thread(parent, &key))
        return 0;
    bool is_thread = BPF_CORE_READ(child, tgid) == BPF_CORE_READ(parent, tgid);
    if (is_thread ? settings.later_threads : settings.later_processes)
        enrol(child, &key);
    return 0;
}

// An exec renames its task at the point where perf events with enable_on_exec start.
SEC("raw_tp/task_rename")
int on_exec(void)
{
    struct task_struct *task = current_task();
    struct cpu_state *cpu = this_cpu();
    if (!status.waiting || !cpu || !is_seed(task))
        return 0;
    status.waiting = false;
    if (cpu->watched)
        begin_turn((__u64)task, false);
    return 0;
}

// Only notes where the counts end, since `settle` may interrupt it. If that happens, the baseline
// passes these values and nothing is counted twice.
SEC("raw_tp/sched_process_exit")
int on_exit(void)
{
    __u64 task = (__u64)current_task();
    struct cpu_state *cpu = this_cpu();
    if (cpu && cpu->owner == task) {
        read_counters(cpu->at_exit);
        barrier();
        cpu->exiting = task;
    } else {
        bpf_map_delete_elem(&threads, &task);
    }
    return 0;
}
