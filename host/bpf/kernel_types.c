#include "bpf/kernel_types.h"

#include "base/sysfs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FOLDER "/sys/kernel/btf"
#define KERNEL FOLDER "/vmlinux"

// Reading gives a page a call, into a second copy of megabytes. Linux 6.16 lets it be mapped.
static struct btf *parse_kernel(void)
{
    KP_AUTO_CLOSE int fd = open(KERNEL, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return btf__parse_raw(KERNEL);
    struct btf *btf = btf__new(bytes, (uint32_t)status.st_size);
    munmap(bytes, (size_t)status.st_size);
    return btf;
}

bool kp_kernel_types_read(struct kp_kernel_types *types, struct kp_error *err)
{
    if (types->kernel)
        return true;
    libbpf_set_print(NULL);
    types->kernel = parse_kernel();
    if (types->kernel)
        return true;
    kp_fail_errno(err, errno, "cannot read the kernel's types from " KERNEL);
    if (err->errnum == EMFILE || err->errnum == ENOMEM)
        return false;
    err->code = KP_ERROR_UNSUPPORTED;
    return kp_error_advise(err, "it needs a kernel with CONFIG_DEBUG_INFO_BTF");
}

void kp_kernel_types_close(struct kp_kernel_types *types)
{
    KP_VEC_EACH (module, &types->modules) {
        btf__free(module->btf);
        free(module->name);
    }
    KP_VEC_FREE(&types->modules);
    btf__free(types->kernel);
    types->kernel = NULL;
}

// Adds the modules that were loaded since the last call.
static void read_modules(struct kp_kernel_types *types)
{
    DIR *folder = opendir(FOLDER);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        bool is_new = entry->d_name[0] != '.' && strcmp(entry->d_name, "vmlinux") != 0;
        KP_VEC_EACH (module, &types->modules)
            is_new = is_new && strcmp(entry->d_name, module->name) != 0;
        KP_AUTO_FREE char *path = kp_format(FOLDER "/%s", entry->d_name);
        struct btf *btf = is_new ? btf__parse_raw_split(path, types->kernel) : NULL;
        if (btf)
            KP_VEC_PUSH(&types->modules, (struct kp_module_types){kp_strdup(entry->d_name), btf});
    }
    if (folder)
        closedir(folder);
}

const struct btf *kp_kernel_types_holder(const struct kp_kernel_types *types, kp_type_id id)
{
    uint64_t place = id >> 32;
    if (place > types->modules.count)
        return NULL;
    const struct btf *btf = place ? types->modules.items[place - 1].btf : types->kernel;
    return (uint32_t)id < btf__type_cnt(btf) ? btf : NULL;
}

kp_type_id kp_kernel_types_next(struct kp_kernel_types *types, kp_type_id id)
{
    for (id++; !kp_kernel_types_holder(types, id);) {
        uint64_t place = (id >> 32) + 1;
        if (place == 1 && !types->is_alone)
            read_modules(types);
        if (place > types->modules.count)
            return 0;
        id = place << 32 | btf__type_cnt(types->kernel);
    }
    return id;
}

kp_type_id kp_kernel_types_follow(const struct kp_kernel_types *types, kp_type_id from,
                                  uint32_t number)
{
    return number < btf__type_cnt(types->kernel) ? number : from >> 32 << 32 | number;
}

int kp_kernel_types_open_module(const char *name)
{
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        char found[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)found, .name_len = sizeof(found)};
        uint32_t size = sizeof(info);
        int fd = bpf_btf_get_fd_by_id(id);
        if (bpf_obj_get_info_by_fd(fd, &info, &size) == 0 && info.kernel_btf &&
            strcmp(found, name) == 0)
            return fd;
        kp_fd_close(&fd);
    }
    return -1;
}
