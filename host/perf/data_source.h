// What PERF_SAMPLE_DATA_SRC says of a memory access, in the terms of SPE's columns.
#pragma once

#include <stdint.h>

enum kp_answer {
    KP_ANSWER_UNKNOWN,
    KP_ANSWER_NO,
    KP_ANSWER_YES,
};

struct kp_access {
    const char *op;     // "load", "store" or "other"; NULL if unknown
    const char *source; // such as "l1" or "dram"; NULL if unknown
    enum kp_answer hitm;
    enum kp_answer l1d_miss;
    enum kp_answer llc_miss;
    enum kp_answer tlb_miss;
};

struct kp_access kp_access_of(uint64_t data_source);
