// A row for each page fault. One software event marks its start, and one of two others its end.
//
// No tracepoint says what kind a fault was. That follows from what it did: which of its process's
// counts of pages it changed, in what kind of mapping, and whether the page was there before.
#include "path.h"
#include "stack_sides.h"

struct bio;
struct request_queue;

enum type {
    UNKNOWN,
    FILE_IN,
    PAGE_CACHE,
    SWAP,
    ZRAM,
    ZERO_FILL,
    ZERO_PAGE,
    COW,
};

// A bit for each of the kernel's MM_FILEPAGES and the rest.
enum {
    FILE_PAGES = 1,
    ANONYMOUS_PAGES = 2,
    SWAP_ENTRIES = 4,
    SHARED_PAGES = 8,
    COUNTERS = 4,
};

enum mapping {
    NOT_FOUND, // its process's mappings were being changed
    ANONYMOUS,
    PRIVATE_FILE,
    SHARED_FILE,
    SPECIAL, // a device's memory, or hugetlbfs
};

#define VM_SHARED 0x8
#define VM_SPECIAL (0x400 | 0x4000 | 0x400000) // VM_PFNMAP, VM_IO and VM_HUGETLB
#define PF_MEMALLOC 0x800
#define GFP_MOVABLE 0x8
#define TASK_RSS_EVENTS_THRESH 64

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rb_node {
    struct rb_node *rb_right;
    struct rb_node *rb_left;
};

struct mm_struct___faults {
    struct {
        struct rb_node *rb_node;
    } mm_rb; // until Linux 6.0
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    struct rb_node vm_rb;
    unsigned long vm_flags;
    const void *vm_ops;
    struct file *vm_file;
};

struct gendisk___faults {
    char disk_name[32];
};

struct block_device___faults {
    struct gendisk___faults *bd_disk;
};

struct bio___faults {
    struct block_device___faults *bi_bdev;
    struct gendisk___faults *bi_disk; // in its place until Linux 5.11
};

struct task_struct___faults {
    // Before Linux 6.2 a thread's faults count here, unannounced, and are passed on now and then.
    struct {
        int events;
        int count[COUNTERS];
    } rss_stat;
    unsigned long numa_faults_locality[3];
};

#pragma clang attribute pop

// This tracepoint went in Linux 5.11, as the others lost their first argument.
typedef void (*btf_trace_block_sleeprq)(void *, struct request_queue *, struct bio *, int);

const volatile bool only_zram; // the machine has no other swap space

struct fault_row {
    struct kp_row head;
    __u32 type;
    __u32 major;
    __u32 size;
    __u64 addr;
    struct kp_path path;
};

KP_ROW_TYPE(struct fault_row);

struct thread {
    __u64 began_ns; // 0 between faults
    __u64 user_ip;
    __u64 numa_faults;
    struct file *file;
    int own_counts[COUNTERS];
    __u32 mapping;
    __u32 changed;
    __u32 order; // of the largest page that it got
    bool was_present;
    bool read_zram;
    struct fault_row row;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

static __always_inline bool is_x86(void)
{
    return bpf_core_field_exists(struct pt_regs, orig_ax);
}

// In struct bpf_perf_event_data it follows the registers and the period.
static __always_inline __u64 address_of(const __u64 *event)
{
    __u64 address;
    if (is_x86())
        asm volatile("%0 = *(u64 *)(%1 + 176)" : "=r"(address) : "r"(event));
    else
        asm volatile("%0 = *(u64 *)(%1 + 280)" : "=r"(address) : "r"(event));
    return address;
}

static __always_inline __u64 user_ip_of(struct task_struct *task)
{
    struct pt_regs *x86 = (void *)bpf_task_pt_regs(task);
    return is_x86() ? KP_FIELD(x86, ip) : KP_FIELD((struct pt_regs___arm64 *)x86, pc);
}

static __always_inline __u64 numa_faults_of(struct task_struct___faults *task)
{
    if (!bpf_core_field_exists(task->numa_faults_locality))
        return 0;
    return KP_FIELD(task, numa_faults_locality[0]) + KP_FIELD(task, numa_faults_locality[1]);
}

static __always_inline void read_own_counts(struct task_struct___faults *task, int *counts)
{
    if (bpf_core_field_exists(task->rss_stat))
        bpf_core_read(counts, COUNTERS * sizeof(int), &task->rss_stat.count);
}

static long note_mapping(struct task_struct *task, struct vm_area_struct *area,
                         struct thread **thread)
{
    (*thread)->file = BPF_CORE_READ(area, vm_file);
    __u64 flags = KP_FIELD(area, vm_flags);
    (*thread)->mapping = flags & VM_SPECIAL             ? SPECIAL
                         : !BPF_CORE_READ(area, vm_ops) ? ANONYMOUS
                         : flags & VM_SHARED            ? SHARED_FILE
                                                        : PRIVATE_FILE;
    return 0;
}

#if KP_BASELINE
// The mapping that holds an address, or 0. The tree is read unlocked, so one may be missed.
__noinline __u64 search_mappings(__u64 mm, __u64 address)
{
    if (!bpf_core_field_exists(struct mm_struct___faults, mm_rb))
        return 0;
    struct rb_node *node = BPF_CORE_READ((struct mm_struct___faults *)mm, mm_rb.rb_node);
    for (int depth = 0; node && depth < KP_MOST_TURNS; depth++) {
        struct vm_area_struct *area =
            (void *)node - bpf_core_field_offset(struct vm_area_struct, vm_rb);
        if (address < BPF_CORE_READ(area, vm_start))
            node = BPF_CORE_READ(node, rb_left);
        else if (address >= BPF_CORE_READ(area, vm_end))
            node = BPF_CORE_READ(node, rb_right);
        else
            return (__u64)area;
    }
    return 0;
}
#endif

static __always_inline void find_mapping(struct task_struct *task, __u64 address,
                                         struct thread *thread)
{
#if KP_BASELINE
    __u64 area = search_mappings((__u64)BPF_CORE_READ(task, mm), address);
    if (area)
        note_mapping(task, (void *)area, &thread);
#else
    bpf_find_vma(task, address, note_mapping, &thread, 0);
#endif
}

// The current task's, if it is in a fault.
static __always_inline struct thread *faulting_thread(struct kp_tracer *tracer)
{
    if (!kp_tracer_find(tracer) || !kp_tracer_follows(tracer))
        return 0;
    struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0, 0);
    return thread && thread->began_ns ? thread : 0;
}

static __always_inline enum type type_of(const struct thread *thread, bool major, bool by_numa)
{
    __u32 changed = thread->changed;
    enum mapping mapping = thread->mapping;
    if (changed & SWAP_ENTRIES || (major && (changed & SHARED_PAGES || mapping == ANONYMOUS)))
        return thread->read_zram || only_zram ? ZRAM : SWAP;
    if (changed & (FILE_PAGES | SHARED_PAGES))
        return changed & ANONYMOUS_PAGES ? COW : major ? FILE_IN : PAGE_CACHE;
    if (mapping == NOT_FOUND || mapping == SPECIAL || by_numa)
        return UNKNOWN;
    if (changed & ANONYMOUS_PAGES)
        return mapping == ANONYMOUS ? ZERO_FILL : COW;
    if (thread->was_present && mapping != SHARED_FILE)
        return COW;
    return mapping == ANONYMOUS ? ZERO_PAGE : major ? FILE_IN : PAGE_CACHE;
}

SEC("perf_event")
int on_fault(const __u64 *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_watches(&tracer))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = kp_thread_storage(&threads, task);
    if (!thread) {
        kp_tracer_miss(&tracer);
        return 0;
    }
    __u64 address = thread->row.addr = address_of(event);
    thread->file = 0;
    thread->mapping = thread->changed = thread->order = thread->read_zram = 0;
    find_mapping(task, address, thread);
    thread->was_present = bpf_probe_read_user(&(char){0}, 1, (void *)address) == 0;
    thread->user_ip = user_ip_of(task);
    thread->numa_faults = numa_faults_of((void *)task);
    read_own_counts((void *)task, thread->own_counts);
    thread->began_ns = bpf_ktime_get_ns();
    return 0;
}

// To make room, a fault may take other pages from its own process. Those are no sign of its kind.
SEC("raw_tp/rss_stat")
int on_count(struct bpf_raw_tracepoint_args *event)
{
    struct kp_tracer tracer;
    struct thread *thread = faulting_thread(&tracer);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!thread || KP_FIELD(task, flags) & PF_MEMALLOC)
        return 0;
    struct task_struct___faults *old = (void *)task;
    __u64 counter = event->args[1] % COUNTERS;
    if (bpf_core_field_exists(old->rss_stat) &&
        KP_FIELD(old, rss_stat.events) > TASK_RSS_EVENTS_THRESH + 1)
        thread->own_counts[counter] = 0;
    else
        thread->changed |= 1 << counter;
    return 0;
}

SEC("raw_tp/mm_page_alloc")
int on_allocation(struct bpf_raw_tracepoint_args *event)
{
    if (event->args[1] == 0 || !event->args[0] || !(event->args[2] & GFP_MOVABLE))
        return 0;
    struct kp_tracer tracer;
    struct thread *thread = faulting_thread(&tracer);
    if (thread)
        thread->order = event->args[1];
    return 0;
}

SEC("raw_tp/block_bio_queue")
int on_request(struct bpf_raw_tracepoint_args *event)
{
    const __u32 zram = 'z' | 'r' << 8 | 'a' << 16 | 'm' << 24;
    struct kp_tracer tracer;
    struct thread *thread = faulting_thread(&tracer);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!thread || KP_FIELD(task, flags) & PF_MEMALLOC)
        return 0;
    struct bio___faults *bio = (void *)event->args[0];
    if (KP_BASELINE && bpf_core_type_exists(btf_trace_block_sleeprq))
        bio = KP_PEEK(void *, event, sizeof(event->args[0]));
    struct gendisk___faults *disk = KP_BASELINE && bpf_core_field_exists(bio->bi_disk)
                                        ? BPF_CORE_READ(bio, bi_disk)
                                        : BPF_CORE_READ(bio, bi_bdev, bd_disk);
    thread->read_zram |= KP_PEEK(__u32, disk->disk_name, 0) == zram;
    return 0;
}

static __always_inline bool end_fault(const struct kp_tracer *tracer, struct thread *thread)
{
    struct kp_row *head = &thread->row.head;
    head->time_ns = thread->began_ns;
    head->dur_ns = bpf_ktime_get_ns() - thread->began_ns;
    head->missing = 0;
    thread->began_ns = 0;
    return kp_tracer_wants(tracer, head->dur_ns);
}

static __always_inline int finish(void *event, bool major)
{
    struct kp_tracer tracer;
    struct thread *thread = faulting_thread(&tracer);
    if (!thread || !end_fault(&tracer, thread))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct fault_row *row = &thread->row;
    if (thread->mapping == NOT_FOUND)
        find_mapping(task, row->addr, thread);
    int counts[COUNTERS] = {0};
    read_own_counts((void *)task, counts);
    for (int i = 0; i < COUNTERS; i++)
        thread->changed |= (counts[i] != thread->own_counts[i]) << i;

    row->major = major;
    row->type = type_of(thread, major, numa_faults_of((void *)task) != thread->numa_faults);
    row->size = row->type == ZERO_FILL || (row->type == COW && !major) ? 1 << thread->order : 1;
    if (row->type == UNKNOWN)
        KP_OMIT(row, type);
    kp_tracer_sign(&tracer, &row->head);
    // A perf event's stack has no frames of tracing to leave out.
    struct kp_stack_request request = {row->head.time_ns + row->head.dur_ns, KP_FIELD(task, pid),
                                       KP_STACK_ONCE | stack_sides(task, false, false)};
    row->head.stack = kp_tracer_stack(&tracer, event, request, 0);
    kp_path_of_file(&row->path, thread->file);
    kp_tracer_send(&tracer, row, KP_BYTES_WITH_PATH(row));
    return 0;
}

SEC("perf_event")
int on_minor(void *event)
{
    return finish(event, false);
}

SEC("perf_event")
int on_major(void *event)
{
    return finish(event, true);
}

// A fault that ended in a signal has no end event either, but its thread has moved on.
SEC(KP_EACH_TASK)
int at_end(struct bpf_iter__task *tour)
{
    struct task_struct *task = tour->task;
    struct kp_tracer tracer;
    if (!task || !kp_tracer_find(&tracer))
        return 0;
    struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
    if (!thread || !thread->began_ns || !(state_of(task) & TASK_ASLEEP) ||
        user_ip_of(task) != thread->user_ip || !end_fault(&tracer, thread))
        return 0;
    struct fault_row *row = &thread->row;
    row->head.unfinished = true;
    KP_OMIT(row, type);
    KP_OMIT(row, major);
    KP_OMIT(row, size);
    kp_tracer_sign_as(&tracer, &row->head, task);
    row->head.stack = kp_tracer_user_stack(&tracer, tour, &row->head, task);
    kp_path_of_file(&row->path, thread->file);
    kp_tracer_send(&tracer, row, KP_BYTES_WITH_PATH(row));
    return 0;
}
