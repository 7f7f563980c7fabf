#include "bpf/linker.h"

#include "base/sysfs.h"
#include "bpf/object.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>

// `constants` may be NULL, for the section's own.
static int make_map(struct bpf_map *map, const void *constants)
{
    bool is_constant = bpf_map__map_flags(map) & BPF_F_RDONLY_PROG;
    LIBBPF_OPTS(bpf_map_create_opts, options,
                .map_flags = bpf_map__map_flags(map) & ~(__u32)BPF_F_MMAPABLE);
    int fd = bpf_map_create(bpf_map__type(map), "kperf", bpf_map__key_size(map),
                            bpf_map__value_size(map), bpf_map__max_entries(map), &options);
    if (!constants)
        constants = bpf_map__initial_value(map, &(size_t){0});
    if (fd >= 0 && constants &&
        (bpf_map_update_elem(fd, &(__u32){0}, constants, BPF_ANY) != 0 ||
         (is_constant && bpf_map_freeze(fd) != 0)))
        kp_fd_close(&fd);
    return fd;
}

static int descriptor_of(struct kp_linked *linked, struct bpf_map *map,
                         const struct kp_link_map *given)
{
    while (given->name && strcmp(given->name, bpf_map__name(map)) != 0)
        given++;
    if (given->name && !given->constants)
        return given->fd;
    int fd = make_map(map, given->constants);
    if (fd >= 0)
        KP_VEC_PUSH(&linked->made, fd);
    return fd;
}

static bool names_map(const struct bpf_insn *instruction, int index)
{
    return instruction->code == (BPF_LD | BPF_IMM | BPF_DW) && instruction->imm == index &&
           (instruction->src_reg == BPF_PSEUDO_MAP_IDX ||
            instruction->src_reg == BPF_PSEUDO_MAP_IDX_VALUE);
}

// For a loader, libbpf relocates without calling the kernel, and names each map by its index.
bool kp_bpf_link(struct kp_linked *linked, const char *object, const char *program,
                 const struct kp_link_map *maps, struct kp_error *err)
{
    KP_CLEANUP(kp_bpf_close) struct kp_bpf bpf = {0};
    if (!kp_bpf_read(&bpf, object, err))
        return false;
    const struct bpf_program *wanted = bpf_object__find_program_by_name(bpf.object, program);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(bpf.object, each));)
        bpf_program__set_autoload(each, each == wanted);
    struct gen_loader_opts loader = {.sz = sizeof(loader)};
    if (bpf_object__gen_loader(bpf.object, &loader) != 0 || bpf_object__load(bpf.object) != 0)
        return kp_bpf_explain(err, errno, "link");

    size_t start = linked->code.size, count = bpf_program__insn_cnt(wanted);
    kp_buffer_append(&linked->code, bpf_program__insns(wanted), count * sizeof(struct bpf_insn));
    struct bpf_insn *code = (void *)(linked->code.bytes + start);
    int index = 0;
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(bpf.object, map)); index++) {
        int fd = -1;
        for (struct bpf_insn *at = code; at < code + count; at++) {
            if (!names_map(at, index))
                continue;
            if (fd < 0 && (fd = descriptor_of(linked, map, maps)) < 0)
                return kp_bpf_explain(err, errno, "make a map for");
            at->src_reg =
                at->src_reg == BPF_PSEUDO_MAP_IDX ? BPF_PSEUDO_MAP_FD : BPF_PSEUDO_MAP_VALUE;
            at->imm = fd;
        }
    }
    return true;
}

int kp_linked_load(const struct kp_linked *linked, struct kp_program kind, struct kp_error *err)
{
    kind.code = linked->code.bytes;
    kind.size = linked->code.size;
    KP_AUTO_FREE char *log = NULL;
    int fd = kp_program_load(&kind, &log, err);
    if (log && getenv("KPERF_BPF_LOG"))
        fputs(log, stderr);
    if (fd < 0)
        kp_bpf_explain(err, err->errnum, "load");
    return fd;
}

void kp_linked_free(struct kp_linked *linked)
{
    KP_VEC_EACH (fd, &linked->made)
        kp_fd_close(fd);
    KP_VEC_FREE(&linked->made);
    kp_buffer_free(&linked->code);
}
