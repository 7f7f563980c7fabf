// The optional sections of a perf.data.
#pragma once

#include "formats/perfdata/file.h"

// Keeps a section, and learns from it. A damaged one gives a warning that names `offset`.
void kp_perfdata_add_feature(struct kp_perfdata *file, uint64_t feature, struct kp_bytes bytes,
                             uint64_t offset);

// In pipe form, sections come before the events that they name. This applies them again.
void kp_perfdata_settle_features(struct kp_perfdata *file);

// Takes in records of build ids. False if they are damaged.
bool kp_perfdata_add_build_ids(struct kp_perfdata *file, struct kp_bytes records);

// A section that is one text, such as KP_FEATURE_CPUID; NULL if it is absent or empty.
const char *kp_perfdata_text(const struct kp_perfdata *file, enum kp_feature feature);

// A section's bytes, which are none if it is absent.
struct kp_bytes kp_perfdata_feature(const struct kp_perfdata *file, enum kp_feature feature);

// What the recording machine called the PMU of that type, such as "arm_spe_0"; or NULL.
const char *kp_perfdata_pmu_name(const struct kp_perfdata *file, uint32_t type);

// A value of simpleperf's own section, or NULL.
const char *kp_perfdata_meta(const struct kp_perfdata *file, const char *key);
