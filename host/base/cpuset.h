// A set of CPU numbers, copied by value. Zeroed, it is empty.
#pragma once

#include "base/error.h"

#include <stdint.h>

// The most that Linux can be built for.
#define KP_MAX_CPUS 8192

struct kp_cpuset {
    uint64_t words[KP_MAX_CPUS / 64];
};

// Reads a list such as "0-3, 8". An empty text is the empty set.
bool kp_cpuset_parse(struct kp_cpuset *set, const char *list, struct kp_error *err);
bool kp_cpuset_online(struct kp_cpuset *set, struct kp_error *err);

// The set as such a list. The caller frees it.
char *kp_cpuset_format(const struct kp_cpuset *set);

void kp_cpuset_add(struct kp_cpuset *set, int cpu);
bool kp_cpuset_has(const struct kp_cpuset *set, int cpu);
int kp_cpuset_count(const struct kp_cpuset *set);

// The lowest member above `cpu`, or -1.
int kp_cpuset_next(const struct kp_cpuset *set, int cpu);

#define KP_CPUSET_EACH(cpu, set) for (int(cpu) = -1; ((cpu) = kp_cpuset_next(set, cpu)) >= 0;)
