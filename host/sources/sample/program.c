#include "sources/sample/program.h"

#include "bpf/scope.h"
#include "bpf/walker.h"
#include "programs/sample.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>

static void configure_filter(struct bpf_object *object, const void *context)
{
    const struct kp_sample_program *program = context;
    struct kp_sample_settings settings = {program->plan.on_cpus, program->plan.walks};
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"), &settings,
                               sizeof(settings));
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "scope_map"),
                      kp_scope_map(program->scope));
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "state_map"), false);
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "ring_map"), false);
}

static void configure_walker(struct bpf_object *object, const void *context)
{
    const struct kp_sample_program *program = context;
    kp_walker_configure(object, program->runtimes);
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "scope_map"),
                      kp_scope_map(program->scope));
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "state_map"), program->ring.state_map);
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "ring_map"), program->ring.map);
}

static bool load_walker(struct kp_sample_program *program, struct kp_error *err)
{
    kp_bpf_close(&program->walker);
    program->runtimes |= kp_walker_runtimes() & program->known_runtimes;
    program->walker.needs_libbpf = true;
    const char *name = program->runtimes ? "sample_stack" : "sample_stack_native";
    return kp_bpf_load(&program->walker, name, configure_walker, program, err);
}

// Until then the filter's map keeps the one before alive.
static bool switch_to_walker(const struct kp_sample_program *program, struct kp_error *err)
{
    int fd = kp_bpf_program(&program->walker, "take_stack");
    return bpf_map_update_elem(kp_bpf_map(&program->filter, "walker_map"), &(__u32){0}, &fd,
                               BPF_ANY) == 0 ||
           kp_bpf_explain(err, errno, "attach");
}

static void close_walker(struct kp_sample_program *program)
{
    kp_bpf_close(&program->walker);
    kp_ring_close(&program->ring);
    if (program->has_walker)
        kp_walker_leave();
    program->has_walker = program->plan.walks = false;
}

// Where that fails, perf's own dumps serve.
static void try_walker(struct kp_sample_program *program, size_t ring_bytes)
{
    struct kp_error ignored;
    program->has_walker = kp_walker_join(&ignored);
    if (!program->has_walker || !kp_walker_walks() ||
        !kp_ring_map(&program->ring, ring_bytes, &ignored) || !load_walker(program, &ignored))
        close_walker(program);
    else if (program->known_runtimes)
        kp_walker_find_goroutines(program->ring.state, &ignored);
}

bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            struct kp_target *target, size_t ring_bytes, struct kp_error *err)
{
    program->plan = plan;
    program->known_runtimes = kp_runtimes_known();
    // Loading the hooks later would cost the command's first samples their frames.
    program->runtimes = target->expected_runtimes & program->known_runtimes;
    program->scope = kp_scope_join(target, err);
    if (!program->scope)
        return false;
    if (plan.walks)
        try_walker(program, ring_bytes);
    program->filter.needs_libbpf = true;
    return kp_bpf_load(&program->filter, "sample", configure_filter, program, err) &&
           (!program->plan.walks || switch_to_walker(program, err));
}

void kp_sample_program_close(struct kp_sample_program *program)
{
    kp_bpf_close(&program->filter);
    close_walker(program);
    kp_scope_leave(program->scope);
    program->scope = NULL;
    program->plan.on_cpus = false;
}

bool kp_sample_program_attach(const struct kp_sample_program *program, int fd, struct kp_error *err)
{
    // The thread may have gone.
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, kp_bpf_program(&program->filter, "on_sample")) == 0 ||
           errno == ENODEV || kp_bpf_explain(err, errno, "attach");
}

void kp_sample_program_update(struct kp_sample_program *program)
{
    struct kp_error ignored;
    if (program->plan.walks &&
        kp_walker_runtimes() & program->known_runtimes & ~program->runtimes &&
        load_walker(program, &ignored))
        switch_to_walker(program, &ignored);
}
