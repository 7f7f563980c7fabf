#include "sources/spe/columns.h"

#include <stdio.h>

static const struct kp_column_spec SPECS[KP_SPE_COLUMN_EXTRAS] = {
    [KP_SPE_COLUMN_TIME] = {"time", KP_TYPE_INT64, .unit = "ns"},
    [KP_SPE_COLUMN_CPU] = {"cpu", .type = KP_TYPE_INT32},
    [KP_SPE_COLUMN_PID] = {"pid", .type = KP_TYPE_INT32},
    [KP_SPE_COLUMN_TID] = {"tid", .type = KP_TYPE_INT32},
    [KP_SPE_COLUMN_COMM] = {"comm", .type = KP_TYPE_TEXT},
    [KP_SPE_COLUMN_IP] = {"ip", KP_TYPE_ADDRESS, .address = KP_ADDRESS_CODE},
    [KP_SPE_COLUMN_OP] = {"op", .type = KP_TYPE_TEXT},
    [KP_SPE_COLUMN_ADDR] = {"addr", KP_TYPE_ADDRESS, .address = KP_ADDRESS_DATA},
    [KP_SPE_COLUMN_PHYS_ADDR] = {"phys_addr", .type = KP_TYPE_ADDRESS},
    [KP_SPE_COLUMN_BRANCH_TARGET] = {"branch_target", KP_TYPE_ADDRESS, .address = KP_ADDRESS_CODE},
    [KP_SPE_COLUMN_LATENCY] = {"latency", KP_TYPE_INT32, .unit = "cycles"},
    [KP_SPE_COLUMN_ISSUE_LATENCY] = {"issue_latency", KP_TYPE_INT32, .unit = "cycles"},
    [KP_SPE_COLUMN_TRANSLATION_LATENCY] = {"translation_latency", KP_TYPE_INT32, .unit = "cycles"},
    [KP_SPE_COLUMN_SOURCE] = {"source", .type = KP_TYPE_TEXT},
    [KP_SPE_COLUMN_SOURCE_RAW] = {"source_raw", .type = KP_TYPE_UINT64},
    [KP_SPE_COLUMN_HITM] = {"hitm", .type = KP_TYPE_BOOL},
    [KP_SPE_COLUMN_EVENTS] = {"events", .type = KP_TYPE_UINT64},
    [KP_SPE_COLUMN_L1D_MISS] = {"l1d_miss", .type = KP_TYPE_BOOL},
    [KP_SPE_COLUMN_LLC_MISS] = {"llc_miss", .type = KP_TYPE_BOOL},
    [KP_SPE_COLUMN_TLB_MISS] = {"tlb_miss", .type = KP_TYPE_BOOL},
    [KP_SPE_COLUMN_MISPREDICTED] = {"mispredicted", .type = KP_TYPE_BOOL},
    [KP_SPE_COLUMN_EVENT_NAMES] = {"event_names", .type = KP_TYPE_TEXT},
    [KP_SPE_COLUMN_OP_DETAIL] = {"op_detail", .type = KP_TYPE_TEXT},
    [KP_SPE_COLUMN_OP_RAW] = {"op_raw", .type = KP_TYPE_INT32},
    [KP_SPE_COLUMN_EL] = {"el", .type = KP_TYPE_INT32},
    [KP_SPE_COLUMN_TICKS] = {"ticks", .type = KP_TYPE_UINT64},
    [KP_SPE_COLUMN_PREVIOUS_TARGET] = {"previous_target", .type = KP_TYPE_ADDRESS},
    [KP_SPE_COLUMN_TOP_BYTES] = {"ip_tag", .type = KP_TYPE_INT32},
    {"branch_target_tag", .type = KP_TYPE_INT32},
    {"addr_tag", .type = KP_TYPE_INT32},
    {"phys_addr_tag", .type = KP_TYPE_INT32},
    {"previous_target_tag", .type = KP_TYPE_INT32},
};

struct kp_column_spec kp_spe_column_spec(enum kp_spe_column column)
{
    static char names[KP_SPE_EXTRA_KEYS][sizeof("address_99")];
    if (column < KP_SPE_COLUMN_EXTRAS)
        return SPECS[column];
    unsigned key = column - KP_SPE_COLUMN_EXTRAS;
    bool is_address = key < KP_SPE_INDEXES;
    if (!names[key][0])
        snprintf(names[key], sizeof(names[key]), "%s_%u", is_address ? "address" : "counter",
                 key % KP_SPE_INDEXES);
    return (struct kp_column_spec){.name = names[key],
                                   .type = is_address ? KP_TYPE_ADDRESS : KP_TYPE_INT32};
}

enum kp_spe_column kp_spe_column_of(enum kp_spe_field field)
{
    static const enum kp_spe_column COLUMNS[KP_SPE_FIELD_COUNT] = {
        [KP_SPE_PC] = KP_SPE_COLUMN_IP,
        [KP_SPE_TARGET] = KP_SPE_COLUMN_BRANCH_TARGET,
        [KP_SPE_DATA] = KP_SPE_COLUMN_ADDR,
        [KP_SPE_PHYSICAL] = KP_SPE_COLUMN_PHYS_ADDR,
        [KP_SPE_PREVIOUS_TARGET] = KP_SPE_COLUMN_PREVIOUS_TARGET,
        [KP_SPE_TOTAL_LATENCY] = KP_SPE_COLUMN_LATENCY,
        [KP_SPE_ISSUE_LATENCY] = KP_SPE_COLUMN_ISSUE_LATENCY,
        [KP_SPE_TRANSLATION_LATENCY] = KP_SPE_COLUMN_TRANSLATION_LATENCY,
        [KP_SPE_EVENTS] = KP_SPE_COLUMN_EVENTS,
        [KP_SPE_SOURCE] = KP_SPE_COLUMN_SOURCE_RAW,
        [KP_SPE_CONTEXT] = KP_SPE_COLUMN_TID,
        [KP_SPE_OPERATION] = KP_SPE_COLUMN_OP_RAW,
        [KP_SPE_TICKS] = KP_SPE_COLUMN_TIME,
    };
    return COLUMNS[field];
}
