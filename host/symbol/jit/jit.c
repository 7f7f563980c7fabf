// The module of one process's anonymous code.
//
// A JIT may buffer what it writes, so which function held an address is known only well after the
// sample. The offset therefore carries the time, as a tag in its top 16 bits.
//
// For a perf map the tag is an epoch of jit/watch.h. Once there is a jitdump, whose records have
// times, it numbers a slice of the module's life. Slices start at 1 ms and double in length after
// every 2048, which keeps equal stacks mostly equal. An address that may have changed hands within
// its epoch or slice gets no name in it.
#include "symbol/jit/jit.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "symbol/file.h"
#include "symbol/jit/log.h"
#include "symbol/jit/watch.h"
#include "symbol/kind.h"
#include "symbol/names.h"

#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define ADDRESS_BITS 48
#define ADDRESS_MASK ((UINT64_C(1) << ADDRESS_BITS) - 1)
#define FIRST_SLICE_NS KP_NS_PER_MS
#define SLICES_PER_ROUND 2048
#define LEAST_FRESH_NS (KP_NS_PER_MS / 5)

// The tags of epochs start at 1, and those of slices follow the last one that was given out.
enum {
    ANY_TIME = 0,
    LATEST = UINT16_MAX,
};

struct jit {
    struct kp_module module;
    struct kp_file *process;
    struct kp_file *dump_file;
    uint64_t last_epoch_tag;
    uint64_t recent_tag; // of the epoch that was asked for last
    struct kp_time_span recent_span;
    uint64_t origin_ns; // of the slices
    uint64_t fresh_until_ns;
    uint64_t map_rewrites;
    struct kp_jit_log map, dump;
    struct kp_build_time dump_time;
};

// The module that a process has, or a view of it under a file's name.
struct view {
    struct kp_module module;
    struct jit *jit;
};

static void clear_view(struct kp_module *module)
{
    kp_module_release(&((struct view *)module)->jit->module);
}

static struct jit *jit_of(struct kp_module *module)
{
    return module->kind->clear == clear_view ? ((struct view *)module)->jit : (struct jit *)module;
}

static uint64_t slice_tag(struct jit *jit, uint64_t time_ns)
{
    if (!jit->origin_ns)
        jit->origin_ns = time_ns;
    if (time_ns < jit->origin_ns)
        return ANY_TIME;
    uint64_t ticks = (time_ns - jit->origin_ns) / FIRST_SLICE_NS + SLICES_PER_ROUND;
    int round = 63 - __builtin_clzll(ticks / SLICES_PER_ROUND);
    uint64_t slice = (uint64_t)round * SLICES_PER_ROUND + (ticks >> round) - SLICES_PER_ROUND;
    uint64_t tag = jit->last_epoch_tag + 1 + slice;
    return tag < LATEST ? tag : ANY_TIME;
}

static uint64_t slice_start_ns(const struct jit *jit, uint64_t slice)
{
    uint64_t round = slice / SLICES_PER_ROUND, within = slice % SLICES_PER_ROUND;
    uint64_t ticks = ((SLICES_PER_ROUND + within) << round) - SLICES_PER_ROUND;
    return jit->origin_ns + ticks * FIRST_SLICE_NS;
}

static uint64_t epoch_tag(struct jit *jit, uint64_t time_ns)
{
    if (time_ns <= jit->recent_span.from_ns || time_ns > jit->recent_span.to_ns) {
        uint32_t epoch = kp_map_watch_epoch(jit->process->watch, time_ns);
        jit->recent_span = kp_map_watch_span(jit->process->watch, epoch);
        jit->recent_tag = epoch + 1;
        jit->last_epoch_tag = KP_MAX(jit->last_epoch_tag, jit->recent_tag);
    }
    return jit->recent_tag;
}

static struct kp_time_span span_of(const struct jit *jit, uint64_t tag)
{
    if (tag != ANY_TIME && tag <= jit->last_epoch_tag)
        return kp_map_watch_span(jit->process->watch, (uint32_t)tag - 1);
    if (tag == ANY_TIME || tag == LATEST)
        return (struct kp_time_span){tag == LATEST ? UINT64_MAX : 0, UINT64_MAX};
    uint64_t slice = tag - jit->last_epoch_tag - 1;
    return (struct kp_time_span){slice_start_ns(jit, slice), slice_start_ns(jit, slice + 1) - 1};
}

static void read_live_map(struct jit *jit)
{
    uint64_t rewrites, revision = jit->map.revision;
    KP_AUTO_CLOSE int fd = kp_map_watch_open(jit->process->watch, &rewrites);
    if (fd < 0)
        return;
    if (rewrites != jit->map_rewrites)
        kp_jit_log_forget_map(&jit->map);
    jit->map_rewrites = rewrites;
    kp_jit_log_read_map(&jit->map, fd);
    if (jit->map.revision == revision)
        return;
    KP_VEC_EACH (code, &jit->map.codes) {
        if (code->loaded_ns != UINT64_MAX)
            continue;
        struct kp_time_span loaded = kp_map_watch_loaded(jit->process->watch, code->order);
        code->earliest_ns = loaded.from_ns;
        code->loaded_ns = loaded.to_ns;
    }
}

// Follows the files as they grow.
static uint64_t jit_revision(struct kp_module *module, bool at_once)
{
    struct jit *jit = jit_of(module);
    uint64_t began_ns = kp_now_ns();
    if (at_once || began_ns >= jit->fresh_until_ns) {
        struct stat status;
        if (jit->dump_file && fstat(jit->dump_file->fd, &status) == 0) {
            kp_jit_log_read_dump(&jit->dump, jit->dump_file->fd);
            jit->dump_time = kp_build_time_of(&status);
        }
        if (jit->process->watch)
            read_live_map(jit);
        else if (jit->process->fd >= 0)
            kp_jit_log_read_map(&jit->map, jit->process->fd);
        uint64_t now_ns = kp_now_ns();
        jit->fresh_until_ns = now_ns + KP_MAX(4 * (now_ns - began_ns), LEAST_FRESH_NS);
    }
    return jit->map.revision + jit->dump.revision;
}

// An entry may be written long after its code has run, so an address that had none yet takes the
// name that all of its entries agree on.
static const struct kp_jit_code *map_entry(const struct kp_jit_log *map, uint64_t address,
                                           struct kp_time_span span)
{
    const struct kp_jit_code *code = kp_jit_log_at(map, address, span.from_ns, span.to_ns);
    return code ? code : kp_jit_log_at(map, address, 0, UINT64_MAX);
}

static size_t jit_frames(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames)
{
    struct jit *jit = jit_of(module);
    jit_revision(module, false);
    uint64_t address = offset & ADDRESS_MASK;
    struct kp_time_span span = span_of(jit, offset >> ADDRESS_BITS);
    // The map knows less of times, so it speaks only of addresses that the dump has never named.
    bool is_dumped = kp_jit_log_at(&jit->dump, address, UINT64_MAX, UINT64_MAX);
    struct kp_jit_log *log = is_dumped ? &jit->dump : &jit->map;
    const struct kp_jit_code *code = is_dumped
                                         ? kp_jit_log_at(log, address, span.from_ns, span.to_ns)
                                         : map_entry(log, address, span);
    const struct kp_jit_line *line = code ? kp_jit_log_line(log, code, address) : NULL;
    frames[0] = (struct kp_source_frame){
        .func = code ? kp_string_pool_demangle(&log->strings, code->name) : NULL,
        .symbol = code ? code->name : NULL,
        .file = line ? line->file : NULL,
        .line = line ? line->line : 0,
        .built = &jit->dump_time,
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
    struct jit *jit = jit_of(module);
    jit_revision(module, false);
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
    struct jit *jit = jit_of(module);
    if (address > ADDRESS_MASK)
        return 0;
    uint64_t tag = ANY_TIME;
    if (time_ns == UINT64_MAX)
        tag = LATEST;
    else if (jit->dump_file && !jit->dump_file->is_on_other_clock)
        tag = slice_tag(jit, time_ns);
    else if (jit->process->watch)
        tag = epoch_tag(jit, time_ns);
    return tag << ADDRESS_BITS | address;
}

static void jit_clear(struct kp_module *module)
{
    struct jit *jit = (struct jit *)module;
    kp_jit_log_free(&jit->map);
    kp_jit_log_free(&jit->dump);
    kp_file_release(jit->dump_file);
    kp_file_release(jit->process);
}

#define JIT_KIND(clear_function)                                                              \
    {                                                                                         \
        .vaddr = jit_vaddr, .function = jit_function, .frames = jit_frames, .find = jit_find, \
        .jit_offset = jit_offset, .revision = jit_revision, .clear = (clear_function)         \
    }

struct kp_module *kp_jit_new(struct kp_file *process)
{
    static const struct kp_module_kind kind = JIT_KIND(jit_clear);
    struct jit *jit = kp_module_new(sizeof *jit, &kind, "[jit]");
    jit->process = kp_file_retain(process);
    jit->module.holds_file = process->watch;
    if (process->root)
        jit->module.root = process->root->fd;
    return &jit->module;
}

struct kp_module *kp_jit_new_in_file(struct kp_module *module, const char *path)
{
    static const struct kp_module_kind kind = JIT_KIND(clear_view);
    struct view *view = kp_module_new(sizeof *view, &kind, path);
    view->jit = jit_of(kp_module_retain(module));
    view->module.holds_file = module->holds_file;
    view->module.root = module->root;
    return &view->module;
}

void kp_jit_give_way(struct kp_module *module, const struct kp_file *process)
{
    const struct kp_file *own = jit_of(module)->process;
    if (own->watch && own->identity == process->identity && own->started_ns < process->started_ns)
        kp_map_watch_give_way(own->watch);
}

void kp_jit_add_dump(struct kp_module *module, struct kp_file *dump)
{
    struct jit *jit = (struct jit *)module;
    if (jit->dump_file)
        return;
    jit->dump_file = kp_file_retain(dump);
    jit->dump.clock_offset_ns = dump->clock_offset_ns;
}

// NULL unless it is a JIT's module with a jitdump, which this brings up to date.
static struct jit *with_dump(struct kp_module *module)
{
    if (module->kind->jit_offset != jit_offset || !jit_of(module)->dump_file)
        return NULL;
    jit_revision(module, false);
    return jit_of(module);
}

static const struct kp_jit_code *dumped_code(const struct jit *jit, uint64_t offset)
{
    struct kp_time_span span = span_of(jit, offset >> ADDRESS_BITS);
    return kp_jit_log_at(&jit->dump, offset & ADDRESS_MASK, span.from_ns, span.to_ns);
}

bool kp_jit_unwinding_at(struct kp_module *module, uint64_t offset, struct kp_jit_unwinding *record)
{
    const struct jit *jit = with_dump(module);
    const struct kp_jit_code *code =
        jit && jit->dump.has_eh_frames ? dumped_code(jit, offset) : NULL;
    if (!code || code->eh_frame_size == 0)
        return false;
    *record =
        (struct kp_jit_unwinding){code->eh_frame, code->eh_frame_size, code->end - code->start,
                                  (offset & ADDRESS_MASK) - code->start};
    return true;
}

void *kp_jit_read_unwinding(struct kp_module *module, const struct kp_jit_unwinding *record)
{
    void *bytes = kp_realloc(NULL, record->size, 1);
    if (pread(jit_of(module)->dump_file->fd, bytes, record->size, (off_t)record->position) ==
        (ssize_t)record->size)
        return bytes;
    free(bytes);
    return NULL;
}

bool kp_jit_awaits_dump(struct kp_module *module, uint64_t offset)
{
    const struct jit *jit = with_dump(module);
    return jit && jit->process->pid && !dumped_code(jit, offset);
}

bool kp_jit_read_memory(struct kp_module *module, uint64_t address, void *bytes, size_t size)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
    struct iovec from = {(void *)address, size}, into = {bytes, size};
    memset(bytes, 0, size);
    return process_vm_readv(jit_of(module)->process->pid, &into, 1, &from, 1, 0) > 0;
}
