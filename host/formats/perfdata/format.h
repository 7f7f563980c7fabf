// What perf.data adds to the records of perf_event_open(2).
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define KP_PERFDATA_MAGIC "PERFILE2"
#define KP_PERFDATA_BUILD_ID_BYTES 20
// In the header of a build id's record: the byte after the id holds its size.
#define KP_MISC_BUILD_ID_SIZE (1 << 15)
// In that of a PERF_RECORD_LOST_SAMPLES: they were dropped on purpose.
#define KP_MISC_FILTERED_BY_BPF (1 << 15)

struct kp_perfdata_section {
    uint64_t offset;
    uint64_t size;
};

// In pipe form it ends after `size`, and all the rest comes as records.
struct kp_perfdata_header {
    char magic[8];
    uint64_t size;
    uint64_t attr_size; // with the section of ids that follows each
    struct kp_perfdata_section attrs;
    struct kp_perfdata_section data;
    struct kp_perfdata_section event_types;
    uint64_t features[4]; // a section for each bit follows the data
};

enum kp_record_type {
    KP_RECORD_CALLCHAIN_DEFERRED = 22,
    KP_RECORD_FIRST_OF_TOOLS = 64, // from here on they have no sample_id
    KP_RECORD_ATTR = 64,
    KP_RECORD_EVENT_TYPE = 65,
    KP_RECORD_TRACING_DATA = 66,
    KP_RECORD_BUILD_ID = 67,
    KP_RECORD_FINISHED_ROUND = 68,
    KP_RECORD_AUXTRACE_INFO = 70,
    KP_RECORD_AUXTRACE = 71,
    KP_RECORD_EVENT_UPDATE = 78,
    KP_RECORD_TIME_CONV = 79,
    KP_RECORD_FEATURE = 80,
    KP_RECORD_COMPRESSED = 81,
    KP_RECORD_COMPRESSED2 = 83,
    KP_RECORD_SIMPLEPERF_KALLSYMS = 32769,
    KP_RECORD_SIMPLEPERF_SPLIT = 32772,
    KP_RECORD_SIMPLEPERF_SPLIT_END = 32773,
    KP_RECORD_SIMPLEPERF_EVENT_ID = 32774,
    KP_RECORD_SIMPLEPERF_TRACING_DATA = 32777,
};

enum kp_feature {
    KP_FEATURE_TRACING_DATA = 1,
    KP_FEATURE_BUILD_ID = 2,
    KP_FEATURE_HOSTNAME = 3,
    KP_FEATURE_OSRELEASE = 4,
    KP_FEATURE_VERSION = 5,
    KP_FEATURE_ARCH = 6,
    KP_FEATURE_NRCPUS = 7,
    KP_FEATURE_CPUDESC = 8,
    KP_FEATURE_CPUID = 9,
    KP_FEATURE_TOTAL_MEM = 10,
    KP_FEATURE_CMDLINE = 11,
    KP_FEATURE_EVENT_DESC = 12,
    KP_FEATURE_NUMA_TOPOLOGY = 14,
    KP_FEATURE_PMU_MAPPINGS = 16,
    KP_FEATURE_SAMPLE_TIME = 21,
    KP_FEATURE_DIR_FORMAT = 24,
    KP_FEATURE_CLOCK_DATA = 29,
    KP_FEATURE_SIMPLEPERF_FILES = 128,
    KP_FEATURE_SIMPLEPERF_META = 129,
    KP_FEATURE_SIMPLEPERF_FILES2 = 132,
    KP_FEATURE_HIPERF_FILES = 192,
    KP_FEATURE_COUNT = 256,
};

// `size` bytes of AUX data follow it, which `header.size` leaves out.
struct kp_auxtrace_record {
    struct perf_event_header header;
    uint64_t size;
    uint64_t offset; // in the AUX buffer
    uint64_t reference;
    uint32_t index; // of the buffer
    int32_t tid;
    int32_t cpu;
    uint32_t reserved;
};

// The thread, time and CPU of a record. Each that it does not give is -1, or 0 for the time.
struct kp_stamp {
    int32_t pid;
    int32_t tid;
    uint64_t time_ns;
    int32_t cpu;
};
