// The module of the running kernel, or of a copy of its list. /proc/kallsyms is slow for the kernel
// to write, so it is read only as far as the addresses asked for: the core kernel comes first, in
// order of address.
#include "symbol/kernel/running.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/sysfs.h"
#include "symbol/kernel/kallsyms.h"
#include "symbol/kernel/programs.h"
#include "symbol/kernel/query.h"
#include "symbol/kernel/region.h"
#include "symbol/kernel/roster.h"
#include "symbol/kind.h"
#include "symbol/spans.h"
#include "symbol/string_pool.h"

#include <errno.h>
#include <stdio.h>

#define MAX_LOADED_SYMBOL_SIZE 65536
#define PAGE_BYTES 4096
#define ROSTER_EVERY_NS KP_NS_PER_S
#define ROSTER_FRESH_NS (10 * KP_NS_PER_MS)

// It ends where the next begins.
struct core_symbol {
    uint64_t start;
    const char *name; // follows its letter of type; NULL marks an end
};

// A symbol of a kernel module, a BPF program or a trampoline.
struct loaded_symbol {
    uint64_t start;
    uint64_t end;
    const char *name;
    const char *owner;
    char type;
};

struct kernel {
    struct kp_module module;
    const char *list_path;
    bool is_running;
    FILE *list; // while part of the core is unread
    bool core_is_whole, is_hidden;
    KP_VEC(struct core_symbol) core;
    KP_VEC(struct loaded_symbol) loaded;
    uint64_t loaded_expires_ns;
    struct kp_kernel_region core_region; // without a name until it is asked for
    struct kp_string_pool strings;

    struct kp_kernel_query *query; // NULL without privilege
    bool tried_query;
    struct kp_map answers; // by address; only the core's, since the rest come and go
    struct kp_kernel_symbol latest_answer; // of those: addresses mostly come in order

    bool is_followed; // its addresses come from kp_kernel_at, and may be from the past
    struct kp_programs programs;
    struct kp_roster roster;
    uint64_t roster_ns; // when it was last read
};

static FILE *open_list(const struct kernel *kernel)
{
    FILE *list = fopen(kernel->list_path, "re");
    if (!list)
        kp_warn("kernel functions have no names: cannot read %s: %s", kernel->list_path,
                strerror(errno));
    return list;
}

static void add_core(struct kernel *kernel, struct kp_kallsyms_line *line)
{
    bool is_end = strcmp(line->name, "_etext") == 0 || strcmp(line->name, "_einittext") == 0 ||
                  strcmp(line->name, "_end") == 0;
    // Of aliases, the kernel lists the best first; but anything is better than an end.
    struct core_symbol *last = kernel->core.count ? &kernel->core.items[kernel->core.count - 1] : 0;
    if (last && last->start >= line->address) {
        if (last->name || last->start > line->address)
            return;
        kernel->core.count--;
    }
    line->name[-1] = line->type;
    const char *name =
        is_end ? NULL
               : kp_string_pool_copy(&kernel->strings, line->name - 1, strlen(line->name) + 1) + 1;
    KP_VEC_PUSH(&kernel->core, (struct core_symbol){line->address, name});
}

static bool core_reaches(const struct kernel *kernel, uint64_t address)
{
    return kernel->core.count > 0 && kernel->core.items[kernel->core.count - 1].start > address;
}

static void warn_of_hidden_addresses(void)
{
    int64_t level = 0;
    kp_sysfs_number(&level, "/proc/sys/kernel/kptr_restrict");
    kp_warn("kernel functions have no names: /proc/kallsyms hides its addresses "
            "(kernel.kptr_restrict is %d)\n  %s",
            (int)level,
            level >= 2 ? "run `sysctl kernel.kptr_restrict=1`, and profile as root"
                       : "run as root or with CAP_SYSLOG, or `sysctl kernel.kptr_restrict=0 "
                         "kernel.perf_event_paranoid=1`");
}

static void read_core(struct kernel *kernel, uint64_t address)
{
    if (!kernel->list && !kernel->core_is_whole && !(kernel->list = open_list(kernel)))
        kernel->core_is_whole = kernel->is_hidden = true;
    while (!kernel->core_is_whole && !core_reaches(kernel, address)) {
        struct kp_kallsyms_line line;
        bool in_core = kp_kallsyms_read(kernel->list, &line) && !line.owner;
        kernel->is_hidden =
            in_core ? kp_kallsyms_is_code(line.type) && !line.address : !kernel->core.count;
        if (kernel->is_hidden && kernel->is_running)
            warn_of_hidden_addresses();
        if (in_core && !kernel->is_hidden) {
            if (line.type != 'A' && line.type != 'a')
                add_core(kernel, &line);
            continue;
        }
        kernel->core_is_whole = true;
        fclose(kernel->list);
        kernel->list = NULL;
    }
}

// BPF programs are packed closely, and those in between may have been unloaded since they ran.
static void set_ends(struct kernel *kernel)
{
    if (kernel->is_running)
        kp_programs_list(&kernel->programs);
    KP_VEC_EACH (symbol, &kernel->loaded) {
        const struct kp_program_function *function =
            kp_programs_find(&kernel->programs, symbol->start);
        size_t next = KP_VEC_COUNT_UP_TO(&kernel->loaded, symbol->start);
        const struct loaded_symbol *after =
            next < kernel->loaded.count ? &kernel->loaded.items[next] : NULL;
        if (function && function->start == symbol->start)
            symbol->end = function->end;
        else if (after && after->owner == symbol->owner &&
                 after->start - symbol->start <= MAX_LOADED_SYMBOL_SIZE)
            symbol->end = after->start;
        else
            symbol->end = (symbol->start | (PAGE_BYTES - 1)) + 1;
    }
}

// Modules and programs come and go, so they are read anew, in at most a fifth of the time.
static void refresh_loaded(struct kernel *kernel)
{
    uint64_t began_ns = kp_now_ns();
    if (kernel->is_hidden || began_ns < kernel->loaded_expires_ns)
        return;
    kernel->loaded.count = 0;
    FILE *list = open_list(kernel);
    for (struct kp_kallsyms_line line; kp_kallsyms_read(list, &line);) {
        if (!line.owner)
            continue;
        KP_VEC_PUSH(
            &kernel->loaded,
            (struct loaded_symbol){
                .start = line.address,
                .name = kp_string_pool_intern(&kernel->strings, line.name, strlen(line.name)),
                .owner = kp_string_pool_intern(&kernel->strings, line.owner, strlen(line.owner)),
                .type = line.type,
            });
    }
    if (list)
        fclose(list);
    KP_VEC_SORT_BY_START(&kernel->loaded);
    set_ends(kernel);
    uint64_t now_ns = kp_now_ns();
    kernel->loaded_expires_ns = kernel->is_running ? now_ns + 4 * (now_ns - began_ns) : UINT64_MAX;
}

static void read_roster(struct kernel *kernel, uint64_t unless_within_ns)
{
    uint64_t now_ns = kp_now_ns();
    if (kernel->roster_ns && now_ns - kernel->roster_ns < unless_within_ns)
        return;
    kernel->roster_ns = now_ns;
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/modules");
    if (text)
        kp_roster_read(&kernel->roster, text);
}

// Whether what is at `address` now may be the successor of what ran there.
static bool is_in_doubt(struct kernel *kernel, uint64_t address, const char *name,
                        const char *owner)
{
    if (!kernel->is_followed)
        return false;
    read_roster(kernel, ROSTER_FRESH_NS);
    // A program that was there in time has a module of its own.
    return strncmp(name, "bpf_prog_", strlen("bpf_prog_")) == 0 ||
           kp_roster_was_reused(&kernel->roster, address, owner);
}

// NULL if the kernel cannot be asked.
static struct kp_kernel_query *query_of(struct kernel *kernel)
{
    if (!kernel->tried_query) {
        kernel->tried_query = true;
        read_core(kernel, 0); // what the list hides stays hidden
        kernel->query = kernel->is_hidden || !kernel->is_running ? NULL : kp_kernel_query_open();
    }
    return kernel->query;
}

// Its name is NULL if no symbol holds `address`.
static struct loaded_symbol symbol_at(struct kp_module *module, uint64_t address)
{
    struct kernel *kernel = (struct kernel *)module;
    struct loaded_symbol none = {.owner = module->path};
    // Reading the list would then find nothing that it has not.
    bool is_vacant = !core_reaches(kernel, address) && query_of(kernel) &&
                     kp_kernel_query_is_vacant(kernel->query, address);
    if (!is_vacant)
        read_core(kernel, address);
    size_t count = KP_VEC_COUNT_UP_TO(&kernel->core, address);
    if (count > 0 && count < kernel->core.count) {
        struct core_symbol symbol = kernel->core.items[count - 1];
        if (!symbol.name)
            return none;
        return (struct loaded_symbol){symbol.start, 0, symbol.name, module->path, symbol.name[-1]};
    }
    if (!is_vacant)
        refresh_loaded(kernel);
    count = KP_VEC_COUNT_UP_TO(&kernel->loaded, address);
    struct loaded_symbol found = count > 0 ? kernel->loaded.items[count - 1] : none;
    return address < found.end && !is_in_doubt(kernel, address, found.name, found.owner) ? found
                                                                                         : none;
}

// Its name is NULL unless the kernel will give it without writing its list.
static struct kp_kernel_symbol ask_kernel(struct kernel *kernel, uint64_t address)
{
    struct kp_kernel_symbol symbol = {.name = kp_map_get(&kernel->answers, address)};
    if (symbol.name || !query_of(kernel) || core_reaches(kernel, address))
        return symbol;
    symbol = kernel->latest_answer;
    if (address - symbol.start >= symbol.size) {
        if (!kp_kernel_query_symbol(kernel->query, address, &symbol))
            return (struct kp_kernel_symbol){0};
        symbol.name = kp_string_pool_intern(&kernel->strings, symbol.name, strlen(symbol.name));
    }
    if (symbol.owner) {
        symbol.owner = kp_string_pool_intern(&kernel->strings, symbol.owner, strlen(symbol.owner));
        return symbol;
    }
    kp_map_put(&kernel->answers, address)->pointer = (void *)symbol.name;
    return kernel->latest_answer = symbol;
}

// The function at `address` and its owner, which is never NULL.
static struct kp_kernel_symbol function_at(struct kernel *kernel, uint64_t address)
{
    struct kp_kernel_symbol answer = ask_kernel(kernel, address);
    if (!answer.name) {
        struct loaded_symbol listed = symbol_at(&kernel->module, address);
        answer.name = kp_kallsyms_is_code(listed.type) ? listed.name : NULL;
        answer.owner = listed.owner;
    } else if (answer.owner && is_in_doubt(kernel, address, answer.name, answer.owner)) {
        answer = (struct kp_kernel_symbol){0};
    }
    answer.owner = answer.owner ? answer.owner : kernel->module.path;
    return answer;
}

static const char *kernel_name(struct kp_module *module, uint64_t address)
{
    return function_at((struct kernel *)module, address).owner;
}

static const char *kernel_function(struct kp_module *module, uint64_t address)
{
    struct kernel *kernel = (struct kernel *)module;
    const char *name = function_at(kernel, address).name;
    return name ? kp_string_pool_demangle(&kernel->strings, name) : NULL;
}

static void kernel_find_files(struct kp_module *module, bool with_frames)
{
    (void)with_frames;
    query_of((struct kernel *)module);
}

// By now the list is open and shows its addresses, or is closed, so reading it gives no warning.
static void kernel_prepare(struct kp_module *module, uint64_t *addresses, size_t count,
                           bool with_frames)
{
    (void)with_frames;
    struct kernel *kernel = (struct kernel *)module;
    for (size_t i = 0; i < count; i++) {
        if (kernel->query)
            ask_kernel(kernel, addresses[i]);
        else
            read_core(kernel, addresses[i]);
    }
}

static uint64_t kernel_revision(struct kp_module *module, bool at_once)
{
    (void)at_once;
    return ((struct kernel *)module)->roster.departures;
}

// The name as it is now, doubtful or not.
static const char *present_name(struct kp_module *module, uint64_t address)
{
    struct kernel *kernel = (struct kernel *)module;
    const char *name = ask_kernel(kernel, address).name;
    if (name)
        return name;
    kernel->loaded_expires_ns = 0;
    refresh_loaded(kernel);
    size_t count = KP_VEC_COUNT_UP_TO(&kernel->loaded, address);
    const struct loaded_symbol *found = count ? &kernel->loaded.items[count - 1] : NULL;
    return found && found->start == address ? found->name : NULL;
}

struct kp_module *kp_kernel_at(struct kp_module *module, uint64_t address, uint64_t time_ns)
{
    struct kernel *kernel = (struct kernel *)module;
    if (time_ns > kernel->programs.listed_ns || !kernel->is_followed) {
        kernel->is_followed = true;
        kp_programs_list(&kernel->programs);
        read_roster(kernel, ROSTER_EVERY_NS);
    }
    struct kp_module *program =
        kp_programs_at(&kernel->programs, address, time_ns, module, present_name);
    return program ? program : module;
}

static const char *kernel_data_symbol(struct kp_module *module, uint64_t address, uint64_t *within)
{
    struct loaded_symbol symbol = symbol_at(module, address);
    *within = address - symbol.start;
    return kp_kallsyms_is_code(symbol.type) ? NULL : symbol.name;
}

static struct kp_kernel_region find_core(struct kernel *kernel)
{
    read_core(kernel, UINT64_MAX);
    struct kp_kernel_region core = {.kind = KP_REGION_CORE, .name = "_text"};
    core.start = kp_kallsyms_start(kernel->list_path, core.name);
    if (!core.start) {
        core.name = "_stext";
        core.start = kp_kallsyms_start(kernel->list_path, core.name);
    }
    core.reference = core.start;
    core.end = kernel->core.count ? kernel->core.items[kernel->core.count - 1].start : 0;
    return core;
}

static bool kernel_region(struct kp_module *module, uint64_t address,
                          struct kp_kernel_region *region)
{
    struct kernel *kernel = (struct kernel *)module;
    struct loaded_symbol found = symbol_at(module, address);
    if (found.owner == module->path) {
        if (!kernel->core_region.name)
            kernel->core_region = find_core(kernel);
        *region = kernel->core_region;
        return region->start;
    }
    *region = (struct kp_kernel_region){KP_REGION_PROGRAM, found.start, found.end, found.name, 0};
    if (strcmp(found.owner, "[bpf]") == 0 || strncmp(found.owner, "[__builtin", 10) == 0)
        return true;
    region->kind = KP_REGION_MODULE;
    region->name = found.owner;
    KP_VEC_EACH (symbol, &kernel->loaded) {
        if (symbol->owner == found.owner && kp_kallsyms_is_code(symbol->type)) {
            region->start = KP_MIN(region->start, symbol->start - symbol->start % PAGE_BYTES);
            region->end = KP_MAX(region->end, symbol->end);
        }
    }
    return true;
}

static const char *kernel_build_id(struct kp_module *module)
{
    return ((struct kernel *)module)->is_running ? kp_running_kernel_build_id() : "";
}

static void kernel_clear(struct kp_module *module)
{
    struct kernel *kernel = (struct kernel *)module;
    if (kernel->list)
        fclose(kernel->list);
    kp_kernel_query_close(kernel->query);
    kp_map_free(&kernel->answers);
    kp_programs_free(&kernel->programs);
    KP_VEC_FREE(&kernel->roster.entries);
    KP_VEC_FREE(&kernel->core);
    KP_VEC_FREE(&kernel->loaded);
    kp_string_pool_free(&kernel->strings);
}

struct kp_module *kp_kernel_new_listed(const char *path)
{
    static const struct kp_module_kind kind = {
        .name = kernel_name,
        .vaddr = kp_same_address,
        .function = kernel_function,
        .data_symbol = kernel_data_symbol,
        .offset = kp_same_address,
        .revision = kernel_revision,
        .region = kernel_region,
        .kernel_build_id = kernel_build_id,
        .find_files = kernel_find_files,
        .prepare = kernel_prepare,
        .clear = kernel_clear,
    };
    struct kernel *kernel = kp_module_new(sizeof *kernel, &kind, "[kernel]");
    kernel->list_path = kp_string_pool_copy(&kernel->strings, path, strlen(path));
    kernel->is_running = strcmp(path, KP_OWN_KALLSYMS) == 0;
    return &kernel->module;
}
