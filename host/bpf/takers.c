#include "bpf/takers.h"

#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/inline_stacks.h"
#include "bpf/linker.h"
#include "bpf/object.h"
#include "bpf/scope.h"
#include "bpf/walker.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>

struct kp_taker {
    struct kp_program kind; // it owns `module`
    int map;
    int served; // the descriptor that a tracer has for that map, or -1
    int program;
};

static KP_VEC(struct kp_takers *) all_open;

static const char *object_for(const struct kp_takers *takers)
{
    switch (takers->runtimes) {
    case 0:
        return takers->walks ? "taker_native" : "taker_dumps";
    case 1 << KP_RUNTIME_PYTHON:
        return "taker_python";
    case 1 << KP_RUNTIME_LUAJIT:
        return "taker_luajit";
    case 1 << KP_RUNTIME_HOTSPOT:
        return "taker_hotspot";
    default:
        return "taker_all";
    }
}

static bool link_taker(const struct kp_takers *takers, const char *program,
                       struct kp_linked *linked, struct kp_error *err)
{
    if (takers->walks && !kp_walker_make_rules(err))
        return false;
    struct kp_walker_parts walker = kp_walker_parts();
    walker.settings.runtimes = takers->runtimes;
    walker.settings.takes_samples = takers->takes_samples;
    walker.settings.sends_samples = takers->sends_samples;
    walker.settings.follows_samples = takers->follows_samples;
    const struct kp_link_map maps[] = {
        {".rodata.stacks", .constants = &walker.settings},
        {"walk_scratch", .fd = walker.scratch_map},
        {"walk_budget", .fd = walker.budget_map},
        {"walk_rules", .fd = walker.rules_map},
        {"walk_processes", .fd = walker.processes_map},
        {"scope_map", .fd = takers->scope_map},
        {"state_map", .fd = takers->ring->state_map},
        {"ring_map", .fd = takers->ring->map},
        {0},
    };
    return kp_bpf_link(linked, object_for(takers), program, maps, err);
}

// The kernel lets a program jump only to one that is like it in all of these.
static bool is_alike(const struct kp_program *a, const struct kp_program *b)
{
    return a->type == b->type && a->attach_type == b->attach_type &&
           a->function_id == b->function_id &&
           strcmp(a->module ? a->module : "", b->module ? b->module : "") == 0;
}

// The first that is loaded for that kind, or NULL.
static const struct kp_taker *find(const struct kp_takers *takers, const struct kp_program *kind)
{
    KP_VEC_EACH (taker, &takers->loaded) {
        if (is_alike(&taker->kind, kind))
            return taker;
    }
    return NULL;
}

// The first of a kind loads the program, and the others share it.
static bool install(struct kp_takers *takers, struct kp_taker *taker, struct kp_error *err)
{
    const struct kp_taker *first = find(takers, &taker->kind);
    if (!first || first == taker) {
        KP_CLEANUP(kp_linked_free) struct kp_linked linked = {0};
        struct kp_program kind = taker->kind;
        kind.name =
            takers->takes_samples && !takers->follows_samples ? "take_sample" : "take_stack";
        if (taker->program >= 0)
            KP_VEC_PUSH(&takers->retired, taker->program);
        taker->program = -1;
        if (!link_taker(takers, kind.name, &linked, err) ||
            (taker->program = kp_linked_load(&linked, kind, err)) < 0)
            return false;
        first = taker;
    }
    return bpf_map_update_elem(taker->map, &(__u32){0}, &first->program, BPF_ANY) == 0 ||
           kp_bpf_explain(err, errno, "attach");
}

static void forget_completed(struct kp_takers *takers)
{
    if (takers->completed.iterator)
        kp_fd_close(&takers->completed.program);
    takers->completed.iterator = NULL;
}

// Returns whether that has changed.
static bool choose_parts(struct kp_takers *takers, uint32_t runtimes)
{
    runtimes = takers->runtimes | (runtimes & takers->known_runtimes);
    bool walks = runtimes || kp_walker_pays();
    bool has_changed = runtimes != takers->runtimes || walks != takers->walks;
    takers->runtimes = runtimes;
    takers->walks = walks;
    return has_changed;
}

bool kp_takers_open(struct kp_takers *takers, const struct kp_ring *ring,
                    const struct kp_target *target, struct kp_error *err)
{
    if (!kp_walker_join(err))
        return false;
    takers->ring = ring;
    takers->scope_map = kp_scope_map(target->scope);
    takers->known_runtimes = kp_walker_walks() ? kp_runtimes_known() : 0;
    // Loading the hooks later would cost a command's first stacks their frames.
    choose_parts(takers, target->expected_runtimes);
    KP_VEC_PUSH(&all_open, takers);
    return true;
}

void kp_takers_close(struct kp_takers *takers)
{
    if (!takers->ring)
        return;
    KP_VEC_EACH (taker, &takers->loaded) {
        kp_fd_close(&taker->map);
        kp_fd_close(&taker->program);
        free((char *)taker->kind.module);
    }
    KP_VEC_FREE(&takers->loaded);
    KP_VEC_EACH (fd, &takers->retired)
        kp_fd_close(fd);
    KP_VEC_FREE(&takers->retired);
    forget_completed(takers);
    size_t index = 0;
    while (all_open.items[index] != takers)
        index++;
    KP_VEC_SPLICE(&all_open, index, 1, 0);
    takers->ring = NULL;
    if (all_open.count == 0) {
        KP_VEC_FREE(&all_open);
        kp_inline_stacks_forget();
    }
    kp_walker_leave();
}

// For the map `served`, or with -1 for a new one. Gives the map's descriptor, or -1.
static int add(struct kp_takers *takers, const struct kp_program *kind, int served,
               struct kp_error *err)
{
    kp_takers_update(takers);
    struct kp_taker taker = {.kind = *kind, .served = served, .program = -1};
    taker.map = served >= 0 ? fcntl(served, F_DUPFD_CLOEXEC, 0)
                            : bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "kperf_taker", sizeof(__u32),
                                             sizeof(__u32), 1, NULL);
    if (taker.map < 0) {
        kp_bpf_explain(err, errno, "make a map for");
    } else if (install(takers, &taker, err)) {
        taker.kind.module = kind->module ? kp_strdup(kind->module) : NULL;
        KP_VEC_PUSH(&takers->loaded, taker);
    } else {
        kp_fd_close(&taker.program);
        kp_fd_close(&taker.map);
    }
    return taker.map;
}

int kp_takers_map(struct kp_takers *takers, const struct kp_program *kind, struct kp_error *err)
{
    const struct kp_taker *taker = find(takers, kind);
    return taker ? taker->map : add(takers, kind, -1, err);
}

int kp_takers_placeholder(const struct kp_takers *takers)
{
    return kp_bpf_is_baseline() ? takers->ring->map : ~takers->ring->map;
}

static bool loads_map(const struct bpf_insn *instruction, int fd)
{
    return instruction->code == (BPF_LD | BPF_IMM | BPF_DW) &&
           instruction->src_reg == BPF_PSEUDO_MAP_FD && instruction->imm == fd;
}

bool kp_takers_bind(const struct kp_program *kind, void *code, size_t size, struct kp_error *err)
{
    struct bpf_insn *first = code;
    KP_VEC_EACH (takers, &all_open) {
        for (struct bpf_insn *at = first; at < first + size / sizeof(*at); at++) {
            if (loads_map(at, ~(*takers)->ring->map) &&
                (at->imm = kp_takers_map(*takers, kind, err)) < 0)
                return false;
        }
    }
    return true;
}

bool kp_takers_serve(struct kp_takers *takers, const struct bpf_program *program, int map,
                     struct kp_error *err)
{
    struct kp_program kind = {.type = bpf_program__type(program),
                              .attach_type = bpf_program__expected_attach_type(program)};
    KP_VEC_EACH (taker, &takers->loaded) {
        if (taker->served == map)
            return true;
    }
    const struct bpf_insn *code = bpf_program__insns(program);
    for (size_t i = 0; i < bpf_program__insn_cnt(program); i++) {
        if (loads_map(&code[i], map))
            return add(takers, &kind, map, err) >= 0;
    }
    return true;
}

// Once libbpf has loaded a program, its instructions are relocated and have the maps' descriptors.
static int load_completed(const struct kp_takers *takers, const struct bpf_program *iterator)
{
    KP_CLEANUP(kp_linked_free) struct kp_linked linked = {0};
    int count = (int)bpf_program__insn_cnt(iterator);
    kp_buffer_append(&linked.code, bpf_program__insns(iterator),
                     (size_t)count * sizeof(struct bpf_insn));
    struct bpf_insn *code = (void *)linked.code.bytes;
    bool asks = false;
    for (int i = 0; i < count; i++) {
        if (code[i].code != (BPF_ALU64 | BPF_MOV | BPF_K) || code[i].imm != KP_TAKER_MARK)
            continue;
        code[i] =
            (struct bpf_insn){BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = count - i - 1};
        asks = true;
    }
    struct bpf_prog_info info = {0};
    struct kp_error ignored;
    // The other takers have done their work, or are brought up to date at the next occasion.
    struct kp_takers latest = *takers;
    choose_parts(&latest, kp_walker_runtimes());
    if (!asks ||
        bpf_obj_get_info_by_fd(bpf_program__fd(iterator), &info, &(__u32){sizeof(info)}) != 0 ||
        !link_taker(&latest, "take_task_stack", &linked, &ignored))
        return -1;
    struct kp_program kind = {.type = BPF_PROG_TYPE_TRACING,
                              .attach_type = BPF_TRACE_ITER,
                              .function_id = info.attach_btf_id,
                              .is_sleepable = true,
                              .name = bpf_program__name(iterator)};
    return kp_linked_load(&linked, kind, &ignored);
}

int kp_takers_complete(struct kp_takers *takers, const struct bpf_program *iterator)
{
    if (takers->completed.iterator != iterator) {
        forget_completed(takers);
        takers->completed.program = load_completed(takers, iterator);
        takers->completed.iterator = iterator;
    }
    return takers->completed.program;
}

// A taker that cannot be replaced goes on as it is.
void kp_takers_update(struct kp_takers *takers)
{
    if (!takers->ring || !choose_parts(takers, kp_walker_runtimes()))
        return;
    KP_VEC_EACH (taker, &takers->loaded)
        install(takers, taker, &(struct kp_error){0});
    forget_completed(takers);
    kp_walker_hurry();
}
