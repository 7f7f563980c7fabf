#include "base/cpuset.h"

#include "base/memory.h"
#include "base/sysfs.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char *skip_space(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

static bool take_cpu(const char **text, int *cpu)
{
    const char *digits = skip_space(*text);
    if (!isdigit((unsigned char)*digits))
        return false;
    char *end;
    unsigned long number = strtoul(digits, &end, 10);
    *text = skip_space(end);
    *cpu = (int)number;
    return number < KP_MAX_CPUS;
}

static bool take_range(const char **text, struct kp_cpuset *set)
{
    int first;
    if (!take_cpu(text, &first))
        return false;
    int last = first;
    if (**text == '-') {
        (*text)++;
        if (!take_cpu(text, &last) || last < first)
            return false;
    }
    for (int cpu = first; cpu <= last; cpu++)
        kp_cpuset_add(set, cpu);
    return true;
}

bool kp_cpuset_parse(struct kp_cpuset *set, const char *list, struct kp_error *err)
{
    *set = (struct kp_cpuset){0};
    for (const char *text = skip_space(list); *text;) {
        if (!take_range(&text, set)) {
            kp_fail(err, KP_ERROR_USAGE, "\"%s\" is not a list of CPUs", list);
            return kp_error_advise(err, "give numbers below %d and rising ranges, as in 0-3,8",
                                   KP_MAX_CPUS);
        }
        if (*text == ',')
            text = skip_space(text + 1);
    }
    return true;
}

bool kp_cpuset_online(struct kp_cpuset *set, struct kp_error *err)
{
    static const char PATH[] = "/sys/devices/system/cpu/online";
    KP_AUTO_FREE char *list = kp_sysfs_text("%s", PATH);
    if (!list)
        return kp_fail_errno(err, errno, "cannot read %s", PATH);
    return kp_cpuset_parse(set, list, err);
}

char *kp_cpuset_format(const struct kp_cpuset *set)
{
    struct kp_buffer list = {0};
    kp_buffer_append_text(&list, "");
    KP_CPUSET_EACH (cpu, set) {
        if (!kp_cpuset_has(set, cpu - 1))
            kp_buffer_printf(&list, "%s%d", list.size ? "," : "", cpu);
        else if (!kp_cpuset_has(set, cpu + 1))
            kp_buffer_printf(&list, "-%d", cpu);
    }
    return list.bytes;
}

void kp_cpuset_add(struct kp_cpuset *set, int cpu)
{
    set->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

bool kp_cpuset_has(const struct kp_cpuset *set, int cpu)
{
    return cpu >= 0 && cpu < KP_MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

int kp_cpuset_count(const struct kp_cpuset *set)
{
    int count = 0;
    for (size_t i = 0; i < KP_COUNT(set->words); i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

int kp_cpuset_next(const struct kp_cpuset *set, int cpu)
{
    for (cpu++; cpu < KP_MAX_CPUS; cpu = (cpu / 64 + 1) * 64) {
        uint64_t rest = set->words[cpu / 64] >> (cpu % 64);
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}
