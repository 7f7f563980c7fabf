#include "perf/events/devices.h"

#include "base/sysfs.h"
#include "perf/events/machine.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>

#define DEVICES "%s/sys/bus/event_source/devices"

static void list_directory(const char *pmu, const char *directory, struct kp_names *into)
{
    KP_AUTO_FREE char *path = kp_format(DEVICES "/%s/%s", kp_machine_root(), pmu, directory);
    kp_names_add_directory(into, AT_FDCWD, path);
}

char *kp_pmu_read(const char *pmu, const char *directory, const char *name)
{
    return kp_sysfs_text(DEVICES "/%s/%s/%s", kp_machine_root(), pmu, directory, name);
}

void kp_pmu_list(struct kp_names *into)
{
    list_directory(".", ".", into);
}

void kp_pmu_list_cores(struct kp_names *into)
{
    // Kept, since every event asks, and a server has hundreds of PMUs to look through.
    static struct kp_names cores;
    static char *root_of_cores;
    if (!root_of_cores || strcmp(root_of_cores, kp_machine_root()) != 0) {
        free(root_of_cores);
        root_of_cores = kp_strdup(kp_machine_root());
        kp_names_free(&cores);
        KP_AUTO_NAMES struct kp_names all = {0};
        kp_pmu_list(&all);
        KP_VEC_EACH (pmu, &all.list) {
            KP_AUTO_FREE char *cpus = kp_pmu_read(*pmu, ".", "cpus");
            if ((cpus && *cpus) || strcmp(*pmu, "cpu") == 0)
                kp_names_add(&cores, "%s", *pmu);
        }
    }
    KP_VEC_EACH (pmu, &cores.list)
        kp_names_add(into, "%s", *pmu);
}

// "uncore_imc_0" gives "uncore_imc", and "hisi_sccl1_ddrc0" gives "hisi_sccl1_ddrc". An index may
// be an address in hexadecimal, as in "smmuv3_pmcg_1c0020".
static char *without_index(const char *pmu)
{
    char *stem = kp_strdup(pmu);
    char *last = strrchr(stem, '_');
    if (last && !last[1 + strspn(last + 1, "0123456789abcdef")] && strpbrk(last, "0123456789")) {
        *last = '\0';
        return stem;
    }
    for (size_t length = strlen(stem); length > 0 && isdigit((unsigned char)stem[length - 1]);)
        stem[--length] = '\0';
    return stem;
}

// Also drops inner indexes: "hisi_sccl1_ddrc0" gives "hisi_sccl_ddrc".
static char *kind_of(const char *pmu)
{
    char *kind = without_index(pmu);
    char *end = kind;
    for (const char *c = kind; *c; c++) {
        if (!isdigit((unsigned char)*c) || c[strspn(c, "0123456789")] != '_')
            *end++ = *c;
    }
    *end = '\0';
    return kind;
}

bool kp_pmu_same_kind(const char *a, const char *b)
{
    KP_AUTO_FREE char *kind_a = kind_of(a);
    KP_AUTO_FREE char *kind_b = kind_of(b);
    return strcmp(kind_a, kind_b) == 0;
}

static bool is_meant(const char *pmu, const char *name)
{
    KP_AUTO_FREE char *stem = without_index(pmu);
    KP_AUTO_FREE char *kind = kind_of(pmu);
    return fnmatch(name, pmu, FNM_CASEFOLD) == 0 || strcasecmp(name, stem) == 0 ||
           strcasecmp(name, kind) == 0;
}

void kp_pmu_list_matching(const char *name, struct kp_names *into)
{
    if (strcasecmp(name, "cpu") == 0) {
        kp_pmu_list_cores(into);
        return;
    }
    KP_AUTO_FREE char *type = *name ? kp_pmu_read(name, ".", "type") : NULL;
    if (type) {
        kp_names_add(into, "%s", name);
        return;
    }
    KP_AUTO_NAMES struct kp_names all = {0};
    kp_pmu_list(&all);
    const char *exact = kp_names_find(&all, name);
    if (exact) {
        kp_names_add(into, "%s", exact);
        return;
    }
    KP_AUTO_FREE char *prefixed = kp_format("uncore_%s", name);
    KP_VEC_EACH (pmu, &all.list) {
        if (is_meant(*pmu, name) || is_meant(*pmu, prefixed))
            kp_names_add(into, "%s", *pmu);
    }
}

void kp_pmu_list_aliases(const char *pmu, struct kp_names *into)
{
    static const char *const NOTES[] = {".scale", ".unit", ".per-pkg", ".snapshot"};
    KP_AUTO_NAMES struct kp_names files = {0};
    list_directory(pmu, "events", &files);
    KP_VEC_EACH (file, &files.list) {
        const char *suffix = strrchr(*file, '.');
        bool is_note = false;
        for (size_t i = 0; suffix && i < KP_COUNT(NOTES); i++)
            is_note |= strcmp(suffix, NOTES[i]) == 0;
        if (!is_note)
            kp_names_add(into, "%s", *file);
    }
}

void kp_pmu_list_fields(const char *pmu, struct kp_names *into)
{
    list_directory(pmu, "format", into);
}

bool kp_pmu_describe(const char *pmu, struct kp_encoding *encoding, struct kp_error *err)
{
    int64_t type;
    if (!kp_sysfs_number(&type, DEVICES "/%s/type", kp_machine_root(), pmu))
        return kp_fail_errno(err, errno, "cannot read the type of the PMU \"%s\"", pmu);
    encoding->attr.type = (uint32_t)type;
    snprintf(encoding->pmu, sizeof(encoding->pmu), "%s", pmu);

    KP_AUTO_FREE char *cpus = kp_pmu_read(pmu, ".", "cpumask");
    if (cpus) {
        // SPE has a mask as devices do, yet it follows tasks.
        encoding->uncore = strncmp(pmu, "arm_spe", strlen("arm_spe")) != 0;
    } else {
        KP_AUTO_NAMES struct kp_names cores = {0};
        kp_pmu_list_cores(&cores);
        cpus = cores.list.count > 1 ? kp_pmu_read(pmu, ".", "cpus") : NULL;
    }
    encoding->has_cpus = cpus != NULL;
    return !cpus || kp_cpuset_parse(&encoding->cpus, cpus, err);
}
