#include "perf/events/tracefs.h"

#include "base/sysfs.h"
#include "perf/events/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

// A mount that is attached nowhere, and lasts as long as the process. Before 2.36, glibc has no
// functions for these calls.
static int private_mount(void)
{
    static int mount_fd = -1;
    if (mount_fd < 0) {
        KP_AUTO_CLOSE int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
        if (context >= 0 && syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
            mount_fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
    }
    return mount_fd;
}

static void fail_to_read(struct kp_error *err, int errnum, const char *what)
{
    kp_fail_errno(err, errnum, "cannot read %s in tracefs", what);
    if (err->code == KP_ERROR_PERMISSION) {
        kp_error_advise(err, "run as root, or have root open it to your group: "
                             "mount -t tracefs -o gid=GID,mode=750 nodev /sys/kernel/tracing");
    }
}

// The caller closes the result.
static int open_events(struct kp_error *err)
{
    const char *root = kp_machine_root();
    KP_AUTO_FREE char *path = kp_format("%s/sys/kernel/tracing/events", root);
    int fd = open(path, DIRECTORY_FLAGS);
    if (fd < 0 && errno == ENOENT && !*root) {
        int mount_fd = private_mount();
        fd = mount_fd < 0 ? -1 : openat(mount_fd, "events", DIRECTORY_FLAGS);
    }
    if (fd < 0 && (errno == ENODEV || errno == ENOENT)) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "this kernel has no tracepoints");
        kp_error_advise(err, "use one built with CONFIG_EVENT_TRACING");
    } else if (fd < 0) {
        fail_to_read(err, errno, "the tracepoints");
    }
    return fd;
}

int kp_tracefs_open(void)
{
    KP_AUTO_CLOSE int events = open_events(&(struct kp_error){0});
    return openat(events, "..", DIRECTORY_FLAGS);
}

static void list_system(int events, const char *system, const char *pattern, struct kp_names *into)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_names_add_directory(&names, events, system);
    KP_VEC_EACH (name, &names.list) {
        if (fnmatch(pattern, *name, FNM_CASEFOLD) != 0)
            continue;
        KP_AUTO_FREE char *id_path = kp_format("%s/%s/id", system, *name);
        if (faccessat(events, id_path, F_OK, 0) == 0)
            kp_names_add(into, "%s:%s", system, *name);
    }
}

bool kp_tracepoint_list(const char *pattern, struct kp_names *into, struct kp_error *err)
{
    KP_AUTO_CLOSE int events = open_events(err);
    if (events < 0)
        return false;
    KP_AUTO_FREE char *system_pattern = kp_strdup(pattern);
    char *name_pattern = system_pattern;
    strsep(&name_pattern, ":");

    KP_AUTO_NAMES struct kp_names systems = {0};
    kp_names_add_directory(&systems, events, ".");
    KP_VEC_EACH (system, &systems.list) {
        if (fnmatch(system_pattern, *system, FNM_CASEFOLD) == 0 &&
            strcmp(*system, KP_OWN_TRACEPOINTS) != 0)
            list_system(events, *system, name_pattern ? name_pattern : "*", into);
    }
    return true;
}

char *kp_tracepoint_read(const char *name, const char *file, struct kp_error *err)
{
    KP_AUTO_CLOSE int events = open_events(err);
    if (events < 0)
        return NULL;
    KP_AUTO_FREE char *path = kp_format("%s/%s", name, file);
    char *colon = strchr(path, ':');
    if (colon)
        *colon = '/';
    KP_AUTO_CLOSE int fd = openat(events, path, O_RDONLY | O_CLOEXEC);
    struct kp_buffer text = {0};
    if (fd < 0 || !kp_fd_read_all(fd, &text)) {
        fail_to_read(err, errno, name);
        kp_buffer_free(&text);
    }
    return text.bytes;
}

// Whether uprobe_events has a line "r:SYSTEM/NAME ...", as `perf probe FUNCTION%return` adds.
static bool is_user_return_probe(const char *name)
{
    KP_AUTO_FREE char *defined = kp_tracepoint_read("..", "uprobe_events", &(struct kp_error){0});
    size_t length = strcspn(name, ":");
    if (!defined || !name[length])
        return false;
    KP_AUTO_FREE char *lines = kp_format("\n%s", defined);
    KP_AUTO_FREE char *start = kp_format("\nr:%.*s/%s ", (int)length, name, name + length + 1);
    return strstr(lines, start);
}

bool kp_tracepoint_id(const char *name, uint64_t *id, struct kp_error *err)
{
    KP_AUTO_FREE char *text = kp_tracepoint_read(name, "id", err);
    if (!text)
        return false;
    if (is_user_return_probe(name)) {
        kp_fail(
            err, KP_ERROR_UNSUPPORTED,
            "\"%s\" is the kernel's return probe, which ends a program that throws through it or "
            "switches coroutines",
            name);
        return kp_error_advise(err, "use the point uretprobe:FILE:FUNCTION of bpf.on");
    }
    *id = strtoull(text, NULL, 10);
    return true;
}

static void fail_unknown(const char *name, struct kp_error *err)
{
    KP_AUTO_NAMES struct kp_names known = {0};
    KP_AUTO_FREE char *siblings = kp_format("%.*s:*", (int)strcspn(name, ":"), name);
    kp_tracepoint_list(siblings, &known, err);
    if (known.list.count == 0)
        kp_tracepoint_list("*:*", &known, err);
    kp_fail(err, KP_ERROR_NOT_FOUND, "unknown tracepoint \"%s\"", name);
    kp_names_advise(&known, name, "`kperf-lua list` searches them", err);
}

char *kp_tracepoint_find(const char *name, uint64_t *id, struct kp_error *err)
{
    KP_AUTO_NAMES struct kp_names matches = {0};
    if (!kp_tracepoint_list(name, &matches, err))
        return NULL;
    const char *found = kp_names_find(&matches, name);
    if (!found && matches.list.count > 0) {
        kp_fail(err, KP_ERROR_USAGE, "\"%s\" is a pattern, where one tracepoint is needed", name);
        kp_error_advise(err, "name one, such as \"%s\"", matches.list.items[0]);
        return NULL;
    }
    if (!found) {
        fail_unknown(name, err);
        return NULL;
    }
    return kp_tracepoint_id(found, id, err) ? kp_strdup(found) : NULL;
}
