#include "runtime/command.h"

#include "base/memory.h"
#include "base/sysfs.h"
#include "runtime/processes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// The kernel reads no more of a script's first line: BINPRM_BUF_SIZE.
#define FIRST_LINE_BYTES 256

static uint32_t runtimes_named(const char *words)
{
    KP_AUTO_FREE char *copy = kp_strdup(words);
    uint32_t runtimes = 0;
    for (char *rest = copy; rest;)
        runtimes |= kp_runtimes_expect(strsep(&rest, " \t\n;&|()`'\""));
    return runtimes;
}

static int open_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC)
                                                               : -1;
}

static int open_program(const char *program)
{
    const char *search = getenv("PATH");
    if (strchr(program, '/') || !search)
        return open_regular(program);
    KP_AUTO_FREE char *directories = kp_strdup(search);
    int fd = -1;
    for (char *rest = directories; rest && fd < 0;) {
        KP_AUTO_FREE char *path = kp_format("%s/%s", strsep(&rest, ":"), program);
        fd = open_regular(path);
    }
    return fd;
}

uint32_t kp_runtimes_of_command(const char *program, const char *words)
{
    char line[FIRST_LINE_BYTES + 1] = "";
    KP_AUTO_CLOSE int fd = open_program(program);
    bool is_script = fd >= 0 && read(fd, line, FIRST_LINE_BYTES) > 2 && strncmp(line, "#!", 2) == 0;
    line[strcspn(line, "\n")] = '\0';
    return runtimes_named(words) | (is_script ? runtimes_named(line + 2) : 0);
}
