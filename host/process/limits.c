#include "process/limits.h"

#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_TO_START = 10
};

static struct rlimit original;

void kp_limits_raise_descriptors(void)
{
    getrlimit(RLIMIT_NOFILE, &original);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original.rlim_max, original.rlim_max});
}

bool kp_limits_check_descriptors(struct kp_error *err)
{
    int fds[DESCRIPTORS_TO_START];
    int count = 0;
    while (count < DESCRIPTORS_TO_START && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
        count++;
    // One that took the place of a closed standard stream stays, lest a ring or file get output.
    for (int i = 0; i < count; i++) {
        if (fds[i] > STDERR_FILENO)
            kp_fd_close(&fds[i]);
    }
    return count == DESCRIPTORS_TO_START || kp_fail_errno(err, errno, "cannot start");
}

void kp_limits_restore_descriptors(pid_t pid)
{
    if (original.rlim_max)
        prlimit(pid, RLIMIT_NOFILE, &original, NULL);
}
