// The events that Linux names alike on every CPU: hardware, cache and software ones.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kp_names;

struct kp_generic_event {
    const char *name;
    const char *alias; // may be NULL
    uint32_t type;
    uint64_t config;
    const char *arm_name; // what an Arm PMU calls it in sysfs; may be NULL
};

// Looks a name up in any letter case. A cache event's result has no names.
bool kp_generic_find(const char *name, struct kp_generic_event *found);

// The usual name of an event, or NULL. The caller frees it.
char *kp_generic_name(uint32_t type, uint64_t config);

// Adds the usual name of each.
void kp_generic_list(struct kp_names *into);
