// The kernel modules that have been seen loaded. The kernel reports no unloading, and gives the
// addresses to the next one, so this tells where a name may belong to a successor.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>

struct kp_roster_entry {
    char owner[64]; // such as "[ext4]"
    uint64_t start;
    uint64_t end;
    // Numbers of readings.
    uint64_t first_seen;
    uint64_t last_seen;
};

// Zeroed, it is empty. Its owner frees `entries`.
struct kp_roster {
    KP_VEC(struct kp_roster_entry) entries;
    uint64_t readings;
    uint64_t departures;
};

// `text` is that of /proc/modules.
void kp_roster_read(struct kp_roster *roster, const char *text);

// Whether another module was at `address` before `owner`, which is there now.
bool kp_roster_was_reused(const struct kp_roster *roster, uint64_t address, const char *owner);
