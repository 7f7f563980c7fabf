#include "bpf/baseline.h"

#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

enum {
    PREALLOCATED_BYTES = 32 << 20,
    ENTRY_OVERHEAD_BYTES = 48, // struct htab_elem
    // A tracer of system calls keeps two paths for each thread.
    TASK_MAP_BYTES = 64 << 20,
    MOST_TASKS = 65536,
};

enum {
    SET = BPF_ALU64 | BPF_MOV | BPF_K,
    COPY = BPF_ALU64 | BPF_MOV | BPF_X,
    ADD = BPF_ALU64 | BPF_ADD,
    WIDE = BPF_LD | BPF_DW,
    WORD = BPF_MEM | BPF_DW,
};

static int load(enum bpf_prog_type type, const struct bpf_insn *code, size_t count)
{
    return bpf_prog_load(type, "kperf_baseline", "Dual MIT/GPL", code, count, NULL);
}

// Loads `bpf_map_delete_elem(map, &first_argument)`.
static int load_remover(enum bpf_prog_type type, int map)
{
    const struct bpf_insn code[] = {
        {BPF_LDX | WORD, BPF_REG_1, BPF_REG_1, 0, 0},
        {BPF_STX | WORD, BPF_REG_10, BPF_REG_1, -8, 0},
        {WIDE, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map},
        {0},
        {COPY, BPF_REG_2, BPF_REG_10, 0, 0},
        {ADD, BPF_REG_2, 0, 0, -8},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_map_delete_elem},
        {SET, BPF_REG_0, 0, 0, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    return load(type, code, KP_COUNT(code));
}

// Only for a perf event's program does an old kernel refuse such a map, and not just warn.
static bool has_growing_maps(void)
{
    LIBBPF_OPTS(bpf_map_create_opts, growing, .map_flags = BPF_F_NO_PREALLOC);
    KP_AUTO_CLOSE int map =
        bpf_map_create(BPF_MAP_TYPE_HASH, "kperf", sizeof(uint64_t), 1, 1, &growing);
    KP_AUTO_CLOSE int program = load_remover(BPF_PROG_TYPE_PERF_EVENT, map);
    return program >= 0;
}

// The verifier has allowed a function's tail call since Linux 5.10, but on arm64 only since 6.0.
static bool has_inner_tail_calls(void)
{
    KP_AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "kperf", sizeof(uint32_t),
                                           sizeof(uint32_t), 1, NULL);
    const struct bpf_insn code[] = {
        {BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
        {WIDE, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, map},
        {0},
        {SET, BPF_REG_3, 0, 0, 0},
        {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_tail_call},
        {SET, BPF_REG_0, 0, 0, 0},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    struct kp_program trial = {
        .type = BPF_PROG_TYPE_RAW_TRACEPOINT, .code = code, .size = sizeof(code)};
    KP_AUTO_FREE char *log = NULL;
    KP_AUTO_CLOSE int program = kp_program_load(&trial, &log, &(struct kp_error){0});
    return program >= 0;
}

static bool has_later_helpers(void)
{
    static const enum bpf_func_id HELPERS[] = {
        BPF_FUNC_ringbuf_reserve_dynptr, BPF_FUNC_loop,         BPF_FUNC_find_vma,
        BPF_FUNC_for_each_map_elem,      BPF_FUNC_task_pt_regs, BPF_FUNC_task_storage_get,
    };
    for (size_t i = 0; i < KP_COUNT(HELPERS); i++) {
        if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_RAW_TRACEPOINT, HELPERS[i], NULL) != 1)
            return false;
    }
    // The verifier has known these since Linux 5.12, but arm64's compiler only since 5.18.
    const struct bpf_insn fetch[] = {
        {SET, BPF_REG_0, 0, 0, 0},
        {BPF_STX | WORD, BPF_REG_10, BPF_REG_0, -8, 0},
        {BPF_STX | BPF_ATOMIC | BPF_DW, BPF_REG_10, BPF_REG_0, -8, BPF_ADD | BPF_FETCH},
        {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
    };
    KP_AUTO_CLOSE int program = load(BPF_PROG_TYPE_RAW_TRACEPOINT, fetch, KP_COUNT(fetch));
    return program >= 0 && has_inner_tail_calls();
}

struct shortfalls {
    bool is_known;
    bool of_helpers;
    bool of_maps;
};

static struct shortfalls shortfalls(void)
{
    static struct shortfalls known;
    if (!known.is_known) {
        bool is_asked = getenv("KPERF_BPF_BASELINE"), is_doubtful = !kp_kernel_is_at_least("6.1");
        known.of_helpers = is_asked || (is_doubtful && !has_later_helpers());
        known.of_maps = known.of_helpers || (is_doubtful && !has_growing_maps());
        known.is_known = true;
    }
    return known;
}

bool kp_bpf_is_baseline(void)
{
    return shortfalls().of_helpers;
}

bool kp_bpf_preallocates(void)
{
    return shortfalls().of_maps;
}

uint32_t kp_bpf_most_key_bytes(void)
{
    const uint32_t stack_bytes = 512;
    if (!kp_bpf_is_baseline())
        return UINT32_MAX;
    KP_AUTO_CLOSE int map = bpf_map_create(BPF_MAP_TYPE_HASH, "kperf", 2 * stack_bytes, 1, 1, NULL);
    return map == -E2BIG ? stack_bytes : UINT32_MAX;
}

uint32_t kp_bpf_hash_flags(void)
{
    return kp_bpf_preallocates() ? 0 : BPF_F_NO_PREALLOC;
}

static uint32_t entries_within(size_t bytes, uint32_t wanted, size_t entry_bytes)
{
    return (uint32_t)KP_MIN(wanted, bytes / (entry_bytes + ENTRY_OVERHEAD_BYTES));
}

uint32_t kp_bpf_affordable_entries(uint32_t wanted, size_t entry_bytes)
{
    return kp_bpf_preallocates() ? entries_within(PREALLOCATED_BYTES, wanted, entry_bytes) : wanted;
}

static uint32_t affordable_tasks(uint32_t value_size)
{
    return entries_within(TASK_MAP_BYTES, MOST_TASKS, sizeof(uint64_t) + value_size);
}

int kp_baseline_task_map(uint32_t value_size)
{
    return bpf_map_create(BPF_MAP_TYPE_HASH, "kperf_tasks", sizeof(uint64_t), value_size,
                          affordable_tasks(value_size), NULL);
}

int kp_baseline_reap(int task_map)
{
    KP_AUTO_CLOSE int program = load_remover(BPF_PROG_TYPE_RAW_TRACEPOINT, task_map);
    return program < 0 ? -1 : bpf_raw_tracepoint_open("sched_process_free", program);
}

static void adapt_map(struct bpf_map *map, kp_bpf_maps *task_maps)
{
    uint32_t value_size = bpf_map__value_size(map);
    if (bpf_map__type(map) == BPF_MAP_TYPE_TASK_STORAGE && kp_bpf_is_baseline()) {
        bpf_map__set_type(map, BPF_MAP_TYPE_HASH);
        bpf_map__set_key_size(map, sizeof(uint64_t));
        bpf_map__set_max_entries(map, affordable_tasks(value_size));
        KP_VEC_PUSH(task_maps, map);
    } else if (bpf_map__type(map) == BPF_MAP_TYPE_HASH) {
        size_t entry_bytes = bpf_map__key_size(map) + value_size;
        bpf_map__set_max_entries(map,
                                 kp_bpf_affordable_entries(bpf_map__max_entries(map), entry_bytes));
    } else {
        return;
    }
    bpf_map__set_map_flags(map, 0);
}

kp_bpf_maps kp_baseline_adapt(struct bpf_object *object)
{
    kp_bpf_maps task_maps = {0};
    if (!kp_bpf_preallocates())
        return task_maps;
    // A map that the object shares has its descriptor already.
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
        if (bpf_map__autocreate(map) && bpf_map__fd(map) < 0)
            adapt_map(map, &task_maps);
    }
    return task_maps;
}
