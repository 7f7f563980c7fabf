#include "symbol/loader/modules.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "symbol/elf/binary.h"
#include "symbol/file.h"
#include "symbol/jit/jit.h"
#include "symbol/jit/recorded.h"
#include "symbol/kernel/kallsyms.h"
#include "symbol/kernel/recorded.h"
#include "symbol/kernel/running.h"
#include "symbol/kind.h"
#include "symbol/listing.h"
#include "symbol/names.h"
#include "symbol/notes.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"
#include "symbol/script_path.h"
#include "symbol/stored.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

struct kp_modules {
    struct kp_notes *notes; // NULL if they are live
    char *directory;
    struct kp_map shared; // holds no references: a module leaves when it is freed
    struct kp_module *kernel;
};

struct kp_modules *kp_modules_new_recorded(void)
{
    struct kp_modules *modules = KP_NEW(struct kp_modules);
    modules->notes = KP_NEW(struct kp_notes);
    modules->notes->references = 1;
    return modules;
}

struct kp_modules *kp_modules_new_live(void)
{
    return KP_NEW(struct kp_modules);
}

struct kp_notes *kp_modules_notes(struct kp_modules *modules)
{
    return modules->notes;
}

void kp_modules_free(struct kp_modules *modules)
{
    if (!modules)
        return;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&modules->shared, entry));)
        ((struct kp_module *)entry->pointer)->owner = NULL;
    kp_map_free(&modules->shared);
    kp_module_release(modules->kernel);
    kp_notes_release(modules->notes);
    free(modules->directory);
    free(modules);
}

bool kp_modules_search(struct kp_modules *modules, const char *directory, struct kp_error *err)
{
    KP_AUTO_FREE char *whole = realpath(directory, NULL);
    struct stat status;
    if (!whole || stat(whole, &status) != 0) {
        kp_fail_errno(err, errno, "cannot look for symbols in \"%s\"", directory);
    } else if (!S_ISDIR(status.st_mode)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot look for symbols in \"%s\": not a directory",
                directory);
    } else {
        free(modules->directory);
        modules->directory = kp_strdup(whole);
        if (modules->notes) {
            free(modules->notes->directory);
            modules->notes->directory = kp_strdup(whole);
        }
        return true;
    }
    return kp_error_advise(err,
                           "`symbols` is a directory that holds binaries or their debug files");
}

static struct kp_module *share(struct kp_modules *modules, uint64_t key, struct kp_module *module)
{
    struct kp_map_entry *entry = kp_map_put(&modules->shared, key);
    if (entry->pointer)
        ((struct kp_module *)entry->pointer)->owner = NULL;
    entry->pointer = module;
    module->owner = &modules->shared;
    module->key = key;
    return module;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? kp_hash_add(hash, kp_hash_bytes(text, strlen(text))) : hash;
}

static struct kp_module *get_process_jit(struct kp_modules *modules, struct kp_file *file)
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

// Generated code that lies in a file goes by that file's name.
static struct kp_module *get_jit(struct kp_modules *modules, struct kp_file *file,
                                 const char *mapped_path)
{
    struct kp_module *jit = get_process_jit(modules, file);
    KP_AUTO_FREE char *path = kp_path_undeleted(mapped_path);
    if (kp_path_is_anonymous(path) || kp_path_is_memfd(path) || kp_path_is_jitdump(path))
        return jit;
    uint64_t key = hash_text(jit->key, path);
    struct kp_module *view = kp_module_retain(kp_map_get(&modules->shared, key));
    if (!view)
        view = share(modules, key, kp_jit_new_in_file(jit, path));
    kp_module_release(jit);
    return view;
}

static bool is_own_vdso(const char *build_id)
{
    struct kp_module *own = kp_object_new(
        &(struct kp_object_origin){.path = "[vdso]", .build_id = "", .is_own_vdso = true});
    const char *own_id = kp_module_build_id(own);
    bool is_same = own_id && strcmp(own_id, build_id) == 0;
    kp_module_release(own);
    return is_same;
}

// The file if it is at hand and may be the one that was mapped, else the recording's own symbols.
static struct kp_module *new_recorded(const struct kp_notes *notes, const struct kp_mapped *mapped,
                                      struct kp_object_origin origin)
{
    origin.is_own_vdso = strcmp(origin.path, "[vdso]") == 0 && is_own_vdso(origin.build_id);
    struct kp_module *module = kp_object_new(&origin);
    if (!origin.build_id[0] && kp_notes_is_foreign(notes) &&
        kp_notes_rule_out(notes, kp_module_elf(module))) {
        kp_module_release(module);
        origin.may_search = false;
        module = kp_object_new(&origin);
    }
    struct kp_module *listing = kp_notes_find(notes, origin.path)->listing;
    if (!listing || listing->owner || kp_module_elf(module))
        return module;
    kp_module_release(module);
    kp_listing_note_mapping(listing, mapped);
    return kp_module_retain(listing);
}

static bool may_be_jit(const struct kp_notes *notes, const struct kp_mapped *mapped)
{
    if (!mapped->executable || mapped->build_id_size)
        return false;
    if (kp_path_is_anonymous(mapped->path))
        return true;
    const struct kp_note *note = kp_notes_find(notes, mapped->path);
    if (note->build_id[0] || mapped->path[0] != '/')
        return false;
    if (kp_path_is_memfd(mapped->path))
        return true;
    KP_AUTO_CLOSE int fd = note->listing ? -1 : kp_path_open(KP_OWN_ROOT, mapped->path);
    return fd >= 0 && !kp_fd_is_elf(fd);
}

// NULL unless the path stands for a frame of a runtime. A recording may map thousands in each
// process.
static struct kp_module *get_script_page(struct kp_modules *modules, const char *path)
{
    if (!modules->notes || !kp_is_script_path(path))
        return NULL;
    uint64_t key = hash_text(0, path);
    struct kp_module *module = kp_map_get(&modules->shared, key);
    if (module)
        return kp_module_retain(module);
    module = kp_script_path_module(path);
    return module ? share(modules, key, module) : NULL;
}

struct kp_module *kp_modules_get(struct kp_modules *modules, const struct kp_mapped *mapped,
                                 struct kp_file *file)
{
    struct kp_module *page = get_script_page(modules, mapped->path);
    if (page)
        return page;
    kp_path_warn_of_shortage();
    if (file && file->kind != KP_FILE_ELF)
        return get_jit(modules, file, mapped->path);
    bool is_anonymous = kp_path_is_anonymous(mapped->path);
    const struct kp_notes *notes = modules->notes;
    struct kp_file *log =
        notes && may_be_jit(notes, mapped) ? kp_jit_open_recorded(notes, mapped->pid) : NULL;
    if (log) {
        struct kp_module *jit = get_jit(modules, log, mapped->path);
        kp_file_release(log);
        return jit;
    }
    KP_AUTO_FREE char *path = kp_path_undeleted(mapped->path);
    char build_id[KP_BUILD_ID_TEXT];
    kp_build_id_format(build_id, mapped->build_id, mapped->build_id_size);
    struct kp_object_origin origin = {
        .path = is_anonymous && path[0] != '[' ? "[anon]" : path,
        .file = file,
        .build_id = notes && !build_id[0] ? kp_notes_find(notes, path)->build_id : build_id,
        .directory = modules->directory,
        // A 32-bit process has another vDSO than ours.
        .is_own_vdso = !notes && strcmp(path, "[vdso]") == 0 && mapped->start > UINT32_MAX,
        .may_search = !is_anonymous && (build_id[0] || notes),
    };
    uint64_t key = kp_hash_add(file ? file->identity : 0, origin.is_own_vdso);
    key = hash_text(hash_text(hash_text(key, origin.path), origin.build_id), origin.directory);
    struct kp_module *module = kp_map_get(&modules->shared, key);
    if (module)
        return kp_module_retain(module);
    return share(modules, key,
                 notes ? new_recorded(notes, mapped, origin) : kp_object_new(&origin));
}

struct kp_module *kp_modules_adopt(struct kp_modules *modules, int fd, const char *path, int root)
{
    struct kp_file *directory = kp_file_new_root(root), *file = kp_file_new_elf(fd);
    if (!file) {
        kp_file_release(directory);
        return NULL;
    }
    file->root = directory;
    struct kp_module *module = kp_modules_get(modules, &(struct kp_mapped){.path = path}, file);
    kp_file_release(file);
    GElf_Ehdr header;
    if (gelf_getehdr(kp_module_elf(module), &header) && header.e_phnum > 0)
        return module;
    kp_module_release(module);
    return NULL;
}

struct kp_module *kp_modules_open(struct kp_modules *modules, const char *path,
                                  struct kp_error *err)
{
    int fd = kp_path_open(KP_ANY_ROOT, path);
    if (fd < 0 && errno != ENOEXEC && errno != EISDIR) {
        kp_fail_errno(err, errno, "cannot read the symbols of \"%s\"", path);
        return NULL;
    }
    // Debug links are relative to where the file really is.
    KP_AUTO_FREE char *real_path = realpath(path, NULL);
    struct kp_module *module =
        kp_modules_adopt(modules, fd, real_path ? real_path : path, KP_OWN_ROOT);
    if (module)
        return module;
    kp_fail(err, KP_ERROR_FORMAT, "cannot read the symbols of \"%s\": not a linked ELF file", path);
    kp_error_advise(err, "give a program, a shared library or the debug file of one");
    return NULL;
}

struct kp_module *kp_modules_kernel(struct kp_modules *modules)
{
    if (!modules->kernel)
        modules->kernel = modules->notes ? kp_recorded_kernel_new(modules->notes)
                                         : kp_kernel_new_listed(KP_OWN_KALLSYMS);
    return kp_module_retain(modules->kernel);
}

struct kp_module *kp_modules_file_of(struct kp_modules *modules, struct kp_module *module)
{
    struct kp_module **kept = module ? kp_stored_file(module) : NULL;
    if (!kept || *kept)
        return kept ? *kept : NULL;
    const char *text = kp_module_build_id(module);
    uint8_t id[KP_BUILD_ID_TEXT / 2];
    size_t size = text ? kp_build_id_parse(text, id, sizeof id) : 0;
    if (size == 0)
        return NULL;
    struct kp_mapped mapped = {.path = module->path, .build_id = id, .build_id_size = size};
    struct kp_module *file = kp_modules_get(modules, &mapped, NULL);
    if (!kp_module_elf(file)) {
        kp_module_release(file);
        return NULL;
    }
    *kept = file;
    return file;
}
