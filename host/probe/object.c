#include "probe/object.h"

#include "base/embedded.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

extern const struct kp_embedded kp_bpf_objects[];

static bool explain(struct kp_error *err, int errnum, const char *verb)
{
    kp_fail_errno(err, errnum, "cannot %s a BPF program", verb);
    if (errnum == EPERM || (errnum == EACCES && geteuid() != 0))
        return kp_error_advise(err, "run as root, or with CAP_BPF and CAP_PERFMON");
    if (errnum == EMFILE || errnum == ENOMEM)
        return false;
    err->code = KP_ERROR_UNSUPPORTED;
    return kp_error_advise(err, "it needs Linux 5.14 or later with CONFIG_DEBUG_INFO_BTF; "
                                "KPERF_BPF_LOG=1 shows what libbpf and the verifier say");
}

bool kp_bpf_open(struct kp_bpf *bpf, const char *name, struct kp_error *err)
{
    if (!getenv("KPERF_BPF_LOG"))
        libbpf_set_print(NULL);
    const struct kp_embedded *file = kp_embedded_find(kp_bpf_objects, name);
    struct bpf_object_open_opts options = {.sz = sizeof(options), .object_name = name};
    bpf->object = bpf_object__open_mem(file->begin, (size_t)(file->end - file->begin), &options);
    return bpf->object || explain(err, errno, "read");
}

void kp_bpf_close(struct kp_bpf *bpf)
{
    KP_VEC_EACH (link, &bpf->links)
        bpf_link__destroy(*link);
    KP_VEC_FREE(&bpf->links);
    bpf_object__close(bpf->object);
    bpf->object = NULL;
}

bool kp_bpf_start(struct kp_bpf *bpf, struct kp_error *err)
{
    if (bpf_object__load(bpf->object) != 0)
        return explain(err, errno, "load");
    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(bpf->object, program));) {
        if (!bpf_program__autoload(program) || !strchr(bpf_program__section_name(program), '/'))
            continue;
        struct bpf_link *link = bpf_program__attach(program);
        if (!link)
            return explain(err, errno, "attach");
        KP_VEC_PUSH(&bpf->links, link);
    }
    return true;
}

void kp_bpf_attach_if_present(struct kp_bpf *bpf, const char *program, const char *tracepoint)
{
    struct bpf_link *link = bpf_program__attach_raw_tracepoint(
        bpf_object__find_program_by_name(bpf->object, program), tracepoint);
    if (link)
        KP_VEC_PUSH(&bpf->links, link);
}

int kp_bpf_map(const struct kp_bpf *bpf, const char *name)
{
    return bpf_object__find_map_fd_by_name(bpf->object, name);
}

int kp_bpf_program(const struct kp_bpf *bpf, const char *name)
{
    return bpf_program__fd(bpf_object__find_program_by_name(bpf->object, name));
}

bool kp_bpf_run(int program, int cpu)
{
    const __u64 arguments[4] = {0};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments, .ctx_size_in = sizeof(arguments),
                .flags = cpu < 0 ? 0 : BPF_F_TEST_RUN_ON_CPU, .cpu = (__u32)KP_MAX(cpu, 0));
    return bpf_prog_test_run_opts(program, &options) == 0;
}
