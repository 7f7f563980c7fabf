#include "perf/dump_trimmer.h"

#include "unwind/unwind.h"

enum {
    // The entry point's own frame, with room to spare.
    ABOVE_FIRST_SP = 256,
    // A dump that has reached the end of its stack stops at the end of a page.
    PAGE_BYTES = 4096,
    // A thread that switches among stacks must not cost a read of /proc at every sample.
    REREAD_NS = 50000000,
};

size_t kp_dump_needed(struct kp_dump_trimmer *trimmer, const struct kp_sample *sample)
{
    if (sample->tid != sample->pid || !sample->regs)
        return sample->dump.size;
    uint64_t sp = kp_unwind_stack_pointer(KP_ARCH_HOST, sample->regs);
    uint64_t end = sp + sample->dump.size;
    if (end % PAGE_BYTES != 0)
        return sample->dump.size;

    struct kp_stack_top *top = &trimmer->recent[(size_t)sample->pid % KP_COUNT(trimmer->recent)];
    if (top->pid != sample->pid ||
        (top->end != end && sample->time_ns > top->read_ns + REREAD_NS)) {
        struct kp_task_stat stat;
        bool known = kp_procfs_stat(sample->pid, &stat);
        *top = (struct kp_stack_top){sample->pid, end, known ? stat.first_sp : 0, sample->time_ns};
    }
    bool is_in_dump =
        top->end == end && top->first_sp >= sp && top->first_sp + ABOVE_FIRST_SP < end;
    return is_in_dump ? top->first_sp + ABOVE_FIRST_SP - sp : sample->dump.size;
}
