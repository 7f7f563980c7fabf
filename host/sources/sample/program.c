#include "sources/sample/program.h"

#include "base/sysfs.h"
#include "bpf/linker.h"
#include "bpf/object.h"
#include "bpf/scope.h"
#include "bpf/walker.h"
#include "perf/open.h"
#include "programs/sample.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/ioctl.h>

static struct kp_program kind_of(const struct kp_sample_program *program)
{
    return program->plan.raw_tracepoint
               ? (struct kp_program){.type = BPF_PROG_TYPE_RAW_TRACEPOINT, .name = "on_tracepoint"}
               : (struct kp_program){.type = BPF_PROG_TYPE_PERF_EVENT, .name = "on_sample"};
}

static void close_takers(struct kp_sample_program *program)
{
    kp_takers_close(&program->takers);
    kp_ring_close(&program->ring);
    program->plan.walks = program->plan.sends_samples = false;
    program->plan.raw_tracepoint = NULL;
}

// Gives the taker's map. Where that fails it gives -1, and perf's own dumps serve.
static int open_takers(struct kp_sample_program *program, const struct kp_target *target,
                       size_t ring_bytes)
{
    struct kp_error ignored;
    struct kp_takers *takers = &program->takers;
    takers->takes_samples = true;
    takers->sends_samples = program->plan.sends_samples;
    takers->follows_samples = program->plan.raw_tracepoint;
    struct kp_program kind = kind_of(program);
    int map = kp_takers_open(takers, &program->ring, target, &ignored) && kp_walker_walks() &&
                      kp_ring_map(&program->ring, ring_bytes, &ignored)
                  ? kp_takers_map(takers, &kind, &ignored)
                  : -1;
    if (map < 0)
        close_takers(program);
    else if (takers->known_runtimes)
        kp_walker_find_goroutines(program->ring.state, &ignored);
    return map;
}

static bool load(struct kp_sample_program *program, const struct kp_target *target, int taker_map,
                 struct kp_error *err)
{
    const struct kp_sample_choice *plan = &program->plan;
    struct kp_sample_settings settings = {.filters = plan->on_cpus,
                                          .walks = plan->walks,
                                          .samples_host = target->kind != KP_TARGET_TASKS};
    if (plan->raw_tracepoint && plan->syscall >= 0) {
        settings.syscall = (__u32)plan->syscall;
        settings.syscall_offset =
            KP_REGISTER_SYSCALL(KP_ARCH_HOST == KP_ARCH_ARM64) * sizeof(__u64);
    }
    const struct kp_link_map maps[] = {
        {".rodata.settings", .constants = &settings},
        {"scope_map", .fd = kp_scope_map(program->scope)},
        {taker_map < 0 ? NULL : "taker_map", .fd = taker_map},
        {"state_map", .fd = program->ring.state_map},
        {0},
    };
    struct kp_program kind = kind_of(program);
    KP_CLEANUP(kp_linked_free) struct kp_linked linked = {0};
    return kp_bpf_link(&linked, "sample", kind.name, maps, err) &&
           (program->fd = kp_linked_load(&linked, kind, err)) >= 0;
}

// A tracepoint's callbacks run in the order of their coming, and perf's stays while it has any
// event.
static bool follow_perf(struct kp_sample_program *program, const struct perf_event_attr *attr,
                        struct kp_error *err)
{
    struct perf_event_attr idle = {.type = attr->type, .config = attr->config, .disabled = true};
    program->first_event = kp_perf_open(&idle, KP_PERF_OURSELVES, -1);
    if (program->first_event >= 0)
        program->link = bpf_raw_tracepoint_open(program->plan.raw_tracepoint, program->fd);
    return program->link >= 0 || kp_bpf_explain(err, errno, "attach");
}

bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            const struct perf_event_attr *attr, struct kp_target *target,
                            size_t ring_bytes, struct kp_error *err)
{
    program->plan = plan;
    program->fd = program->first_event = program->link = -1;
    program->scope = kp_scope_join(target, err);
    if (!program->scope)
        return false;
    int taker_map = plan.walks ? open_takers(program, target, ring_bytes) : -1;
    if (!program->plan.walks && !plan.on_cpus)
        return true;
    return load(program, target, taker_map, err) &&
           (!program->plan.raw_tracepoint || follow_perf(program, attr, err));
}

void kp_sample_program_close(struct kp_sample_program *program)
{
    if (program->scope) {
        kp_fd_close(&program->link);
        kp_fd_close(&program->first_event);
        kp_fd_close(&program->fd);
    }
    close_takers(program);
    kp_scope_leave(program->scope);
    program->scope = NULL;
    program->plan.on_cpus = false;
}

bool kp_sample_program_attach(const struct kp_sample_program *program, int fd, struct kp_error *err)
{
    if (!program->scope || program->fd < 0 || program->plan.raw_tracepoint)
        return true;
    // The thread may have gone.
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program->fd) == 0 || errno == ENODEV ||
           kp_bpf_explain(err, errno, "attach");
}

void kp_sample_program_enable(struct kp_sample_program *program, bool on)
{
    if (program->plan.walks)
        program->ring.state->enabled = on;
}
