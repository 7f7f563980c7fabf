#include "process/maps.h"

#include "base/proc.h"
#include "base/sysfs.h"
#include "process/procfs.h"

#include <errno.h>
#include <sys/sysmacros.h>

// /proc writes a line feed in a path as \012.
static void unescape(char *path)
{
    for (char *at = path; (at = strstr(at, "\\012")); at++) {
        *at = '\n';
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

// Reads "start-end perms offset major:minor inode   path".
static bool parse_line(char *line, struct kp_mapped *mapped)
{
    char *fields[5];
    for (size_t i = 0; i < KP_COUNT(fields); i++) {
        fields[i] = strsep(&line, " ");
        if (!fields[i])
            return false;
    }
    char *rest;
    mapped->start = strtoull(fields[0], &rest, 16);
    mapped->end = strtoull(rest + 1, NULL, 16);
    mapped->executable = strchr(fields[1], 'x');
    mapped->file_offset = strtoull(fields[2], NULL, 16);
    unsigned major_number = (unsigned)strtoul(fields[3], &rest, 16);
    mapped->device = makedev(major_number, (unsigned)strtoul(rest + 1, NULL, 16));
    mapped->inode = strtoull(fields[4], NULL, 10);

    char *path = line ? line + strspn(line, " ") : NULL;
    if (path)
        unescape(path);
    mapped->path = path && *path && strncmp(path, "[anon:", 6) != 0 ? path : "//anon";
    return true;
}

bool kp_maps_walk(pid_t pid, kp_maps_visitor *visit, void *context, struct kp_error *err)
{
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/maps", kp_proc_live_thread(pid));
    if (!text)
        return kp_fail_errno(err, errno == ENOENT ? ESRCH : errno,
                             "cannot read the mappings of process %d", pid);
    for (char *rest = text; rest;) {
        struct kp_mapped mapped = {.pid = pid};
        if (parse_line(strsep(&rest, "\n"), &mapped))
            visit(&mapped, context);
    }
    return true;
}
