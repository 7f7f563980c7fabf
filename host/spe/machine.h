// The CPUs that made a trace, and the forms in which that is kept: the words of perf.data's
// AUXTRACE_INFO, and a string among a Table's statistics.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

#define KP_SPE_NO_PMU UINT32_MAX

struct kp_spe_cpu {
    int number;
    uint32_t midr;     // 0 if unknown
    uint32_t pmu_type; // KP_SPE_NO_PMU if it has no SPE
    uint32_t min_interval;
};

// Zeroed, it is empty.
struct kp_spe_machine {
    uint32_t pmu_type; // of the first PMU
    uint32_t midr;     // of every CPU if none is listed; 0 if unknown
    KP_VEC(struct kp_spe_cpu) cpus;
};

void kp_spe_machine_free(struct kp_spe_machine *machine);

// 0 if unknown. For a buffer that follows a thread `cpu` is -1, and the CPUs must be alike.
uint32_t kp_spe_machine_midr(const struct kp_spe_machine *machine, int cpu);

// Reads Linux's two forms and simpleperf's, whose blocks for each CPU it leaves aside.
// False if `words` are none of them.
bool kp_spe_machine_read_info(struct kp_spe_machine *machine, const uint64_t *words, size_t count);

// Appends the two-word form if all CPUs are alike, and else Linux's form with a block for each.
void kp_spe_machine_write_info(const struct kp_spe_machine *machine, struct kp_buffer *words);

// "0x410fd0c0" if all CPUs are alike; else "CPU:MIDR:PMU:INTERVAL" for each, with spaces between.
// NULL if nothing is known. The caller frees it.
char *kp_spe_machine_format(const struct kp_spe_machine *machine);
// Takes what it can of such a string.
void kp_spe_machine_parse(struct kp_spe_machine *machine, const char *text);
