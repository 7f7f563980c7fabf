#include "bpf/kernel_offsets.h"

#include "bpf/btf_file.h"

struct layout {
    struct kp_btf *btf;
    uint32_t id;
};

static struct layout layout_of(struct kp_btf *btf, const char *name)
{
    return (struct layout){btf, kp_btf_find(btf, BTF_KIND_STRUCT, name)};
}

// 0 if this kernel has no such field.
static uint32_t at(struct layout layout, const char *path)
{
    return kp_btf_field(layout.btf, layout.id, path).offset;
}

static void learn_task(struct kp_stack_offsets *offsets, struct kp_btf *btf)
{
    struct layout task = layout_of(btf, "task_struct");
    offsets->task.flags = at(task, "flags");
    offsets->task.mm = at(task, "mm");
    offsets->task.leader = at(task, "group_leader");
    offsets->task.started = at(task, "start_time");
    // x86-64 has the first, and arm64 the second.
    offsets->task.thread_pointer = at(task, "thread.fsbase") ?: at(task, "thread.uw.tp_value");
    offsets->task.signal_stack = at(task, "sas_ss_sp");
    offsets->task.signal_stack_size = at(task, "sas_ss_size");
    offsets->task.uprobes = at(task, "utask");
    if (!offsets->task.uprobes)
        return;
    struct layout uprobe_task = layout_of(btf, "uprobe_task");
    offsets->uprobe_task.probed = at(uprobe_task, "vaddr");
    offsets->uprobe_task.copy = at(uprobe_task, "xol_vaddr");
}

static void learn_mappings(struct kp_stack_offsets *offsets, struct kp_btf *btf)
{
    struct layout mm = layout_of(btf, "mm_struct"), vma = layout_of(btf, "vm_area_struct");
    offsets->mm.flags = at(mm, "flags");
    offsets->mm.start_stack = at(mm, "start_stack");
    offsets->mm.start_code = at(mm, "start_code");
    offsets->mm.code_pages = at(mm, "exec_vm");
    offsets->mm.vdso = at(mm, "context.vdso");
    offsets->mm.tree = at(mm, "mm_mt.ma_root");
    // From Linux 6.4 on, with CONFIG_PER_VMA_LOCK: an int, and from 6.14 on a seqcount.
    offsets->mm.sequence = at(mm, "mm_lock_seq");

    offsets->vma.start = at(vma, "vm_start");
    offsets->vma.end = at(vma, "vm_end");
    offsets->vma.mm = at(vma, "vm_mm");
    offsets->vma.flags = at(vma, "vm_flags");
    offsets->vma.page = at(vma, "vm_pgoff");
    offsets->vma.file = at(vma, "vm_file");
}

static void learn_files(struct kp_stack_offsets *offsets, struct kp_btf *btf)
{
    struct layout inode = layout_of(btf, "inode");
    offsets->file.inode = at(layout_of(btf, "file"), "f_inode");
    offsets->inode.number = at(inode, "i_ino");
    offsets->inode.size = at(inode, "i_size");
    // The last two are a struct timespec64.
    offsets->inode.changed_s =
        at(inode, "i_ctime_sec") ?: at(inode, "__i_ctime") ?: at(inode, "i_ctime");
    offsets->inode.changed_ns =
        at(inode, "i_ctime_nsec") ?: offsets->inode.changed_s + sizeof(int64_t);
}

static void learn_identity(struct kp_task_offsets *offsets, struct kp_btf *btf)
{
    struct layout task = layout_of(btf, "task_struct");
    offsets->pid = at(task, "pid");
    offsets->tgid = at(task, "tgid");
    offsets->comm = at(task, "comm");
    struct kp_btf_field context = kp_btf_field(btf, task.id, "perf_event_ctxp");
    offsets->perf_context = context.size == sizeof(void *) ? context.offset : 0;
}

static struct {
    struct kp_task_offsets task;
    struct kp_stack_offsets stack;
} known;

static bool learn(struct kp_error *err)
{
    if (known.task.pid)
        return true;
    KP_CLEANUP(kp_btf_close) struct kp_btf btf = {0};
    if (!kp_btf_open_kernel(&btf, err))
        return false;
    learn_identity(&known.task, &btf);
    learn_task(&known.stack, &btf);
    learn_mappings(&known.stack, &btf);
    learn_files(&known.stack, &btf);
    return known.task.pid ||
           kp_fail(err, KP_ERROR_UNSUPPORTED, KP_KERNEL_BTF " does not describe a task");
}

bool kp_kernel_task_offsets(struct kp_task_offsets *offsets, struct kp_error *err)
{
    bool ok = learn(err);
    *offsets = known.task;
    return ok;
}

bool kp_kernel_stack_offsets(struct kp_stack_offsets *offsets, struct kp_error *err)
{
    bool ok = learn(err);
    *offsets = known.stack;
    return ok;
}
