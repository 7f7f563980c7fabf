#include "runtime/processes.h"

#include "base/clock.h"
#include "process/procfs.h"
#include "programs/stack.h"
#include "symbol/kind.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"

#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#define RETRY_NS (10 * KP_NS_PER_MS)
#define SWEEP_NS (30 * KP_NS_PER_S)
#define MOST_FILES 256

struct attachment {
    const struct kp_runtime *runtime; // NULL until it is recognised
    void *state;
    enum kp_attach_outcome outcome;
};

// One program that a process has run.
struct process {
    struct process *previous; // its stacks may be yet to come, from another source
    uint64_t start_stack;
    uint64_t version; // of its space, at the last look
    uint64_t looked_ns;
    bool is_pending; // a runtime is to be asked again
    bool has_ended;  // as of the last sweep
    struct attachment attachments[KP_RUNTIME_COUNT];
};

static bool are_left_out;

bool kp_runtimes_leave_out(bool leaves_out)
{
    bool before = are_left_out;
    are_left_out = leaves_out;
    return before;
}

uint32_t kp_runtimes_known(void)
{
    uint32_t known = 0;
    for (const struct kp_runtime *const *each = kp_runtime_list; *each && !are_left_out; each++)
        known |= 1u << (*each)->id;
    return known;
}

uint32_t kp_runtimes_expect(const char *path)
{
    static const struct {
        const char *start;
        enum kp_runtime_id id;
    } NAMES[] = {{"python", KP_RUNTIME_PYTHON}, {"libpython", KP_RUNTIME_PYTHON},
                 {"luajit", KP_RUNTIME_LUAJIT}, {"libluajit", KP_RUNTIME_LUAJIT},
                 {"java", KP_RUNTIME_HOTSPOT},  {"libjvm", KP_RUNTIME_HOTSPOT}};
    const char *name = kp_path_base(path);
    for (size_t i = 0; i < KP_COUNT(NAMES); i++) {
        if (strncmp(name, NAMES[i].start, strlen(NAMES[i].start)) == 0)
            return 1u << NAMES[i].id;
    }
    return 0;
}

static void free_process(struct process *process)
{
    for (struct process *previous; process; process = previous) {
        for (size_t id = 0; id < KP_RUNTIME_COUNT; id++) {
            if (process->attachments[id].state)
                process->attachments[id].runtime->detach(process->attachments[id].state);
        }
        previous = process->previous;
        free(process);
    }
}

void kp_runtimes_free(struct kp_runtimes *runtimes)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&runtimes->processes, entry));)
        free_process(entry->pointer);
    kp_map_free(&runtimes->processes);
    kp_map_free(&runtimes->files);
    KP_VEC_FREE(&runtimes->lists[0]);
    KP_VEC_FREE(&runtimes->lists[1]);
    KP_VEC_FREE(&runtimes->captured);
}

// What has ended is kept for one more sweep.
static bool keep_process(struct kp_map_entry *entry, void *context)
{
    struct kp_runtimes *runtimes = context;
    struct process *process = entry->pointer;
    if (process->has_ended) {
        for (uint32_t id = 0; id < KP_RUNTIME_COUNT; id++) {
            if (runtimes->found >> id & 1)
                runtimes->publish(runtimes, (struct kp_runtime_key){(uint32_t)entry->key, id},
                                  NULL);
        }
        free_process(process);
        return false;
    }
    struct kp_task_stat stat;
    process->has_ended = !kp_procfs_stat((pid_t)entry->key, &stat);
    if (process->previous) {
        free_process(process->previous->previous);
        process->previous->previous = NULL;
    }
    return true;
}

static struct process *find(const struct kp_runtimes *runtimes, pid_t pid, uint64_t start_stack)
{
    struct process *process = kp_map_get(&runtimes->processes, (uint64_t)pid);
    while (process && process->start_stack != start_stack)
        process = process->previous;
    return process;
}

uint32_t kp_runtimes_in(struct kp_module *module)
{
    if (!module->is_recognised) {
        for (const struct kp_runtime *const *each = kp_runtime_list; *each; each++)
            module->runtimes |= (uint32_t)(*each)->recognises(module) << (*each)->id;
        module->is_recognised = true;
    }
    return module->runtimes;
}

// A stack may be decoded late. One from the midst of an exec even has a `start_stack` of its own,
// which the kernel moves again once it has mapped the program.
static bool is_outdated(pid_t pid, uint64_t start_stack)
{
    struct kp_task_stat stat;
    return kp_procfs_stat(pid, &stat) && stat.first_sp && stat.first_sp != start_stack;
}

static void publish_file(struct kp_runtimes *runtimes, const struct kp_runtime *runtime,
                         const struct kp_mapping *mapping, struct kp_runtime_process told)
{
    struct stat status;
    if (!runtime->is_known_by_file || runtimes->files.count >= MOST_FILES ||
        !kp_module_stat(mapping->module, &status))
        return;
    told.start_stack =
        kp_mix(kp_file_version(0, status.st_ino, (uint64_t)status.st_size,
                               (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec),
               mapping->start - mapping->bias);
    if (kp_map_find(&runtimes->files, told.start_stack))
        return;
    kp_map_put(&runtimes->files, told.start_stack);
    told.data[0] -= mapping->start;
    told.data[KP_RUNTIME_DATA_WORDS - 1] = runtime->id;
    runtimes->publish(runtimes, kp_runtime_file_key(told.start_stack), &told);
}

// Its first segment of code, as if it were mapped at the address that it was linked for.
static bool imagine_mapping(struct kp_module *module, struct kp_mapping *mapping)
{
    Elf *elf = kp_module_elf(module);
    uint64_t page_mask = -(uint64_t)getpagesize();
    GElf_Phdr segment;
    for (int i = 0; elf && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
            continue;
        *mapping = (struct kp_mapping){.start = segment.p_vaddr & page_mask,
                                       .end = segment.p_vaddr + segment.p_filesz,
                                       .bias = segment.p_vaddr - segment.p_offset,
                                       .module = module,
                                       .executable = true};
        return true;
    }
    return false;
}

void kp_runtimes_foresee(struct kp_runtimes *runtimes, struct kp_module *module)
{
    struct kp_mapping mapping;
    for (const struct kp_runtime *const *each = kp_runtime_list; *each; each++) {
        if (!(*each)->is_known_by_file || !(kp_runtimes_in(module) >> (*each)->id & 1) ||
            !imagine_mapping(module, &mapping))
            continue;
        struct kp_runtime_process told = {0};
        void *state = NULL;
        if ((*each)->attach(&(struct kp_runtime_view){0}, &mapping, told.data, &state) ==
            KP_ATTACH_DONE)
            publish_file(runtimes, *each, &mapping, told);
        if (state)
            (*each)->detach(state);
    }
}

static void attach(struct kp_runtimes *runtimes, const struct kp_runtime_view *view,
                   struct process *process, const struct kp_runtime *runtime,
                   const struct kp_mapping *mapping)
{
    struct attachment *attachment = &process->attachments[runtime->id];
    if (attachment->runtime && attachment->outcome != KP_ATTACH_LATER)
        return;
    struct kp_runtime_process told = {.start_stack = process->start_stack};
    attachment->runtime = runtime;
    attachment->outcome = runtime->attach(view, mapping, told.data, &attachment->state);
    process->is_pending |= attachment->outcome == KP_ATTACH_LATER;
    if (attachment->outcome != KP_ATTACH_NEVER)
        runtimes->found |= 1u << runtime->id;
    if (attachment->outcome != KP_ATTACH_DONE)
        return;
    publish_file(runtimes, runtime, mapping, told);
    if (!is_outdated(view->pid, process->start_stack))
        runtimes->publish(runtimes, (struct kp_runtime_key){(uint32_t)view->pid, runtime->id},
                          &told);
}

void kp_runtimes_visit(struct kp_runtimes *runtimes, const struct kp_runtime_view *view,
                       uint64_t start_stack)
{
    if (!kp_runtime_list[0] || view->pid <= 0 || !start_stack)
        return;
    struct process *process = find(runtimes, view->pid, start_stack);
    if (process && view->space->version <= process->version &&
        !(process->is_pending && kp_now_ns() > process->looked_ns + RETRY_NS))
        return;
    if (kp_now_ns() > runtimes->swept_ns + SWEEP_NS) {
        kp_map_filter(&runtimes->processes, keep_process, runtimes);
        runtimes->swept_ns = kp_now_ns();
        process = find(runtimes, view->pid, start_stack);
    }
    if (!process) {
        struct kp_map_entry *entry = kp_map_put(&runtimes->processes, (uint64_t)view->pid);
        process = KP_NEW(struct process);
        *process = (struct process){.previous = entry->pointer, .start_stack = start_stack};
        entry->pointer = process;
    }
    process->version = view->space->version;
    process->looked_ns = kp_now_ns();
    process->is_pending = false;
    KP_VEC_EACH (mapping, &view->space->current) {
        uint32_t present = mapping->executable ? kp_runtimes_in(mapping->module) : 0;
        for (const struct kp_runtime *const *each = kp_runtime_list; present && *each; each++) {
            if (present >> (*each)->id & 1)
                attach(runtimes, view, process, *each, mapping);
        }
    }
}

struct kp_foreign_stepper kp_runtimes_stepper(const struct kp_runtimes *runtimes, pid_t pid,
                                              uint64_t start_stack, uint32_t *present)
{
    const struct process *process = find(runtimes, pid, start_stack);
    for (uint32_t id = 0; process && id < KP_RUNTIME_COUNT; id++) {
        const struct attachment *attachment = &process->attachments[id];
        if (attachment->runtime && attachment->runtime->step &&
            attachment->outcome == KP_ATTACH_DONE) {
            *present |= 1u << id;
            return (struct kp_foreign_stepper){.step = attachment->runtime->step,
                                               .state = attachment->state};
        }
    }
    return (struct kp_foreign_stepper){0};
}

void kp_runtimes_splice(struct kp_runtimes *runtimes, uint32_t present, uint64_t start_stack,
                        struct kp_runtime_stack *stack)
{
    const struct process *process = find(runtimes, stack->process.pid, start_stack);
    size_t turn = 0;
    for (uint32_t id = 0; process && id < KP_RUNTIME_COUNT; id++) {
        const struct attachment *attachment = &process->attachments[id];
        if (!(present >> id & 1) || !attachment->runtime || attachment->outcome != KP_ATTACH_DONE ||
            !attachment->runtime->splice)
            continue;
        runtimes->captured.count = 0;
        for (size_t i = 0; i < stack->captured_count; i++) {
            if (stack->captured[i].runtime == id)
                KP_VEC_PUSH(&runtimes->captured, stack->captured[i]);
        }
        struct kp_runtime_stack own = *stack;
        own.captured = runtimes->captured.items;
        own.captured_count = runtimes->captured.count;
        kp_spliced_frames *out = &runtimes->lists[turn++ % 2];
        out->count = 0;
        attachment->runtime->splice(attachment->state, &own, out);
        stack->frames = out->items;
        stack->frame_count = out->count;
    }
}
