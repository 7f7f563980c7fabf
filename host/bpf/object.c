#include "bpf/object.h"

#include "base/capability.h"
#include "base/embedded.h"
#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/btf_file.h"
#include "process/limits.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

// This one needs errno.h.
#include <bpf/skel_internal.h>

// What a load has open for a while: types, a loader, and trials of the kernel.
#define LOADER_DESCRIPTORS 4

extern const struct kp_embedded kp_bpf_objects[];

bool kp_bpf_explain(struct kp_error *err, int errnum, const char *verb)
{
    kp_fail_errno(err, errnum, "cannot %s a BPF program", verb);
    if (errnum == EPERM || (errnum == EACCES && !kp_may_load_bpf()))
        return kp_error_advise(err, "run as root, or with CAP_BPF and CAP_PERFMON");
    if (errnum == EMFILE || errnum == ENOMEM)
        return false;
    err->code = KP_ERROR_UNSUPPORTED;
    if (!kp_kernel_is_at_least("5.10"))
        return kp_error_advise(err, "it needs Linux 5.10 or later");
    if (access(KP_KERNEL_BTF, F_OK) != 0)
        return kp_error_advise(err, "it needs a kernel built with CONFIG_DEBUG_INFO_BTF");
    return kp_error_advise(err, "KPERF_BPF_LOG=1 shows what libbpf and the verifier say");
}

bool kp_bpf_has_descriptors(const struct bpf_object *object, struct kp_error *err)
{
    size_t count = LOADER_DESCRIPTORS;
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));)
        count++;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));)
        count += bpf_program__autoload(each);
    return kp_limits_need_descriptors(count, "load a BPF program", err);
}

static const struct kp_embedded *find_baseline(const char *name)
{
    KP_AUTO_FREE char *variant = kp_format("%s.baseline", name);
    return kp_embedded_find(kp_bpf_objects, variant);
}

bool kp_bpf_has_baseline(const char *name)
{
    return find_baseline(name);
}

bool kp_bpf_read(struct kp_bpf *bpf, const char *name, struct kp_error *err)
{
    if (!getenv("KPERF_BPF_LOG"))
        libbpf_set_print(NULL);
    const struct kp_embedded *file = kp_bpf_is_baseline() ? find_baseline(name) : NULL;
    if (!file)
        file = kp_embedded_find(kp_bpf_objects, name);
    if (!file)
        return kp_fail(err, KP_ERROR_NOT_FOUND, "there is no BPF program \"%s\"", name);
    struct bpf_object_open_opts options = {.sz = sizeof(options), .object_name = name};
    bpf->object = bpf_object__open_mem(file->begin, (size_t)(file->end - file->begin), &options);
    return bpf->object || kp_bpf_explain(err, errno, "read");
}

// libbpf spends most of a load on reading the kernel's types. From Linux 5.17 on it can instead
// write a loader, itself a BPF program, that has the kernel do the relocating.
static bool load_in_kernel(struct kp_bpf *bpf)
{
    struct gen_loader_opts loader = {.sz = sizeof(loader)};
    if (bpf_object__gen_loader(bpf->object, &loader) != 0 || bpf_object__load(bpf->object) != 0)
        return false;
    size_t map_count = 0;
    size_t program_count = 0;
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(bpf->object, map));)
        map_count++;
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf->object, each));)
        program_count += bpf_program__autoload(each);

    size_t size = sizeof(struct bpf_loader_ctx) + map_count * sizeof(struct bpf_map_desc) +
                  program_count * sizeof(struct bpf_prog_desc);
    KP_AUTO_FREE struct bpf_loader_ctx *results = kp_alloc(1, size);
    results->sz = (__u32)size;
    struct bpf_load_and_run_opts run = {.ctx = results,
                                        .data = loader.data,
                                        .insns = loader.insns,
                                        .data_sz = loader.data_sz,
                                        .insns_sz = loader.insns_sz};
    if (bpf_load_and_run(&run) < 0)
        return false;
    const struct bpf_map_desc *maps = (void *)(results + 1);
    const struct bpf_prog_desc *programs = (void *)(maps + map_count);
    for (size_t i = 0; i < map_count; i++)
        KP_VEC_PUSH(&bpf->maps, maps[i].map_fd);
    for (size_t i = 0; i < program_count; i++)
        KP_VEC_PUSH(&bpf->programs, programs[i].prog_fd);
    return true;
}

static bool tell_saved_registers(struct bpf_object *object, struct kp_error *err)
{
    struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata.registers");
    struct kp_saved_registers registers;
    if (constants && !kp_bpf_saved_registers(&registers, err))
        return false;
    if (constants)
        bpf_map__set_initial_value(constants, &registers, sizeof(registers));
    return true;
}

static bool reap_tasks(struct kp_bpf *bpf, const kp_bpf_maps *task_maps, struct kp_error *err)
{
    KP_VEC_EACH (map, task_maps) {
        int link = kp_baseline_reap(bpf_map__fd(*map));
        if (link < 0)
            return kp_bpf_explain(err, errno, "attach");
        KP_VEC_PUSH(&bpf->links, link);
    }
    return true;
}

bool kp_bpf_load(struct kp_bpf *bpf, const char *name, kp_bpf_configure *configure,
                 const void *context, struct kp_error *err)
{
    // Only libbpf's own way of loading tells what went wrong.
    if (!getenv("KPERF_BPF_LOG") && !bpf->needs_libbpf && !kp_bpf_preallocates() &&
        kp_bpf_read(bpf, name, err)) {
        configure(bpf->object, context);
        if (kp_bpf_has_descriptors(bpf->object, err) && load_in_kernel(bpf))
            return true;
        kp_bpf_close(bpf);
    }
    if (!kp_bpf_read(bpf, name, err))
        return false;
    configure(bpf->object, context);
    if (!tell_saved_registers(bpf->object, err) || !kp_bpf_has_descriptors(bpf->object, err))
        return false;
    kp_bpf_maps task_maps = kp_baseline_adapt(bpf->object);
    int errnum = -bpf_object__load(bpf->object);
    // libbpf says ESRCH for whatever keeps it from reading the kernel's types.
    if (errnum == ESRCH && access(KP_KERNEL_BTF, R_OK) == 0)
        errnum = ENOMEM;
    bool ok = errnum == 0 ? reap_tasks(bpf, &task_maps, err) : kp_bpf_explain(err, errnum, "load");
    KP_VEC_FREE(&task_maps);
    return ok;
}

void kp_bpf_detach(struct kp_bpf *bpf)
{
    while (bpf->links.count > 0)
        kp_fd_close(&bpf->links.items[--bpf->links.count]);
    KP_VEC_FREE(&bpf->links);
}

void kp_bpf_close(struct kp_bpf *bpf)
{
    kp_bpf_detach(bpf);
    KP_VEC_EACH (fd, &bpf->programs)
        kp_fd_close(fd);
    KP_VEC_EACH (fd, &bpf->maps)
        kp_fd_close(fd);
    KP_VEC_FREE(&bpf->programs);
    KP_VEC_FREE(&bpf->maps);
    bpf_object__close(bpf->object);
    bpf->object = NULL;
}

bool kp_bpf_attach(struct kp_bpf *bpf, const char *program, struct kp_error *err)
{
    const struct bpf_program *found = bpf_object__find_program_by_name(bpf->object, program);
    if (!bpf_program__autoload(found))
        return true;
    // A program that has the tracepoint's types was tied to it when it was loaded.
    const char *point = bpf_program__type(found) == BPF_PROG_TYPE_TRACING
                            ? NULL
                            : strchr(bpf_program__section_name(found), '/') + 1;
    int link = bpf_raw_tracepoint_open(point, kp_bpf_program(bpf, program));
    if (link < 0)
        return kp_bpf_explain(err, errno, "attach");
    KP_VEC_PUSH(&bpf->links, link);
    return true;
}

int kp_bpf_map(const struct kp_bpf *bpf, const char *name)
{
    const struct bpf_map *map = bpf_object__find_map_by_name(bpf->object, name);
    if (bpf->maps.count == 0)
        return bpf_map__fd(map);
    size_t index = 0;
    while ((map = bpf_object__prev_map(bpf->object, map)))
        index++;
    return bpf->maps.items[index];
}

int kp_bpf_program(const struct kp_bpf *bpf, const char *name)
{
    struct bpf_program *program = bpf_object__find_program_by_name(bpf->object, name);
    if (bpf->programs.count == 0)
        return bpf_program__fd(program);
    size_t index = 0;
    while ((program = bpf_object__prev_program(bpf->object, program)))
        index += bpf_program__autoload(program);
    return bpf->programs.items[index];
}

bool kp_bpf_run(int program, int cpu)
{
    const __u64 arguments[4] = {0};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof(arguments),
                .flags = cpu < 0 ? 0 : BPF_F_TEST_RUN_ON_CPU, .cpu = (__u32)KP_MAX(cpu, 0));
    return bpf_prog_test_run_opts(program, &options) == 0;
}

static void leave_as_is(struct bpf_object *object, const void *context)
{
    (void)object;
    (void)context;
}

static bool learn_registers(struct kp_saved_registers *registers, struct kp_error *err)
{
    KP_CLEANUP(kp_bpf_close) struct kp_bpf bpf = {0};
    if (!kp_bpf_load(&bpf, "saved_registers", leave_as_is, NULL, err))
        return false;
    if (!kp_bpf_run(kp_bpf_program(&bpf, "learn"), -1) ||
        bpf_map_lookup_elem(kp_bpf_map(&bpf, ".bss"), &(__u32){0}, registers) != 0)
        return kp_bpf_explain(err, errno, "run");
    return true;
}

bool kp_bpf_saved_registers(struct kp_saved_registers *registers, struct kp_error *err)
{
    static struct kp_saved_registers known;
    if (!known.in_stack && !learn_registers(&known, err))
        return false;
    *registers = known;
    return known.in_stack ||
           kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot find where this kernel saves user registers");
}

bool kp_bpf_in_first_pid_namespace(void)
{
    const ino_t first = 0xEFFFFFFC;
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == first;
}
