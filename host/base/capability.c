#include "base/capability.h"

#include <sys/syscall.h>
#include <unistd.h>

bool kp_has_capability(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return (sets[capability / 32].effective >> capability % 32 & 1) ||
           ((capability == CAP_PERFMON || capability == CAP_BPF) &&
            kp_has_capability(CAP_SYS_ADMIN));
}
