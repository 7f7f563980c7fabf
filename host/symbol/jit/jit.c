// The module of one process's anonymous code.
//
// A JIT buffers what it writes, so which function held an address is known only well after the
// sample. The offset therefore carries the time: its top 16 bits number a slice of the module's
// life. Slices start at 1 ms and double in length after every 2048, which keeps equal stacks
// mostly equal. An address that changed hands within a slice gets no name in it.
#include "symbol/jit/jit.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "symbol/file.h"
#include "symbol/jit/log.h"
#include "symbol/kind.h"
#include "symbol/names.h"
#include "symbol/paths.h"

#include <sys/stat.h>

#define ADDRESS_BITS 48
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)
#define FIRST_SLICE_NS KP_NS_PER_MS
#define SLICES_PER_ROUND 2048

// File times and a process's start are both kept in coarse ticks.
#define TICK_NS (10 * KP_NS_PER_MS)

struct jit {
    struct kp_module module;
    struct kp_file *process;
    struct kp_file *dump_file;
    bool is_succeeded;
    uint64_t origin_ns;
    uint64_t fresh_until_ns;
    struct kp_jit_log map, dump;
};

// Slice 0 stands for an unknown time.
static uint64_t slice_at(const struct jit *jit, uint64_t time_ns)
{
    if (time_ns < jit->origin_ns)
        return 0;
    uint64_t ticks = (time_ns - jit->origin_ns) / FIRST_SLICE_NS + SLICES_PER_ROUND;
    int round = 63 - __builtin_clzll(ticks / SLICES_PER_ROUND);
    uint64_t slice = 1 + (uint64_t)round * SLICES_PER_ROUND + (ticks >> round) - SLICES_PER_ROUND;
    return slice <= UINT16_MAX ? slice : 0;
}

static uint64_t slice_start_ns(const struct jit *jit, uint64_t slice)
{
    uint64_t round = (slice - 1) / SLICES_PER_ROUND, within = (slice - 1) % SLICES_PER_ROUND;
    uint64_t ticks = ((SLICES_PER_ROUND + within) << round) - SLICES_PER_ROUND;
    return jit->origin_ns + ticks * FIRST_SLICE_NS;
}

// A map last written before the process began was left by an earlier one with its pid.
static bool is_own_map(const struct jit *jit, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (jit->is_succeeded && status.st_nlink > 0))
        return false;
    if (!jit->process->started_ns)
        return true; // of a recording
    uint64_t age_ns = kp_clock_ns(CLOCK_BOOTTIME) - jit->process->started_ns;
    return kp_timespec_ns(status.st_mtim) + TICK_NS >= kp_clock_ns(CLOCK_REALTIME) - age_ns;
}

// Follows the files as they grow, in at most a fifth of the time.
static void refresh(struct jit *jit)
{
    uint64_t began_ns = kp_now_ns();
    if (began_ns < jit->fresh_until_ns)
        return;
    if (jit->dump_file)
        kp_jit_log_read_dump(&jit->dump, jit->dump_file->fd);
    const struct kp_file *tmp = jit->process->parent;
    KP_AUTO_FREE char *name = kp_format("perf-%d.map", jit->process->inner_pid);
    KP_AUTO_CLOSE int fd = tmp ? kp_path_open(tmp->fd, name) : -1;
    if (is_own_map(jit, fd))
        kp_jit_log_read_map(&jit->map, fd);
    else if (is_own_map(jit, jit->process->fd))
        kp_jit_log_read_map(&jit->map, jit->process->fd);
    uint64_t now_ns = kp_now_ns();
    jit->fresh_until_ns = now_ns + 4 * (now_ns - began_ns);
}

static size_t jit_frames(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames)
{
    struct jit *jit = (struct jit *)module;
    refresh(jit);
    uint64_t address = offset & ADDRESS_MASK, slice = offset >> ADDRESS_BITS;
    uint64_t from_ns = slice ? slice_start_ns(jit, slice) : 0;
    uint64_t to_ns = slice ? slice_start_ns(jit, slice + 1) - 1 : UINT64_MAX;
    // The map knows no times, so it speaks only of addresses that the dump has never named.
    struct kp_jit_log *log =
        kp_jit_log_at(&jit->dump, address, UINT64_MAX, UINT64_MAX) ? &jit->dump : &jit->map;
    const struct kp_jit_code *code = kp_jit_log_at(log, address, from_ns, to_ns);
    const struct kp_jit_line *line = code ? kp_jit_log_line(log, code, address) : NULL;
    frames[0] = (struct kp_source_frame){
        .func = code ? kp_string_pool_demangle(&log->strings, code->name) : NULL,
        .symbol = code ? code->name : NULL,
        .file = line ? line->file : NULL,
        .line = line ? line->line : 0,
    };
    return 1;
}

static const char *jit_function(struct kp_module *module, uint64_t offset)
{
    struct kp_source_frame frame;
    jit_frames(module, offset, &frame);
    return frame.func;
}

static bool jit_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    (void)module;
    *vaddr = offset & ADDRESS_MASK;
    return true;
}

static bool jit_find(struct kp_module *module, const char *name, uint64_t *offset)
{
    struct jit *jit = (struct jit *)module;
    refresh(jit);
    const struct kp_jit_log *logs[] = {&jit->dump, &jit->map};
    const struct kp_jit_code *last = NULL;
    for (size_t i = 0; i < KP_COUNT(logs) && !last; i++) {
        KP_VEC_EACH (code, &logs[i]->codes) {
            if (strcmp(code->name, name) == 0 && (!last || code->order > last->order))
                last = code;
        }
    }
    if (last)
        *offset = last->start;
    return last;
}

static uint64_t jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns)
{
    struct jit *jit = (struct jit *)module;
    if (address > ADDRESS_MASK)
        return 0;
    if (!jit->dump_file || jit->dump_file->is_on_other_clock)
        return address;
    if (!jit->origin_ns)
        jit->origin_ns = time_ns;
    return slice_at(jit, time_ns) << ADDRESS_BITS | address;
}

static void jit_clear(struct kp_module *module)
{
    struct jit *jit = (struct jit *)module;
    kp_jit_log_free(&jit->map);
    kp_jit_log_free(&jit->dump);
    kp_file_release(jit->dump_file);
    kp_file_release(jit->process);
}

static const struct kp_module_kind jit_kind = {
    .vaddr = jit_vaddr,
    .function = jit_function,
    .frames = jit_frames,
    .find = jit_find,
    .jit_offset = jit_offset,
    .clear = jit_clear,
};

struct kp_module *kp_jit_new(struct kp_file *process)
{
    struct jit *jit = kp_module_new(sizeof *jit, &jit_kind, "[jit]");
    jit->process = kp_file_retain(process);
    if (process->root)
        jit->module.root = process->root->fd;
    return &jit->module;
}

void kp_jit_give_way(struct kp_module *module, const struct kp_file *process)
{
    struct jit *jit = (struct jit *)module;
    if (jit->process->identity == process->identity &&
        jit->process->started_ns < process->started_ns)
        jit->is_succeeded = true;
}

void kp_jit_add_dump(struct kp_module *module, struct kp_file *dump)
{
    struct jit *jit = (struct jit *)module;
    if (jit->dump_file)
        return;
    jit->dump_file = kp_file_retain(dump);
    jit->dump.clock_offset_ns = dump->clock_offset_ns;
}
