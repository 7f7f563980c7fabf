#include "bpf/walker.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/kernel_offsets.h"
#include "bpf/object.h"
#include "bpf/ring.h"
#include "programs/rules.h"
#include "symbol/cfi/rules.h"
#include "symbol/loader/modules.h"
#include "unwind/teacher.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define IS_ARM64 (KP_ARCH_HOST == KP_ARCH_ARM64)

// Where struct pt_regs has each register of kp_unwind_register_mask.
#ifdef __x86_64__
static const uint8_t SAVED_AT[] = {10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0};
#else
static const uint8_t SAVED_AT[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                   11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                   22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};
#endif

static struct {
    unsigned references;
    struct kp_stack_settings settings;
    int scratch_map;
    int budget_map;
    int rules_map; // -1 until the walker is first loaded
    int processes_map;
    struct kp_teacher teacher;
    struct kp_runtimes runtimes;
} walker;

static bool choose_settings(struct kp_stack_settings *settings, struct kp_error *err)
{
    if (!kp_kernel_stack_offsets(&settings->offsets, err))
        return false;
    settings->can_walk =
        !kp_bpf_is_baseline() && settings->offsets.mm.tree && settings->offsets.inode.changed_s;
    settings->is_arm64 = IS_ARM64;
    settings->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    settings->scratch_count = 2 * (uint32_t)get_nprocs() + 2;
    // A stack lies at the top of the addresses that a process gets without asking for more.
    settings->address_mask =
        IS_ARM64 ? UINT64_MAX >> __builtin_clzll((uintptr_t)__builtin_frame_address(0))
                 : UINT64_MAX;
    return true;
}

bool kp_walker_find_goroutines(volatile struct kp_ring_state *state, struct kp_error *err)
{
    struct kp_stack_offsets offsets;
    if (!kp_kernel_stack_offsets(&offsets, err))
        return false;
    state->goroutines = (struct kp_goroutine_offsets){
        .stack_register = KP_REGISTER_SP(IS_ARM64) * sizeof(__u64),
        .goroutine_register = KP_REGISTER_GOROUTINE(IS_ARM64) * sizeof(__u64),
        .thread_pointer = offsets.task.thread_pointer,
        // A program's only thread-local variable lies there.
        .thread_local = IS_ARM64 ? 16 : -8,
    };
    return true;
}

static void publish(struct kp_runtimes *runtimes, struct kp_runtime_key key,
                    const struct kp_runtime_process *process)
{
    (void)runtimes;
    if (process)
        bpf_map_update_elem(walker.processes_map, &key, process, BPF_ANY);
    else
        bpf_map_delete_elem(walker.processes_map, &key);
}

// An array of one value, which is returned. NULL on failure.
static void *make_mapped(int *map, const char *name, uint32_t size, struct kp_error *err)
{
    LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);
    *map = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), size, 1, &mappable);
    if (*map < 0) {
        kp_bpf_explain(err, errno, "make a map for");
        return NULL;
    }
    void *value = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *map, 0);
    if (value != MAP_FAILED)
        return value;
    kp_fail_errno(err, errno, "cannot map a BPF program's variables");
    kp_fd_close(map);
    return NULL;
}

bool kp_walker_make_rules(struct kp_error *err)
{
    if (!walker.teacher.table)
        walker.teacher.table =
            make_mapped(&walker.rules_map, "kperf_rules", sizeof(struct kp_rule_table), err);
    return walker.teacher.table;
}

static bool make_maps(struct kp_error *err)
{
    // Before Linux 6.1, where nothing walks, a program in an interrupt may not use such a map.
    LIBBPF_OPTS(bpf_map_create_opts, growing,
                .map_flags = walker.settings.can_walk ? BPF_F_NO_PREALLOC : 0);
    walker.scratch_map =
        bpf_map_create(BPF_MAP_TYPE_ARRAY, "kperf_walks", sizeof(__u32), sizeof(struct kp_walk),
                       walker.settings.scratch_count, NULL);
    if (walker.scratch_map >= 0)
        walker.processes_map =
            bpf_map_create(BPF_MAP_TYPE_HASH, "kperf_runtimes", sizeof(struct kp_runtime_key),
                           sizeof(struct kp_runtime_process),
                           walker.settings.can_walk ? KP_RUNTIME_PROCESSES : 1, &growing);
    if (walker.processes_map < 0)
        return kp_bpf_explain(err, errno, "make a map for");
    walker.runtimes.publish = publish;
    walker.teacher.budget =
        make_mapped(&walker.budget_map, "kperf_budget", sizeof(struct kp_dump_budget), err);
    return walker.teacher.budget;
}

bool kp_walker_join(struct kp_error *err)
{
    if (walker.references++ == 0) {
        walker.scratch_map = walker.budget_map = walker.rules_map = walker.processes_map = -1;
        if (!choose_settings(&walker.settings, err) || !make_maps(err)) {
            kp_walker_leave();
            return false;
        }
    }
    if (walker.settings.can_walk)
        kp_walker_hurry();
    return true;
}

void kp_walker_leave(void)
{
    if (--walker.references > 0)
        return;
    kp_runtimes_free(&walker.runtimes);
    if (walker.teacher.table)
        munmap(walker.teacher.table, sizeof(*walker.teacher.table));
    if (walker.teacher.budget)
        munmap(walker.teacher.budget, sizeof(*walker.teacher.budget));
    kp_teacher_free(&walker.teacher);
    kp_fd_close(&walker.scratch_map);
    kp_fd_close(&walker.budget_map);
    kp_fd_close(&walker.rules_map);
    kp_fd_close(&walker.processes_map);
    memset(&walker, 0, sizeof(walker));
}

bool kp_walker_walks(void)
{
    return walker.settings.can_walk;
}

uint32_t kp_walker_runtimes(void)
{
    return walker.runtimes.found;
}

struct kp_walker_parts kp_walker_parts(void)
{
    return (struct kp_walker_parts){walker.settings, walker.scratch_map, walker.budget_map,
                                    walker.rules_map, walker.processes_map};
}

bool kp_walker_pays(void)
{
    return __atomic_load_n(&walker.teacher.budget->dumped_bytes, __ATOMIC_RELAXED) >=
           KP_WALKER_PAYS_BYTES;
}

void kp_walker_hurry(void)
{
    kp_teacher_allow_deep_dumps(&walker.teacher);
    kp_teacher_hurry(&walker.teacher);
}

static void visit(struct kp_resolver *resolver, pid_t pid)
{
    struct kp_task_stat stat;
    if (!kp_procfs_stat(pid, &stat))
        return;
    struct kp_runtime_view process = {pid, kp_model_space(resolver->model, pid, kp_now_ns())};
    kp_runtimes_visit(&walker.runtimes, &process, stat.first_sp);
}

void kp_walker_survey(struct kp_resolver *resolver, const struct kp_target *target)
{
    kp_pids pids = {0};
    struct kp_error ignored;
    if (!resolver->has_runtimes || !walker.settings.can_walk)
        return;
    kp_sideband_expect_runtimes(resolver->sideband.sideband);
    if (!target->held)
        kp_target_processes(target, &pids, &ignored);
    KP_VEC_EACH (pid, &pids)
        visit(resolver, *pid);
    KP_VEC_FREE(&pids);
    KP_VEC_EACH (path, &target->expected_files) {
        struct kp_module *module = kp_modules_open(resolver->sideband.modules, *path, &ignored);
        if (!module)
            continue;
        kp_runtimes_foresee(&walker.runtimes, module);
        kp_module_release(module);
    }
}

static struct kp_addresses take_addresses(const uint64_t **part, size_t count)
{
    *part += count;
    return (struct kp_addresses){*part - count, count};
}

static void parse_dump(const struct kp_stack_record *record, const uint64_t *part,
                       struct kp_parsed_stack *stack)
{
    for (size_t i = 0; i < KP_COUNT(SAVED_AT); i++)
        stack->registers[i] = part[SAVED_AT[i]];
    uint64_t sp = part[KP_REGISTER_SP(IS_ARM64)];
    size_t size = (size_t)record->blocks * KP_STACK_BLOCK,
           below = KP_MIN(sp - kp_dump_start(sp), size);
    const uint8_t *bytes = (const void *)(part + KP_STACK_REGISTERS);
    size_t interrupted_size = (size_t)record->interrupted_blocks * KP_STACK_BLOCK;
    stack->dump = (struct kp_stack_dump){
        .register_abi = record->is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64,
        .register_mask = kp_unwind_register_mask(KP_ARCH_HOST),
        .registers = stack->registers,
        .bytes = bytes + interrupted_size + below,
        .size = size - below,
        .limit = record->is_shortened ? size - below : KP_UNWIND_DUMP_BYTES - KP_RED_ZONE_BYTES,
        .red_zone = KP_MIN(below, (size_t)KP_RED_ZONE_BYTES),
        .interrupted = {record->interrupted_start, bytes, interrupted_size},
    };
    stack->raw.dump = &stack->dump;
}

bool kp_walker_parse(const struct kp_row *head, size_t size, struct kp_parsed_stack *stack)
{
    const struct kp_stack_record *record = (const void *)head;
    if (size < sizeof(*record) || size < kp_stack_bytes(record))
        return false;
    struct kp_raw_stack *raw = &stack->raw;
    *raw = (struct kp_raw_stack){.pid = (pid_t)head->pid,
                                 .tid = (pid_t)head->tid,
                                 .goroutine = head->goroutine,
                                 .time_ns = head->time_ns};
    const uint64_t *part = (const void *)(record + 1);
    raw->kernel = take_addresses(&part, record->kernel_count);
    raw->user = take_addresses(&part, record->walked_count);
    stack->walk = (struct kp_stack_walk){
        .has_frames = record->walked_count > 0,
        .is_past_breakpoint = record->is_past_breakpoint,
        .teacher = &walker.teacher,
        .unknown = {record->unknown_address, record->unknown_file, record->unknown_offset},
        .runtimes = &walker.runtimes,
        .start_stack = record->start_stack,
        .present = record->runtimes,
    };
    if (walker.settings.can_walk)
        raw->walk = &stack->walk;
    if (record->runtimes) {
        stack->walk.stack_pointers = take_addresses(&part, record->walked_count).items;
        stack->walk.captured = (const void *)part;
        stack->walk.captured_count = record->runtime_count;
        part += record->runtime_count * sizeof(struct kp_runtime_frame) / sizeof(*part);
    }
    if (record->chain_count) {
        raw->user = take_addresses(&part, record->chain_count);
        raw->user_is_cut = record->chain_count == KP_STACK_FRAMES;
    }
    if (record->blocks)
        parse_dump(record, part, stack);
    return true;
}

void kp_walker_study(struct kp_resolver *resolver, struct kp_chunk *lesson)
{
    if (!walker.settings.can_walk && !lesson)
        return;
    kp_resolver_update(resolver);
    struct kp_sideband *sideband = resolver->has_runtimes ? resolver->sideband.sideband : NULL;
    for (pid_t pid; sideband && (pid = kp_sideband_take_newcomer(sideband));)
        visit(resolver, pid);
    if (!lesson)
        return;
    for (size_t at = 0; at < lesson->size;) {
        const struct kp_ring_entry *entry = (const void *)(lesson->bytes + at);
        at += kp_ring_entry_bytes(entry->size);
        struct kp_parsed_stack stack;
        if (kp_walker_parse((const void *)(entry + 1), entry->size, &stack))
            kp_resolver_study(resolver, &stack.raw);
    }
    kp_chunk_free(lesson);
}
