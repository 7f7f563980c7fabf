#include "bpf/executable.h"

#include "base/sysfs.h"
#include "symbol/cfi/cfi.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libiberty/demangle.h>
#include <link.h>
#include <sys/stat.h>

#if defined(__x86_64__)
enum {
    OWN_MACHINE = EM_X86_64,
    STACK_REGISTER = 7,
    CALL_PUSHES = 8,
};
#else
enum {
    OWN_MACHINE = EM_AARCH64,
    STACK_REGISTER = 31,
    CALL_PUSHES = 0,
};
#endif

enum {
    MAX_FUNCTION_BYTES = 4 << 20,
    NOTE_STAPSDT = 3,
};

static bool is_same_file(int fd, const char *path)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static bool load(struct kp_executable *executable, const char *path, int root, struct kp_error *err)
{
    if (executable->fd < 0 && errno != ENOEXEC && errno != EISDIR)
        return kp_fail_errno(err, errno, "cannot read \"%s\"", path);
    executable->binary = kp_binary_open(executable->fd, false);
    if (!executable->binary || executable->binary->header.e_phnum == 0) {
        kp_fail(err, KP_ERROR_FORMAT, "\"%s\" is neither a program nor a shared library", path);
        return kp_error_advise(err, "for a script, name its interpreter");
    }
    if (executable->binary->header.e_machine != OWN_MACHINE ||
        executable->binary->header.e_ident[EI_CLASS] != ELFCLASS64)
        return kp_fail(err, KP_ERROR_UNSUPPORTED, "\"%s\" is not 64-bit code for this CPU", path);
    // Debug links are relative to where the file really is.
    KP_AUTO_FREE char *real_path = kp_path_of(executable->fd);
    struct kp_modules *modules = kp_modules_new_live();
    executable->module =
        kp_modules_adopt(modules, fcntl(executable->fd, F_DUPFD_CLOEXEC, 0),
                         real_path ? real_path : path, fcntl(root, F_DUPFD_CLOEXEC, 0));
    kp_modules_free(modules);
    return executable->module ||
           kp_fail(err, KP_ERROR_FORMAT, "cannot read the symbols of \"%s\"", path);
}

struct kp_executable *kp_executable_open(const char *path, pid_t pid, const char *link,
                                         struct kp_error *err)
{
    struct kp_executable *executable = KP_NEW(struct kp_executable);
    KP_AUTO_CLOSE int root = pid ? kp_path_locate_in_proc(pid, "root") : KP_ANY_ROOT;
    if (pid && root < 0)
        executable->fd = -1;
    else if (link)
        executable->fd = kp_path_reopen(kp_path_locate_in_proc(pid, link));
    else
        executable->fd = kp_path_open(root, path);
    if (load(executable, path, root, err))
        return executable;
    kp_executable_free(executable);
    return NULL;
}

void kp_executable_free(struct kp_executable *executable)
{
    kp_module_release(executable->module);
    kp_binary_close(&executable->binary);
    kp_fd_close(&executable->fd);
    free(executable);
}

// Nobody writes the tags in "name[abi:cxx11]() [clone .isra.0]", so they may be left out.
static bool matches_demangled(const char *pattern, const char *name)
{
    if (fnmatch(pattern, name, 0) == 0)
        return true;
    if (!strchr(name, '['))
        return false;
    KP_AUTO_FREE char *plain = kp_format("%s", name);
    char *tag = strstr(plain, " [clone ");
    if (tag)
        *tag = '\0';
    for (char *end; (tag = strstr(plain, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end));
    return fnmatch(pattern, plain, 0) == 0;
}

static bool matches_with_parameters(const char *pattern, const char *symbol)
{
    KP_AUTO_FREE char *signature = cplus_demangle_v3(symbol, DMGL_PARAMS | DMGL_ANSI);
    return signature && matches_demangled(pattern, signature);
}

void kp_executable_functions(struct kp_executable *executable, const char *pattern,
                             kp_function_visitor *visit, void *context)
{
    struct kp_symtab *symtab = kp_module_symtab(executable->module);
    bool has_parameters = strchr(pattern, '(');
    KP_VEC_EACH (symbol, &symtab->symbols) {
        if (symbol->is_data || symbol->is_plt)
            continue;
        bool is_mangled = kp_symtab_demangle(symtab, symbol) != symbol->name;
        if (fnmatch(pattern, symbol->name, 0) == 0 ||
            (is_mangled && matches_demangled(pattern, symbol->demangled)) ||
            (is_mangled && has_parameters && matches_with_parameters(pattern, symbol->name)))
            visit(symbol, context);
    }
}

struct own_copy {
    int fd;
    const char *path;
    uint64_t bias;
};

static int find_own_copy(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct own_copy *copy = context;
    copy->path = loaded->dlpi_name;
    copy->bias = loaded->dlpi_addr;
    return is_same_file(copy->fd, loaded->dlpi_name);
}

bool kp_executable_pick(const struct kp_executable *executable, const char *name, uint64_t *vaddr)
{
    struct own_copy copy = {.fd = executable->fd};
    void *library =
        dl_iterate_phdr(find_own_copy, &copy) ? dlopen(copy.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return false;
    *vaddr = (uintptr_t)dlsym(library, name) - copy.bias;
    dlclose(library);
    // `time` and its like lead into the vDSO.
    uint64_t offset;
    return kp_module_offset(executable->module, *vaddr, &offset);
}

bool kp_executable_extent(struct kp_executable *executable, uint64_t vaddr, uint64_t *start,
                          uint64_t *end)
{
    uint64_t offset, first, other;
    if (!kp_module_offset(executable->module, vaddr, &offset) ||
        !kp_cfi_function_start(executable->module, offset, &first))
        return false;
    uint64_t last = offset;
    for (uint64_t step = MAX_FUNCTION_BYTES / 2; step > 0; step /= 2) {
        if (kp_cfi_function_start(executable->module, last + step, &other) && other == first)
            last += step;
    }
    *start = vaddr - (offset - first);
    *end = vaddr + (last - offset) + 1;
    return true;
}

bool kp_executable_has_frame(struct kp_executable *executable, uint64_t vaddr, bool *has_frame)
{
    uint64_t offset;
    const struct kp_cfi_rules *rules = kp_module_offset(executable->module, vaddr, &offset)
                                           ? kp_cfi_find(kp_cfi_of(executable->module), offset)
                                           : NULL;
    if (rules)
        *has_frame =
            rules->cfa.ops || rules->cfa.base != STACK_REGISTER || rules->cfa.offset != CALL_PUSHES;
    return rules;
}

bool kp_executable_is_stub(const struct kp_executable *executable, uint64_t vaddr)
{
    static const char *const SECTIONS[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    GElf_Shdr header;
    for (size_t i = 0; i < KP_COUNT(SECTIONS); i++) {
        if (kp_binary_section(executable->binary, SECTIONS[i], &header) &&
            vaddr - header.sh_addr < header.sh_size)
            return true;
    }
    return false;
}

bool kp_executable_decode(struct kp_executable *executable, uint64_t vaddr, size_t size,
                          kp_instructions *into, struct kp_error *err)
{
    uint64_t offset;
    KP_AUTO_FREE void *code = size <= MAX_FUNCTION_BYTES ? kp_alloc(size + 1, 1) : NULL;
    if (!code || !kp_module_offset(executable->module, vaddr, &offset) ||
        !kp_module_read(executable->module, offset, code, size))
        return kp_fail(err, KP_ERROR_FORMAT, "cannot read %zu bytes of code at 0x%llx of \"%s\"",
                       size, (unsigned long long)vaddr, kp_module_path(executable->module));
    return kp_instructions_decode(into, OWN_MACHINE, code, size, vaddr, err);
}

bool kp_executable_is_go(const struct kp_executable *executable)
{
    return kp_binary_section(executable->binary, ".go.buildinfo", NULL) ||
           kp_binary_section(executable->binary, ".gopclntab", NULL);
}

// The note holds three addresses and three strings.
static bool read_usdt(const char *note, size_t size, uint64_t base, struct kp_usdt *usdt)
{
    uint64_t addresses[3];
    if (size < sizeof(addresses))
        return false;
    memcpy(addresses, note, sizeof(addresses));
    const char *texts[3], *next = note + sizeof(addresses);
    for (size_t i = 0; i < KP_COUNT(texts); i++) {
        texts[i] = next;
        next = memchr(next, '\0', (size_t)(note + size - next));
        if (!next++)
            return false;
    }
    // prelink moves the code and leaves the notes.
    uint64_t moved = base && addresses[1] ? base - addresses[1] : 0;
    *usdt = (struct kp_usdt){texts[0], texts[1], texts[2], addresses[0] + moved,
                             addresses[2] ? addresses[2] + moved : 0};
    return true;
}

void kp_executable_usdts(const struct kp_executable *executable, kp_usdt_visitor *visit,
                         void *context)
{
    GElf_Shdr header;
    uint64_t base =
        kp_binary_section(executable->binary, ".stapsdt.base", &header) ? header.sh_addr : 0;
    Elf_Data *notes =
        elf_getdata(kp_binary_section(executable->binary, ".note.stapsdt", NULL), NULL);
    GElf_Nhdr note;
    size_t owner_at, content_at;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &owner_at, &content_at));) {
        struct kp_usdt usdt;
        if (note.n_type == NOTE_STAPSDT &&
            read_usdt((const char *)notes->d_buf + content_at, note.n_descsz, base, &usdt))
            visit(&usdt, context);
    }
}
