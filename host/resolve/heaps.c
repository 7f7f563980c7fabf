#include "resolve/heaps.h"

#include "base/macros.h"

#include <string.h>

enum {
    // An exec makes fewer anonymous ones than this before it has placed the heap.
    MAPPINGS_OF_EXEC = 6,
    // No linker leaves more between a program's segments.
    SEGMENT_GAP_BYTES = 64 << 20,
    // The most that arch_randomize_brk puts between a program and its heap.
    HEAP_GAP_BYTES = 1 << 30,
    // x86-64 puts a mapping with MAP_32BIT from here up to twice that.
    MAP_32BIT_START = 1 << 30,
};

// Mappings at addresses of the kernel's choice begin near the vDSO, and take long to get this far.
#define MMAP_AREA_BYTES (UINT64_C(64) << 30)

static struct kp_heap_search *search_of(struct kp_heaps *heaps, pid_t pid)
{
    return &heaps->recent[(size_t)pid % KP_COUNT(heaps->recent)];
}

static void note_exec_mapping(struct kp_heap_search *search, const struct kp_mapped *mapped)
{
    bool is_first_file = !search->program_end && mapped->inode;
    if (strcmp(mapped->path, "[vdso]") == 0)
        search->vdso = mapped->start;
    else if (is_first_file || (mapped->end > search->program_end &&
                               mapped->start < search->program_end + SEGMENT_GAP_BYTES))
        search->program_end = mapped->end;
}

// For a process that has gone from /proc: only brk maps memory a little above the program.
static bool lies_where_heap_starts(const struct kp_heap_search *search, uint64_t start)
{
    return search->vdso > start + MMAP_AREA_BYTES &&
           start - search->program_end <= HEAP_GAP_BYTES && start / MAP_32BIT_START != 1;
}

bool kp_heaps_observe(struct kp_heaps *heaps, const struct kp_change *change)
{
    struct kp_heap_search *search = search_of(heaps, change->pid);
    if (change->kind == KP_CHANGE_EXEC) {
        *search = (struct kp_heap_search){.pid = change->pid, .has_seen_exec = true};
    } else if (change->kind == KP_CHANGE_FORK && change->pid != change->parent_pid) {
        const struct kp_heap_search *parent = search_of(heaps, change->parent_pid);
        *search = parent->pid == change->parent_pid ? *parent : (struct kp_heap_search){0};
        search->pid = change->pid;
    }
    if (change->kind != KP_CHANGE_MAP)
        return false;

    const struct kp_mapped *mapped = &change->mapped;
    if (search->pid == change->pid && search->has_seen_exec && !search->vdso)
        note_exec_mapping(search, mapped);
    if (mapped->executable || strcmp(mapped->path, "//anon") != 0)
        return false;
    if (search->pid != change->pid)
        *search = (struct kp_heap_search){.pid = change->pid};
    struct kp_task_stat stat;
    if (search->reads++ < MAPPINGS_OF_EXEC && kp_procfs_stat(change->pid, &stat) && stat.heap_start)
        search->start = stat.heap_start;
    if (!search->start && lies_where_heap_starts(search, mapped->start))
        search->start = mapped->start;
    return mapped->start == search->start;
}
