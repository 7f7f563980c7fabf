// The module of the running kernel, or of a copy of its list. /proc/kallsyms is slow for the kernel
// to write, so it is read only as far as the addresses asked for: the core kernel comes first, in
// order of address.
#include "symbol/kernel/running.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/sysfs.h"
#include "symbol/kernel/kallsyms.h"
#include "symbol/kernel/query.h"
#include "symbol/kernel/region.h"
#include "symbol/kind.h"
#include "symbol/spans.h"
#include "symbol/string_pool.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_BPF_FUNCTIONS 256
#define MAX_LOADED_SYMBOL_SIZE 65536
#define PAGE_BYTES 4096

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

// Maps the start of each BPF function to its size, if we may ask. Programs are packed closely,
// and those in between may have been unloaded since they ran.
static void read_bpf_sizes(struct kp_map *sizes)
{
    union bpf_attr next;
    memset(&next, 0, sizeof next);
    for (; syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &next, sizeof next) == 0;
         next.start_id = next.next_id) {
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.prog_id = next.next_id;
        KP_AUTO_CLOSE int fd =
            (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &request, sizeof request);
        uint64_t starts[MAX_BPF_FUNCTIONS] = {0};
        uint32_t lengths[MAX_BPF_FUNCTIONS] = {0};
        struct bpf_prog_info info = {.nr_jited_ksyms = MAX_BPF_FUNCTIONS,
                                     .nr_jited_func_lens = MAX_BPF_FUNCTIONS,
                                     .jited_ksyms = (uintptr_t)starts,
                                     .jited_func_lens = (uintptr_t)lengths};
        request.info.bpf_fd = (uint32_t)fd;
        request.info.info_len = sizeof info;
        request.info.info = (uintptr_t)&info;
        if (fd < 0 || syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof request) != 0)
            continue;
        for (size_t i = 0; i < MAX_BPF_FUNCTIONS && starts[i]; i++)
            kp_map_put(sizes, starts[i])->number = lengths[i];
    }
}

static void set_ends(struct kernel *kernel)
{
    struct kp_map sizes = {0};
    if (kernel->is_running)
        read_bpf_sizes(&sizes);
    KP_VEC_EACH (symbol, &kernel->loaded) {
        const struct kp_map_entry *size = kp_map_find(&sizes, symbol->start);
        size_t next = KP_VEC_COUNT_UP_TO(&kernel->loaded, symbol->start);
        const struct loaded_symbol *after =
            next < kernel->loaded.count ? &kernel->loaded.items[next] : NULL;
        if (size)
            symbol->end = symbol->start + size->number;
        else if (after && after->owner == symbol->owner &&
                 after->start - symbol->start <= MAX_LOADED_SYMBOL_SIZE)
            symbol->end = after->start;
        else
            symbol->end = (symbol->start | (PAGE_BYTES - 1)) + 1;
    }
    kp_map_free(&sizes);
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

// Its name is NULL if no symbol holds `address`.
static struct loaded_symbol symbol_at(struct kp_module *module, uint64_t address)
{
    struct kernel *kernel = (struct kernel *)module;
    struct loaded_symbol none = {.owner = module->path};
    read_core(kernel, address);
    size_t count = KP_VEC_COUNT_UP_TO(&kernel->core, address);
    if (count > 0 && count < kernel->core.count) {
        struct core_symbol symbol = kernel->core.items[count - 1];
        if (!symbol.name)
            return none;
        return (struct loaded_symbol){symbol.start, 0, symbol.name, module->path, symbol.name[-1]};
    }
    refresh_loaded(kernel);
    count = KP_VEC_COUNT_UP_TO(&kernel->loaded, address);
    return count > 0 && address < kernel->loaded.items[count - 1].end
               ? kernel->loaded.items[count - 1]
               : none;
}

// Its name is NULL unless the kernel will give it without writing its list.
static struct kp_kernel_symbol ask_kernel(struct kernel *kernel, uint64_t address)
{
    if (!kernel->tried_query) {
        kernel->tried_query = true;
        read_core(kernel, 0); // what the list hides stays hidden
        kernel->query = kernel->is_hidden || !kernel->is_running ? NULL : kp_kernel_query_open();
    }
    struct kp_kernel_symbol symbol = {.name = kp_map_get(&kernel->answers, address)};
    if (symbol.name || !kernel->query || core_reaches(kernel, address))
        return symbol;
    if (!kp_kernel_query_symbol(kernel->query, address, &symbol))
        return (struct kp_kernel_symbol){0};
    symbol.name = kp_string_pool_intern(&kernel->strings, symbol.name, strlen(symbol.name));
    if (symbol.owner)
        symbol.owner = kp_string_pool_intern(&kernel->strings, symbol.owner, strlen(symbol.owner));
    else
        kp_map_put(&kernel->answers, address)->pointer = (void *)symbol.name;
    return symbol;
}

static const char *kernel_name(struct kp_module *module, uint64_t address)
{
    struct kp_kernel_symbol answer = ask_kernel((struct kernel *)module, address);
    if (!answer.name)
        return symbol_at(module, address).owner;
    return answer.owner ? answer.owner : module->path;
}

static const char *kernel_function(struct kp_module *module, uint64_t address)
{
    struct kernel *kernel = (struct kernel *)module;
    const char *answer = ask_kernel(kernel, address).name;
    if (answer)
        return kp_string_pool_demangle(&kernel->strings, answer);
    struct loaded_symbol symbol = symbol_at(module, address);
    return kp_kallsyms_is_code(symbol.type) ? kp_string_pool_demangle(&kernel->strings, symbol.name)
                                            : NULL;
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
        .region = kernel_region,
        .kernel_build_id = kernel_build_id,
        .clear = kernel_clear,
    };
    struct kernel *kernel = kp_module_new(sizeof *kernel, &kind, "[kernel]");
    kernel->list_path = kp_string_pool_copy(&kernel->strings, path, strlen(path));
    kernel->is_running = strcmp(path, KP_OWN_KALLSYMS) == 0;
    return &kernel->module;
}
