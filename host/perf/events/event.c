#include "perf/events/event.h"

#include "perf/events/devices.h"
#include "perf/events/generic.h"
#include "perf/events/terms.h"
#include "perf/events/tracefs.h"
#include "perf/events/vendor.h"

#include <linux/hw_breakpoint.h>
#include <stdio.h>

#define MAX_SPEC_BYTES 1024

// The result is valid until the next one is added.
static struct kp_encoding *add_encoding(struct kp_event *event, const char *pmu, uint32_t type,
                                        uint64_t config)
{
    event->encodings =
        kp_realloc(event->encodings, event->encoding_count + 1, sizeof(*event->encodings));
    struct kp_encoding *encoding = &event->encodings[event->encoding_count++];
    *encoding = (struct kp_encoding){.attr = {.type = type, .config = config}};
    snprintf(encoding->pmu, sizeof(encoding->pmu), "%s", pmu);
    return encoding;
}

static struct kp_encoding *add_on_pmu(struct kp_event *event, const char *pmu, struct kp_error *err)
{
    struct kp_encoding *encoding = add_encoding(event, pmu, 0, 0);
    return kp_pmu_describe(pmu, encoding, err) ? encoding : NULL;
}

static bool has_alias(const char *pmu, const char *name)
{
    KP_AUTO_NAMES struct kp_names aliases = {0};
    kp_pmu_list_aliases(pmu, &aliases);
    return kp_names_find(&aliases, name) != NULL;
}

// Puts a generic or raw event on one kind of core.
static bool add_on_core(struct kp_event *event, const char *pmu,
                        const struct kp_generic_event *generic, struct kp_error *err)
{
    struct kp_encoding *encoding = add_on_pmu(event, pmu, err);
    if (!encoding)
        return false;
    // Arm's driver takes a PMU's type in a generic config only since Linux 6.6.
    if (generic->arm_name && has_alias(pmu, generic->arm_name))
        return kp_terms_apply(event, encoding, generic->arm_name, err);
    encoding->attr.config = generic->config;
    if (generic->type != PERF_TYPE_RAW) {
        if (encoding->has_cpus)
            encoding->attr.config |= (uint64_t)encoding->attr.type << PERF_PMU_TYPE_SHIFT;
        encoding->attr.type = generic->type;
    }
    return true;
}

static bool add_generic(struct kp_event *event, const struct kp_generic_event *generic,
                        struct kp_error *err)
{
    if (generic->type == PERF_TYPE_SOFTWARE) {
        add_encoding(event, "software", generic->type, generic->config);
        if (generic->config <= PERF_COUNT_SW_TASK_CLOCK)
            event->unit = kp_strdup("ns");
        return true;
    }
    KP_AUTO_NAMES struct kp_names cores = {0};
    kp_pmu_list_cores(&cores);
    if (cores.list.count <= 1) {
        const char *pmu = cores.list.count ? cores.list.items[0] : "cpu";
        add_encoding(event, pmu, generic->type, generic->config);
        return true;
    }
    KP_VEC_EACH (pmu, &cores.list) {
        if (!add_on_core(event, *pmu, generic, err))
            return false;
    }
    return true;
}

static bool add_with_terms(struct kp_event *event, const char *pmu, const char *terms,
                           struct kp_error *err)
{
    // As in cpu_core/cycles/, where the name is no alias of the PMU's.
    KP_AUTO_NAMES struct kp_names cores = {0};
    kp_pmu_list_cores(&cores);
    KP_AUTO_FREE char *first = kp_format("%.*s", (int)strcspn(terms, ","), terms);
    struct kp_generic_event generic;
    if (kp_names_find(&cores, pmu) && kp_generic_find(first, &generic) &&
        generic.type != PERF_TYPE_SOFTWARE && !has_alias(pmu, first)) {
        return add_on_core(event, pmu, &generic, err) &&
               kp_terms_apply(event, &event->encodings[event->encoding_count - 1],
                              terms + strlen(first), err);
    }
    struct kp_encoding *encoding = add_on_pmu(event, pmu, err);
    return encoding && kp_terms_apply(event, encoding, terms, err);
}

static bool add_on_each(struct kp_event *event, const struct kp_names *pmus, const char *terms,
                        struct kp_error *err)
{
    KP_VEC_EACH (pmu, &pmus->list) {
        if (!add_with_terms(event, *pmu, terms, err))
            return false;
    }
    return true;
}

// The PMUs that have an event of this name: the cores' if any has, else devices of one kind.
static bool find_owners(const char *alias, struct kp_names *owners, struct kp_error *err)
{
    KP_AUTO_NAMES struct kp_names pmus = {0};
    kp_pmu_list_cores(&pmus);
    KP_VEC_EACH (pmu, &pmus.list) {
        if (has_alias(*pmu, alias))
            kp_names_add(owners, "%s", *pmu);
    }
    if (owners->list.count > 0)
        return true;
    kp_pmu_list(&pmus);
    KP_VEC_EACH (pmu, &pmus.list) {
        if (!has_alias(*pmu, alias))
            continue;
        kp_names_add(owners, "%s", *pmu);
        const char *first = owners->list.items[0];
        if (!kp_pmu_same_kind(first, *pmu)) {
            kp_fail(err, KP_ERROR_USAGE, "several kinds of PMU have an event \"%s\"", alias);
            return kp_error_advise(err, "name one, as in %s/%s/ or %s/%s/", first, alias, *pmu,
                                   alias);
        }
    }
    return true;
}

static bool fail_unknown(const char *name, bool may_be_pmu, struct kp_error *err)
{
    KP_AUTO_NAMES struct kp_names known = {0};
    KP_AUTO_NAMES struct kp_names pmus = {0};
    KP_AUTO_NAMES struct kp_names descriptions = {0};
    if (may_be_pmu)
        kp_pmu_list(&known);
    kp_generic_list(&known);
    kp_pmu_list(&pmus);
    KP_VEC_EACH (pmu, &pmus.list)
        kp_pmu_list_aliases(*pmu, &known);
    kp_vendor_list(&known, &descriptions);
    kp_fail(err, KP_ERROR_NOT_FOUND, "unknown %s \"%s\"", may_be_pmu ? "PMU or event" : "event",
            name);
    return kp_names_advise(&known, name, "`kperf-lua list` shows what there is", err);
}

static bool add_vendors(struct kp_event *event, const char *name, struct kp_error *err)
{
    struct perf_event_attr attr = {0};
    if (!kp_vendor_encode(name, &attr, err))
        return false;
    event->levels_given = attr.exclude_user || attr.exclude_kernel;

    KP_AUTO_NAMES struct kp_names pmus = {0};
    kp_pmu_list_cores(&pmus);
    if (attr.type != PERF_TYPE_RAW)
        kp_pmu_list(&pmus);
    struct kp_encoding *encoding = add_encoding(event, "cpu", 0, 0);
    KP_VEC_EACH (pmu, &pmus.list) {
        struct kp_encoding candidate = {0};
        if (kp_pmu_describe(*pmu, &candidate, err) && candidate.attr.type == attr.type)
            *encoding = candidate;
    }
    encoding->attr = attr;
    return true;
}

static bool is_known(const char *name)
{
    struct kp_generic_event generic;
    struct kp_error ambiguous;
    KP_AUTO_NAMES struct kp_names owners = {0};
    return kp_generic_find(name, &generic) || kp_term_raw_code(name, &generic.config) ||
           !find_owners(name, &owners, &ambiguous) || owners.list.count > 0;
}

// A tracepoint, or a vendor's "event:mask" or "model::event".
static bool add_with_colon(struct kp_event *event, const char *name, struct kp_error *err)
{
    uint64_t id;
    struct kp_error as_tracepoint;
    bool is_vendors = strstr(name, "::");
    if (!is_vendors) {
        event->tracepoint = kp_tracepoint_find(name, &id, &as_tracepoint);
        if (event->tracepoint)
            return add_encoding(event, "tracepoint", PERF_TYPE_TRACEPOINT, id);
    }
    if (add_vendors(event, name, err))
        return true;
    if (err->code == KP_ERROR_NOT_FOUND && !is_vendors)
        *err = as_tracepoint;
    return false;
}

// `terms` is NULL unless slashes followed the name.
static bool add_named(struct kp_event *event, const char *name, const char *terms,
                      struct kp_error *err)
{
    struct kp_generic_event generic = {.type = PERF_TYPE_RAW};
    bool added;
    if (kp_generic_find(name, &generic) || kp_term_raw_code(name, &generic.config)) {
        added = add_generic(event, &generic, err);
    } else if (strchr(name, ':')) {
        added = add_with_colon(event, name, err);
    } else {
        KP_AUTO_NAMES struct kp_names owners = {0};
        if (!find_owners(name, &owners, err))
            return false;
        KP_AUTO_FREE char *all_terms = kp_format("%s,%s", name, terms ? terms : "");
        if (owners.list.count > 0)
            return add_on_each(event, &owners, all_terms, err);
        added = add_vendors(event, name, err);
        if (!added && err->code == KP_ERROR_NOT_FOUND)
            return fail_unknown(name, terms != NULL, err);
    }
    for (size_t i = 0; added && terms && i < event->encoding_count; i++)
        added = kp_terms_apply(event, &event->encodings[i], terms, err);
    return added;
}

// PMU/TERMS/MODIFIERS or EVENT/TERMS/MODIFIERS.
static bool parse_slashed(struct kp_event *event, char *text, struct kp_error *err)
{
    char *terms = strchr(text, '/');
    char *modifiers = strrchr(text, '/');
    if (modifiers == terms) {
        kp_fail(err, KP_ERROR_USAGE, "the event \"%s\" lacks its closing slash", text);
        return kp_error_advise(err, "write \"%s/\"", text);
    }
    *terms++ = '\0';
    *modifiers++ = '\0';
    KP_AUTO_NAMES struct kp_names pmus = {0};
    kp_pmu_list_matching(text, &pmus);
    if (pmus.list.count == 0 && strcasecmp(text, "cpu") == 0) {
        kp_fail(err, KP_ERROR_UNSUPPORTED,
                "cannot use \"%s\": this machine has no hardware counters (a virtual machine?)",
                event->name);
        return kp_error_advise(err, "\"task-clock\" works here; `kperf-lua list` shows what else");
    }
    bool added = pmus.list.count > 0 ? add_on_each(event, &pmus, terms, err)
                                     : add_named(event, text, terms, err);
    return added && kp_modifiers_apply(event, modifiers + (*modifiers == ':'), err);
}

// NAME[:MODIFIERS], where the name may have colons of its own.
static bool parse_plain(struct kp_event *event, char *text, struct kp_error *err)
{
    const char *modifiers = "";
    char *colon = strrchr(text, ':');
    if (colon) {
        *colon = '\0';
        // After an unknown name only the usual letters are modifiers: "x:wide" is a tracepoint.
        bool could_be =
            kp_modifiers_valid(colon + 1) &&
            (strchr(text, ':') || strspn(colon + 1, "ukhpPGHIDUK") == strlen(colon + 1));
        if (could_be || is_known(text))
            modifiers = colon + 1;
        else
            *colon = ':';
    }
    return add_named(event, text, NULL, err) && kp_modifiers_apply(event, modifiers, err);
}

static uint32_t breakpoint_access(const char *letters)
{
    if (!letters || !*letters || letters[strspn(letters, "rwxRWX")])
        return HW_BREAKPOINT_EMPTY;
    return (strpbrk(letters, "rR") ? HW_BREAKPOINT_R : 0) |
           (strpbrk(letters, "wW") ? HW_BREAKPOINT_W : 0) |
           (strpbrk(letters, "xX") ? HW_BREAKPOINT_X : 0);
}

// ADDRESS[/LENGTH][:ACCESS][:MODIFIERS], after "mem:".
static bool parse_breakpoint(struct kp_event *event, char *text, struct kp_error *err)
{
    char *length_text = strsep(&text, ":");
    const char *address_text = strsep(&length_text, "/");
    const char *first = strsep(&text, ":");
    uint32_t access = breakpoint_access(first);
    const char *modifiers = access ? text : first;
    bool valid = access || !text;

#ifdef __x86_64__
    uint64_t length = access == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
#else
    uint64_t length = HW_BREAKPOINT_LEN_4;
#endif
    uint64_t address;
    if (!valid || !kp_term_number(address_text, &address) ||
        (length_text && (!kp_term_number(length_text, &length) || length < 1 || length > 8)) ||
        access > HW_BREAKPOINT_X) {
        kp_fail(err, KP_ERROR_USAGE, "\"%s\" is not a breakpoint", event->name);
        return kp_error_advise(err, "write mem:ADDRESS[/LENGTH][:ACCESS], with a length of 1 to 8 "
                                    "and an access of r, w, rw or x");
    }
    struct perf_event_attr *attr =
        &add_encoding(event, "breakpoint", PERF_TYPE_BREAKPOINT, 0)->attr;
    attr->bp_addr = address;
    attr->bp_len = length;
    attr->bp_type = access ? access : HW_BREAKPOINT_RW;
    return kp_modifiers_apply(event, modifiers ? modifiers : "", err);
}

// Spaces beside a colon part nothing.
static bool has_several_words(const char *text)
{
    for (const char *gap = text; (gap = strpbrk(gap + 1, " \t;"));) {
        if (!strchr(": \t", gap[-1]) && gap[strspn(gap, " \t")] != ':')
            return true;
    }
    return false;
}

static bool parse(struct kp_event *event, char *text, struct kp_error *err)
{
    if (!*text || strlen(text) > MAX_SPEC_BYTES) {
        kp_fail(err, KP_ERROR_USAGE, "an event's name is %s", *text ? "too long" : "empty");
        return kp_error_advise(err, "`kperf-lua list` shows the events");
    }
    if (strncasecmp(text, "mem:", strlen("mem:")) == 0)
        return parse_breakpoint(event, text + strlen("mem:"), err);
    if (strchr(text, '/'))
        return parse_slashed(event, text, err);
    if (strpbrk(text, ",{}"))
        return kp_fail(err, KP_ERROR_USAGE, "\"%s\" is a list, where one event is needed", text);
    if (has_several_words(text)) {
        kp_fail(err, KP_ERROR_USAGE, "\"%s\" is not one event", text);
        return kp_error_advise(err, "put commas between the events of a list");
    }
    return parse_plain(event, text, err);
}

struct kp_event *kp_event_parse(const char *spec, struct kp_error *err)
{
    KP_AUTO_FREE char *copy = kp_strdup(spec);
    char *text = kp_term_trim(copy);
    struct kp_event *event = KP_NEW(struct kp_event);
    event->name = kp_strdup(text);
    event->scale = 1;
    struct kp_error failure;
    if (parse(event, text, &failure))
        return event;
    *err = failure;
    kp_event_free(event);
    return NULL;
}

void kp_event_free(struct kp_event *event)
{
    if (!event)
        return;
    free(event->name);
    free(event->tracepoint);
    free(event->unit);
    free(event->encodings);
    free(event);
}

char *kp_event_format(const struct kp_event *event, struct kp_error *err)
{
    if (event->tracepoint)
        return kp_tracepoint_read(event->tracepoint, "format", err);
    kp_fail(err, KP_ERROR_USAGE, "\"%s\" is not a tracepoint", event->name);
    return NULL;
}
