// Finds the file and offset of an address in the kernel's own tree of a process's mappings. So a
// rule can never be applied to code that has taken another's place, and a new process needs no
// help from the host.
//
// bpf_find_vma does not serve: with interrupts off, it works once and then waits for an irq_work.
// The tree is read without its lock, as mtree_lookup_walk does, and what is found is checked.
#pragma once

#include "walk.h"

// The key of the vDSO, which has no file.
#define KP_VDSO_FILE 1

// See enum maple_type and mte_to_node in the kernel.
enum {
    MAPLE_LEAF_64 = 1,
    MAPLE_ARANGE_64 = 3,
    MAPLE_TYPE_SHIFT = 3,
    MAPLE_TYPE_MASK = 0xf,
    MAPLE_NODE_MASK = 0xff,
    MAPLE_RANGE_PIVOTS = 15,
    MAPLE_ARANGE_PIVOTS = 9,
    MAPLE_MAX_HEIGHT = 8,
};

// The address whose code says what the walker's frame is doing.
static __always_inline __u64 kp_walk_address(const struct kp_walk *walk)
{
    return walk->pc - walk->is_calling;
}

// A node has its parent, the last address of each slot but the last, and then the slots.
// Gives the number of the slot that has `address`.
static __always_inline __u64 kp_maple_slot(const volatile __u64 *node, __u64 pivots, __u64 address)
{
    __u64 passed = 0;
    // Without branches, for the verifier's sake. Unused pivots are 0, and the last may be -1.
#pragma unroll
    for (__u64 i = 0; i < MAPLE_RANGE_PIVOTS; i++) {
        __u64 pivot = node[1 + i];
        passed += ((pivot - address) & (i - pivots) & -pivot & ~pivot) >> 63;
        barrier_var(passed);
    }
    return passed;
}

// Moves the walk's `tree_node` to its slot for `address`, and returns whether that was a leaf's.
// Unless it is a constant NULL, `start` is raised to the slot's first address.
static __always_inline bool kp_maple_step(struct kp_walk *walk, __u64 address, __u64 *start)
{
    __u64 type = walk->tree_node >> MAPLE_TYPE_SHIFT & MAPLE_TYPE_MASK;
    bpf_probe_read_kernel(walk->node, sizeof(walk->node),
                          (void *)(walk->tree_node & ~(__u64)MAPLE_NODE_MASK));
    __u64 pivots = type == MAPLE_ARANGE_64 ? MAPLE_ARANGE_PIVOTS : MAPLE_RANGE_PIVOTS;
    __u64 slot = kp_maple_slot(walk->node, pivots, address);
    walk->tree_node = walk->node[kp_below(1 + pivots + slot, KP_MAPLE_NODE_WORDS)];
    if (start && slot)
        *start = walk->node[kp_below(slot, KP_MAPLE_NODE_WORDS)] + 1;
    return type <= MAPLE_LEAF_64;
}

static long kp_maple_descend(__u32 depth, const struct kp_walker *walker)
{
    return kp_maple_step(walker->walk, kp_walk_address(walker->walk), NULL);
}

static __always_inline __u64 kp_inode_version(__u64 seed, __u64 inode)
{
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    const __u32 nanoseconds = (1 << 30) - 1; // the kernel keeps a flag above them
    return kp_file_version(seed, KP_PEEK(__u64, inode, at->inode.number),
                           KP_PEEK(__u64, inode, at->inode.size),
                           KP_PEEK(__u64, inode, at->inode.changed_s),
                           KP_PEEK(__u32, inode, at->inode.changed_ns) & nanoseconds);
}

// It changes with a file's content, and is not that of a later file with the same inode.
static __always_inline __u64 kp_file_key(__u64 file)
{
    __u64 inode = KP_PEEK(__u64, file, stack_settings.offsets.file.inode);
    return kp_inode_version(inode, inode) | 2;
}

static __always_inline bool kp_mapping_holds(const struct kp_code_mapping *mapping,
                                             const struct kp_walk *walk)
{
    return mapping->stamp == walk->stamp &&
           kp_walk_address(walk) - mapping->start < mapping->end - mapping->start;
}

static __always_inline void kp_mapping_look_up(const struct kp_walker *walker)
{
    const volatile struct kp_stack_offsets *at = &stack_settings.offsets;
    struct kp_walk *walk = walker->walk;
    struct kp_code_mapping *mapping = &walk->mapping;
    walk->tree_node = KP_PEEK(__u64, walk->mm, at->mm.tree);
    bpf_loop(MAPLE_MAX_HEIGHT, kp_maple_descend, (void *)walker, 0);

    __u64 vma = walk->tree_node;
    mapping->stamp = 0;
    if (!vma || KP_PEEK(__u64, vma, at->vma.mm) != walk->mm)
        return;
    mapping->stamp = walk->stamp;
    mapping->start = KP_PEEK(__u64, vma, at->vma.start);
    mapping->end = KP_PEEK(__u64, vma, at->vma.end);
    mapping->bias =
        mapping->start - (KP_PEEK(__u64, vma, at->vma.page) << stack_settings.page_shift);
    __u64 file = KP_PEEK(__u64, vma, at->vma.file);
    if (file) {
        mapping->file = kp_file_key(file);
    } else {
        mapping->bias = mapping->start;
        mapping->file = mapping->start == KP_PEEK(__u64, walk->mm, at->mm.vdso) ? KP_VDSO_FILE : 0;
    }
}

// Sets the walker's `mapping` to that of its frame. False if there is none.
static __always_inline bool kp_walk_find_mapping(const struct kp_walker *walker)
{
    struct kp_walk *walk = walker->walk;
    if (kp_mapping_holds(&walk->mapping, walk))
        return true;
    __u64 slot = kp_mix(walk->mm, kp_walk_address(walk) >> 16) >> 40;
    struct kp_code_mapping *cached = &walk->mappings[kp_below(slot, KP_WALK_MAPPINGS)];
    if (kp_mapping_holds(cached, walk)) {
        walk->mapping = *cached;
        return true;
    }
    kp_mapping_look_up(walker);
    *cached = walk->mapping;
    return kp_mapping_holds(&walk->mapping, walk);
}

// Cached mappings and steps hold while this stays the same: where the kernel does not count the
// changes to an address space, for one stack only.
static __always_inline __u64 kp_mappings_stamp(const struct kp_walk *walk, __u64 edition)
{
    __u64 space =
        kp_mix(kp_mix(walk->mm, walk->record.start_stack), edition << 32 | walk->record.head.pid);
    __u64 moment = stack_settings.offsets.mm.sequence ? walk->mm_sequence : walk->stamp;
    return kp_mix(space, moment ^ (__u64)walk->record.runtimes << 32) | 1;
}
