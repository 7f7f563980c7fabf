#include "symbol/module.h"

#include "base/map.h"
#include "base/memory.h"
#include "symbol/binary.h"
#include "symbol/caught.h"
#include "symbol/kinds.h"
#include "symbol/paths.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

struct kp_modules {
    bool is_live;
    char *folder;
    struct kp_map shared; // holds no references: a module leaves when it is freed
    struct kp_module *kernel;
};

static const struct kp_module_kind nameless = {0};

struct kp_modules *kp_modules_new_recorded(void)
{
    return KP_NEW(struct kp_modules);
}

struct kp_modules *kp_modules_new_live(void)
{
    struct kp_modules *modules = KP_NEW(struct kp_modules);
    modules->is_live = true;
    return modules;
}

void kp_modules_free(struct kp_modules *modules)
{
    if (!modules)
        return;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&modules->shared, entry));)
        ((struct kp_module *)entry->pointer)->owner = NULL;
    kp_map_free(&modules->shared);
    kp_module_release(modules->kernel);
    free(modules->folder);
    free(modules);
}

bool kp_modules_search(struct kp_modules *modules, const char *folder, struct kp_error *err)
{
    KP_AUTO_FREE char *whole = realpath(folder, NULL);
    struct stat status;
    if (!whole || stat(whole, &status) != 0) {
        kp_fail_errno(err, errno, "cannot look for symbols in \"%s\"", folder);
    } else if (!S_ISDIR(status.st_mode)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot look for symbols in \"%s\": not a folder", folder);
    } else {
        free(modules->folder);
        modules->folder = kp_strdup(whole);
        return true;
    }
    return kp_error_advise(err, "`symbols` is a folder that holds binaries or their debug files");
}

void *kp_module_new(size_t size, const struct kp_module_kind *kind, const char *path)
{
    struct kp_module *module = kp_alloc(1, size);
    *module = (struct kp_module){.kind = kind, .references = 1, .path = kp_strdup(path)};
    return module;
}

static struct kp_module *share(struct kp_modules *modules, uint64_t key, struct kp_module *module)
{
    struct kp_map_entry *entry = kp_map_put(&modules->shared, key);
    if (entry->pointer)
        ((struct kp_module *)entry->pointer)->owner = NULL;
    entry->pointer = module;
    module->owner = modules;
    module->key = key;
    return module;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? kp_hash_add(hash, kp_hash_bytes(text, strlen(text))) : hash;
}

static struct kp_module *get_jit(struct kp_modules *modules, struct kp_file *file)
{
    struct kp_file *process = file->kind == KP_FILE_JITDUMP ? file->parent : file;
    uint64_t key = kp_hash_add(process->identity, process->started_ns);
    struct kp_module *jit = kp_module_retain(kp_map_get(&modules->shared, key));
    if (!jit) {
        for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&modules->shared, entry));) {
            if (kp_module_is_jit(entry->pointer))
                kp_jit_give_way(entry->pointer, process);
        }
        jit = share(modules, key, kp_jit_new(process));
    }
    if (file->kind == KP_FILE_JITDUMP)
        kp_jit_add_dump(jit, file);
    return jit;
}

struct kp_module *kp_modules_get(struct kp_modules *modules, const struct kp_mapped *mapped,
                                 struct kp_file *file)
{
    kp_path_warn_of_shortage();
    if (file && file->kind != KP_FILE_ELF)
        return get_jit(modules, file);
    bool is_anonymous = kp_path_is_anonymous(mapped->path);
    KP_AUTO_FREE char *path = kp_path_undeleted(mapped->path);
    char build_id[KP_BUILD_ID_TEXT];
    kp_build_id_format(build_id, mapped->build_id, mapped->build_id_size);
    struct kp_object_origin origin = {
        .path = is_anonymous && path[0] != '[' ? "[anon]" : path,
        .file = file,
        .build_id = build_id,
        .folder = modules->folder,
        // A 32-bit process has another vDSO than ours.
        .is_own_vdso =
            modules->is_live && strcmp(path, "[vdso]") == 0 && mapped->start > UINT32_MAX,
        .may_search = !is_anonymous && (build_id[0] || !modules->is_live),
    };
    uint64_t key = kp_hash_add(file ? file->identity : 0, origin.is_own_vdso);
    key = hash_text(hash_text(hash_text(key, origin.path), build_id), origin.folder);
    struct kp_module *module = kp_map_get(&modules->shared, key);
    return module ? kp_module_retain(module) : share(modules, key, kp_object_new(&origin));
}

struct kp_module *kp_modules_open(struct kp_modules *modules, const char *path,
                                  struct kp_error *err)
{
    int fd = kp_path_open(KP_OWN_ROOT, path);
    if (fd < 0 && errno != ENOEXEC && errno != EISDIR) {
        kp_fail_errno(err, errno, "cannot read the symbols of \"%s\"", path);
        return NULL;
    }
    // Debug links are relative to where the file really is.
    KP_AUTO_FREE char *real_path = realpath(path, NULL);
    struct kp_file *file = kp_file_new_elf(fd);
    struct kp_module *module =
        kp_modules_get(modules, &(struct kp_mapped){.path = real_path ? real_path : path}, file);
    GElf_Ehdr header;
    bool is_linked = file && gelf_getehdr(kp_module_elf(module), &header) && header.e_phnum > 0;
    kp_file_release(file);
    if (is_linked)
        return module;
    kp_module_release(module);
    kp_fail(err, KP_ERROR_FORMAT, "cannot read the symbols of \"%s\": not a linked ELF file", path);
    kp_error_advise(err, "give a program, a shared library or the debug file of one");
    return NULL;
}

struct kp_module *kp_modules_kernel(struct kp_modules *modules)
{
    if (!modules->kernel && modules->is_live)
        modules->kernel = kp_kernel_new();
    else if (!modules->kernel)
        modules->kernel = kp_module_new(sizeof(struct kp_module), &nameless, "[kernel]");
    return kp_module_retain(modules->kernel);
}

struct kp_module *kp_module_retain(struct kp_module *module)
{
    if (module)
        module->references++;
    return module;
}

void kp_module_release(struct kp_module *module)
{
    if (!module || --module->references > 0)
        return;
    if (module->owner)
        kp_map_remove(&module->owner->shared, module->key);
    if (module->cfi.release)
        module->cfi.release(module->cfi.object);
    if (module->kind->clear)
        module->kind->clear(module);
    free(module->path);
    free(module);
}

struct kp_module_slot *kp_module_cfi_slot(struct kp_module *module)
{
    return &module->cfi;
}
