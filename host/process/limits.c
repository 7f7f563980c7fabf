#include "process/limits.h"

#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_TO_START = 10,
    DESCRIPTORS_MADE_ROOM_FOR = 16384,
};

static struct rlimit original;
static struct rlimit original_lockable;

void kp_limits_raise_descriptors(void)
{
    getrlimit(RLIMIT_NOFILE, &original);
    getrlimit(RLIMIT_MEMLOCK, &original_lockable);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original.rlim_max, original.rlim_max});

    // Once there are threads, each doubling of the kernel's table waits 10 ms or so for them. The
    // collector opens every file that a target maps, and its rings would overflow meanwhile.
    int last = (int)KP_MIN(original.rlim_max, DESCRIPTORS_MADE_ROOM_FOR) - 1;
    KP_AUTO_CLOSE int any = open("/", O_PATH | O_CLOEXEC);
    int highest = fcntl(any, F_DUPFD_CLOEXEC, last);
    kp_fd_close(&highest);
}

// Counts from the top, where a free one is soonest found. Opening them would grow the kernel's
// table.
bool kp_limits_need_descriptors(size_t count, const char *action, struct kp_error *err)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = (int)KP_MIN(limit.rlim_cur, INT_MAX); count > 0 && fd-- > 0;)
        count -= fcntl(fd, F_GETFD) < 0;
    return count == 0 || kp_fail_errno(err, EMFILE, "cannot %s", action);
}

bool kp_limits_check_descriptors(struct kp_error *err)
{
    // A closed standard stream gets a stand-in, lest a ring or a file get its output.
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
    }
    return kp_limits_need_descriptors(DESCRIPTORS_TO_START, "start", err);
}

void kp_limits_restore_descriptors(pid_t pid)
{
    if (!original.rlim_max)
        return;
    prlimit(pid, RLIMIT_NOFILE, &original, NULL);
    // libbpf lifts this one where it covers BPF maps, as before Linux 5.11.
    prlimit(pid, RLIMIT_MEMLOCK, &original_lockable, NULL);
}
