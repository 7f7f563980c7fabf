#include "bpf/inline_stacks.h"

#include "bpf/object.h"
#include "bpf/walker.h"

#include <bpf/libbpf.h>

static struct kp_bpf library; // loaded when a generated program first needs it

void kp_inline_stacks_configure(struct bpf_object *object, bool takes_stacks)
{
    static const char *const MAP_NAMES[] = {"walk_scratch", "walk_budget", "walk_processes"};
    struct kp_walker_parts walker = kp_walker_parts();
    const int fds[] = {walker.scratch_map, walker.budget_map, walker.processes_map};
    for (size_t i = 0; i < KP_COUNT(fds); i++) {
        struct bpf_map *map = bpf_object__find_map_by_name(object, MAP_NAMES[i]);
        if (takes_stacks)
            bpf_map__reuse_fd(map, fds[i]);
        else
            bpf_map__set_autocreate(map, false);
    }
    bpf_map__set_autocreate(bpf_object__find_map_by_name(object, "walk_rules"), false);
    struct bpf_map *constants = bpf_object__find_map_by_name(object, ".rodata.stacks");
    if (!takes_stacks || !constants)
        return;
    bpf_map__set_initial_value(constants, &walker.settings, sizeof(walker.settings));
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "stages"),
                             2 * (uint32_t)libbpf_num_possible_cpus());
}

static void configure_library(struct bpf_object *object, const void *context)
{
    (void)context;
    kp_inline_stacks_configure(object, true);
}

bool kp_inline_stacks_function(struct kp_buffer *code, struct kp_error *err)
{
    if (!kp_walker_parts().settings.scratch_count)
        return kp_fail(err, KP_ERROR_USAGE, "cannot send a stack to a source that has ended");
    library.needs_libbpf = true;
    if (!library.object && !kp_bpf_load(&library, "library_stack", configure_library, NULL, err)) {
        kp_bpf_close(&library);
        return false;
    }
    const struct bpf_program *program = bpf_object__find_program_by_name(library.object, "link");
    const struct bpf_insn *call = bpf_program__insns(program);
    const struct bpf_insn *end = call + bpf_program__insn_cnt(program);
    while (call->code != (BPF_JMP | BPF_CALL) || call->src_reg != BPF_PSEUDO_CALL)
        call++;
    const struct bpf_insn *first = call + 1 + call->imm;
    kp_buffer_append(code, first, (size_t)(end - first) * sizeof(*first));
    return true;
}

void kp_inline_stacks_forget(void)
{
    kp_bpf_close(&library);
}
