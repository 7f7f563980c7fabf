#include "base/clock.h"

#include "base/memory.h"
#include "base/proc.h"
#include "base/sysfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

// PROC_TIME_INIT_INO
#define FIRST_NAMESPACE 0xEFFFFFFAU

int64_t kp_clock_own_offset_ns;
static int64_t own_boot_offset_ns;

// A kernel without time namespaces has only the first.
static ino_t namespace_at(const char *directory, const char *name)
{
    KP_AUTO_FREE char *path = kp_format("%s/ns/%s", directory, name);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : FIRST_NAMESPACE;
}

static bool read_offset(const char *directory, const char *clock, int64_t *offset_ns)
{
    *offset_ns = 0;
    ino_t namespace = namespace_at(directory, "time");
    if (namespace == FIRST_NAMESPACE)
        return true;
    // The file describes the namespace of the process's future children.
    if (namespace != namespace_at(directory, "time_for_children"))
        return false;
    KP_AUTO_FREE char *text = kp_sysfs_text("%s/timens_offsets", directory);
    char *numbers = text ? strstr(text, clock) : NULL;
    if (!numbers)
        return false;
    int64_t seconds = strtoll(numbers + strlen(clock), &numbers, 10);
    *offset_ns = seconds * (int64_t)KP_NS_PER_S + strtoll(numbers, NULL, 10);
    return true;
}

__attribute__((constructor)) static void learn_own_offset(void)
{
    read_offset("/proc/self", "monotonic", &kp_clock_own_offset_ns);
    read_offset("/proc/self", "boottime", &own_boot_offset_ns);
}

uint64_t kp_boot_ns(void)
{
    return kp_clock_ns(CLOCK_BOOTTIME) - (uint64_t)own_boot_offset_ns;
}

bool kp_clock_offset_of(pid_t pid, int64_t *offset_ns)
{
    KP_AUTO_FREE char *directory = kp_format("/proc/%d", kp_proc_live_thread(pid));
    return read_offset(directory, "monotonic", offset_ns);
}

void kp_timer_set(int timer, uint64_t time_ns, uint64_t interval_ns)
{
    // A time from before the namespace's clock began has passed, like any other.
    bool is_too_early = kp_clock_own_offset_ns < 0 && time_ns <= (uint64_t)-kp_clock_own_offset_ns;
    uint64_t own_ns = is_too_early ? 1 : time_ns + (uint64_t)kp_clock_own_offset_ns;
    struct itimerspec setting = {kp_ns_timespec(interval_ns), kp_ns_timespec(time_ns ? own_ns : 0)};
    timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
}
