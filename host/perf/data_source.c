#include "perf/data_source.h"

#include "base/macros.h"

#include <linux/perf_event.h>
#include <stdbool.h>

enum level {
    UNKNOWN,
    L1,
    FILL_BUFFER, // a miss of L1, whose line was on its way already
    L2,
    LLC,
    PEER,
    REMOTE_CACHE,
    DRAM,
    REMOTE_DRAM,
    IO,
};

static const char *const SOURCES[] = {
    [L1] = "l1",     [FILL_BUFFER] = "l1",
    [L2] = "l2",     [LLC] = "llc",
    [PEER] = "peer", [REMOTE_CACHE] = "remote_cache",
    [DRAM] = "dram", [REMOTE_DRAM] = "remote_dram",
    [IO] = "io",
};

// By mem_lvl_num: the caches, two kinds of Linux 6.11, uncached, CXL, I/O, any cache, and so on.
static const enum level BY_NUMBER[16] = {UNKNOWN, L1,   L2, LLC, LLC,         L2,   LLC,  UNKNOWN,
                                         IO,      DRAM, IO, LLC, FILL_BUFFER, DRAM, DRAM, UNKNOWN};

// By the bits of mem_lvl from PERF_MEM_LVL_L1 on, which older kernels give alone.
static const enum level BY_BIT[] = {L1,          FILL_BUFFER,  L2,           LLC, DRAM, REMOTE_DRAM,
                                    REMOTE_DRAM, REMOTE_CACHE, REMOTE_CACHE, IO,  IO};

static enum level level_of(union perf_mem_data_src source)
{
    enum level level = BY_NUMBER[source.mem_lvl_num];
    unsigned bits = source.mem_lvl / PERF_MEM_LVL_L1;
    if (level == UNKNOWN && bits)
        level = BY_BIT[31 - __builtin_clz(bits)];
    if (source.mem_remote && level >= L2 && level <= DRAM)
        return level == DRAM ? REMOTE_DRAM : REMOTE_CACHE;
    bool snooped =
        (source.mem_snoop & PERF_MEM_SNOOP_HITM) || (source.mem_snoopx & PERF_MEM_SNOOPX_PEER);
    return snooped && (level == L2 || level == LLC) ? PEER : level;
}

static enum kp_answer answer(bool yes, bool no)
{
    if (yes)
        return KP_ANSWER_YES;
    return no ? KP_ANSWER_NO : KP_ANSWER_UNKNOWN;
}

struct kp_access kp_access_of(uint64_t data_source)
{
    union perf_mem_data_src source = {.val = data_source};
    enum level level = level_of(source);
    // A miss names the level that did not have the data, and not where it came from.
    bool missed = (source.mem_lvl & (PERF_MEM_LVL_MISS | PERF_MEM_LVL_HIT)) == PERF_MEM_LVL_MISS;
    bool walked = source.mem_dtlb & (PERF_MEM_TLB_WK | PERF_MEM_TLB_OS);
    bool tlb_hit = source.mem_dtlb & PERF_MEM_TLB_HIT;
    struct kp_access access = {
        .source = missed && level <= PEER ? NULL : SOURCES[level],
        .hitm =
            answer(source.mem_snoop & PERF_MEM_SNOOP_HITM, source.mem_snoop > PERF_MEM_SNOOP_NA),
        .l1d_miss = answer(level > L1 || (missed && level == L1), level == L1),
        .llc_miss = answer(level > PEER || (missed && level == LLC), level && !missed),
        .tlb_miss = answer(walked || (!tlb_hit && (source.mem_dtlb & PERF_MEM_TLB_MISS)), tlb_hit),
    };
    if (source.mem_op & PERF_MEM_OP_STORE)
        access.op = "store";
    else if (source.mem_op & PERF_MEM_OP_LOAD)
        access.op = "load";
    else if (source.mem_op > PERF_MEM_OP_NA)
        access.op = "other";
    return access;
}
