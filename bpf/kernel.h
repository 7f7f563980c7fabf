// The parts of the kernel's types that the programs touch, and every difference between kernels.
// libbpf moves each access to where the running kernel has that field.
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// Each type that a program touches takes milliseconds to find. With TASKS_ONLY there is just
// one: the host must then be in the first pid namespace, and ask about no cgroups.
#ifndef TASKS_ONLY
#define TASKS_ONLY false
#endif

#define PF_EXITING 0x4
#define PF_IO_WORKER 0x10
#define TASK_ASLEEP 0x3 // interruptibly or not
#define TASK_DEAD 0x80

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long di, si, dx, r10, r8, r9, orig_ax, ip;
};

struct pt_regs___arm64 {
    __u64 regs[31];
    __u64 pc;
    __u64 orig_x0;
    __s32 syscallno;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct list_head {
    struct list_head *next;
};

struct signal_struct {
    struct list_head thread_head;
};

struct thread_info {
    unsigned long flags;
    __u32 status; // x86-64
};

struct qstr {
    const char *name;
};

struct hlist_bl_node {
    struct hlist_bl_node **pprev;
};

struct dentry_operations {
    void *d_dname;
};

struct file_system_type {
    const char *name;
};

struct super_block {
    struct file_system_type *s_type;
};

struct inode {
    unsigned long i_ino;
};

struct dentry {
    struct hlist_bl_node d_hash;
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    const struct dentry_operations *d_op;
    struct super_block *d_sb;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct file {
    struct path f_path;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
    struct path pwd;
};

struct task_struct {
    unsigned int __state; // NOLINT(bugprone-reserved-identifier): the kernel's name
    unsigned int flags;
    int pid;
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    __u64 start_time;
    char comm[16];
    struct css_set *cgroups;
    struct list_head tasks;
    struct list_head thread_node;
    struct signal_struct *signal;
    struct mm_struct *mm;
    struct thread_info thread_info;
    struct files_struct *files;
    struct fs_struct *fs;
};

struct bpf_iter__task {
    struct task_struct *task; // NULL after the last
};

#pragma clang attribute pop

enum cgroup_subsys_id {
    perf_event_cgrp_id,
};

// A pid namespace. The first one is level 0.
struct pid_view {
    __u64 ns;
    __u64 level;
};

static __always_inline struct upid *upid_at(struct pid *pid, __u64 level)
{
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           level * bpf_core_type_size(struct upid);
}

static __always_inline struct pid_view pid_view_of(struct task_struct *task)
{
    if (TASKS_ONLY)
        return (struct pid_view){0};
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    __u64 level = BPF_CORE_READ(pid, level);
    struct upid *upid = upid_at(pid, level);
    return (struct pid_view){(__u64)BPF_CORE_READ(upid, ns), level};
}

// A thread's id as `view` sees it; 0 if it does not.
static __always_inline __u32 tid_in(const struct pid_view *view, struct task_struct *task)
{
    if (TASKS_ONLY || view->level == 0)
        return BPF_CORE_READ(task, pid);
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *upid = upid_at(pid, view->level);
    if (BPF_CORE_READ(pid, level) < view->level || (__u64)BPF_CORE_READ(upid, ns) != view->ns)
        return 0;
    return BPF_CORE_READ(upid, nr);
}

static __always_inline __u32 pid_in(const struct pid_view *view, struct task_struct *task)
{
    if (TASKS_ONLY || view->level == 0)
        return BPF_CORE_READ(task, tgid);
    return tid_in(view, BPF_CORE_READ(task, group_leader));
}

// A task's place in the v2 hierarchy, or in the v1 one that has the perf_event controller.
static __always_inline struct cgroup_subsys_state *cgroup_of(struct task_struct *task, bool v2)
{
    // A cgroup begins with a state of its own.
    if (v2)
        return (void *)BPF_CORE_READ(task, cgroups, dfl_cgrp);
    struct cgroup_subsys_state *state = 0;
    void *set = BPF_CORE_READ(task, cgroups);
    __u64 index = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);
    bpf_probe_read_kernel(&state, sizeof(void *),
                          set + bpf_core_field_offset(struct css_set, subsys) +
                              index * sizeof(void *));
    return state;
}

// The inode number of its directory.
static __always_inline __u64 cgroup_id_of(struct cgroup_subsys_state *state)
{
    return BPF_CORE_READ(state, cgroup, kn, id);
}
