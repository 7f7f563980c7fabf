#include "runtime/functions.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "process/procfs.h"
#include "symbol/paths.h"
#include "symbol/stored.h"

#include <string.h>
#include <unistd.h>

static bool is_own_root(int root)
{
    struct stat own, other;
    return stat("/", &own) == 0 && fstat(root, &other) == 0 && own.st_dev == other.st_dev &&
           own.st_ino == other.st_ino;
}

void kp_script_functions_place(struct kp_script_functions *functions, pid_t pid)
{
    struct kp_task_stat task;
    int root = kp_procfs_stat(pid, &task) ? kp_path_locate_in_proc(pid, "root") : -1;
    if (root < 0)
        return;
    if (is_own_root(root)) {
        close(root);
        root = KP_OWN_ROOT;
    }
    uint64_t started_ns = (task.start_ticks + 1) * (KP_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
    functions->module = kp_stored_new(functions->module_name, NULL);
    kp_stored_place_sources(functions->module, root,
                            kp_clock_ns(CLOCK_REALTIME) - kp_clock_ns(CLOCK_BOOTTIME) + started_ns);
}

void kp_script_functions_free(struct kp_script_functions *functions)
{
    if (functions->module)
        kp_module_release(functions->module);
    functions->module = NULL;
    kp_map_free(&functions->offsets);
}

struct kp_unwind_frame kp_script_frame(struct kp_script_functions *functions, const char *name,
                                       const char *file, uint32_t line)
{
    if (!functions->module)
        functions->module = kp_stored_new(functions->module_name, NULL);
    uint64_t hash = kp_hash_add(kp_hash_bytes(name, strlen(name)), line);
    hash = kp_hash_add(hash, file ? kp_hash_bytes(file, strlen(file)) : 0);
    struct kp_map_entry *known = kp_map_put(&functions->offsets, hash);
    if (!known->number) {
        known->number = functions->offsets.count;
        struct kp_source_frame frame = {.func = name, .file = file, .line = line};
        kp_stored_add_code(functions->module,
                           &(struct kp_stored_code){.offset = known->number,
                                                    .module_name = functions->module_name,
                                                    .has_symbol = true,
                                                    .frames = &frame,
                                                    .frame_count = 1});
    }
    return (struct kp_unwind_frame){
        known->number,
        {.module = functions->module, .flags = kp_location_flags_of(functions->kind)}};
}
