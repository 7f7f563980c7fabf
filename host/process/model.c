#include "process/model.h"

#include "base/clock.h"
#include "base/map.h"
#include "process/maps.h"
#include "process/moved_text.h"
#include "symbol/loader/opener.h"

// A thread still runs, freeing its memory, after the record of its exit.
#define AFTERLIFE_NS (2 * KP_NS_PER_S)

struct kp_model {
    struct kp_modules *modules;
    struct kp_opener *opener; // NULL unless live
    bool includes_data;
    struct kp_map threads; // the latest kp_thread, by tid
    struct kp_map spaces;  // the latest kp_space, by pid
};

struct kp_model *kp_model_new(struct kp_modules *modules, bool live)
{
    struct kp_model *model = KP_NEW(struct kp_model);
    model->modules = modules;
    model->opener = live ? kp_opener_new() : NULL;
    return model;
}

static void free_threads(struct kp_thread *thread)
{
    while (thread) {
        struct kp_thread *previous = thread->previous;
        free(thread);
        thread = previous;
    }
}

void kp_model_free(struct kp_model *model)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&model->threads, entry));)
        free_threads(entry->pointer);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&model->spaces, entry));)
        kp_space_free(entry->pointer);
    kp_map_free(&model->threads);
    kp_map_free(&model->spaces);
    if (model->opener)
        kp_opener_free(model->opener);
    free(model);
}

// `comm` is NULL if it is not known.
static struct kp_thread *add_thread(struct kp_model *model, pid_t pid, pid_t tid, const char *comm,
                                    uint64_t since_ns)
{
    struct kp_map_entry *entry = kp_map_put(&model->threads, (uint64_t)tid);
    struct kp_thread *thread = KP_NEW(struct kp_thread);
    *thread = (struct kp_thread){entry->pointer, since_ns, .pid = pid, .named = comm};
    if (comm)
        memcpy(thread->comm, comm, strnlen(comm, KP_THREAD_NAME_SIZE - 1));
    entry->pointer = thread;
    return thread;
}

static struct kp_thread *latest_thread(struct kp_model *model, pid_t pid, pid_t tid)
{
    struct kp_thread *thread = kp_map_get(&model->threads, (uint64_t)tid);
    if (thread)
        return thread;
    if (tid == 0)
        return add_thread(model, pid, tid, "swapper", 0);
    struct kp_task_stat stat;
    bool present = model->opener && kp_procfs_stat(tid, &stat);
    thread = add_thread(model, pid, tid, present ? stat.comm : NULL, 0);
    if (model->opener && (!present || stat.dead))
        thread->exited_ns = kp_now_ns();
    return thread;
}

static struct kp_space *add_space(struct kp_model *model, pid_t pid, uint64_t born_ns)
{
    struct kp_map_entry *entry = kp_map_put(&model->spaces, (uint64_t)pid);
    entry->pointer = kp_space_new(entry->pointer, born_ns);
    return entry->pointer;
}

static struct kp_space *latest_space(struct kp_model *model, pid_t pid)
{
    struct kp_space *space = kp_map_get(&model->spaces, (uint64_t)pid);
    return space ? space : add_space(model, pid, 0);
}

static void add_mapping(struct kp_model *model, struct kp_space *space,
                        const struct kp_mapped *mapped, struct kp_file *file, bool was_code)
{
    if (mapped->start >= mapped->end)
        return;
    kp_space_map(space, (struct kp_mapping){
                            .start = mapped->start,
                            .end = mapped->end,
                            .bias = mapped->start - mapped->file_offset,
                            .born_ns = mapped->time_ns,
                            .module = kp_modules_get(model->modules, mapped, file),
                            .executable = mapped->executable,
                            .from_start = mapped->file_offset == 0,
                            .was_code = was_code,
                        });
}

// Where moved code is put back under its file's name.
struct restoring {
    struct kp_space *space;
    uint64_t start, end;
    uint64_t time_ns;
};

static void restore_text(struct kp_mapping piece, void *context)
{
    const struct restoring *restoring = context;
    piece.start = KP_MAX(piece.start, restoring->start);
    piece.end = KP_MIN(piece.end, restoring->end);
    piece.born_ns = restoring->time_ns;
    if (piece.start < piece.end) {
        kp_module_retain(piece.module);
        kp_space_map(restoring->space, piece);
    }
}

static void apply_map(struct kp_model *model, struct kp_space *space,
                      const struct kp_mapped *mapped, struct kp_file *file)
{
    const struct kp_mapping *old = kp_space_find(space, mapped->start, UINT64_MAX);
    bool was_code = old && (old->was_code || (old->executable && !kp_module_is_jit(old->module)));
    bool is_first_code = space->awaits_program && mapped->executable && mapped->path[0] == '/' &&
                         !kp_path_is_anonymous(mapped->path);
    add_mapping(model, space, mapped, file, was_code && !mapped->executable);
    if (is_first_code)
        kp_space_note_program(space, mapped->start);
    if (!kp_moved_text_may_be(mapped))
        return;

    // A program is never unloaded. For a library, only /proc can tell.
    struct restoring restoring = {space, mapped->start, mapped->end, mapped->time_ns};
    const struct kp_mapping *program = &space->program;
    struct kp_mapped part = {
        .start = program->start, .file_offset = program->start - program->bias, .executable = true};
    struct kp_mapping piece;
    if (mapped->start < program->end && program->start < mapped->end &&
        kp_moved_text_piece(program->module, &part, mapped->start, mapped->end, &piece)) {
        restore_text(piece, &restoring);
    } else if (was_code && model->opener) {
        struct kp_moved_text_scan scan = {
            model->opener, model->modules, restore_text, &restoring, 0, 0};
        struct kp_error ignored;
        kp_maps_walk(mapped->pid, kp_moved_text_visit, &scan, &ignored);
    }
}

static void apply_fork(struct kp_model *model, const struct kp_change *fork)
{
    const struct kp_thread *parent = latest_thread(model, fork->parent_pid, fork->parent_tid);
    struct kp_task_stat stat;
    const char *comm = parent->named ? parent->comm : NULL;
    if (!comm && model->opener && kp_procfs_stat(fork->tid, &stat))
        comm = stat.comm;
    add_thread(model, fork->pid, fork->tid, comm, fork->time_ns);
    if (fork->pid != fork->parent_pid) {
        const struct kp_space *parents = latest_space(model, fork->parent_pid);
        kp_space_inherit(add_space(model, fork->pid, fork->time_ns), parents);
    }
}

void kp_model_apply(struct kp_model *model, const struct kp_change *change, struct kp_file *file)
{
    switch (change->kind) {
    case KP_CHANGE_FORK:
        apply_fork(model, change);
        break;
    case KP_CHANGE_EXEC:
        add_space(model, change->pid, change->time_ns)->complete = true;
        latest_space(model, change->pid)->awaits_program = true;
        add_thread(model, change->pid, change->tid, change->comm, change->time_ns);
        break;
    case KP_CHANGE_RENAME:
        add_thread(model, change->pid, change->tid, change->comm, change->time_ns);
        break;
    case KP_CHANGE_MAP:
        // A space is kept for as long as one of its threads is known.
        latest_thread(model, change->pid, change->tid);
        apply_map(model, latest_space(model, change->pid), &change->mapped, file);
        break;
    case KP_CHANGE_EXIT:
        latest_thread(model, change->pid, change->tid)->exited_ns = change->time_ns;
        break;
    }
}

struct snapshot {
    struct kp_model *model;
    struct kp_moved_text_scan moved_text;
};

static void add_if_unheard_of(const struct kp_mapped *mapped, void *context)
{
    struct snapshot *snapshot = context;
    struct kp_model *model = snapshot->model;
    kp_moved_text_visit(mapped, &snapshot->moved_text);
    struct kp_space *space = latest_space(model, mapped->pid);
    if ((!mapped->executable && !model->includes_data) ||
        kp_space_overlaps(space, mapped->start, mapped->end))
        return;
    struct kp_file *file = kp_opener_catch(model->opener, mapped);
    add_mapping(model, space, mapped, file, false);
    kp_file_release(file);
}

void kp_model_snapshot(struct kp_model *model, pid_t pid)
{
    latest_space(model, pid)->complete = true;
    // A process that has gone or is not ours to read leaves its addresses unnamed, and counted.
    struct kp_error ignored;
    struct restoring restoring = {latest_space(model, pid), 0, UINT64_MAX, 0};
    struct snapshot snapshot = {model,
                                {model->opener, model->modules, restore_text, &restoring, 0, 0}};
    kp_maps_walk(pid, add_if_unheard_of, &snapshot, &ignored);

    kp_pids tids = {0};
    kp_procfs_threads(pid, &tids);
    KP_VEC_EACH (tid, &tids)
        latest_thread(model, pid, *tid);
    KP_VEC_FREE(&tids);
}

void kp_model_include_data(struct kp_model *model)
{
    model->includes_data = true;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&model->spaces, entry));)
        ((struct kp_space *)entry->pointer)->complete = false;
}

void kp_model_distrust(struct kp_model *model, uint64_t time_ns)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&model->spaces, entry));)
        entry->pointer = kp_space_new(entry->pointer, time_ns);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&model->threads, entry));) {
        struct kp_thread *thread = entry->pointer;
        struct kp_task_stat stat;
        if (!model->opener || thread->exited_ns || entry->key == 0)
            continue;
        if (!kp_procfs_stat((pid_t)entry->key, &stat))
            thread->exited_ns = kp_now_ns();
        else if (strcmp(stat.comm, thread->comm) != 0)
            add_thread(model, thread->pid, (pid_t)entry->key, stat.comm, time_ns);
    }
}

const struct kp_space *kp_model_space(struct kp_model *model, pid_t pid, uint64_t time_ns)
{
    const struct kp_space *space = latest_space(model, pid);
    if (!space->complete && model->opener && space->born_ns <= time_ns)
        kp_model_snapshot(model, pid);
    while (space && space->born_ns > time_ns)
        space = space->previous;
    static const struct kp_space UNKNOWN;
    return space ? space : &UNKNOWN;
}

const struct kp_thread *kp_model_thread(struct kp_model *model, pid_t pid, pid_t tid,
                                        uint64_t time_ns)
{
    const struct kp_thread *thread = latest_thread(model, pid, tid);
    while (thread && thread->since_ns > time_ns)
        thread = thread->previous;
    static const struct kp_thread UNKNOWN;
    return thread ? thread : &UNKNOWN;
}

bool kp_model_remembers(const struct kp_model *model, pid_t tid)
{
    return kp_map_find(&model->threads, (uint64_t)tid);
}

struct forgetting {
    uint64_t time_ns;
    struct kp_map pids_in_use;
};

static bool keep_thread(struct kp_map_entry *entry, void *context)
{
    struct forgetting *forgetting = context;
    struct kp_thread *thread = entry->pointer;
    if (thread->exited_ns && thread->exited_ns + AFTERLIFE_NS < forgetting->time_ns) {
        free_threads(thread);
        return false;
    }
    for (; thread; thread = thread->previous) {
        kp_map_put(&forgetting->pids_in_use, (uint64_t)thread->pid);
        if (thread->since_ns <= forgetting->time_ns) {
            free_threads(thread->previous);
            thread->previous = NULL;
        }
    }
    return true;
}

static bool keep_space(struct kp_map_entry *entry, void *context)
{
    const struct forgetting *forgetting = context;
    bool in_use = kp_map_find(&forgetting->pids_in_use, entry->key);
    if (in_use)
        kp_space_forget(entry->pointer, forgetting->time_ns);
    else
        kp_space_free(entry->pointer);
    return in_use;
}

void kp_model_forget(struct kp_model *model, uint64_t time_ns)
{
    struct forgetting forgetting = {.time_ns = time_ns};
    kp_map_filter(&model->threads, keep_thread, &forgetting);
    kp_map_filter(&model->spaces, keep_space, &forgetting);
    kp_map_free(&forgetting.pids_in_use);
    if (model->opener)
        kp_opener_sweep(model->opener);
}
