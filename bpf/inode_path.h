// The path of a file that is known only by its inode, as those in the page cache are.
#pragma once

#include "block_kernel.h"
#include "path.h"

enum {
    MOST_MOUNTS = 4096
};

// One of an inode's names, or NULL.
static __always_inline struct dentry *dentry_of(struct inode___block *inode)
{
    void *alias = BPF_CORE_READ(inode, i_dentry.first);
    if (!alias)
        return 0;
    if (bpf_core_field_exists(((struct dentry___union *)0)->d_u))
        return alias - bpf_core_field_offset(struct dentry___union, d_u);
    return alias - bpf_core_field_offset(struct dentry___block, d_alias);
}

// The mount of a file system after `mount`, or with NULL its first.
static __always_inline struct mount *next_mount(struct super_block___block *system,
                                                struct mount *mount)
{
    struct mount___block *links = (void *)mount;
    if (bpf_core_field_exists(links->mnt_next_for_sb))
        return mount ? BPF_CORE_READ(links, mnt_next_for_sb) : BPF_CORE_READ(system, s_mounts);
    void *head = (void *)system + bpf_core_field_offset(struct super_block___list, s_mounts);
    void *next = mount ? BPF_CORE_READ(links, mnt_instance.next) : KP_PEEK(void *, head, 0);
    return !next || next == head ? 0
                                 : next - bpf_core_field_offset(struct mount___block, mnt_instance);
}

struct mount_search {
    struct dentry *dentry;
    struct super_block___block *system;
    void *namespace;
    struct mount *mount;
    struct dentry *mount_root;
    struct dentry *directory;
    struct mount *best;
    __u32 best_rank;
};

enum rank {
    SHOWS_FILE = 1,
    SHOWS_ALL = 2,
    IN_NAMESPACE = 4
};

static long climb_to_mount_root(__u32 index, struct mount_search *search)
{
    struct dentry *directory = search->directory;
    if (directory != search->mount_root)
        search->directory = BPF_CORE_READ(directory, d_parent);
    return search->directory == directory;
}

static long rank_mount(__u32 index, struct mount_search *search)
{
    struct super_block___block *system = search->system;
    struct mount *mount = search->mount = next_mount(system, search->mount);
    if (!mount)
        return 1;
    search->mount_root = BPF_CORE_READ(mount, mnt.mnt_root);
    search->directory = search->dentry;
    __u32 rank = SHOWS_FILE;
    if (BPF_CORE_READ((struct mount___block *)mount, mnt_ns) == search->namespace)
        rank |= IN_NAMESPACE;
    if (search->mount_root == BPF_CORE_READ(system, s_root)) {
        rank |= SHOWS_ALL;
    } else {
        bpf_loop(KP_PATH_BYTES, climb_to_mount_root, search, 0);
        if (search->directory != search->mount_root)
            return 0;
    }
    if (rank > search->best_rank) {
        search->best = mount;
        search->best_rank = rank;
    }
    return rank == (SHOWS_FILE | SHOWS_ALL | IN_NAMESPACE);
}

// Of several mounts that show the file, one in `namespace` is preferred.
static __always_inline void path_of_inode(struct kp_path *path, struct inode___block *inode,
                                          void *namespace)
{
    struct mount_search search = {dentry_of(inode), BPF_CORE_READ(inode, i_sb), namespace};
    KP_BLUR(search);
    if (search.dentry)
        bpf_loop(MOST_MOUNTS, rank_mount, &search, 0);
    if (search.best)
        kp_path_of(path, search.dentry,
                   (void *)search.best + bpf_core_field_offset(struct mount, mnt));
    else
        kp_path_clear(path);
}
