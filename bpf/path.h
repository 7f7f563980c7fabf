// Writes a file's path from the kernel's own names, in the form of path_format.h. It is the path
// that /proc/PID/fd shows: from the root of the mount namespace that the file was opened in.
#pragma once

#include "kernel.h"
#include "library.h"
#include "path_format.h"

#if KP_BASELINE
#define KP_READ(type, address, field) BPF_CORE_READ((struct type *)(address), field)
#else
// From Linux 6.2 on, a program can give any address a type, and then read it with no helper.
enum special_kfunc_type {
    KF_bpf_rdonly_cast
};
extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym __weak;

#define KP_READ(type, address, field)                                                             \
    (bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast)                      \
         ? ((struct type *)bpf_rdonly_cast(address, bpf_core_type_id_kernel(struct type)))->field \
         : BPF_CORE_READ((struct type *)(address), field))
#endif

// A row's last field, in a map: it is too large for a program's stack.
struct kp_path {
    char text[KP_PATH_ROOM];
    __u32 size; // of `text`
};

// How much of a row to send.
#define KP_BYTES_WITH_PATH(row) \
    (__builtin_offsetof(__typeof__(*(row)), path) + kp_path_size(&(row)->path))

static __always_inline __u64 kp_path_size(const struct kp_path *path)
{
    __u64 size = *(const volatile __u32 *)&path->size;
    barrier_var(size);
    return size < KP_PATH_ROOM ? size : KP_PATH_ROOM - 1;
}

// The column is then nil.
static __always_inline void kp_path_clear(struct kp_path *path)
{
    path->size = 0;
}

static __always_inline void kp_path_begin(struct kp_path *path, enum kp_path_form form)
{
    path->text[0] = form;
    path->size = 1;
}

// Appends a name and a slash. False if there is no room.
static __always_inline bool kp_path_add(struct kp_path *path, const char *name)
{
    __u64 at = kp_path_size(path);
    if (at > KP_PATH_BYTES)
        return false;
    __u64 size = bpf_probe_read_kernel_str(path->text + at, KP_NAME_BYTES, name);
    barrier_var(size);
    if (size < 1 || size > KP_NAME_BYTES)
        return false;
    path->text[at + size - 1] = '/';
    path->size = at + size;
    return true;
}

static __always_inline void kp_path_cut(struct kp_path *path)
{
    path->text[0] = path->text[0] == KP_PATH_GIVEN ? 0 : KP_PATH_CUT;
}

struct kp_climb {
    struct kp_path *path;
    struct dentry *dentry;
    struct mount *mount; // or NULL
    struct dentry *mount_root;
};

static long kp_path_step(__u32 index, struct kp_climb *climb)
{
    struct dentry *dentry = climb->dentry;
    struct mount *mount = climb->mount;
    if (dentry == climb->mount_root) {
        struct mount *parent = KP_READ(mount, mount, mnt_parent);
        climb->dentry = KP_READ(mount, mount, mnt_mountpoint);
        climb->mount = parent;
        climb->mount_root = KP_READ(mount, parent, mnt.mnt_root);
        return parent == mount || !parent;
    }
    climb->dentry = KP_READ(dentry, dentry, d_parent);
    if (climb->dentry == dentry || !climb->dentry)
        return 1;
    if (kp_path_add(climb->path, KP_READ(dentry, dentry, d_name.name)))
        return 0;
    kp_path_cut(climb->path);
    return 1;
}

// Appends the names from `dentry` up. Without a mount they end at the root of its file system.
static __always_inline void kp_path_climb(struct kp_path *path, struct dentry *dentry,
                                          struct vfsmount *mount)
{
    struct kp_climb climb = {.path = path, .dentry = dentry};
    if (mount) {
        climb.mount = (void *)mount - bpf_core_field_offset(struct mount, mnt);
        climb.mount_root = KP_READ(vfsmount, mount, mnt_root);
    }
    if (bpf_loop(KP_PATH_BYTES, kp_path_step, &climb, 0) == KP_MOST_TURNS && KP_BASELINE)
        kp_path_cut(path);
}

static __always_inline void kp_path_label(struct kp_path *path, struct dentry *dentry)
{
    enum {
        DIGITS = 16
    };
    kp_path_begin(path, KP_PATH_LABELLED);
    kp_path_add(path, BPF_CORE_READ(dentry, d_sb, s_type, name));
    kp_path_add(path, KP_READ(dentry, dentry, d_name.name));
    __u64 inode = BPF_CORE_READ(dentry, d_inode, i_ino);
    __u64 at = kp_path_size(path);
    if (at > KP_PATH_BYTES)
        return;
    for (int i = 0; i < DIGITS; i++)
        path->text[at + i] = 'a' + (inode >> 4 * i & 15);
    path->size = at + DIGITS;
}

// `mount` may be NULL.
static __always_inline void kp_path_of(struct kp_path *path, struct dentry *dentry,
                                       struct vfsmount *mount)
{
    bool has_parent = KP_READ(dentry, dentry, d_parent) != dentry;
    if (!has_parent && BPF_CORE_READ(dentry, d_op, d_dname)) {
        kp_path_label(path, dentry);
        return;
    }
    bool deleted = has_parent && !KP_READ(dentry, dentry, d_hash.pprev);
    kp_path_begin(path, deleted ? KP_PATH_DELETED : KP_PATH_ROOTED);
    kp_path_climb(path, dentry, mount);
}

// `file` may be NULL.
static __always_inline void kp_path_of_file(struct kp_path *path, struct file *file)
{
    if (file)
        kp_path_of(path, KP_READ(file, file, f_path.dentry), KP_READ(file, file, f_path.mnt));
    else
        kp_path_clear(path);
}
