// The columns of SPE rows, which the builder of rows and the writer of perf.data agree on.
#pragma once

#include "spe/record.h"
#include "table/spec.h"

enum kp_spe_column {
    KP_SPE_COLUMN_TIME,
    KP_SPE_COLUMN_CPU,
    KP_SPE_COLUMN_PID,
    KP_SPE_COLUMN_TID,
    KP_SPE_COLUMN_COMM,
    KP_SPE_COLUMN_IP,
    KP_SPE_COLUMN_OP,
    KP_SPE_COLUMN_ADDR,
    KP_SPE_COLUMN_PHYS_ADDR,
    KP_SPE_COLUMN_BRANCH_TARGET,
    KP_SPE_COLUMN_LATENCY,
    KP_SPE_COLUMN_ISSUE_LATENCY,
    KP_SPE_COLUMN_TRANSLATION_LATENCY,
    KP_SPE_COLUMN_SOURCE,
    KP_SPE_COLUMN_SOURCE_RAW,
    KP_SPE_COLUMN_HITM,
    KP_SPE_COLUMN_EVENTS,
    KP_SPE_COLUMN_L1D_MISS,
    KP_SPE_COLUMN_LLC_MISS,
    KP_SPE_COLUMN_TLB_MISS,
    KP_SPE_COLUMN_MISPREDICTED,
    KP_SPE_COLUMN_EVENT_NAMES,
    KP_SPE_COLUMN_OP_DETAIL,
    KP_SPE_COLUMN_OP_RAW,
    KP_SPE_COLUMN_EL,

    // A table has these only once some record has had a value for them.
    KP_SPE_COLUMN_TICKS,
    KP_SPE_COLUMN_PREVIOUS_TARGET,
    KP_SPE_COLUMN_TOP_BYTES, // one for each named address, where it is not the usual one
    KP_SPE_COLUMN_EXTRAS = KP_SPE_COLUMN_TOP_BYTES + KP_SPE_NAMED_ADDRESSES, // by key
    KP_SPE_COLUMN_COUNT = KP_SPE_COLUMN_EXTRAS + KP_SPE_EXTRA_KEYS,
};

#define KP_SPE_FIRST_RARE_COLUMN KP_SPE_COLUMN_TICKS

// Its strings last for ever.
struct kp_column_spec kp_spe_column_spec(enum kp_spe_column column);

// The column that holds the value of a field. The context has none but `tid`.
enum kp_spe_column kp_spe_column_of(enum kp_spe_field field);
