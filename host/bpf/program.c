#include "bpf/program.h"

#include "base/capability.h"
#include "base/sysfs.h"
#include "bpf/kernel_types.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>

// Before Linux 6.4 a log that is too small keeps its start, and not its end.
#define LOG_SIZE (16 << 20)

static int refuse(struct kp_error *err, int errnum, const char *action)
{
    kp_fail_errno(err, errnum, "cannot %s", action);
    if (errnum == EPERM)
        kp_error_advise(err, "run as root, or with CAP_BPF and CAP_PERFMON; a container or a "
                             "locked-down kernel must also allow it");
    return -1;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes the log
static int load(const struct kp_program *program, char *log)
{
    KP_AUTO_CLOSE int module = program->module ? kp_kernel_types_open_module(program->module) : -1;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_btf_obj_fd = (uint32_t)KP_MAX(module, 0),
                .expected_attach_type = program->attach_type, .attach_btf_id = program->function_id,
                .log_buf = log, .log_level = log != NULL, .log_size = log ? LOG_SIZE : 0);
    // The helpers that read memory are offered only under this licence.
    return bpf_prog_load(program->type, program->name, "GPL", program->code,
                         program->size / sizeof(struct bpf_insn), &options);
}

int kp_program_load(const struct kp_program *program, char **log, struct kp_error *err)
{
    *log = NULL;
    int fd = load(program, NULL);
    if (fd >= 0)
        return fd;
    int errnum = errno;
    char *text = kp_alloc(LOG_SIZE, 1);
    if (errnum != EPERM && errnum != EMFILE && (fd = load(program, text)) < 0 && text[0])
        *log = text;
    else
        free(text);
    if (fd >= 0)
        return fd;
    refuse(err, errnum, "load a BPF program");
    if (program->type == BPF_PROG_TYPE_TRACING && errnum == EPERM && kp_may_load_bpf())
        kp_error_advise(err, "this kernel does not allow fentry and fexit; try a tracepoint");
    else if (errnum == EINVAL)
        err->code = KP_ERROR_UNSUPPORTED;
    return -1;
}

// The kernel wants the types of task storage: any will do.
static int create_task_storage(uint32_t value_size)
{
    struct btf *btf = btf__new_empty();
    if (!btf)
        kp_out_of_memory();
    int key = btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
    int value = btf__add_array(btf, key, key, value_size / sizeof(int));
    int fd = btf__load_into_kernel(btf);
    if (fd == 0) {
        LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC,
                    .btf_fd = (uint32_t)btf__fd(btf), .btf_key_type_id = (uint32_t)key,
                    .btf_value_type_id = (uint32_t)value);
        fd = bpf_map_create(BPF_MAP_TYPE_TASK_STORAGE, "kperf", sizeof(int), value_size, 0,
                            &options);
    }
    btf__free(btf);
    return fd;
}

int kp_program_map(enum bpf_map_type type, uint32_t value_size, struct kp_error *err)
{
    libbpf_set_print(NULL);
    int fd = type == BPF_MAP_TYPE_TASK_STORAGE
                 ? create_task_storage(value_size)
                 : bpf_map_create(type, "kperf", sizeof(uint32_t), value_size, 1, NULL);
    return fd >= 0 ? fd : refuse(err, -fd, "make a BPF map");
}

bool kp_program_run(int fd, const uint64_t *arguments, size_t count, struct kp_error *err)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
                .ctx_size_in = (uint32_t)(count * sizeof(*arguments)));
    return bpf_prog_test_run_opts(fd, &options) == 0 ||
           kp_fail_errno(err, errno, "cannot run a BPF program");
}
