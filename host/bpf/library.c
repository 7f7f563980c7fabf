#include "bpf/library.h"

#include "bpf/baseline.h"
#include "bpf/inline_stacks.h"
#include "bpf/object.h"

#include <bpf/libbpf.h>

bool kp_bpf_library_function(const char *name, struct kp_buffer *code, struct kp_error *err)
{
    if (strcmp(name, "send_stack") == 0 && kp_bpf_is_baseline())
        return kp_inline_stacks_function(code, err);
    KP_CLEANUP(kp_bpf_close) struct kp_bpf bpf = {0};
    if (!kp_bpf_read(&bpf, "library", err))
        return false;
    const struct bpf_program *function = bpf_object__find_program_by_name(bpf.object, name);
    if (!function)
        return kp_fail(err, KP_ERROR_NOT_FOUND, "the BPF library has no function \"%s\"", name);
    kp_buffer_append(code, bpf_program__insns(function),
                     bpf_program__insn_cnt(function) * sizeof(struct bpf_insn));
    return true;
}
