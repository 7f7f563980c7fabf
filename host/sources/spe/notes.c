#include "sources/spe/notes.h"

struct task_ids {
    int32_t pid;
    int32_t tid;
};

static const void *body_of(const struct perf_event_header *record, size_t size)
{
    return record->size >= sizeof(*record) + size ? record + 1 : NULL;
}

const struct kp_aux_range *kp_aux_range_of(const struct perf_event_header *record)
{
    return record->type == PERF_RECORD_AUX ? body_of(record, sizeof(struct kp_aux_range)) : NULL;
}

static void add_switch(struct kp_spe_notes *notes, uint64_t time_ns, pid_t pid, pid_t tid)
{
    size_t count = notes->switches.count;
    const struct kp_spe_switch *last = count ? &notes->switches.items[count - 1] : NULL;
    if (!last || last->tid != tid || last->pid != pid)
        KP_VEC_PUSH(&notes->switches,
                    (struct kp_spe_switch){KP_MAX(time_ns, last ? last->time_ns : 0), pid, tid});
}

static void add_range(struct kp_spe_notes *notes, const struct kp_aux_range *range,
                      struct kp_spe_troubles *troubles)
{
    notes->overwrites |= (range->flags & PERF_AUX_FLAG_OVERWRITE) != 0;
    troubles->truncations += (range->flags & PERF_AUX_FLAG_TRUNCATED) != 0;
    troubles->collisions += (range->flags & PERF_AUX_FLAG_COLLISION) != 0;
    // In a buffer that is overwritten, these offsets are not those of its copies.
    if (range->flags & PERF_AUX_FLAG_PARTIAL && !notes->overwrites)
        KP_VEC_PUSH(&notes->breaks, range->offset + range->size);
}

void kp_spe_notes_add(struct kp_spe_notes *notes, const struct perf_event_header *record,
                      struct kp_spe_switch stamp, struct kp_spe_troubles *troubles)
{
    bool is_out = record->misc & PERF_RECORD_MISC_SWITCH_OUT;
    bool is_wide = record->type == PERF_RECORD_SWITCH_CPU_WIDE;
    const struct task_ids *named = body_of(record, sizeof(*named));
    const struct kp_aux_range *range = kp_aux_range_of(record);
    if (range) {
        add_range(notes, range, troubles);
    } else if (named && (record->type == PERF_RECORD_ITRACE_START || (is_wide && is_out))) {
        add_switch(notes, stamp.time_ns, named->pid, named->tid);
    } else if ((is_wide || record->type == PERF_RECORD_SWITCH) && !is_out) {
        add_switch(notes, stamp.time_ns, stamp.pid, stamp.tid);
    } else if (record->type == PERF_RECORD_LOST) {
        troubles->lost_switches += kp_parse_lost(record);
        add_switch(notes, notes->last_ns, -1, -1);
    }
    notes->last_ns = stamp.time_ns;
}

void kp_spe_notes_forget(struct kp_spe_notes *notes, uint64_t time_ns)
{
    size_t old = 0;
    while (old + 1 < notes->switches.count && notes->switches.items[old + 1].time_ns <= time_ns)
        old++;
    if (old > 0)
        KP_VEC_SPLICE(&notes->switches, 0, old, 0);
}

void kp_spe_notes_free(struct kp_spe_notes *notes)
{
    KP_VEC_FREE(&notes->switches);
    KP_VEC_FREE(&notes->breaks);
}
