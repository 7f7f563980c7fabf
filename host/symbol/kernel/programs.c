#include "symbol/kernel/programs.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "symbol/kernel/region.h"
#include "symbol/kind.h"
#include "symbol/spans.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

// BPF_MAX_SUBPROGS
#define MAX_FUNCTIONS 256

// A module of one function.
struct named_function {
    struct kp_module module;
    struct kp_kernel_region region;
};

// 0 if there is none, or we may not ask.
static uint32_t id_after(uint32_t id)
{
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.start_id = id;
    return syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &request, sizeof request) == 0 ? request.next_id
                                                                                 : 0;
}

static void drop(struct kp_programs *programs, size_t index)
{
    kp_module_release(programs->functions.items[index].module);
    KP_VEC_SPLICE(&programs->functions, index, 1, 0);
}

// Whatever it overlaps has been unloaded.
static void add_function(struct kp_programs *programs, struct kp_program_function function)
{
    size_t index = KP_VEC_COUNT_UP_TO(&programs->functions, function.end - 1);
    while (index > 0 && programs->functions.items[index - 1].end > function.start)
        drop(programs, --index);
    KP_VEC_SPLICE(&programs->functions, index, 0, 1);
    programs->functions.items[index] = function;
}

static void add_program(struct kp_programs *programs, uint32_t id)
{
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_id = id;
    KP_AUTO_CLOSE int fd = (int)syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &request, sizeof request);
    uint64_t starts[MAX_FUNCTIONS] = {0};
    uint32_t lengths[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info info = {.nr_jited_ksyms = MAX_FUNCTIONS,
                                 .nr_jited_func_lens = MAX_FUNCTIONS,
                                 .jited_ksyms = (uintptr_t)starts,
                                 .jited_func_lens = (uintptr_t)lengths};
    request.info.bpf_fd = (uint32_t)fd;
    request.info.info_len = sizeof info;
    request.info.info = (uintptr_t)&info;
    if (fd < 0 || syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &request, sizeof request) != 0)
        return;
    uint64_t now_ns = kp_now_ns(), age_ns = kp_boot_ns() - info.load_time;
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i]; i++)
        add_function(programs,
                     (struct kp_program_function){.start = starts[i],
                                                  .end = starts[i] + lengths[i],
                                                  .program = id,
                                                  .loaded_ns = now_ns - KP_MIN(age_ns, now_ns)});
}

void kp_programs_list(struct kp_programs *programs)
{
    programs->listed_ns = kp_now_ns();
    for (uint32_t id; (id = id_after(programs->last_id)); programs->last_id = id)
        add_program(programs, id);
}

void kp_programs_free(struct kp_programs *programs)
{
    KP_VEC_EACH (function, &programs->functions)
        kp_module_release(function->module);
    KP_VEC_FREE(&programs->functions);
}

struct kp_program_function *kp_programs_find(struct kp_programs *programs, uint64_t address)
{
    // Most addresses are the core's, which lies to one side of all programs.
    const struct kp_program_function *all = programs->functions.items;
    size_t count = programs->functions.count;
    if (count == 0 || address < all[0].start || address >= all[count - 1].end)
        return NULL;
    count = KP_VEC_COUNT_UP_TO(&programs->functions, address);
    struct kp_program_function *function = &programs->functions.items[count - 1];
    return address < function->end ? function : NULL;
}

static const char *own_name(struct kp_module *module, uint64_t address)
{
    (void)address;
    return ((struct named_function *)module)->region.name;
}

static bool own_region(struct kp_module *module, uint64_t address, struct kp_kernel_region *region)
{
    *region = ((struct named_function *)module)->region;
    return address >= region->start && address < region->end;
}

static void clear_name(struct kp_module *module)
{
    free((char *)((struct named_function *)module)->region.name);
}

static struct kp_module *new_module(const struct kp_program_function *function, const char *name)
{
    static const struct kp_module_kind kind = {.vaddr = kp_same_address,
                                               .function = own_name,
                                               .offset = kp_same_address,
                                               .region = own_region,
                                               .clear = clear_name};
    struct named_function *named = kp_module_new(sizeof *named, &kind, "[bpf]");
    named->region = (struct kp_kernel_region){KP_REGION_PROGRAM, function->start, function->end,
                                              kp_strdup(name), 0};
    return &named->module;
}

struct kp_module *kp_programs_at(struct kp_programs *programs, uint64_t address, uint64_t time_ns,
                                 struct kp_module *kernel,
                                 const char *(*name_at)(struct kp_module *, uint64_t))
{
    struct kp_program_function *function = kp_programs_find(programs, address);
    if (!function || time_ns < function->loaded_ns)
        return NULL;
    if (time_ns <= function->seen_ns)
        return function->module;
    // The name is the program's own if that is still loaded afterwards.
    uint64_t now_ns = kp_now_ns();
    uint32_t id = function->program;
    // For one that has gone, the kernel's whole list would be read in vain.
    bool is_named = function->module || id_after(id - 1) != id;
    const char *name = is_named ? NULL : name_at(kernel, function->start);
    function = kp_programs_find(programs, address); // asking may have listed more
    if (!function || function->program != id)
        return NULL;
    if (id_after(id - 1) != id) {
        drop(programs, (size_t)(function - programs->functions.items));
        return NULL;
    }
    function->seen_ns = now_ns;
    if (name)
        function->module = new_module(function, name);
    return function->module;
}
