#include "process/lookup.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/sysfs.h"
#include "process/maps.h"
#include "process/moved_text.h"
#include "symbol/loader/modules.h"
#include "symbol/loader/opener.h"
#include "symbol/spans.h"

#include <fcntl.h>
#include <unistd.h>

struct region {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    struct kp_module *module;
};

struct regions {
    KP_VEC(struct region) all;
};

struct kp_lookup {
    struct kp_modules *modules;
    struct kp_module *file; // NULL for a process
    struct kp_module *kernel;
    pid_t pid;
    int proc_fd; // unlike the pid, it never comes to mean another process
    struct kp_opener *opener;
    struct regions regions, next;
    struct kp_moved_text_scan moved_text;
    uint64_t fresh_until_ns;
};

static void free_regions(struct regions *regions)
{
    KP_VEC_EACH (region, &regions->all)
        kp_module_release(region->module);
    KP_VEC_FREE(&regions->all);
}

static void restore_text(struct kp_mapping piece, void *context)
{
    struct regions *regions = context;
    KP_VEC_EACH (region, &regions->all) {
        if (region->start < piece.start || region->start >= piece.end)
            continue;
        kp_module_release(region->module);
        region->module = kp_module_retain(piece.module);
        region->offset = region->start - piece.bias;
    }
}

static void add_region(const struct kp_mapped *mapped, void *context)
{
    struct kp_lookup *lookup = context;
    struct regions *regions = &lookup->next;
    kp_moved_text_visit(mapped, &lookup->moved_text);
    struct region *last = regions->all.count ? &regions->all.items[regions->all.count - 1] : NULL;
    if (mapped->inode == 0 && !mapped->executable) {
        // It may be the rest of a .bss; the module knows where that ends.
        if (last && last->end == mapped->start && !kp_module_is_jit(last->module))
            last->end = mapped->end;
        return;
    }
    struct kp_file *file = kp_opener_catch(lookup->opener, mapped);
    struct kp_module *module = kp_modules_get(lookup->modules, mapped, file);
    kp_file_release(file);
    KP_VEC_PUSH(&regions->all,
                (struct region){mapped->start, mapped->end, mapped->file_offset, module});
}

// Follows dlopen and dlclose, in at most a fifth of the time.
static bool refresh(struct kp_lookup *lookup, struct kp_error *err)
{
    uint64_t began_ns = kp_now_ns();
    if (began_ns < lookup->fresh_until_ns)
        return true;
    lookup->moved_text = (struct kp_moved_text_scan){
        lookup->opener, lookup->modules, restore_text, &lookup->next, 0, 0};
    bool walked = kp_maps_walk(lookup->pid, add_region, lookup, err);
    // The link is gone as soon as the memory is, so the list was whole if it is still there.
    KP_AUTO_FREE char *link = kp_format("task/%d/exe", kp_proc_live_thread(lookup->pid));
    if (walked && readlinkat(lookup->proc_fd, link, &(char){0}, 1) == 1) {
        struct regions older = lookup->regions;
        lookup->regions = lookup->next;
        lookup->next = older;
    }
    free_regions(&lookup->next);
    uint64_t now_ns = kp_now_ns();
    lookup->fresh_until_ns = now_ns + KP_MIN(4 * (now_ns - began_ns), 100 * KP_NS_PER_MS);
    return walked;
}

static struct kp_lookup *new_lookup(const char *directory, struct kp_error *err)
{
    struct kp_lookup *lookup = KP_NEW(struct kp_lookup);
    lookup->modules = kp_modules_new_live();
    lookup->proc_fd = -1;
    if (!directory || kp_modules_search(lookup->modules, directory, err))
        return lookup;
    kp_lookup_free(lookup);
    return NULL;
}

struct kp_lookup *kp_lookup_file(const char *path, const char *directory, struct kp_error *err)
{
    struct kp_lookup *lookup = new_lookup(directory, err);
    if (lookup && (lookup->file = kp_modules_open(lookup->modules, path, err)))
        return lookup;
    kp_lookup_free(lookup);
    return NULL;
}

struct kp_lookup *kp_lookup_process(pid_t pid, const char *directory, struct kp_error *err)
{
    struct kp_lookup *lookup = new_lookup(directory, err);
    if (!lookup)
        return NULL;
    KP_AUTO_FREE char *path = kp_format("/proc/%d", pid);
    lookup->proc_fd = open(path, O_PATH | O_CLOEXEC);
    lookup->pid = pid;
    lookup->opener = kp_opener_new();
    lookup->kernel = kp_modules_kernel(lookup->modules);
    if (refresh(lookup, err)) {
        lookup->fresh_until_ns = 0;
        return lookup;
    }
    kp_lookup_free(lookup);
    return NULL;
}

void kp_lookup_free(struct kp_lookup *lookup)
{
    if (!lookup)
        return;
    free_regions(&lookup->regions);
    kp_module_release(lookup->file);
    kp_module_release(lookup->kernel);
    kp_opener_free(lookup->opener);
    kp_modules_free(lookup->modules);
    kp_fd_close(&lookup->proc_fd);
    free(lookup);
}

bool kp_lookup_is_kernel(const struct kp_lookup *lookup, uint64_t address)
{
    return lookup->kernel && address > INT64_MAX;
}

struct kp_module *kp_lookup_module(struct kp_lookup *lookup, uint64_t address, uint64_t *offset)
{
    if (lookup->file)
        return kp_module_offset(lookup->file, address, offset) ? lookup->file : NULL;
    *offset = address;
    if (kp_lookup_is_kernel(lookup, address))
        return lookup->kernel;
    struct kp_error ignored;
    refresh(lookup, &ignored);
    size_t count = KP_VEC_COUNT_UP_TO(&lookup->regions.all, address);
    const struct region *region = count ? &lookup->regions.all.items[count - 1] : NULL;
    if (!region || address >= region->end)
        return NULL;
    *offset = kp_module_is_jit(region->module)
                  ? kp_module_jit_offset(region->module, address, UINT64_MAX)
                  : region->offset + (address - region->start);
    return region->module;
}

struct kp_module *kp_lookup_nth_module(struct kp_lookup *lookup, size_t nth)
{
    if (lookup->file)
        return nth == 0 ? lookup->file : NULL;
    struct kp_error ignored;
    if (nth == 0)
        refresh(lookup, &ignored);
    const struct region *regions = lookup->regions.all.items;
    for (size_t i = 0; i < lookup->regions.all.count; i++) {
        if ((i == 0 || regions[i - 1].module != regions[i].module) && nth-- == 0)
            return regions[i].module;
    }
    return NULL;
}

static bool find_vaddr(struct kp_module *module, const char *name, uint64_t *vaddr)
{
    uint64_t offset;
    return kp_module_find(module, name, &offset) && kp_module_vaddr(module, offset, vaddr);
}

// `first` is the lowest of a module's regions, which shows how far it was moved.
static bool find_in(const struct region *first, const struct region *second, const char *name,
                    uint64_t *address)
{
    if (kp_module_is_jit(first->module))
        return find_vaddr(first->module, name, address);
    // A file that is mapped in one piece is being read, not run, unless it is the vDSO.
    bool is_loaded =
        (second && second->module == first->module) || kp_module_path(first->module)[0] == '[';
    uint64_t base;
    if (!is_loaded || first->offset != 0 || !kp_module_vaddr(first->module, 0, &base) ||
        !find_vaddr(first->module, name, address))
        return false;
    *address += first->start - base;
    return true;
}

bool kp_lookup_address(struct kp_lookup *lookup, const char *name, uint64_t *address)
{
    if (lookup->file)
        return find_vaddr(lookup->file, name, address);
    struct kp_error ignored;
    refresh(lookup, &ignored);
    const struct region *regions = lookup->regions.all.items;
    for (size_t i = 0, count = lookup->regions.all.count; i < count; i++) {
        bool is_first = i == 0 || regions[i - 1].module != regions[i].module;
        if (is_first && find_in(&regions[i], i + 1 < count ? &regions[i + 1] : NULL, name, address))
            return true;
    }
    return false;
}
