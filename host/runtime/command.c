#include "runtime/command.h"

#include "base/memory.h"
#include "base/sysfs.h"
#include "runtime/processes.h"
#include "symbol/loader/modules.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

#include <fcntl.h>
#include <gelf.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FIRST_LINE_BYTES = 256, // the kernel reads no more of a script's first line: BINPRM_BUF_SIZE
    MOST_PROGRAMS = 32,     // that are looked for
};

struct guess {
    struct kp_target *target;
    struct kp_modules *modules;
    unsigned programs;
};

static bool is_usable(const char *path, int mode)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, mode) == 0;
}

// Whether the kernel can find it without any I/O.
static bool is_cached(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    KP_AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
    return fd >= 0;
}

// The path of `name` in the first directory of a list that has it, or NULL. `origin` is what
// $ORIGIN stands for. The caller frees it.
static char *search(const char *list, const char *origin, const char *name, int mode)
{
    static const char ORIGIN[] = "$ORIGIN";
    KP_AUTO_FREE char *directories = list ? kp_strdup(list) : NULL;
    for (char *rest = directories; rest;) {
        const char *directory = strsep(&rest, ":");
        char *path = strncmp(directory, ORIGIN, strlen(ORIGIN)) == 0
                         ? kp_format("%s%s/%s", origin, directory + strlen(ORIGIN), name)
                         : kp_format("%s/%s", directory, name);
        if (is_usable(path, mode))
            return path;
        free(path);
    }
    return NULL;
}

static void expect_file(struct guess *guess, uint32_t runtimes, const char *path)
{
    guess->target->expected_runtimes |= runtimes;
    if (runtimes && path)
        KP_VEC_PUSH(&guess->target->expected_files, kp_strdup(path));
}

// A wrong guess at where the loader will find it costs only the frames of the first moments.
static void expect_library(struct guess *guess, const char *name, const char *run_path,
                           const char *program)
{
    KP_AUTO_FREE char *origin = kp_format("%.*s", (int)(strrchr(program, '/') - program), program);
    const char *lists[] = {getenv("LD_LIBRARY_PATH"), run_path,
                           "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:"
                           "/usr/lib64:/usr/lib"};
    KP_AUTO_FREE char *path = NULL;
    for (size_t i = 0; !path && i < KP_COUNT(lists); i++)
        path = search(lists[i], origin, name, R_OK);
    expect_file(guess, kp_runtimes_expect(name), path);
}

static void study_libraries(struct guess *guess, struct kp_module *module)
{
    Elf *elf = kp_module_elf(module);
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC)
            continue;
        Elf_Data *entries = elf_getdata(section, NULL);
        const char *needed = NULL, *run_path = NULL;
        GElf_Dyn entry;
        for (int i = 0; gelf_getdyn(entries, i, &entry); i++) {
            const char *text = elf_strptr(elf, header.sh_link, entry.d_un.d_val);
            if (entry.d_tag == DT_RPATH || entry.d_tag == DT_RUNPATH)
                run_path = text;
            else if (entry.d_tag == DT_NEEDED && text && kp_runtimes_expect(text))
                needed = text;
        }
        if (needed && kp_module_path(module)[0] == '/')
            expect_library(guess, needed, run_path, kp_module_path(module));
    }
}

static void study_words(struct guess *guess, const char *words);

// NOLINTNEXTLINE(misc-no-recursion): MOST_PROGRAMS bounds it
static void study_program(struct guess *guess, const char *word)
{
    expect_file(guess, kp_runtimes_expect(word), NULL);
    if (!word[0] || word[0] == '-' || guess->programs++ >= MOST_PROGRAMS)
        return;
    KP_AUTO_FREE char *path =
        strchr(word, '/') ? kp_strdup(word) : search(getenv("PATH"), "", word, X_OK);
    if (!path || !is_usable(path, X_OK))
        return;
    char line[FIRST_LINE_BYTES + 1] = "";
    KP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && read(fd, line, FIRST_LINE_BYTES) > 2 && strncmp(line, "#!", 2) == 0) {
        line[strcspn(line, "\n")] = '\0';
        study_words(guess, line + 2);
        return;
    }
    struct kp_module *module = kp_modules_open(guess->modules, path, &(struct kp_error){0});
    if (!module)
        return;
    expect_file(guess, kp_runtimes_in(module), path);
    study_libraries(guess, module);
    kp_module_release(module);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void study_words(struct guess *guess, const char *words)
{
    KP_AUTO_FREE char *copy = kp_strdup(words);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, " \t\n;&|()`'\"");
        // Most paths are of data. Looking one up would do the command's I/O for it, or hang.
        if (!strchr(word, '/') || kp_runtimes_expect(word) || is_cached(word))
            study_program(guess, word);
    }
}

void kp_runtimes_of_command(const char *program, const char *words, struct kp_target *target)
{
    struct guess guess = {.target = target, .modules = kp_modules_new_live()};
    study_program(&guess, program);
    study_words(&guess, words + strnlen(words, strlen(program)));
    kp_modules_free(guess.modules);
}
