#include "sources/trace/tracer.h"

#include "base/console.h"
#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/inline_stacks.h"
#include "bpf/object.h"
#include "bpf/stack_copies.h"
#include "bpf/takers.h"
#include "perf/open.h"
#include "programs/ring.h"
#include "programs/stack_copy.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct tracer {
    struct kp_ring_writers writers;
    struct kp_bpf bpf;
    struct kp_takers *takers; // the source's, or NULL
    const struct kp_target *target;
    bool has_begun;
};

// All that is settled before loading.
struct plan {
    const struct kp_tracer_request *request;
    struct kp_bpf draft; // the object as it was written
    struct kp_record_field *fields;
    char *constants;
    size_t constant_bytes;
    struct kp_ring_maps maps;
};

static void free_plan(struct plan *plan)
{
    kp_bpf_close(&plan->draft);
    free(plan->fields);
    free(plan->constants);
}

// NULL if there is none of that name.
static const struct btf_var_secinfo *find_constant(const struct btf *btf, const char *name)
{
    const struct btf_type *section =
        btf__type_by_id(btf, (__u32)btf__find_by_name_kind(btf, ".rodata", BTF_KIND_DATASEC));
    const struct btf_var_secinfo *variable = btf_var_secinfos(section);
    for (size_t i = 0; i < btf_vlen(section); i++, variable++) {
        __u32 name_at = btf__type_by_id(btf, variable->type)->name_off;
        if (strcmp(btf__name_by_offset(btf, name_at), name) == 0)
            return variable;
    }
    return NULL;
}

static const struct btf_type *plain_type(const struct btf *btf, __u32 id)
{
    return btf__type_by_id(btf, (__u32)btf__resolve_type(btf, id));
}

static bool locate_field(const struct btf *btf, struct kp_record_field *field, struct kp_error *err)
{
    const struct btf_var_secinfo *pointer = find_constant(btf, "row_type");
    const struct btf_type *row =
        pointer ? plain_type(btf, plain_type(btf, pointer->type)->type) : NULL;
    const char *name = field->member ? field->member : field->name;
    for (__u32 i = 0; row && i < btf_vlen(row); i++) {
        const struct btf_member *member = btf_members(row) + i;
        if (strcmp(btf__name_by_offset(btf, member->name_off), name) != 0)
            continue;
        field->offset = btf_member_bit_offset(row, i) / 8;
        field->size = (uint32_t)btf__resolve_size(btf, member->type);
        size_t bit = (field->offset - sizeof(struct kp_row)) / 4;
        field->missing |= bit < 32 ? UINT32_C(1) << bit : 0;
        return true;
    }
    return kp_fail(err, KP_ERROR_USAGE, "the tracer's rows have no field \"%s\"", name);
}

static bool set_constant(const struct btf *btf, const struct kp_tracer_setting *setting,
                         char *constants, struct kp_error *err)
{
    const struct btf_var_secinfo *variable = find_constant(btf, setting->name);
    if (!variable)
        return kp_fail(err, KP_ERROR_USAGE, "the tracer has no setting \"%s\"", setting->name);
    const struct btf_type *type = plain_type(btf, variable->type);
    size_t each = variable->size / (btf_is_array(type) ? btf_array(type)->nelems : 1);
    if (each > sizeof(*setting->values) || setting->count * each > variable->size)
        return kp_fail(err, KP_ERROR_USAGE, "too many values for \"%s\"", setting->name);
    for (size_t i = 0; i < setting->count; i++)
        memcpy(constants + variable->offset + i * each, &setting->values[i], each);
    return true;
}

static bool make_plan(struct plan *plan, struct kp_error *err)
{
    const struct kp_tracer_request *request = plan->request;
    if (!kp_bpf_read(&plan->draft, request->object, err))
        return false;
    if (!bpf_object__find_map_by_name(plan->draft.object, "ring_map"))
        return kp_fail(err, KP_ERROR_USAGE, "\"%s\" is no tracer", request->object);
    if (kp_bpf_is_baseline() && !kp_bpf_has_baseline(request->object))
        return kp_fail_old_kernel(err, KP_BEYOND_BASELINE, "the tracer \"%s\"", request->object);
    const struct btf *btf = bpf_object__btf(plan->draft.object);

    size_t count = request->ring.field_count;
    plan->fields = kp_memdup(request->ring.fields, count * sizeof(*plan->fields));
    for (size_t i = 0; i < count; i++) {
        if (plan->fields[i].size == 0 && !locate_field(btf, &plan->fields[i], err))
            return false;
    }
    const void *constants = bpf_map__initial_value(
        bpf_object__find_map_by_name(plan->draft.object, ".rodata"), &plan->constant_bytes);
    plan->constants = kp_memdup(constants, plan->constant_bytes);
    for (size_t i = 0; i < request->setting_count; i++) {
        if (!set_constant(btf, &request->settings[i], plan->constants, err))
            return false;
    }
    return true;
}

static void configure(struct bpf_object *object, const void *context)
{
    const struct plan *plan = context;
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), plan->constants,
                               plan->constant_bytes);
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "scope_map"), plan->maps.scope);
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "state_map"), plan->maps.state);
    bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "ring_map"), plan->maps.ring);
    for (size_t i = 0; i < plan->request->map_count; i++) {
        const struct kp_tracer_map *wanted = &plan->request->maps[i];
        struct bpf_map *map = bpf_object__find_map_by_name(object, wanted->name);
        if (map && wanted->fd >= 0)
            bpf_map__reuse_fd(map, wanted->fd);
        else if (map)
            bpf_map__set_value_size(map, wanted->value_size);
    }
    if (kp_bpf_is_baseline())
        kp_inline_stacks_configure(object, plan->maps.takers);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));) {
        bool wanted = true;
        for (size_t i = 0; i < plan->request->unwanted_count; i++)
            wanted &= strcmp(plan->request->unwanted[i], bpf_program__name(each)) != 0;
        bpf_program__set_autoload(each, wanted);
        if (kp_bpf_is_baseline() && bpf_program__expected_attach_type(each) == BPF_TRACE_ITER)
            bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "stack_copies"),
                                     KP_COPIED_BLOCKS);
    }
}

static bool attach_to_event(struct tracer *tracer, const struct kp_tracer_event *event,
                            struct kp_error *err)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = event->config, .sample_period = 1};
    struct kp_cpuset online;
    if (!kp_cpuset_online(&online, err))
        return false;
    KP_CPUSET_EACH (cpu, &online) {
        struct kp_perf_site site = {-1, cpu, -1};
        int fd = kp_perf_open(&attr, site, -1);
        if (fd < 0)
            return kp_perf_explain(err, errno, "watch a software event", NULL, &attr, site);
        KP_VEC_PUSH(&tracer->bpf.links, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, kp_bpf_program(&tracer->bpf, event->program)) != 0)
            return kp_bpf_explain(err, errno, "attach");
    }
    return true;
}

// libbpf takes the question mark off a section's name, and would not load its program.
static bool is_optional(const struct plan *plan, const char *program)
{
    return !bpf_program__autoload(bpf_object__find_program_by_name(plan->draft.object, program));
}

static bool give_takers(const struct tracer *tracer, const struct bpf_program *program,
                        struct kp_error *err)
{
    if (!tracer->takers || !bpf_program__autoload(program))
        return true;
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(tracer->bpf.object, map));) {
        if (bpf_map__type(map) == BPF_MAP_TYPE_PROG_ARRAY &&
            !kp_takers_serve(tracer->takers, program, bpf_map__fd(map), err))
            return false;
    }
    return true;
}

static bool attach(struct tracer *tracer, const struct plan *plan, struct kp_error *err)
{
    const struct kp_tracer_request *request = plan->request;
    struct bpf_object *object = tracer->bpf.object;
    for (struct bpf_program *each = NULL; (each = bpf_object__prev_program(object, each));) {
        const char *name = bpf_program__name(each);
        const char *section = bpf_program__section_name(each);
        if (!give_takers(tracer, each, err))
            return false;
        bool is_tracepoint =
            strncmp(section, "raw_tp/", 7) == 0 || strncmp(section, "tp_btf/", 7) == 0;
        if (is_tracepoint && !kp_bpf_attach(&tracer->bpf, name, err) &&
            !(err->errnum == ENOENT && is_optional(plan, name)))
            return false;
        for (size_t i = 0; i < request->event_count; i++) {
            if (bpf_program__autoload(each) && strcmp(request->events[i].program, name) == 0 &&
                !attach_to_event(tracer, &request->events[i], err))
                return false;
        }
    }
    return true;
}

// A supervisor adopts all orphans, so with no child it has no descendant. False if that is unknown.
static bool has_left_nothing(const struct kp_target *target)
{
    pid_t supervisor = target->supervisor;
    KP_AUTO_FREE char *children =
        supervisor ? kp_sysfs_text("/proc/%d/task/%d/children", supervisor, supervisor) : NULL;
    return children && !children[0];
}

// False with errno on failure.
static bool visit_tasks(const struct tracer *tracer, const struct bpf_program *iterator)
{
    if (kp_bpf_is_baseline())
        kp_stack_copies_fill(kp_bpf_map(&tracer->bpf, "stack_copies"), tracer->target);
    // Verifying the code that takes a task's stack costs milliseconds.
    bool takes_stacks = tracer->takers && !has_left_nothing(tracer->target);
    int completed = takes_stacks ? kp_takers_complete(tracer->takers, iterator) : -1;
    int program = completed >= 0 ? completed : bpf_program__fd(iterator);
    KP_AUTO_CLOSE int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
    KP_AUTO_CLOSE int tour = link < 0 ? -1 : bpf_iter_create(link);
    if (tour < 0)
        return false;
    while (read(tour, &(char){0}, 1) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return false;
    }
    return true;
}

static void run_programs(const struct tracer *tracer, bool at_start)
{
    const struct kp_bpf *bpf = &tracer->bpf;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->object, each));) {
        if (!bpf_program__autoload(each) ||
            at_start != !strncmp(bpf_program__name(each), "at_start", 8))
            continue;
        bool ok = true;
        if (bpf_program__expected_attach_type(each) == BPF_TRACE_ITER)
            ok = visit_tasks(tracer, each);
        else if (strcmp(bpf_program__section_name(each), "raw_tp") == 0)
            ok = kp_bpf_run(bpf_program__fd(each), -1);
        if (!ok)
            kp_warn("what was under way as a trace %s has no rows: %s",
                    at_start ? "began" : "ended", strerror(errno));
    }
}

static void begin(struct kp_ring_writers *writers)
{
    struct tracer *tracer = KP_CONTAINER(writers, struct tracer, writers);
    tracer->has_begun = true;
    // A command that has yet to start has nothing open.
    if (!tracer->target->held)
        run_programs(tracer, true);
}

static void finish(struct kp_ring_writers *writers)
{
    struct tracer *tracer = KP_CONTAINER(writers, struct tracer, writers);
    kp_bpf_detach(&tracer->bpf);
    if (tracer->has_begun)
        run_programs(tracer, false);
}

static void free_tracer(struct kp_ring_writers *writers)
{
    struct tracer *tracer = KP_CONTAINER(writers, struct tracer, writers);
    kp_bpf_close(&tracer->bpf);
    free(tracer);
}

struct kp_source *kp_tracer_open(const struct kp_tracer_request *request, const struct kp_bpf **bpf,
                                 struct kp_error *err)
{
    KP_CLEANUP(free_plan) struct plan plan = {.request = request};
    if (!make_plan(&plan, err))
        return NULL;
    struct kp_ring_request ring = request->ring;
    ring.fields = plan.fields;
    struct kp_source *source = kp_ring_source_open(&ring, err);
    if (!source)
        return NULL;

    struct tracer *tracer = KP_NEW(struct tracer);
    tracer->writers = (struct kp_ring_writers){begin, finish, free_tracer};
    tracer->bpf.needs_libbpf = true;
    kp_ring_source_own(source, &tracer->writers);
    plan.maps = kp_ring_source_maps(source);
    tracer->takers = kp_bpf_is_baseline() ? NULL : plan.maps.takers;
    tracer->target = ring.target;
    *bpf = &tracer->bpf;
    if (kp_bpf_load(&tracer->bpf, request->object, configure, &plan, err) &&
        attach(tracer, &plan, err))
        return source;
    source->ops->free(source);
    return NULL;
}

void kp_tracer_descriptors(const struct kp_bpf *bpf, kp_descriptor_visitor *visit, void *context)
{
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->object, each));) {
        if (bpf_program__autoload(each))
            visit("programs", bpf_program__name(each), bpf_program__fd(each), context);
    }
    for (struct bpf_map *each = NULL; (each = bpf_object__next_map(bpf->object, each));)
        visit("maps", bpf_map__name(each), bpf_map__fd(each), context);
}
