#include "perf/events/vendor.h"

#include <ctype.h>
#include <dlfcn.h>
#include <perfmon/pfmlib_perf_event.h>

#define FUNCTIONS(X)         \
    X(initialize)            \
    X(strerror)              \
    X(get_os_event_encoding) \
    X(get_pmu_info)          \
    X(get_event_next)        \
    X(get_event_info)        \
    X(get_event_attr_info)

#define DECLARE(name) __typeof__(pfm_##name) *(name);
#define RESOLVE(name) pfm.name = (__typeof__(pfm.name))dlsym(library, "pfm_" #name);

static struct {
    FUNCTIONS(DECLARE)
    bool tried;
    bool ready;
} pfm;

bool kp_vendor_available(void)
{
    if (pfm.tried)
        return pfm.ready;
    pfm.tried = true;
    void *library = dlopen("libpfm.so.4", RTLD_NOW);
    if (library) {
        FUNCTIONS(RESOLVE)
        pfm.ready = pfm.initialize() == PFM_SUCCESS;
    }
    return pfm.ready;
}

bool kp_vendor_encode(const char *name, struct perf_event_attr *attr, struct kp_error *err)
{
    struct perf_event_attr encoded = {.size = sizeof(encoded)};
    pfm_perf_encode_arg_t argument = {.attr = &encoded, .size = sizeof(argument)};
    int status = PFM_ERR_NOTFOUND;
    // The library would read a list up to its first comma, and say nothing of the rest.
    if (!strchr(name, ',') && kp_vendor_available()) {
        status = pfm.get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT,
                                           &argument);
    }
    if (status == PFM_ERR_NOTFOUND || (status == PFM_SUCCESS && encoded.type < PERF_TYPE_RAW))
        return kp_fail(err, KP_ERROR_NOT_FOUND, "unknown event \"%s\"", name);
    if (status != PFM_SUCCESS) {
        kp_fail(err, KP_ERROR_USAGE, "cannot encode \"%s\": %s", name, pfm.strerror(status));
        return kp_error_advise(err, "`kperf-lua list %.*s` shows its forms",
                               (int)strcspn(name, ".:"), name);
    }
    attr->type = encoded.type;
    attr->config = encoded.config;
    attr->config1 = encoded.config1;
    attr->config2 = encoded.config2;
    attr->exclude_user = encoded.exclude_user;
    attr->exclude_kernel = encoded.exclude_kernel;
    return true;
}

static void list_event(int index, struct kp_names *names, struct kp_names *descriptions)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    if (pfm.get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
        return;
    size_t first = names->list.count;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        if (pfm.get_event_attr_info(index, i, PFM_OS_PERF_EVENT, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK) {
            kp_names_add(names, "%s.%s", event.name, mask.name);
            kp_names_add(descriptions, "%s", mask.desc);
        }
    }
    if (names->list.count == first) {
        kp_names_add(names, "%s", event.name);
        kp_names_add(descriptions, "%s", event.desc);
    }
    for (size_t i = first; i < names->list.count; i++) {
        for (char *c = names->list.items[i]; *c; c++)
            *c = (char)tolower((unsigned char)*c);
    }
}

void kp_vendor_list(struct kp_names *names, struct kp_names *descriptions)
{
    // The library that is loaded may know more PMUs than its header did.
    for (int id = 0; id < 4 * PFM_PMU_MAX && kp_vendor_available(); id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (pfm.get_pmu_info((pfm_pmu_t)id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        for (int index = pmu.first_event; index >= 0; index = pfm.get_event_next(index))
            list_event(index, names, descriptions);
    }
}
