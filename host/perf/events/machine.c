#include "perf/events/machine.h"

#include "base/memory.h"

static char *replacement;

const char *kp_machine_root(void)
{
    const char *root = replacement ? replacement : secure_getenv("KPERF_SYSROOT");
    return root ? root : "";
}

void kp_machine_set_root(const char *root)
{
    free(replacement);
    replacement = root ? kp_strdup(root) : NULL;
}
