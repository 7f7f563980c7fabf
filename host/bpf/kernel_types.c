#include "bpf/kernel_types.h"

#include "base/sysfs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <dirent.h>
#include <errno.h>

void kp_kernel_types_close(struct kp_kernel_types *types)
{
    kp_types_clear(&types->model);
    KP_VEC_EACH (module, &types->modules) {
        kp_btf_close(&module->btf);
        free(module->name);
    }
    KP_VEC_FREE(&types->modules);
    kp_btf_close(&types->kernel);
}

// Adds the modules that were loaded since the last call.
static void read_modules(struct kp_kernel_types *types)
{
    DIR *directory = opendir(KP_BTF_DIRECTORY);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        bool is_new = entry->d_name[0] != '.' && strcmp(entry->d_name, "vmlinux") != 0;
        KP_VEC_EACH (module, &types->modules)
            is_new = is_new && strcmp(entry->d_name, module->name) != 0;
        struct kp_btf btf = {0};
        if (is_new && kp_btf_open_module(&btf, entry->d_name, &types->kernel))
            KP_VEC_PUSH(&types->modules, (struct kp_module_types){kp_strdup(entry->d_name), btf});
    }
    if (directory)
        closedir(directory);
}

// NULL if there is no such type.
static struct kp_btf *holder_of(struct kp_kernel_types *types, kp_type_id id)
{
    uint64_t place = id >> 32;
    if (place > types->modules.count)
        return NULL;
    struct kp_btf *btf = place ? &types->modules.items[place - 1].btf : &types->kernel;
    return kp_btf_type(btf, (uint32_t)id) ? btf : NULL;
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
        id = place << 32 | kp_btf_count(&types->kernel);
    }
    return id;
}

// The id of the type that `from` refers to as `number`.
static kp_type_id follow(struct kp_kernel_types *types, kp_type_id from, uint32_t number)
{
    return from >> 32 == 0 || number < kp_btf_count(&types->kernel) ? number
                                                                    : from >> 32 << 32 | number;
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

// Its `type` is the number that the BTF has for it.
static struct kp_member member_of(struct kp_btf *btf, const struct btf_type *type, uint32_t i)
{
    if (btf_is_composite(type))
        return (struct kp_member){.name = kp_btf_name(btf, btf_members(type)[i].name_off),
                                  .type = btf_members(type)[i].type,
                                  .bit_offset = btf_member_bit_offset(type, i),
                                  .bits = btf_member_bitfield_size(type, i)};
    if (btf_is_func_proto(type))
        return (struct kp_member){.name = kp_btf_name(btf, btf_params(type)[i].name_off),
                                  .type = btf_params(type)[i].type};
    if (btf_is_enum(type))
        return (struct kp_member){.name = kp_btf_name(btf, btf_enum(type)[i].name_off),
                                  .value = btf_enum(type)[i].val};
    return (struct kp_member){.name = kp_btf_name(btf, btf_enum64(type)[i].name_off),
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
    struct kp_kernel_types *types = (struct kp_kernel_types *)model;
    struct kp_btf *btf = holder_of(types, id);
    if (!btf)
        return;
    const struct btf_type *type = kp_btf_type(btf, (uint32_t)id);
    unsigned encoding = btf_is_int(type) ? btf_int_encoding(type) : 0;
    *described = (struct kp_ctype){
        .kind = kind_of(type),
        .name = kp_btf_name(btf, type->name_off),
        .keyword = keyword_of(type),
        .module = id >> 32 ? types->modules.items[(id >> 32) - 1].name : NULL,
        .size = kp_btf_size(btf, (uint32_t)id),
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
        struct kp_btf *btf = holder_of(types, id);
        const struct btf_type *type = kp_btf_type(btf, (uint32_t)id);
        if (!type->name_off || kind_of(type) != kind)
            continue;
        *name = kp_btf_name(btf, type->name_off);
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
    struct kp_kernel_types *types = (struct kp_kernel_types *)model;
    const char *found;
    kp_type_id before = kp_btf_seek(&types->kernel, name) - 1;
    kp_type_id id = next_match(types, before, kind, name, strlen(name) + 1, &found);
    return id || !before ? id : next_match(types, 0, kind, name, strlen(name) + 1, &found);
}

bool kp_kernel_types_read(struct kp_kernel_types *types, struct kp_error *err)
{
    static const struct kp_types_reader READER = {describe, each, find};
    types->model.reader = &READER;
    if (types->kernel.bytes)
        return true;
    return kp_btf_open_kernel(&types->kernel, err) &&
           (kp_btf_read_whole(&types->kernel) ||
            kp_fail_errno(err, errno, "cannot read " KP_KERNEL_BTF));
}

bool kp_kernel_types_per_cpu(struct kp_kernel_types *types, const char *name, uint32_t *offset)
{
    struct kp_btf *btf = &types->kernel;
    const struct btf_type *section =
        kp_btf_type(btf, kp_btf_find(btf, BTF_KIND_DATASEC, ".data..percpu"));
    for (uint32_t i = 0; i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = btf_var_secinfos(section) + i;
        const struct btf_type *variable = kp_btf_type(btf, place->type);
        *offset = place->offset;
        if (variable && strcmp(kp_btf_name(btf, variable->name_off), name) == 0)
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
