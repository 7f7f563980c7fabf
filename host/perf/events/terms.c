#include "perf/events/terms.h"

#include "base/sysfs.h"
#include "perf/events/devices.h"

#include <ctype.h>
#include <errno.h>

// The state of applying one list of terms.
struct terms {
    struct kp_event *event;
    struct kp_encoding *encoding;
    struct kp_names fields;
    struct kp_names aliases;
    struct kp_names required; // fields that an alias left as "?"
    struct kp_names given;
    const char *alias;
};

char *kp_term_trim(char *text)
{
    text += strspn(text, " \t\r\n");
    for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static bool read_digits(const char *text, int base, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, base);
    return isxdigit((unsigned char)*text) && !*end && errno == 0;
}

bool kp_term_number(const char *text, uint64_t *value)
{
    return read_digits(text, strncasecmp(text, "0x", 2) == 0 ? 16 : 10, value);
}

bool kp_term_raw_code(const char *text, uint64_t *code)
{
    return tolower((unsigned char)*text) == 'r' && read_digits(text + 1, 16, code);
}

static __u64 *config_word(struct kp_encoding *encoding, const char *name)
{
    struct perf_event_attr *attr = &encoding->attr;
    bool is_spe = strncmp(encoding->pmu, "arm_spe", strlen("arm_spe")) == 0;
    if (is_spe && (strcasecmp(name, "config3") == 0 || strcasecmp(name, "config4") == 0))
        return &encoding->later_configs[name[strlen("config")] - '3'];
    if (strcasecmp(name, "config") == 0)
        return &attr->config;
    if (strcasecmp(name, "config1") == 0)
        return &attr->config1;
    return strcasecmp(name, "config2") == 0 ? &attr->config2 : NULL;
}

// Spreads `value` over the bits that a format such as "config:0-7,32-35" names, lowest first.
static bool set_field(struct terms *terms, const char *field, uint64_t value, struct kp_error *err)
{
    const char *pmu = terms->encoding->pmu;
    KP_AUTO_FREE char *format = kp_pmu_read(pmu, "format", field);
    char *ranges = format;
    strsep(&ranges, ":");
    struct kp_cpuset bits;
    if (!ranges || !kp_cpuset_parse(&bits, ranges, err) || kp_cpuset_next(&bits, 63) >= 0)
        return kp_fail(err, KP_ERROR_FORMAT, "sysfs gives no valid bits for %s/%s/", pmu, field);
    __u64 *word = config_word(terms->encoding, format);
    if (!word) {
        return value == 0 || kp_fail(err, KP_ERROR_UNSUPPORTED,
                                     "%s/%s/ lies in %s, which cannot be set", pmu, field, format);
    }
    int width = kp_cpuset_count(&bits);
    if (width < 64 && value >> width) {
        kp_fail(err, KP_ERROR_USAGE, "%#llx is too large for \"%s\" of the PMU \"%s\"",
                (unsigned long long)value, field, pmu);
        return kp_error_advise(err, "the most is %#llx", (1ULL << width) - 1);
    }
    KP_CPUSET_EACH (bit, &bits) {
        *word = (*word & ~(1ULL << bit)) | (value & 1) << bit;
        value >>= 1;
    }
    return true;
}

static bool fail_unknown(const struct terms *terms, const char *key, struct kp_error *err)
{
    KP_AUTO_NAMES struct kp_names known = {0};
    kp_pmu_list_fields(terms->encoding->pmu, &known);
    kp_pmu_list_aliases(terms->encoding->pmu, &known);
    static const char *const COMMON[] = {"config", "config1", "config2", "name", "period", "freq"};
    for (size_t i = 0; i < KP_COUNT(COMMON); i++)
        kp_names_add(&known, "%s", COMMON[i]);
    kp_fail(err, KP_ERROR_NOT_FOUND, "the PMU \"%s\" has no event or term \"%s\"",
            terms->encoding->pmu, key);
    KP_AUTO_FREE char *remedy =
        kp_format("its terms are in /sys/bus/event_source/devices/%s/format", terms->encoding->pmu);
    return kp_names_advise(&known, key, remedy, err);
}

// A term without a value is 1.
static bool set_number(struct terms *terms, const char *key, const char *text, struct kp_error *err)
{
    struct perf_event_attr *attr = &terms->encoding->attr;
    const char *field = kp_names_find(&terms->fields, key);
    __u64 *word = config_word(terms->encoding, key);
    bool is_freq = strcasecmp(key, "freq") == 0;
    if (!field && !word && !is_freq && strcasecmp(key, "period") != 0)
        return fail_unknown(terms, key, err);

    uint64_t value = 1;
    if (text && !kp_term_number(text, &value)) {
        kp_fail(err, KP_ERROR_USAGE, "the term \"%s\" needs a number, not \"%s\"", key, text);
        return kp_error_advise(err, "write it in decimal or with 0x, in at most 64 bits");
    }
    if (field)
        return set_field(terms, field, value, err);
    if (word) {
        *word = value;
        return true;
    }
    if (!text || value == 0)
        return kp_fail(err, KP_ERROR_USAGE, "the term \"%s\" needs a number above 0", key);
    attr->freq = is_freq;
    attr->sample_period = value;
    return true;
}

// Takes the next term off `*list`. A value may be in single quotes, and then hold commas.
static char *take_term(char **list, char **value)
{
    char *term = *list;
    char *end = term;
    for (bool quoted = false; *end && (quoted || *end != ','); end++)
        quoted ^= *end == '\'';
    *list = *end ? end + 1 : NULL;
    *end = '\0';
    *value = term;
    strsep(value, "=");
    if (*value) {
        *value = kp_term_trim(*value);
        if (**value == '\'')
            *strchrnul(++*value, '\'') = '\0';
    }
    return kp_term_trim(term);
}

static char *read_note(const struct terms *terms, const char *suffix)
{
    KP_AUTO_FREE char *file = kp_format("%s.%s", terms->alias, suffix);
    return kp_pmu_read(terms->encoding->pmu, "events", file);
}

static bool set_alias(struct terms *terms, const char *alias, struct kp_error *err)
{
    if (terms->alias) {
        kp_fail(err, KP_ERROR_USAGE, "\"%s\" and \"%s\" are two events", terms->alias, alias);
        return kp_error_advise(err, "give each its own %s/.../", terms->encoding->pmu);
    }
    terms->alias = alias;
    KP_AUTO_FREE char *definition = kp_pmu_read(terms->encoding->pmu, "events", alias);
    if (!definition)
        return kp_fail_errno(err, errno, "cannot read the event \"%s\" in sysfs", alias);
    for (char *list = definition, *value; list;) {
        const char *key = take_term(&list, &value);
        if (value && strcmp(value, "?") == 0)
            kp_names_add(&terms->required, "%s", key);
        else if (!kp_names_find(&terms->given, key) && !set_number(terms, key, value, err))
            return false;
    }

    KP_AUTO_FREE char *scale = read_note(terms, "scale");
    KP_AUTO_FREE char *snapshot = read_note(terms, "snapshot");
    terms->event->scale = scale ? strtod(scale, NULL) : 1;
    terms->event->snapshot = snapshot && strcmp(snapshot, "0") != 0;
    free(terms->event->unit);
    terms->event->unit = read_note(terms, "unit");
    return true;
}

static bool set_term(struct terms *terms, const char *key, const char *value, struct kp_error *err)
{
    if (strcasecmp(key, "name") == 0) {
        if (!value || !*value)
            return kp_fail(err, KP_ERROR_USAGE, "the term \"name\" needs a value");
        free(terms->event->name);
        terms->event->name = kp_strdup(value);
        return true;
    }
    const char *alias = NULL;
    if (value && strcasecmp(key, "event") == 0)
        alias = kp_names_find(&terms->aliases, value);
    else if (!value && !kp_names_find(&terms->fields, key))
        alias = kp_names_find(&terms->aliases, key);
    if (alias)
        return set_alias(terms, alias, err);

    uint64_t code;
    if (!value && kp_term_raw_code(key, &code)) {
        terms->encoding->attr.config = code;
        return true;
    }
    kp_names_add(&terms->given, "%s", key);
    return set_number(terms, key, value, err);
}

static void terms_free(struct terms *terms)
{
    kp_names_free(&terms->fields);
    kp_names_free(&terms->aliases);
    kp_names_free(&terms->required);
    kp_names_free(&terms->given);
}

bool kp_terms_apply(struct kp_event *event, struct kp_encoding *encoding, const char *text,
                    struct kp_error *err)
{
    KP_CLEANUP(terms_free) struct terms terms = {.event = event, .encoding = encoding};
    // A generic event's config is an id, which the PMU's fields would garble.
    if (encoding->attr.type != PERF_TYPE_HARDWARE && encoding->attr.type != PERF_TYPE_HW_CACHE) {
        kp_pmu_list_fields(encoding->pmu, &terms.fields);
        kp_pmu_list_aliases(encoding->pmu, &terms.aliases);
    }
    KP_AUTO_FREE char *copy = kp_strdup(text);
    for (char *list = copy, *value; list;) {
        const char *key = take_term(&list, &value);
        if ((*key || value) && !set_term(&terms, key, value, err))
            return false;
    }
    KP_VEC_EACH (field, &terms.required.list) {
        if (!kp_names_find(&terms.given, *field)) {
            kp_fail(err, KP_ERROR_USAGE, "\"%s\" needs a value for \"%s\"", terms.alias, *field);
            return kp_error_advise(err, "write %s/%s,%s=N/", encoding->pmu, terms.alias, *field);
        }
    }
    return true;
}

// S, W, b and R choose how perf itself reads an event, and change no count.
static const char MODIFIERS[] = "ukhigpdeswbrUKHIGPDESWBR";

bool kp_modifiers_valid(const char *text)
{
    return *text && !text[strspn(text, MODIFIERS)];
}

bool kp_modifiers_apply(struct kp_event *event, const char *letters, struct kp_error *err)
{
    if (*letters && !kp_modifiers_valid(letters)) {
        kp_fail(err, KP_ERROR_USAGE, "unknown modifier \"%s\" in \"%s\"",
                letters + strspn(letters, MODIFIERS), event->name);
        return kp_error_advise(err, "there are u (user), k (kernel), h (hypervisor), G (guest), "
                                    "H (host), I (not idle), p and P (precise), D (pinned) and "
                                    "e (exclusive)");
    }
    unsigned precision = 0;
    for (const char *letter = letters; *letter; letter++)
        precision += *letter == 'p' || *letter == 'P';
    if (precision > 3)
        return kp_fail(err, KP_ERROR_USAGE, "\"%s\" asks for more than ppp", event->name);
    event->precise_max = precision == 1 && strchr(letters, 'P');
    bool levels = strpbrk(letters, "uUkKh");
    bool guest = strpbrk(letters, "gG");
    bool host = strchr(letters, 'H');
    event->levels_given |= levels;

    for (size_t i = 0; i < event->encoding_count; i++) {
        struct perf_event_attr *attr = &event->encodings[i].attr;
        if (levels) {
            attr->exclude_user = !strpbrk(letters, "uU");
            attr->exclude_kernel = !strpbrk(letters, "kK");
            attr->exclude_hv = !strchr(letters, 'h');
        }
        attr->exclude_host = guest && !host;
        attr->exclude_guest = host && !guest;
        attr->exclude_idle = strpbrk(letters, "iI") != NULL;
        attr->pinned = strpbrk(letters, "dD") != NULL;
        attr->exclusive = strpbrk(letters, "eE") != NULL;
        attr->precise_ip = event->precise_max ? 3 : precision;
    }
    return true;
}
