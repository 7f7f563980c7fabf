// Finds the runtime of a process that the host has not told of yet, so that a program which lives
// for a millisecond has its frames too. The host publishes each file in which it has met a runtime
// (see kp_runtime_file_key), and a young process's mappings are searched for one: the program
// first, and then downwards from the stack, which is the order in which libraries are loaded.
#pragma once

#include "../mappings.h"

#define KP_YOUNG_NS 10000000000ull

enum {
    KP_SEARCHED_NODES = 384, // a mapping takes two or three
    KP_VM_EXEC = 4,
};

static __always_inline const struct kp_runtime_process *kp_known_file(__u64 identity)
{
    struct kp_runtime_key key = kp_runtime_file_key(identity);
    const struct kp_runtime_process *file = bpf_map_lookup_elem(&walk_processes, &key);
    return file && file->start_stack == identity ? file : NULL;
}

static __always_inline bool kp_match_known_file(struct kp_walk *walk, __u64 vma)
{
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    if (!vma || !(KP_PEEK(__u64, vma, at->vma.flags) & KP_VM_EXEC) ||
        KP_PEEK(__u64, vma, at->vma.mm) != walk->mm)
        return false;
    __u64 inode = KP_PEEK(__u64, KP_PEEK(__u64, vma, at->vma.file), at->file.inode);
    __u64 identity = kp_mix(kp_inode_version(0, inode), KP_PEEK(__u64, vma, at->vma.page)
                                                            << stack_settings.page_shift);
    if (!kp_known_file(identity))
        return false;
    walk->found.identity = identity;
    walk->found.start = KP_PEEK(__u64, vma, at->vma.start);
    return true;
}

static __always_inline void kp_search_at(struct kp_walk *walk, __u64 address)
{
    walk->sought = address;
    walk->slot_start = 0;
    walk->tree_node = KP_PEEK(__u64, walk->mm, stack_settings.offsets.mm.tree);
}

// Goes one level down the tree of mappings. From a leaf it starts again, for the slot below.
static long kp_search_node(__u32 index, const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    if (!kp_maple_step(walk, walk->sought, &walk->slot_start))
        return 0;
    if (kp_match_known_file(walk, walk->tree_node) || !walk->slot_start)
        return 1;
    bool is_program =
        walk->sought == KP_PEEK(__u64, walk->mm, stack_settings.offsets.mm.start_code);
    kp_search_at(walk, is_program ? walk->record.start_stack : walk->slot_start - 1);
    return 0;
}

// What was published of the runtime's file that the process maps, or NULL. It sets the walk's
// `found`. A process is searched again only when the amount of its code has changed.
static __always_inline const struct kp_runtime_process *
kp_find_known_file(const struct kp_walker *walker)
{
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    struct kp_walk *walk = walker->walk;
    __u64 leader = KP_PEEK(__u64, walk->task, at->task.leader);
    if (walk->record.head.time_ns > KP_PEEK(__u64, leader, at->task.started) + KP_YOUNG_NS)
        return NULL;
    __u64 space = kp_mix(kp_mix(walk->mm, walk->record.start_stack), walk->record.head.pid);
    __u64 tag = kp_mix(space, KP_PEEK(__u64, walk->mm, at->mm.code_pages));
    struct kp_found_file *cached = &walk->searches[kp_below(space, KP_WALK_SEARCHES)];
    if (cached->tag != tag) {
        walk->found = (struct kp_found_file){.tag = tag};
        kp_search_at(walk, KP_PEEK(__u64, walk->mm, at->mm.start_code));
        bpf_loop(KP_SEARCHED_NODES, kp_search_node, (void *)walker, 0);
        *cached = walk->found;
    }
    walk->found = *cached;
    return walk->found.identity ? kp_known_file(walk->found.identity) : NULL;
}
