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

// The kernel wants a description of each function of a program with callbacks or tail calls.
struct functions {
    struct btf *btf; // NULL if it has none
    KP_VEC(struct bpf_func_info) starts;
};

static void free_functions(struct functions *functions)
{
    btf__free(functions->btf);
    KP_VEC_FREE(&functions->starts);
}

// A static function is checked with the arguments that it is called with, so any type will do.
// False with errno on failure.
static bool describe_functions(const struct kp_program *program, struct functions *functions)
{
    const struct bpf_insn *code = program->code;
    size_t count = program->size / sizeof(*code);
    KP_AUTO_FREE bool *is_start = kp_alloc(count + 1, sizeof(bool));
    bool is_wanted = false;
    for (size_t i = 0; i < count; i++) {
        bool is_call = code[i].code == (BPF_JMP | BPF_CALL) && code[i].src_reg == BPF_PSEUDO_CALL;
        bool is_callback =
            code[i].code == (BPF_LD | BPF_IMM | BPF_DW) && code[i].src_reg == BPF_PSEUDO_FUNC;
        if (is_call || is_callback)
            is_start[KP_MIN(i + 1 + (size_t)code[i].imm, count)] = true;
        is_wanted |= is_callback || (code[i].code == (BPF_JMP | BPF_CALL) && !is_call &&
                                     code[i].imm == BPF_FUNC_tail_call);
    }
    if (!is_wanted)
        return true;
    struct btf *btf = functions->btf = btf__new_empty();
    if (!btf)
        kp_out_of_memory();
    int prototype = btf__add_func_proto(btf, btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED));
    int type = btf__add_func(btf, "kperf", BTF_FUNC_STATIC, prototype);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || is_start[i])
            KP_VEC_PUSH(&functions->starts, (struct bpf_func_info){(__u32)i, (__u32)type});
    }
    return btf__load_into_kernel(btf) == 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes the log
static int load(const struct kp_program *program, char *log)
{
    KP_CLEANUP(free_functions) struct functions functions = {0};
    if (!describe_functions(program, &functions))
        return -1;
    KP_AUTO_CLOSE int module = program->module ? kp_kernel_types_open_module(program->module) : -1;
    LIBBPF_OPTS(bpf_prog_load_opts, options, .attach_btf_obj_fd = (uint32_t)KP_MAX(module, 0),
                .expected_attach_type = program->attach_type, .attach_btf_id = program->function_id,
                .prog_flags = program->is_sleepable ? BPF_F_SLEEPABLE : 0, .log_buf = log,
                .log_level = log != NULL, .log_size = log ? LOG_SIZE : 0);
    if (functions.btf) {
        options.prog_btf_fd = (uint32_t)btf__fd(functions.btf);
        options.func_info = functions.starts.items;
        options.func_info_cnt = (uint32_t)functions.starts.count;
        options.func_info_rec_size = sizeof(struct bpf_func_info);
    }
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
