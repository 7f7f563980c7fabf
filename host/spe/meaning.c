#include "spe/meaning.h"

enum operation_class {
    OTHER,
    MEMORY,
    BRANCH,
};

enum {
    ARM = 0x41,
    HISILICON = 0x48,
    MICROSOFT = 0x6d,
    AMPERE = 0xc0,
    LATE_PREFETCH = 12, // an event on Arm's own cores
};

struct source {
    const char *name; // NULL ends a list
    uint8_t value;
    enum kp_answer hitm;
};

static const struct source ARM_SOURCES[] = {
    {"l1", 0x0, KP_ANSWER_UNKNOWN},
    {"l2", 0x8, KP_ANSWER_UNKNOWN},
    {"peer", 0x9, KP_ANSWER_UNKNOWN},
    {"peer", 0xa, KP_ANSWER_UNKNOWN},
    {"llc", 0xb, KP_ANSWER_UNKNOWN},
    {"peer", 0xc, KP_ANSWER_UNKNOWN},
    {"remote_cache", 0xd, KP_ANSWER_UNKNOWN},
    {"dram", 0xe, KP_ANSWER_UNKNOWN},
    {0},
};

static const struct source AMPERE_ONE_SOURCES[] = {
    {"peer", 0x0, KP_ANSWER_UNKNOWN},
    {"llc", 0x3, KP_ANSWER_UNKNOWN},
    {"remote_cache", 0x5, KP_ANSWER_UNKNOWN},
    {"dram", 0x7, KP_ANSWER_UNKNOWN},
    {"l1", 0x8, KP_ANSWER_UNKNOWN},
    {"l2", 0x9, KP_ANSWER_UNKNOWN},
    {0},
};

static const struct source HIP12_SOURCES[] = {
    {"peer", 0, KP_ANSWER_NO},
    {"peer", 1, KP_ANSWER_YES},
    {"llc", 2, KP_ANSWER_NO},
    {"llc", 3, KP_ANSWER_YES},
    {"peer", 4, KP_ANSWER_NO},
    {"peer", 5, KP_ANSWER_YES},
    {"remote_cache", 6, KP_ANSWER_NO},
    {"remote_cache", 7, KP_ANSWER_YES},
    {"dram", 8, KP_ANSWER_NO},
    {"remote_dram", 9, KP_ANSWER_NO},
    {"io", 13, KP_ANSWER_NO},
    {"l2", 16, KP_ANSWER_NO},
    {"l2", 17, KP_ANSWER_YES},
    {"l1", 18, KP_ANSWER_NO},
    {0},
};

static const uint16_t ARM_PARTS[] = {
    0xd0c, 0xd49, 0xd8e,               // Neoverse N1, N2, N3
    0xd40, 0xd4f, 0xd84, 0xd83,        // Neoverse V1, V2, V3, V3AE
    0xd41, 0xd42, 0xd4b,               // Cortex-A78, A78AE, A78C
    0xd4d, 0xd81, 0xd89, 0xd87,        // Cortex-A715, A720, A720AE, A725
    0xd44, 0xd4c, 0xd4e, 0xd82, 0xd85, // Cortex-X1, X1C, X3, X4, X925
    0xd8b, 0xd8c, 0xd90,               // C1-Pro, C1-Ultra, C1-Premium
};

static const struct source *sources_of(uint32_t midr)
{
    uint32_t implementer = midr >> 24, part = midr >> 4 & 0xfff;
    for (size_t i = 0; implementer == ARM && i < KP_COUNT(ARM_PARTS); i++) {
        if (ARM_PARTS[i] == part)
            return ARM_SOURCES;
    }
    if (implementer == MICROSOFT && part == 0xd49) // Cobalt 100, which is a Neoverse N2
        return ARM_SOURCES;
    if (implementer == AMPERE && part == 0xac4)
        return AMPERE_ONE_SOURCES;
    return implementer == HISILICON && part == 0xd06 ? HIP12_SOURCES : NULL;
}

// Without its access bit a missing miss bit says nothing: Neoverse cores set neither for a store.
static enum kp_answer missed(uint64_t events, enum kp_spe_event access, enum kp_spe_event miss)
{
    return events >> miss & 1     ? KP_ANSWER_YES
           : events >> access & 1 ? KP_ANSWER_NO
                                  : KP_ANSWER_UNKNOWN;
}

struct kp_spe_meaning kp_spe_meaning_of(const struct kp_spe_record *record, uint32_t midr)
{
    uint64_t events = record->values[KP_SPE_EVENTS], operation = record->values[KP_SPE_OPERATION];
    struct kp_spe_meaning meaning = {
        .hitm = KP_ANSWER_UNKNOWN,
        .l1d_miss = missed(events, KP_SPE_L1D_ACCESS, KP_SPE_L1D_MISS),
        .llc_miss = missed(events, KP_SPE_LLC_ACCESS, KP_SPE_LLC_MISS),
        .tlb_miss = missed(events, KP_SPE_TLB_ACCESS, KP_SPE_TLB_MISS),
        .mispredicted = KP_ANSWER_UNKNOWN,
    };
    bool is_load = operation >> 8 == MEMORY && !(operation & 1);
    const char *const names[4] = {"other", is_load ? "load" : "store", "branch"};
    if (kp_spe_has(record, KP_SPE_OPERATION))
        meaning.operation = names[operation >> 8 & 3];

    if (events >> KP_SPE_MISPREDICTED & 1)
        meaning.mispredicted = KP_ANSWER_YES;
    else if (operation >> 8 == BRANCH && kp_spe_has(record, KP_SPE_EVENTS))
        meaning.mispredicted = KP_ANSWER_NO;

    bool has_source = is_load && kp_spe_has(record, KP_SPE_SOURCE);
    for (const struct source *it = has_source ? sources_of(midr) : NULL; it && it->name; it++) {
        if (it->value == record->values[KP_SPE_SOURCE]) {
            meaning.source = it->name;
            meaning.hitm = it->hitm;
        }
    }
    if (events >> KP_SPE_HITM & 1)
        meaning.hitm = KP_ANSWER_YES;
    return meaning;
}

static const char *space_before(const struct kp_buffer *out)
{
    return out->size ? " " : "";
}

enum width {
    NO_WIDTH,
    SVE_WIDTH,
    SME_WIDTH,
};

// The first that matches is the kind.
static const struct kind {
    enum operation_class class;
    uint8_t mask;
    uint8_t value;
    const char *name;
    const char *flags[8]; // by bit
    enum width width;
} KINDS[] = {
    {OTHER, 0xf8, 0x00, .flags = {"conditional", "fp", "simd"}},
    {OTHER, 0x89, 0x08, "sve", {[1] = "fp", "predicated"}, SVE_WIDTH},
    {OTHER, 0x89, 0x88, "sme", {[1] = "fp"}, SME_WIDTH},
    {MEMORY, 0xfe, 0x00, .name = "general"},
    {MEMORY, 0xfe, 0x04, .name = "simd_fp"},
    {MEMORY, 0xe2, 0x02, .flags = {[2] = "atomic", "exclusive", "acquire_release"}},
    {MEMORY, 0x0a, 0x08, "sve", {[2] = "predicated", [7] = "gather_scatter"}, SVE_WIDTH},
    {MEMORY, 0xfe, 0x10, .name = "unspecified"},
    {MEMORY, 0xfe, 0x14, .name = "mte_tag"},
    {MEMORY, 0xfe, 0x20, .name = "memcpy"},
    {MEMORY, 0xff, 0x25, .name = "memset"},
    {MEMORY, 0xfe, 0x30, .name = "system_register"},
    {MEMORY, 0xfa, 0x40, "gcs", .flags = {[2] = "comm"}},
    {BRANCH, 0xf8, 0x08, "call", .flags = {"conditional", "indirect", "gcs"}},
    {BRANCH, 0xf8, 0x10, "return", .flags = {"conditional", "indirect", "gcs"}},
    {BRANCH, 0xf8, 0x18, "jump", .flags = {"conditional", "indirect", "gcs"}},
    {BRANCH, 0xf8, 0x00, .flags = {"conditional", "indirect", "gcs"}},
};

void kp_spe_describe_operation(struct kp_buffer *out, uint64_t operation)
{
    unsigned payload = operation & 0xff, size = payload >> 4 & 7;
    const struct kind *kind = KINDS;
    while (kind->class != operation >> 8 || (payload & kind->mask) != kind->value) {
        if (++kind == KINDS + KP_COUNT(KINDS)) {
            kp_buffer_printf(out, "%#x", (unsigned)operation);
            return;
        }
    }
    if (kind->name)
        kp_buffer_append_text(out, kind->name);
    for (size_t bit = 0; bit < KP_COUNT(kind->flags); bit++) {
        if (kind->flags[bit] && payload >> bit & 1)
            kp_buffer_printf(out, "%s%s", space_before(out), kind->flags[bit]);
    }
    if (kind->width == SVE_WIDTH)
        kp_buffer_printf(out, " %u_bits", 32U << size);
    else if (kind->width == SME_WIDTH)
        kp_buffer_printf(out, " %u_bits", 128U << (size * 2 + (payload >> 2 & 1)));
}

void kp_spe_describe_events(struct kp_buffer *out, uint64_t events, uint32_t midr)
{
    static const char *const NAMES[64] = {
        [0] = "exception",         [1] = "retired",
        [2] = "l1d_access",        [3] = "l1d_miss",
        [4] = "tlb_access",        [5] = "tlb_miss",
        [6] = "not_taken",         [7] = "mispredicted",
        [8] = "llc_access",        [9] = "llc_miss",
        [10] = "remote_access",    [11] = "misaligned",
        [16] = "transactional",    [17] = "partial_predicate",
        [18] = "empty_predicate",  [19] = "l2d_access",
        [20] = "l2d_miss",         [21] = "hitm",
        [22] = "recently_fetched", [23] = "snooped",
        [24] = "streaming_sve",    [25] = "shared_sme_unit",
    };
    for (unsigned bit = 0; bit < KP_COUNT(NAMES); bit++) {
        if (!(events >> bit & 1))
            continue;
        const char *name = bit == LATE_PREFETCH && midr >> 24 == ARM ? "late_prefetch" : NAMES[bit];
        if (name)
            kp_buffer_printf(out, "%s%s", space_before(out), name);
        else
            kp_buffer_printf(out, "%sbit_%u", space_before(out), bit);
    }
}
