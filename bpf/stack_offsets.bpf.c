// Tells the host where the running kernel has what taking a stack needs.
#include "kernel.h"
#include "stack.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct uprobe_task___walked {
    unsigned long vaddr;
    unsigned long xol_vaddr;
};

struct task_struct___walked {
    struct uprobe_task___walked *utask;
    unsigned long sas_ss_sp;
    unsigned long sas_ss_size;
};

struct maple_tree {
    void *ma_root;
};

struct mm_struct___walked {
    struct maple_tree mm_mt;
    unsigned long start_code;
    unsigned long exec_vm;
    struct {
        void *vdso;
    } context;
    int mm_lock_seq; // from Linux 6.4 on, with CONFIG_PER_VMA_LOCK
};

struct mm_struct___counted {
    struct seqcount {
        unsigned int sequence;
    } mm_lock_seq; // from 6.14 on
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    struct mm_struct *vm_mm;
    unsigned long vm_flags;
    unsigned long vm_pgoff;
    struct file *vm_file;
};

struct file___walked {
    struct inode *f_inode;
};

struct timespec64 {
    __s64 tv_sec;
};

// It has one of the three forms of the time.
struct inode___walked {
    __s64 i_size;
    struct timespec64 i_ctime;
    struct timespec64 __i_ctime; // NOLINT(bugprone-reserved-identifier): the kernel's name
    __s64 i_ctime_sec;
    __u32 i_ctime_nsec;
};

#pragma clang attribute pop

// 0 if this kernel has no such field.
#define OFFSET(type, field) \
    (bpf_core_field_exists(struct type, field) ? bpf_core_field_offset(struct type, field) : 0)

struct kp_stack_offsets offsets;

SEC("raw_tp")
int learn(void)
{
    offsets.task.flags = OFFSET(task_struct, flags);
    offsets.task.mm = OFFSET(task_struct, mm);
    offsets.task.leader = OFFSET(task_struct, group_leader);
    offsets.task.started = OFFSET(task_struct, start_time);
    offsets.task.thread_pointer =
        OFFSET(task_struct, thread.fsbase) ?: OFFSET(task_struct, thread.uw.tp_value);
    offsets.task.signal_stack = OFFSET(task_struct___walked, sas_ss_sp);
    offsets.task.signal_stack_size = OFFSET(task_struct___walked, sas_ss_size);
    offsets.task.uprobes = OFFSET(task_struct___walked, utask);
    offsets.uprobe_task.probed = OFFSET(uprobe_task___walked, vaddr);
    offsets.uprobe_task.copy = OFFSET(uprobe_task___walked, xol_vaddr);

    offsets.mm.start_stack = OFFSET(mm_struct, start_stack);
    offsets.mm.start_code = OFFSET(mm_struct___walked, start_code);
    offsets.mm.code_pages = OFFSET(mm_struct___walked, exec_vm);
    offsets.mm.vdso = OFFSET(mm_struct___walked, context.vdso);
    offsets.mm.tree = OFFSET(mm_struct___walked, mm_mt.ma_root);
    offsets.mm.sequence =
        OFFSET(mm_struct___walked, mm_lock_seq) ?: OFFSET(mm_struct___counted, mm_lock_seq);

    offsets.vma.start = OFFSET(vm_area_struct, vm_start);
    offsets.vma.end = OFFSET(vm_area_struct, vm_end);
    offsets.vma.mm = OFFSET(vm_area_struct, vm_mm);
    offsets.vma.flags = OFFSET(vm_area_struct, vm_flags);
    offsets.vma.page = OFFSET(vm_area_struct, vm_pgoff);
    offsets.vma.file = OFFSET(vm_area_struct, vm_file);
    offsets.file.inode = OFFSET(file___walked, f_inode);

    offsets.inode.number = OFFSET(inode, i_ino);
    offsets.inode.size = OFFSET(inode___walked, i_size);
    offsets.inode.changed_s = OFFSET(inode___walked, i_ctime_sec)
                                  ?: OFFSET(inode___walked, __i_ctime)
                                         ?: OFFSET(inode___walked, i_ctime);
    offsets.inode.changed_ns =
        OFFSET(inode___walked, i_ctime_nsec) ?: offsets.inode.changed_s + sizeof(__s64);
    return 0;
}
