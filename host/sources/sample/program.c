#include "sources/sample/program.h"

#include "base/sysfs.h"
#include "bpf/linker.h"
#include "bpf/object.h"
#include "bpf/scope.h"
#include "bpf/walker.h"
#include "programs/sample.h"

#include <errno.h>
#include <sys/ioctl.h>

static const struct kp_program KIND = {.type = BPF_PROG_TYPE_PERF_EVENT, .name = "on_sample"};

static void close_takers(struct kp_sample_program *program)
{
    kp_takers_close(&program->takers);
    kp_ring_close(&program->ring);
    program->plan.walks = program->plan.sends_samples = false;
}

// Gives the taker's map. Where that fails it gives -1, and perf's own dumps serve.
static int open_takers(struct kp_sample_program *program, const struct kp_target *target,
                       size_t ring_bytes)
{
    struct kp_error ignored;
    struct kp_takers *takers = &program->takers;
    takers->takes_samples = true;
    takers->sends_samples = program->plan.sends_samples;
    int map = kp_takers_open(takers, &program->ring, target, &ignored) && kp_walker_walks() &&
                      kp_ring_map(&program->ring, ring_bytes, &ignored)
                  ? kp_takers_map(takers, &KIND, &ignored)
                  : -1;
    if (map < 0)
        close_takers(program);
    else if (takers->known_runtimes)
        kp_walker_find_goroutines(program->ring.state, &ignored);
    return map;
}

bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            struct kp_target *target, size_t ring_bytes, struct kp_error *err)
{
    program->plan = plan;
    program->filter = -1;
    program->scope = kp_scope_join(target, err);
    if (!program->scope)
        return false;
    int taker_map = plan.walks ? open_takers(program, target, ring_bytes) : -1;
    struct kp_sample_settings settings = {program->plan.on_cpus, program->plan.walks};
    const struct kp_link_map maps[] = {
        {".rodata.settings", .constants = &settings},
        {"scope_map", .fd = kp_scope_map(program->scope)},
        {taker_map < 0 ? NULL : "taker_map", .fd = taker_map},
        {0},
    };
    KP_CLEANUP(kp_linked_free) struct kp_linked linked = {0};
    return kp_bpf_link(&linked, "sample", KIND.name, maps, err) &&
           (program->filter = kp_linked_load(&linked, KIND, err)) >= 0;
}

void kp_sample_program_close(struct kp_sample_program *program)
{
    if (program->scope)
        kp_fd_close(&program->filter);
    close_takers(program);
    kp_scope_leave(program->scope);
    program->scope = NULL;
    program->plan.on_cpus = false;
}

bool kp_sample_program_attach(const struct kp_sample_program *program, int fd, struct kp_error *err)
{
    // The thread may have gone.
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, program->filter) == 0 || errno == ENODEV ||
           kp_bpf_explain(err, errno, "attach");
}
