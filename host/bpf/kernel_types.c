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

#define DIRECTORY "/sys/kernel/btf"
#define KERNEL DIRECTORY "/vmlinux"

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

void kp_kernel_types_close(struct kp_kernel_types *types)
{
    kp_types_clear(&types->model);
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
    DIR *directory = opendir(DIRECTORY);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        bool is_new = entry->d_name[0] != '.' && strcmp(entry->d_name, "vmlinux") != 0;
        KP_VEC_EACH (module, &types->modules)
            is_new = is_new && strcmp(entry->d_name, module->name) != 0;
        KP_AUTO_FREE char *path = kp_format(DIRECTORY "/%s", entry->d_name);
        struct btf *btf = is_new ? btf__parse_raw_split(path, types->kernel) : NULL;
        if (btf)
            KP_VEC_PUSH(&types->modules, (struct kp_module_types){kp_strdup(entry->d_name), btf});
    }
    if (directory)
        closedir(directory);
}

// NULL if there is no such type.
static const struct btf *holder_of(const struct kp_kernel_types *types, kp_type_id id)
{
    uint64_t place = id >> 32;
    if (place > types->modules.count)
        return NULL;
    const struct btf *btf = place ? types->modules.items[place - 1].btf : types->kernel;
    return (uint32_t)id < btf__type_cnt(btf) ? btf : NULL;
}

// The types in order: the one after `id`, or 0 after the last.
static kp_type_id next_type(struct kp_kernel_types *types, kp_type_id id)
{
    for (id++; !holder_of(types, id);) {
        uint64_t place = (id >> 32) + 1;
        if (place == 1 && !types->is_alone)
            read_modules(types);
        if (place > types->modules.count)
            return 0;
        id = place << 32 | btf__type_cnt(types->kernel);
    }
    return id;
}

// The id of the type that `from` refers to as `number`.
static kp_type_id follow(const struct kp_kernel_types *types, kp_type_id from, uint32_t number)
{
    return number < btf__type_cnt(types->kernel) ? number : from >> 32 << 32 | number;
}

static enum kp_ctype_kind kind_of(const struct btf_type *type)
{
    static const enum kp_ctype_kind KINDS[] = {
        [BTF_KIND_INT] = KP_CTYPE_INTEGER,   [BTF_KIND_FLOAT] = KP_CTYPE_FLOAT,
        [BTF_KIND_PTR] = KP_CTYPE_POINTER,   [BTF_KIND_ARRAY] = KP_CTYPE_ARRAY,
        [BTF_KIND_STRUCT] = KP_CTYPE_STRUCT, [BTF_KIND_UNION] = KP_CTYPE_UNION,
        [BTF_KIND_ENUM] = KP_CTYPE_ENUM,     [BTF_KIND_ENUM64] = KP_CTYPE_ENUM,
        [BTF_KIND_FWD] = KP_CTYPE_FORWARD,   [BTF_KIND_TYPEDEF] = KP_CTYPE_TYPEDEF,
        [BTF_KIND_FUNC] = KP_CTYPE_FUNCTION, [BTF_KIND_FUNC_PROTO] = KP_CTYPE_PROTOTYPE,
    };
    size_t kind = btf_kind(type);
    return btf_is_mod(type)         ? KP_CTYPE_QUALIFIER
           : kind < KP_COUNT(KINDS) ? KINDS[kind]
                                    : KP_CTYPE_OTHER;
}

static const char *name_at(const struct btf *btf, uint32_t offset)
{
    const char *name = btf__name_by_offset(btf, offset);
    return name ? name : "";
}

// Its `type` is the number that the BTF has for it.
static struct kp_member member_of(const struct btf *btf, const struct btf_type *type, uint32_t i)
{
    if (btf_is_composite(type))
        return (struct kp_member){.name = name_at(btf, btf_members(type)[i].name_off),
                                  .type = btf_members(type)[i].type,
                                  .bit_offset = btf_member_bit_offset(type, i),
                                  .bits = btf_member_bitfield_size(type, i)};
    if (btf_is_func_proto(type))
        return (struct kp_member){.name = name_at(btf, btf_params(type)[i].name_off),
                                  .type = btf_params(type)[i].type};
    if (btf_is_enum(type))
        return (struct kp_member){.name = name_at(btf, btf_enum(type)[i].name_off),
                                  .value = btf_enum(type)[i].val};
    return (struct kp_member){.name = name_at(btf, btf_enum64(type)[i].name_off),
                              .value = (int64_t)btf_enum64_value(btf_enum64(type) + i)};
}

static const char *keyword_of(const struct btf_type *type)
{
    if (btf_is_union(type) || (btf_is_fwd(type) && btf_kflag(type)))
        return "union";
    return btf_is_struct(type) || btf_is_fwd(type) ? "struct"
           : btf_is_any_enum(type)                 ? "enum"
                                                   : NULL;
}

static void describe(struct kp_types *model, kp_type_id id, struct kp_ctype *described)
{
    const struct kp_kernel_types *types = (struct kp_kernel_types *)model;
    const struct btf *btf = holder_of(types, id);
    if (!btf)
        return;
    const struct btf_type *type = btf__type_by_id(btf, (uint32_t)id);
    int64_t size = btf__resolve_size(btf, (uint32_t)id);
    unsigned encoding = btf_is_int(type) ? btf_int_encoding(type) : 0;
    *described = (struct kp_ctype){
        .kind = kind_of(type),
        .name = name_at(btf, type->name_off),
        .keyword = keyword_of(type),
        .module = id >> 32 ? types->modules.items[(id >> 32) - 1].name : NULL,
        .size = (uint64_t)KP_MAX(size, 0),
        .target = follow(types, id, btf_is_array(type) ? btf_array(type)->type : type->type),
        .count = btf_is_array(type) ? btf_array(type)->nelems : 0,
        .is_signed = btf_is_any_enum(type) ? btf_kflag(type) : encoding & BTF_INT_SIGNED,
        .is_boolean = encoding & BTF_INT_BOOL,
    };
    bool has_members = btf_is_composite(type) || btf_is_func_proto(type) || btf_is_any_enum(type);
    for (uint32_t i = 0; has_members && i < btf_vlen(type); i++) {
        struct kp_member member = member_of(btf, type, i);
        member.type = follow(types, id, (uint32_t)member.type);
        KP_VEC_PUSH(&described->members, member);
    }
}

// The next type of a kind after `id` whose name starts with those bytes.
static kp_type_id next_match(struct kp_kernel_types *types, kp_type_id id, enum kp_ctype_kind kind,
                             const char *start, size_t length, const char **name)
{
    while ((id = next_type(types, id))) {
        const struct btf *btf = holder_of(types, id);
        const struct btf_type *type = btf__type_by_id(btf, (uint32_t)id);
        if (!type->name_off || kind_of(type) != kind)
            continue;
        *name = name_at(btf, type->name_off);
        if (strncmp(*name, start, length) == 0)
            break;
    }
    return id;
}

static void each(struct kp_types *model, enum kp_ctype_kind kind, const char *prefix,
                 kp_type_visitor *visit, void *context)
{
    const char *name = NULL;
    kp_type_id id = 0;
    do
        id = next_match((struct kp_kernel_types *)model, id, kind, prefix, strlen(prefix), &name);
    while (id && visit(id, name, context));
}

// pahole leaves a declaration only where it found no definition, or several.
static kp_type_id find(struct kp_types *model, enum kp_ctype_kind kind, const char *name,
                       bool *is_unique)
{
    *is_unique = false;
    return next_match((struct kp_kernel_types *)model, 0, kind, name, strlen(name) + 1, &name);
}

bool kp_kernel_types_read(struct kp_kernel_types *types, struct kp_error *err)
{
    static const struct kp_types_reader READER = {describe, each, find};
    types->model.reader = &READER;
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

bool kp_kernel_types_per_cpu(const struct kp_kernel_types *types, const char *name,
                             uint32_t *offset)
{
    int id = btf__find_by_name_kind(types->kernel, ".data..percpu", BTF_KIND_DATASEC);
    const struct btf_type *section = id > 0 ? btf__type_by_id(types->kernel, (uint32_t)id) : NULL;
    for (uint32_t i = 0; section && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = btf_var_secinfos(section) + i;
        *offset = place->offset;
        if (strcmp(name_at(types->kernel, btf__type_by_id(types->kernel, place->type)->name_off),
                   name) == 0)
            return true;
    }
    return false;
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
