// The PMUs that sysfs describes. Each function takes a PMU by its exact name.
#pragma once

#include "perf/events/encoding.h"
#include "perf/events/names.h"

void kp_pmu_list(struct kp_names *into);

// Those of the CPUs themselves: none in most virtual machines, several on a hybrid CPU.
void kp_pmu_list_cores(struct kp_names *into);

// Those that a user means by `name`: one by its own name, all instances of one by its name
// without the index, the matches of a shell pattern, or the cores' by "cpu".
void kp_pmu_list_matching(const char *name, struct kp_names *into);

// Whether two PMUs are instances of one kind.
bool kp_pmu_same_kind(const char *a, const char *b);

// The names of its events, and of the fields of its configuration.
void kp_pmu_list_aliases(const char *pmu, struct kp_names *into);
void kp_pmu_list_fields(const char *pmu, struct kp_names *into);

// The file DIRECTORY/NAME of the PMU, which the caller frees; NULL if there is none.
char *kp_pmu_read(const char *pmu, const char *directory, const char *name);

// Starts an encoding with the PMU's name, type and CPUs.
bool kp_pmu_describe(const char *pmu, struct kp_encoding *encoding, struct kp_error *err);
