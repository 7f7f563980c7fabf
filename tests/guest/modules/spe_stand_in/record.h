// SPDX-License-Identifier: GPL-2.0
#pragma once

#include <linux/perf_event.h>

#define RECORD_BYTES 64

// Bits of perf_event_attr.config.
#define TS_ENABLE BIT_ULL(0)
#define PA_ENABLE BIT_ULL(1)
#define PCT_ENABLE BIT_ULL(2)
#define JITTER BIT_ULL(16)
#define BRANCH_FILTER BIT_ULL(32)
#define LOAD_FILTER BIT_ULL(33)
#define STORE_FILTER BIT_ULL(34)

// Fills `record` for the instruction that `regs` is about to run. False if a filter drops it.
bool stand_in_sample(const struct perf_event_attr *attr, struct pt_regs *regs, bool with_context,
                     u8 record[RECORD_BYTES]);
